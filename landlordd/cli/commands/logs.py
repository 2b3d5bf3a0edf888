"""`landlordctl logs`."""

import json
import textwrap

import click

from landlordd.cli.console import json_option, print_json, say
from landlordd.cli.following import open_client
from landlordd.spec.events import TranscriptLine
from landlordd.spec.text import one_line


@click.command("logs")
@click.argument("job")
@click.argument("role", required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@json_option
def command(job: str, role: str | None, follow: bool, as_json: bool) -> None:
    """Print what tenants were told, said and did."""
    lines = open_client().transcript(job, role, follow=follow)
    if as_json:
        print_json([line.model_dump(mode="json") for line in lines])
        return
    speaker = None
    for line in lines:
        if speaker != (line.role, line.attempt):
            speaker = (line.role, line.attempt)
            say(f"=== {line.role}, attempt {line.attempt} ===")
        say(_entry(line))


def _entry(line: TranscriptLine) -> str:
    """Only our own labels begin at the margin, so that no text can pass for another entry."""
    label = {"text": "says", "thinking": "thinks", "call": f"calls {one_line(line.tool or '')}"}.get(line.kind)
    body = _input(line.input) if line.kind == "call" else line.text
    return f"{'error' if line.is_error else label or line.kind}:\n{textwrap.indent(body.rstrip(), '    ')}\n"


def _input(given: object) -> str:
    if not isinstance(given, dict):
        return json.dumps(given, ensure_ascii=False)
    return "\n".join(f"{name}: {_value(value)}" for name, value in given.items())


def _value(value: object) -> str:
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return "|\n" + textwrap.indent(value.rstrip(), "  ") if "\n" in value else value
