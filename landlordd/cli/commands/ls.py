"""`landlordctl ls`. It is run often, so it reads the daemon's JSON as it comes and loads no models."""

import os
import shutil

import click
from click.core import ParameterSource

from landlordd.cli.console import json_option, label_option, note, print_json, say
from landlordd.cli.help import examples
from landlordd.cli.job_table import job_table
from landlordd.cli.launch import connect
from landlordd.client.connection import Query

_MAX_LIMIT = 999_999


@click.command("ls", epilog=examples("ls --needs-me", "ls --label night"))
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, _MAX_LIMIT),
    default=100,
    metavar="N",
    help="At most N (100, or all with a filter).",
)
@label_option
@click.option("--needs-me", is_flag=True, help="Only jobs that wait for approval, gave up or ran out of budget.")
@json_option
def command(limit: int, labels: tuple[str, ...], needs_me: bool, as_json: bool) -> None:
    """List jobs, newest first."""
    is_filtered = bool(labels or needs_me)
    if is_filtered and click.get_current_context().get_parameter_source("limit") is ParameterSource.DEFAULT:
        limit = _MAX_LIMIT
    query: Query = {"limit": limit + 1, "label": list(labels), "needs_me": needs_me, "mine": needs_me}
    found = connect().json("GET", "/v1/jobs", query=query)
    jobs = found[:limit]
    if as_json:
        print_json(jobs)
    elif jobs:
        width = shutil.get_terminal_size().columns if os.isatty(1) else None
        say("\n".join(line[:width] for line in job_table(jobs, without=["LABELS"] if labels else [])))
    elif is_filtered:
        note("No job needs you." if needs_me else "No job has that label.")
    else:
        note('No jobs yet. Start one with: landlordctl submit "GOAL"')
    if len(found) > limit:
        note("There are older jobs: raise --limit to see them.")
