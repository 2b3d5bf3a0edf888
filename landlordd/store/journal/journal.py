"""One job's part of the database: its row, events, memos, tenants and their conversations."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from landlordd.spec.errors import NotFound
from landlordd.spec.events import EventType
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.spec.text import scrub
from landlordd.store.journal.database import Database, now
from landlordd.store.journal.records import TenantRecord


@dataclass(frozen=True)
class ConversationEntry:
    """One step of a conversation. Each is stored once, so the journal grows in line with it."""

    seq: int
    tenant: int
    attempt: int
    time: str
    kind: str
    data: dict[str, Any]


class Watchers:
    """Wakes those who follow a job. They read from the database, so a slow one holds nobody up."""

    def __init__(self) -> None:
        self._by_job: dict[str, set[asyncio.Event]] = {}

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

    def wake(self, job: str) -> None:
        for changed in self._by_job.get(job, ()):
            changed.set()


def _dump(value: object) -> str:
    return json.dumps(scrub(value), ensure_ascii=False, separators=(",", ":"))


class Journal:
    def __init__(self, database: Database, watchers: Watchers, job: str) -> None:
        self.database = database
        self.job = job
        self._watchers = watchers

    def transaction(self) -> AbstractContextManager[None]:
        return self.database.transaction()

    def watch(self) -> AbstractContextManager[asyncio.Event]:
        """An event that is set whenever the job has a new event or entry."""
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
    def status(self) -> JobStatus:
        return JobStatus(self.row()["status"])

    def set_status(self, status: JobStatus, code: ReasonCode | None = None, reason: str | None = None) -> None:
        self.database.write(
            "UPDATE jobs SET status = ?, reason_code = ?, reason = ?, ended = ? WHERE id = ?",
            [status, code, scrub(reason), now() if status.has_ended else None, self.job],
        )

    def emit(self, kind: EventType, **fields: object) -> None:
        seq = self.last_seq() + 1
        event = {"seq": seq, "time": now(), "job": self.job, "type": kind, **fields}
        self._write_and_wake("INSERT INTO events VALUES (?, ?, ?, ?)", self.job, seq, kind, _dump(event))

    def last_seq(self) -> int:
        return self.database.read("SELECT max(seq) FROM events WHERE job = ?", [self.job])[0][0] or 0

    def events(self, after: int, limit: int) -> list[str]:
        sql = "SELECT json FROM events WHERE job = ? AND seq > ? ORDER BY seq LIMIT ?"
        return [row[0] for row in self.database.read(sql, [self.job, after, limit])]

    def warnings(self, limit: int = 100) -> list[str]:
        sql = "SELECT json FROM events WHERE job = ? AND type = 'warning' ORDER BY rowid LIMIT ?"
        texts = (json.loads(row[0])["text"] for row in self.database.read(sql, [self.job, limit]))
        return list(dict.fromkeys(texts))

    def remember(self, key: str, value: object) -> None:
        self.database.write(
            "INSERT INTO memos VALUES (?, ?, ?) ON CONFLICT (job, key) DO UPDATE SET value = excluded.value",
            [self.job, key, _dump(value)],
        )

    def recall(self, key: str) -> Any:
        """What was remembered under `key`, or None."""
        rows = self.database.read("SELECT value FROM memos WHERE job = ? AND key = ?", [self.job, key])
        return json.loads(rows[0][0]) if rows else None

    def recall_all(self, prefix: str) -> list[Any]:
        """The memos whose keys start with `prefix`, in the order in which they were first made."""
        sql = "SELECT value FROM memos WHERE job = ? AND key >= ? AND key < ? ORDER BY rowid"
        return [json.loads(row[0]) for row in self.database.read(sql, [self.job, prefix, prefix + "\U0010ffff"])]

    def save(self, record: TenantRecord) -> None:
        self.database.write(
            "INSERT INTO tenants VALUES (?, ?, ?) ON CONFLICT (job, number) DO UPDATE SET record = excluded.record",
            [self.job, record.number, _dump(record.model_dump())],
        )

    def tenants(self) -> list[TenantRecord]:
        rows = self.database.read("SELECT record FROM tenants WHERE job = ? ORDER BY number", [self.job])
        return [TenantRecord.model_validate(json.loads(row[0])) for row in rows]

    def roles(self) -> dict[int, str]:
        sql = "SELECT number, json_extract(record, '$.role') FROM tenants WHERE job = ? ORDER BY number"
        return {row[0]: row[1] for row in self.database.read(sql, [self.job])}

    def append(self, tenant: int, attempt: int, kind: str, data: dict[str, Any]) -> None:
        sql = "INSERT INTO entries (job, tenant, attempt, time, kind, data) VALUES (?, ?, ?, ?, ?, ?)"
        self._write_and_wake(sql, self.job, tenant, attempt, now(), kind, _dump(data))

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
