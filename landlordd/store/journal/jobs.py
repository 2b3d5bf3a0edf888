"""The list of jobs: making, finding and listing them."""

import re
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from landlordd.spec.errors import BadInput, NotFound
from landlordd.spec.event_types import TypedEvent
from landlordd.spec.result import JobSource, JobSummary, need_of
from landlordd.spec.states import JobStatus
from landlordd.spec.text import one_line, scrub, some_of, title_of
from landlordd.store.journal.calls import cost_of
from landlordd.store.journal.database import Database, now
from landlordd.store.journal.journal import Journal, Watchers, summary_fields
from landlordd.store.journal.records import to_json
from landlordd.store.journal.state import GAVE_UP

# No look-alikes, and no "l", so that no id begins like "last".
_LETTERS = "abcdefghjkmnpqrstuvwxyz"
_DIGITS = "23456789"
_MAX_SKIPPED = 1000


def is_id(name: str) -> bool:
    return bool(re.fullmatch(f"[{_LETTERS}][{_LETTERS}{_DIGITS}]{{5}}", name))


@dataclass(frozen=True)
class JobFilter:
    """A filter says which jobs are listed. A job must meet all of it."""

    labels: Sequence[str] = ()
    batch: str | None = None
    needs_user: bool = False


class Jobs:
    """This is the table of all jobs, of every user."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._watchers = Watchers()
        database.on_failure(self._watchers.wake_all)

    def journal(self, job: str) -> Journal:
        return Journal(self._database, self._watchers, job)

    def listen(self, listener: Callable[[Journal, TypedEvent], None]) -> None:
        """Call back with every event from now on, in the transaction that stores it."""
        self._watchers.listeners.append(listener)

    def new_id(self) -> str:
        """Return an id that no job has had. It starts with a letter, so that YAML and spreadsheets read it as text."""
        while True:
            job = secrets.choice(_LETTERS) + "".join(secrets.choice(_LETTERS + _DIGITS) for _ in range(5))
            sql = "SELECT 1 FROM jobs WHERE id = ? UNION ALL SELECT 1 FROM audit WHERE job = ? LIMIT 1"
            if not self._database.read(sql, [job, job]):
                return job

    def add(
        self,
        job: str,
        owner: int,
        goal: str,
        status: JobStatus,
        *,
        name: str | None = None,
        labels: Sequence[str] = (),
        batch: str | None = None,
        source: JobSource | None = None,
    ) -> Journal:
        described = [name, to_json(list(dict.fromkeys(labels))), batch, source and to_json(source.model_dump())]
        self._database.write(
            "INSERT INTO jobs (id, owner, goal, status, created, name, labels, batch, source)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [job, owner, scrub(title_of(goal)), status, now(), *described],
        )
        return self.journal(job)

    def find(self, reference: str, owner: int, *, sees_all: bool = False, skip_checks: bool = False) -> str:
        """Return the id for an id, a unique prefix, or `last`: the owner's newest job.

        With `skip_checks`, `last` passes over checks of the environment, unless the owner has nothing else.
        """
        reference = scrub(reference)
        if reference == "last":
            sql = "SELECT id FROM jobs WHERE owner = ? ORDER BY number DESC LIMIT ?"
            if latest := [str(row[0]) for row in self._database.read(sql, [owner, _MAX_SKIPPED if skip_checks else 1])]:
                working = (job for job in latest if skip_checks and self.journal(job).state.submission.mode != "check")
                return next(working, latest[0])
            raise NotFound('you have no jobs yet (start one with: landlordctl submit "GOAL")')
        sql = "SELECT id FROM jobs WHERE id >= ? AND id < ? AND (? OR +owner = ?) ORDER BY id LIMIT 5"
        found = [str(row[0]) for row in self._database.read(sql, [reference, reference + "~", sees_all, owner])]
        if not found or not reference:
            # Names need not be unique, so a command never acts on one.
            sql = "SELECT id FROM jobs WHERE owner = ? AND name = ? ORDER BY number DESC LIMIT 1"
            for (job,) in self._database.read(sql, [owner, reference]):
                raise NotFound(f'"{one_line(reference, 40)}" is a name: give the job\'s id, such as {job}')
            raise NotFound(f'no job "{one_line(reference, 40)}" (see: landlordctl ls)')
        if len(found) > 1:
            raise BadInput(f'several jobs start with "{reference}", such as {some_of(found)}')
        return found[0]

    def newest(
        self, owner: int | None, limit: int, in_flight: Collection[int], only: JobFilter | None = None
    ) -> list[JobSummary]:
        only = only or JobFilter()
        exact = {"owner = ?": owner, "batch = ?": only.batch}
        conditions = [(sql, value) for sql, value in exact.items() if value is not None]
        conditions += [("? IN (SELECT value FROM json_each(labels))", scrub(label)) for label in only.labels]
        where = " AND ".join(["1", *(sql for sql, _ in conditions)])
        if only.needs_user:
            where += f" AND (status = 'waiting' OR reason_code = 'budget' OR (ended IS NOT NULL AND {GAVE_UP}))"
        sql = f"SELECT * FROM jobs WHERE {where} ORDER BY number DESC LIMIT ?"
        rows = self._database.read(sql, [*(value for _, value in conditions), limit])
        summaries = [
            JobSummary(**summary_fields(dict(row)), cost=cost_of(self._database, row["id"], in_flight)) for row in rows
        ]
        for summary in summaries:
            if summary.ended:
                summary.evidence, summary.cause = self.journal(summary.id).state.verdict()
            summary.needs = need_of(summary.status, summary.reason_code, summary.cause)
        return summaries

    def unfinished(self) -> list[str]:
        return [row[0] for row in self._database.read("SELECT id FROM jobs WHERE ended IS NULL ORDER BY number")]

    def count_unfinished(self, owner: int) -> int:
        return int(self._database.read("SELECT count(*) FROM jobs WHERE ended IS NULL AND +owner = ?", [owner])[0][0])

    def count_by_status(self) -> dict[str, int]:
        return {row[0]: row[1] for row in self._database.read("SELECT status, count(*) FROM jobs GROUP BY status")}

    def ids(self, owner: int | None = None) -> set[str]:
        return {row[0] for row in self._database.read("SELECT id FROM jobs WHERE owner = coalesce(?, owner)", [owner])}

    def ended_by(self, time: str, owner: int | None) -> list[str]:
        sql = "SELECT id FROM jobs WHERE ended <= ? AND owner = coalesce(?, owner) ORDER BY number"
        return [row[0] for row in self._database.read(sql, [time, owner])]

    def remove(self, job: str) -> None:
        """Delete the job with its events, stored state, tenants and conversations."""
        self._database.write("DELETE FROM jobs WHERE id = ?", [job])
