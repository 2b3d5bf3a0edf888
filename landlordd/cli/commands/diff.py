"""`landlordctl diff`."""

import os
import sys
from collections.abc import Iterable, Iterator

import click

from landlordd.cli.console import json_option, note, print_json
from landlordd.cli.launch import connect
from landlordd.client.connection import job_path
from landlordd.spec.text import defuse

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("diff")
@click.argument("job")
@click.argument("role", required=False)
@json_option
def command(job: str, role: str | None, as_json: bool) -> None:
    """Print a job's changes as a patch that "git apply" takes.

    With ROLE, one tenant's work, even if it failed. The patch is exact to the byte, unless it goes to a
    terminal.
    """
    with connect().download(job_path(job, "diff"), query={"role": role}) as patch:
        if as_json:
            print_json({"patch": patch.read().decode(errors="surrogateescape")})
        elif sys.stdout.isatty():
            _show(patch.lines())
        else:
            sys.stdout.buffer.writelines(patch.chunks())
            sys.stdout.flush()


def _show(lines: Iterable[bytes]) -> None:
    line = None
    for line in for_terminal(lines):
        click.echo(line, color=not os.environ.get("NO_COLOR"))
    if line is None:
        note("No changes")


def for_terminal(lines: Iterable[bytes]) -> Iterator[str]:
    """Colour a patch, spell out its escape codes and leave out its binary data."""
    part = "heading"
    for raw in lines:
        line = defuse(raw.decode(errors="backslashreplace"))
        if line.startswith("diff --git "):
            part = "heading"
        elif part == "heading" and line.startswith("@@"):
            part = "hunks"
        elif part == "heading" and line == "GIT binary patch":
            part = "binary"
            yield "Binary file changed"
        if part == "heading":
            yield click.style(line, bold=True)
        elif part == "hunks":
            yield click.style(line, fg=_COLOURS[line[0]]) if line[:1] in _COLOURS else line
