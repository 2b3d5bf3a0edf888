"""`landlordctl diff`."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from landlordd.cli.console import job_or_last_argument, json_option, note, print_json, say
from landlordd.cli.help import examples
from landlordd.cli.launch import connect
from landlordd.client.connection import job_path
from landlordd.spec.format import count, line_counts, table
from landlordd.spec.text import defuse, one_line

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("diff", epilog=examples("diff --stat", "diff last > change.patch"))
@job_or_last_argument
@click.argument("role", required=False)
@click.option("--stat", is_flag=True, help="Only list the changed files, with their line counts.")
@json_option
def command(job: str, role: str | None, stat: bool, as_json: bool) -> None:
    """Print a job's changes as a patch that "git apply" takes.

    With ROLE, one tenant's work, even if it failed. The patch is exact to the byte, unless it goes to a
    terminal.
    """
    if stat:
        _show_stat(connect().json("GET", job_path(job, "stat"), query={"role": role}), as_json)
        return
    with connect().download(job_path(job, "diff"), query={"role": role}) as patch:
        if as_json:
            print_json({"patch": patch.read().decode(errors="surrogateescape")})
        elif sys.stdout.isatty():
            _show(patch.lines())
        else:
            sys.stdout.buffer.writelines(patch.chunks())
            sys.stdout.flush()


def _show_stat(changes: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(changes)
    elif changes["files"]:
        rows = [[one_line(file["path"], 1000), "|", file["kind"], _line_counts(file)] for file in changes["listed"]]
        say("\n".join([*table(rows, " "), f" {count(changes['files'], 'file')} changed, {_line_counts(changes)}"]))
    else:
        note("No changes")


def _line_counts(change: dict[str, Any]) -> str:
    return line_counts(change["insertions"], change["deletions"], binary=change.get("binary", False))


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
