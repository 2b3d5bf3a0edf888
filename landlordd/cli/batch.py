"""Submits a list of jobs as one batch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from landlordd.cli.console import note, say
from landlordd.cli.follow import open_client
from landlordd.cli.follow_batch import detach_batch, follow_batch
from landlordd.cli.jobflags import Document, Draft
from landlordd.cli.submission import Started, draft_of, submission_fields, submit_draft, upload
from landlordd.cli.views import Show
from landlordd.client import Client
from landlordd.spec.base import Invalid, Place, parse
from landlordd.spec.batch import DESCRIPTIVE_KEYS, Batch
from landlordd.spec.batchfile import read_batch
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.format import count, dollars
from landlordd.spec.job import Submission
from landlordd.spec.result import JobResult


@dataclass(frozen=True)
class BatchEntry:
    """An entry is one job of a batch. Its fields override those that the flags give to all."""

    origin: str
    """Errors name the entry by this, such as "backlog.txt, line 3"."""
    job: dict[str, Any]
    how: dict[str, Any] = field(default_factory=dict)
    """These are further fields of its Submission, such as `name`."""


def entries_in(path: str) -> list[BatchEntry]:
    """Read a batch file, or stdin for "-". Raises BadInput."""
    file, entries = Document.read(path), []
    for place, line in read_batch(file.data, file.name, os.environ).items():
        fields = line.given()
        described = {key: value for key in DESCRIPTIVE_KEYS if (value := fields.pop(key, None))}
        entries.append(BatchEntry(place, fields, described))
    return entries


def run_batch(
    entries: Sequence[BatchEntry], given: dict[str, Any], how: dict[str, Any], *, detached: bool, as_json: bool
) -> int:
    """Start a batch as `submit` does, and follow it unless `detached`. Returns the exit status."""
    show = note if as_json or detached else say
    client, jobs = start_batch(entries, given, how, show, max_dollars=given["batch_dollars"])
    if detached:
        detach_batch(jobs, as_json)
        return 0
    cap = f" Cap on them all: {dollars(given['batch_dollars'])}." if given["batch_dollars"] else ""
    show(f"Started {count(len(jobs), 'job')}.{cap}")
    return follow_batch(client, jobs, as_json)


def start_entry(
    entry: BatchEntry, given: dict[str, Any], how: dict[str, Any], show: Show, *, cancel_on_exit: bool
) -> Started:
    """Submit an entry that has only a goal as a job by itself, as `start` does."""
    draft, given = draft_of(given, how, show, needs_goal=False)
    draft.set(("goal",), entry.job["goal"], entry.origin)
    return submit_draft(draft, given, how | entry.how, show, cancel_on_exit=cancel_on_exit)


def start_batch(
    entries: Sequence[BatchEntry],
    given: dict[str, Any],
    how: dict[str, Any],
    show: Show,
    *,
    max_dollars: float | None = None,
) -> tuple[Client, list[JobResult]]:
    """Start a job for each entry, on one upload, or else start none. `given` and `how` are as for `start`."""
    if given["goal"] is not None:
        raise BadInput("each job of a batch has its own goal, so give no GOAL beside them")
    draft, given = draft_of(given, how, show, needs_goal=False)
    if draft.fields.get("contracts"):
        raise BadInput("the job file has contracts, which would take the place of each job's goal: remove them")
    if max_dollars is not None:
        draft.origins[("max_dollars",)] = "--batch-dollars"
    shared = submission_fields(draft, given, how)
    jobs = [entry.how | {"job": entry.job} for entry in entries]
    with _locating_errors(entries, draft):
        batch = parse(Batch, {"shared": shared, "jobs": jobs, "max_dollars": max_dollars})
        client = open_client(renew=True)
        source = upload(client, given, batch.shared.job.history, show)
        batch = batch.model_copy(update={"shared": parse(Submission, shared | {"source": source})})
        try:
            return client, client.submit_batch(batch)
        except KeyboardInterrupt:
            raise LandlordError("interrupted, perhaps after the jobs had started (see: landlordctl ls)") from None


@contextmanager
def _locating_errors(entries: Sequence[BatchEntry], draft: Draft) -> Iterator[None]:
    """Name the entry that has each error, or else the flag or the job file that all entries share."""

    def traced(place: Place, cause: str) -> str:
        match place:
            case ("jobs", int(index), *rest):
                entry, within = entries[index], tuple(rest[1:] if rest[:1] == ["job"] else rest)
                if within and within[0] not in entry.job and draft.has_origin(within):
                    return draft.traced(within, cause)
                return f"{entry.origin}: {Invalid([(within, cause)])}"
            case ("shared", *rest):
                return draft.traced(tuple(rest), cause)
        return draft.traced(place, cause)

    try:
        yield
    except Invalid as error:
        raise BadInput("\n".join(traced(*problem) for problem in error.problems)) from None
