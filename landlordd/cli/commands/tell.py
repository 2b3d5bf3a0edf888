"""`landlordctl tell`."""

import click

from landlordd.cli.console import json_option
from landlordd.cli.follow import open_client, report
from landlordd.cli.help import examples


@click.command("tell", epilog=examples('tell last main "Keep the old flag working"'))
@click.argument("job")
@click.argument("role")
@click.argument("text")
@json_option
def command(job: str, role: str, text: str, as_json: bool) -> None:
    """Send a message to a tenant."""
    report(open_client().tell(job, role, text), f"{role} will read it at its next step.", as_json)
