"""Prints everything that commands print. Control characters are escaped here and no markup is read."""

import json
import os
import sys
from typing import TextIO

import click

from landlordd.spec.text import defuse

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")
label_option = click.option(
    "--label", "labels", metavar="LABEL", multiple=True, help="The jobs that have this label. Repeatable."
)
job_or_last_argument = click.argument("job", default="last")
"""Only a command that changes nothing may guess its job."""


def refuse_together(flag: str, others: list[str]) -> None:
    """Raises a usage error if the running command was given `flag` and one of the others."""
    context = click.get_current_context()
    given = {name for option in context.command.params if context.params.get(option.name or "") for name in option.opts}
    for other in others:
        if {flag, other} <= given:
            raise click.UsageError(f"{flag} and {other} do not go together", context)


def require_job_or_label(job: str | None, labels: tuple[str, ...]) -> None:
    """Raises a usage error unless the running command was given exactly one of them."""
    if (job is None) != bool(labels):
        raise click.UsageError("give a JOB or --label, and not both" if labels else "give a JOB, or --label LABEL")


def say(text: str = "", *, style: str = "") -> None:
    """Print a command's result on stdout. `style` is bold, dim or a colour, and shows only on a terminal."""
    _write(sys.stdout, text, "\n", style)


def note(text: str = "", end: str = "\n") -> None:
    """Print progress, advice or an error on stderr."""
    _write(sys.stderr, text, end)


def print_json(document: object) -> None:
    """Print JSON as ASCII, which holds nothing that a terminal acts on or that a locale cannot encode."""
    say(json.dumps(document, indent=2 if os.isatty(1) else None))


def _write(stream: TextIO | None, text: str, end: str, style: str = "") -> None:
    # Python gives None for a stream that the caller closed.
    if stream:
        stream.write(_styled(defuse(text), style if style and _takes_colour(stream) else "") + end)
        stream.flush()


def _takes_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _styled(text: str, style: str) -> str:
    if style in ("bold", "dim"):
        return click.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
    return click.style(text, fg=style) if style else text
