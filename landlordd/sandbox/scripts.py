"""Reads the scripts in sandbox_images/scripts. They cross the stream as commands, so no image has to hold them."""

import functools
import shlex

from landlordd.spec.places import shipped


@functools.cache
def script_text(name: str) -> str:
    return (shipped("sandbox_images") / "scripts" / name).read_text(encoding="utf-8")


def script_command(name: str, *arguments: str) -> str:
    """Return the shell command that runs a script with these arguments."""
    program = (
        ["python3", "-I", "-c", script_text(name)] if name.endswith(".py") else ["bash", "-c", script_text(name), name]
    )
    return shlex.join([*program, *arguments])
