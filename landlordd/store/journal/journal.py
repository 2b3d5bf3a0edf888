"""One job's part of the database: its row, events, stored state, tenants and their conversations."""

import asyncio
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from landlordd.spec.errors import NotFound
from landlordd.spec.event_types import TypedEvent
from landlordd.spec.result import PullRequest
from landlordd.spec.states import JOB_MOVES, JobStatus, ReasonCode
from landlordd.spec.text import redact, scrub
from landlordd.store.journal.database import Database, now
from landlordd.store.journal.records import Ending, TenantRecord, to_json
from landlordd.store.journal.state import JobState

LogName = Literal["setup", "baseline", "checks"]
LOGS: dict[LogName, int] = {"setup": -1, "baseline": -2, "checks": -3}
"""The entries of a log belong to no tenant. They are stored under these numbers, which none has, and attempt 0."""
_FREE_TEXT = ("text", "reason", "output", "command", "title")
"""These fields of an event may quote a secret. Events are printed as a job runs, so they end up in the logs of CI."""


@dataclass(frozen=True)
class ConversationEntry:
    """An entry is one step of a conversation. Each is stored once, so the journal grows in line with it."""

    seq: int
    tenant: int
    attempt: int
    time: str
    kind: str
    data: dict[str, Any]


def summary_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return a job's row as the fields of its summary."""
    decoded = {name: json.loads(row[name] or "null") for name in ("labels", "source", "pull_request")}
    return {name: value for name, value in (dict(row) | decoded).items() if value is not None}


class Watchers:
    """This wakes those who follow a job. They read from the database, so a slow one holds nobody up."""

    def __init__(self) -> None:
        self._by_job: dict[str, set[asyncio.Event]] = {}
        self.listeners: list[Callable[[Journal, TypedEvent], None]] = []
        """These are called with every event of every job, in the transaction that stores it."""

    @contextmanager
    def watch(self, job: str) -> Iterator[asyncio.Event]:
        changed = asyncio.Event()
        self._by_job.setdefault(job, set()).add(changed)
        try:
            yield changed
        finally:
            self._by_job[job].remove(changed)
            if not self._by_job[job]:
                del self._by_job[job]

    def wake_all(self) -> None:
        for job in self._by_job:
            self.wake(job)

    def wake(self, job: str) -> None:
        for changed in self._by_job.get(job, ()):
            changed.set()


