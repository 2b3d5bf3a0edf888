"""`landlordctl logs`."""

import os
import shutil

import click

from landlordd.cli.console import job_or_last_argument, json_option, print_json, say
from landlordd.cli.follow import open_client
from landlordd.cli.transcript import TranscriptLayout, lay_out


@click.command("logs")
@job_or_last_argument
@click.argument("role", required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@click.option("--full", is_flag=True, help="Leave nothing out, as when the output is piped.")
@click.option("-n", "--tail", type=click.IntRange(min=0), metavar="N", help="Begin with the last N entries.")
@json_option
def command(job: str, role: str | None, follow: bool, tail: int | None, full: bool, as_json: bool) -> None:
    """Print what tenants were told, said and did, and the output of setup and checks.

    ROLE picks one tenant, or one of these logs: setup, baseline, checks.
    """
    lines = open_client().transcript(job, role, follow=follow, tail=tail)
    if as_json:
        print_json([line.model_dump(mode="json") for line in lines])
        return
    layout = (
        TranscriptLayout(fold=not full, width=shutil.get_terminal_size().columns)
        if os.isatty(1)
        else TranscriptLayout()
    )
    for text, style in lay_out(lines, layout):
        say(text, style=style)
