"""All that commands print. Text is defused here and no markup is ever read, so callers need not care."""

import json
import os
import sys
from typing import TextIO

import click

from landlordd.spec.text import defuse

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")


def refuse_together(flag: str, others: list[str]) -> None:
    """Raises a usage error if the running command was given `flag` and one of the others."""
    context = click.get_current_context()
    given = {name for option in context.command.params if context.params.get(option.name or "") for name in option.opts}
    for other in others:
        if {flag, other} <= given:
            raise click.UsageError(f"{flag} and {other} do not go together", context)


def say(text: str = "") -> None:
    """What the command was asked for."""
    _write(sys.stdout, text + "\n")


def note(text: str = "", end: str = "\n") -> None:
    """Progress, advice and errors."""
    _write(sys.stderr, text + end)


def print_json(document: object) -> None:
    """As ASCII, which holds nothing that a terminal acts on or that a locale cannot take."""
    say(json.dumps(document, indent=2 if os.isatty(1) else None))


def _write(stream: TextIO | None, text: str) -> None:
    # Python gives None for a stream that the caller closed.
    if stream:
        stream.write(defuse(text))
        stream.flush()