class Journal:
    """A journal reads and writes all that the database holds of one job."""

    def __init__(self, database: Database, watchers: Watchers, job: str) -> None:
        self.database = database
        self.job = job
        self.state = JobState(database, job)
        self._watchers = watchers

    def transaction(self) -> AbstractContextManager[None]:
        return self.database.transaction()

    def watch(self) -> AbstractContextManager[asyncio.Event]:
        """Return an event that is set whenever the job has a new event or entry."""
        return self._watchers.watch(self.job)

    def _write_and_wake(self, sql: str, *values: object) -> None:
        with self.transaction():
            self.database.write(sql, values)
            self.database.on_commit(lambda: self._watchers.wake(self.job))

    def row(self) -> dict[str, Any]:
        for row in self.database.read("SELECT * FROM jobs WHERE id = ?", [self.job]):
            return dict(row)
        raise NotFound(f"no job {self.job} (see: landlordctl ls)")

    @property
    def owner(self) -> int:
        return int(self.row()["owner"])

    @property
    def batch(self) -> str | None:
        batch: str | None = self.row()["batch"]
        return batch

    def set_pull_request(self, pull_request: PullRequest) -> None:
        sql = "UPDATE jobs SET pull_request = ? WHERE id = ?"
        self.database.write(sql, [to_json(pull_request.model_dump()), self.job])

    @property
    def status(self) -> JobStatus:
        return JobStatus(self.row()["status"])

    def set_status(self, status: JobStatus, code: ReasonCode | None = None, reason: str | None = None) -> None:
        """Move the job along `JOB_MOVES`. Setting the status that a running job already has changes nothing."""
        if (before := self.status) is status and not status.has_ended:
            return
        assert status in JOB_MOVES[before], f"job {self.job}: {before} cannot become {status}"
        self.database.write(
            "UPDATE jobs SET status = ?, reason_code = ?, reason = ?, ended = ? WHERE id = ?",
            [status, code, scrub(reason), now() if status.has_ended else None, self.job],
        )

    def ending(self) -> Ending:
        """Return what the job delivered, which is empty while it runs."""
        return self.state.ending() if self.status.has_ended else Ending()

    def emit(self, event: TypedEvent, *, time: str | None = None) -> None:
        seq = self.last_seq() + 1
        stored = {"seq": seq, "time": time or now(), "job": self.job, "type": event.type, **event.stored_fields()}
        if (quoting := [name for name in _FREE_TEXT if stored.get(name)]) and (secrets := self.state.secrets()):
            stored |= {name: redact(stored[name], secrets.values()) for name in quoting}
        with self.transaction():
            self._write_and_wake("INSERT INTO events VALUES (?, ?, ?, ?)", self.job, seq, event.type, to_json(stored))
            for listener in self._watchers.listeners:
                listener(self, event)

    def last_seq(self) -> int:
        return self.database.read("SELECT max(seq) FROM events WHERE job = ?", [self.job])[0][0] or 0

    def events(self, after: int, limit: int) -> list[str]:
        sql = "SELECT json FROM events WHERE job = ? AND seq > ? ORDER BY seq LIMIT ?"
        return [row[0] for row in self.database.read(sql, [self.job, after, limit])]

    def warnings(self, limit: int = 100) -> list[str]:
        sql = "SELECT json FROM events WHERE job = ? AND type = 'warning' ORDER BY rowid LIMIT ?"
        texts = (json.loads(row[0])["text"] for row in self.database.read(sql, [self.job, limit]))
        return list(dict.fromkeys(texts))

    def save(self, record: TenantRecord) -> None:
        self.database.write(
            "INSERT INTO tenants VALUES (?, ?, ?) ON CONFLICT (job, number) DO UPDATE SET record = excluded.record",
            [self.job, record.number, to_json(record.model_dump())],
        )

    def tenants(self) -> list[TenantRecord]:
        rows = self.database.read("SELECT record FROM tenants WHERE job = ? ORDER BY number", [self.job])
        return [TenantRecord.model_validate(json.loads(row[0])) for row in rows]

    def roles(self) -> dict[int, str]:
        sql = "SELECT number, json_extract(record, '$.role') FROM tenants WHERE job = ? ORDER BY number"
        return {row[0]: row[1] for row in self.database.read(sql, [self.job])}

    def append(self, tenant: int, attempt: int, kind: str, data: dict[str, Any]) -> None:
        sql = "INSERT INTO entries (job, tenant, attempt, time, kind, data) VALUES (?, ?, ?, ?, ?, ?)"
        self._write_and_wake(sql, self.job, tenant, attempt, now(), kind, to_json(data))

    def append_to_log(self, log: LogName, kind: str, data: dict[str, Any]) -> None:
        self.append(LOGS[log], 0, kind, data)

    def logs(self) -> list[LogName]:
        """Return the logs that have entries, but for one whose name is a tenant's role."""
        sql = "SELECT 1 FROM entries WHERE job = ? AND tenant = ? LIMIT 1"
        found = [log for log, number in LOGS.items() if self.database.read(sql, [self.job, number])]
        roles = set(self.roles().values()) if found else set()
        return [log for log in found if log not in roles]

    def attempt_entries(self, tenant: int, attempt: int) -> list[ConversationEntry]:
        return self._entries("tenant = ? AND attempt = ? ORDER BY seq", tenant, attempt)

    def entries(self, after: int, limit: int, tenant: int | None = None) -> list[ConversationEntry]:
        return self._entries("seq > ? AND tenant = coalesce(?, tenant) ORDER BY seq LIMIT ?", after, tenant, limit)

    def _entries(self, condition: str, *values: object) -> list[ConversationEntry]:
        sql = f"SELECT seq, tenant, attempt, time, kind, data FROM entries WHERE job = ? AND {condition}"
        return [
            ConversationEntry(seq, tenant, attempt, time, kind, json.loads(data))
            for seq, tenant, attempt, time, kind, data in self.database.read(sql, [self.job, *values])
        ]
