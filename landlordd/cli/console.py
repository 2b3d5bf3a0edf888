"""All that commands print. Text is defused here and no markup is ever read, so callers need not care."""

import json
import sys
from typing import TextIO

import click

from landlordd.spec.text import defuse

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")
job_argument = click.argument("job")


def say(text: str = "") -> None:
    """What the command was asked for."""
    _write(sys.stdout, text)


def note(text: str = "") -> None:
    """Progress, advice and errors."""
    _write(sys.stderr, text)


def print_json(document: object) -> None:
    """As ASCII, which holds nothing that a terminal acts on or that a locale cannot take."""
    say(json.dumps(document, indent=2 if sys.stdout.isatty() else None))


def _write(stream: TextIO, text: str) -> None:
    stream.write(defuse(text) + "\n")
    stream.flush()
