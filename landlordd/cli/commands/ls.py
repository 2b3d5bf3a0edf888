"""`landlordctl ls`. It is run often, so it reads the daemon's JSON as it comes and loads no models."""

import os
import shutil
from datetime import datetime

import click

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.cli.launch import connect
from landlordd.cli.wording import dollars, table
from landlordd.spec.text import one_line


@click.command("ls")
@click.option("-n", "--limit", type=click.IntRange(1, 999_999), default=100, metavar="N", help="At most N (100).")
@json_option
def command(limit: int, as_json: bool) -> None:
    """List jobs, newest first."""
    found = connect().json("GET", "/v1/jobs", query={"limit": limit + 1})
    jobs = found[:limit]
    if as_json:
        print_json(jobs)
    elif jobs:
        rows = [
            [job["id"], job["status"], _local(job["created"]), dollars(job["cost"]["dollars"]), one_line(job["goal"])]
            for job in jobs
        ]
        width = shutil.get_terminal_size().columns if os.isatty(1) else None
        say("\n".join(line[:width] for line in table([["JOB", "STATUS", "CREATED", "COST", "GOAL"], *rows])))
    else:
        note('No jobs yet. Start one with: landlordctl submit "GOAL"')
    if len(found) > limit:
        note("There are older jobs: raise --limit to see them.")


def _local(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%F %R")
