"""Lays out jobs with a row for each. `ls` loads this, so it reads the daemon's JSON as it comes and loads no models."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from landlordd.spec.format import dollars, table
from landlordd.spec.text import one_line
from landlordd.spec.users import name_of

JobRow = Mapping[str, Any]
"""This is a job's summary as JSON data."""

_OPTIONAL = ("NAME", "USER", "REPOSITORY", "PR", "LABELS")


def state_of(job: JobRow) -> str:
    return "queued" if job.get("queued") else str(job["status"])


def verdict_of(job: JobRow) -> str:
    """Return the evidence, or else why the job stopped, or else an empty text."""
    spent = "out of budget" if job.get("reason_code") == "budget" else ""
    return str(job.get("evidence") or job.get("cause") or spent).replace("_", " ")


def job_table(jobs: Sequence[JobRow], without: Sequence[str] = ()) -> list[str]:
    """A column for something that none of the jobs has is left out, as is USER if they are all one's own."""
    owners = {job["owner"] for job in jobs}
    users = {} if owners == {os.geteuid()} else {owner: name_of(owner) for owner in owners}
    rows = [_cells(job, users) for job in jobs]
    columns = [name for name in (rows[0] if rows else ()) if name not in without]
    columns = [name for name in columns if name not in _OPTIONAL or any(row[name] for row in rows)]
    return table([columns, *([row[name] or "-" for name in columns] for row in rows)])


def _cells(job: JobRow, users: Mapping[int, str]) -> dict[str, str]:
    pull_request = job.get("pull_request")
    return {
        "JOB": job["id"],
        "NAME": one_line(job.get("name") or "", 40),
        "USER": users.get(job["owner"], ""),
        "STATUS": state_of(job),
        "CREATED": datetime.fromisoformat(job["created"]).astimezone().strftime("%F %R"),
        "COST": dollars(job["cost"]["dollars"]),
        "VERDICT": verdict_of(job),
        "REPOSITORY": one_line((job.get("source") or {}).get("repository") or "", 30),
        "PR": f"#{pull_request['number']}" if pull_request else "",
        "LABELS": one_line(",".join(job.get("labels", ())), 30),
        "GOAL": one_line(job["goal"]),
    }
