"""`landlordctl ls`. It is run often, so it reads the daemon's JSON as it comes and loads no models."""

import os
import shutil
from datetime import datetime
from typing import Any

import click

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.cli.launch import connect
from landlordd.spec.format import dollars, table
from landlordd.spec.text import one_line
from landlordd.spec.users import name_of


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
        width = shutil.get_terminal_size().columns if os.isatty(1) else None
        say("\n".join(line[:width] for line in table(_rows(jobs))))
    else:
        note('No jobs yet. Start one with: landlordctl submit "GOAL"')
    if len(found) > limit:
        note("There are older jobs: raise --limit to see them.")


def _rows(jobs: list[dict[str, Any]]) -> list[list[str]]:
    """The USER column appears only when an admin sees the jobs of others."""
    names = {owner: name_of(owner) for owner in {job["owner"] for job in jobs}}
    rows = [["JOB", "USER", "STATUS", "CREATED", "COST", "VERDICT", "GOAL"]]
    for job in jobs:
        cost, goal = dollars(job["cost"]["dollars"]), one_line(job["goal"])
        status = "queued" if job.get("queued") else job["status"]
        verdict = (job.get("evidence") or job.get("cause") or "-").replace("_", " ")
        rows.append([job["id"], names[job["owner"]], status, _local(job["created"]), cost, verdict, goal])
    return [[row[0], *row[2:]] for row in rows] if names.keys() == {os.geteuid()} else rows


def _local(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%F %R")
