"""Reads the commands of docs/tutorial.md, and runs them as a reader with no API key would."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.daemons import LANDLORDCTL
from tests.support.demos import demo_env

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"

STEP = re.compile(
    r"(?ms)(?P<skipped>^<!-- The test does not run this block. -->\n)?"
    r"^```sh\n(?P<commands>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?"
)
_END_OF_STEP = re.compile(r"(?m)^end of step, status (\d+)\n")


@dataclass
class Ran:
    commands: str
    output: str
    status: int


def steps_of(page):
    return [step for step in STEP.finditer(page) if not step["skipped"]]


def follow(steps, home):
    """The first step opens the shell, the last one leaves it, and the others are typed into it."""
    opening, *inside, closing = (step["commands"] for step in steps)
    end = 'echo "end of step, status $?"\n'
    typed = "".join([end, *(f"{{\n{commands}}} </dev/null\n{end}" for commands in inside), closing])
    identity = {f"GIT_{who}_{what}": "you@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    env = demo_env(home) | identity | {"GIT_CONFIG_GLOBAL": os.devnull, "XDG_CACHE_HOME": str(home / ".cache")}
    env["PATH"] = os.pathsep.join([str(Path(LANDLORDCTL).parent), env["PATH"]])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    shell = subprocess.run(["bash", "-c", opening], input=typed, cwd=home, env=env, **pipes)
    parts = [*_END_OF_STEP.split(shell.stdout.replace(str(home), "/home/you")), shell.returncode]
    assert len(parts) == 2 * len(steps), shell.stdout
    outcomes = zip(steps, parts[::2], parts[1::2], strict=True)
    return [Ran(step["commands"], output, int(status)) for step, output, status in outcomes]
