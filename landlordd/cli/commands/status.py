"""`landlordctl status`."""

import click

from landlordd.cli.console import job_or_last_argument, json_option, print_json, say
from landlordd.cli.follow import open_client
from landlordd.cli.help import examples
from landlordd.cli.summary import summary


@click.command("status", epilog=examples("status", "status k3x9qa --json"))
@job_or_last_argument
@json_option
def command(job: str, as_json: bool) -> None:
    """Show a job's status, its verdict and what to do next."""
    result = open_client().status(job)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        say("\n".join(summary(result)))
