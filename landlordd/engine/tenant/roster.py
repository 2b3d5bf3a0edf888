"""A job's tenants, and the one place where their states change."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from typing import Any

from landlordd.agent.prompts.claims import earlier_reason
from landlordd.agent.prompts.notes import RESUMED
from landlordd.spec.contract import Contract
from landlordd.spec.errors import NotFound
from landlordd.spec.event_types import (
    TenantCancelled,
    TenantComplete,
    TenantEscalated,
    TenantStarted,
    TenantTold,
    TypedEvent,
)
from landlordd.spec.states import TENANT_MOVES, JobStatus, TenantStatus
from landlordd.spec.text import unknown
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import TenantRecord

MAIN = "main"
"""This is the role of the tenant that serves a whole goal."""
PLANNER = "planner"
"""This is the role of a planner, and the key of the first agent's record."""


class Roster:
    """The roster holds the records of a job's tenants, and stores each change to them."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._repeats: Counter[str] = Counter()
        self.reload()

    def reload(self) -> None:
        self._by_key = {record.key: record for record in self._journal.tenants()}
        self._by_role = {record.role: record for record in self._by_key.values() if record.listed}

    def __iter__(self) -> Iterator[TenantRecord]:
        return iter(self._by_key.values())

    def transaction(self) -> AbstractContextManager[None]:
        return self._journal.transaction()

    def get(self, key: str) -> TenantRecord | None:
        return self._by_key.get(key)

    def find(self, role: str) -> TenantRecord:
        """Raises NotFound."""
        if role not in self._by_role:
            raise NotFound(f"{unknown('tenant', role, self._by_role)} in job {self._journal.job}")
        return self._by_role[role]

    def get_or_create(
        self, key: str, contract: Contract, *, listed: bool = True, kept: bool = False, phase: str | None = None
    ) -> TenantRecord:
        """Return the record for `key`, which is made if this is the first that the job hears of it."""
        if key not in self._by_key:
            record = TenantRecord(
                number=len(self._by_key) + 1,
                key=key,
                role=self._free_role(contract.role) if listed else contract.role,
                listed=listed,
                kept=kept,
                phase=phase,
                depends_on=contract.depends_on,
                checkpoints=[checkpoint.name for checkpoint in contract.checkpoints],
            )
            self._journal.save(record)
            self._by_key[key] = record
            if listed:
                self._by_role[record.role] = record
        return self._by_key[key]

    def _free_role(self, wanted: str) -> str:
        role = wanted
        while role in self._by_role:
            self._repeats[wanted] += 1
            role = f"{wanted}#{self._repeats[wanted] + 1}"
        return role

    def list_as_main(self, record: TenantRecord) -> None:
        """The first agent has begun to do the job itself, so the user can now see and steer it."""
        if record.listed:
            return
        with self.transaction():
            self.update(record, role=MAIN, listed=True, kept=True)
            self._by_role[MAIN] = record
            self._journal.set_status(JobStatus.RUNNING)
            self.emit(record, TenantStarted(role=MAIN, attempt=record.attempt, phase=None))

    def unlist(self, record: TenantRecord) -> None:
        """The job has contracts after all, so the first agent's own work is no part of it."""
        if not record.listed:
            return
        with self.transaction():
            self.emit(record, TenantCancelled(role=record.role, reason="a plan takes its place", planned=True))
            del self._by_role[record.role]
            self.update(record, role=PLANNER, listed=False, kept=False, candidate=None, checks=[])

    def update(self, record: TenantRecord, **changes: Any) -> None:
        for name, value in changes.items():
            setattr(record, name, value)
        self._journal.save(record)

    def emit(self, record: TenantRecord, event: TypedEvent) -> None:
        if record.listed:
            self._journal.emit(event)

    def move(self, record: TenantRecord, status: TenantStatus, reason: str = "", *, reused: bool = False) -> None:
        assert status in TENANT_MOVES[record.status], f"{record.key}: {record.status} cannot become {status}"
        with self._journal.transaction():
            self.update(record, status=status, last_error=reason or None)
            match status:
                case TenantStatus.COMPLETE:
                    self.emit(record, TenantComplete(role=record.role, reused=reused or None))
                case TenantStatus.ESCALATED:
                    self.emit(
                        record, TenantEscalated(role=record.role, reason=reason, gave_up=bool(record.gave_up) or None)
                    )
                case TenantStatus.CANCELLED:
                    self.emit(record, TenantCancelled(role=record.role, reason=reason))

    def cancel_unfinished(self, reason: str) -> None:
        for record in self:
            if record.status in (TenantStatus.PENDING, TenantStatus.RUNNING):
                self.move(record, TenantStatus.CANCELLED, reason)

    def revive(self, role: str | None, hint: str | None) -> None:
        """Prepare a resume: the cancelled go on where they stood, and the escalated get fresh retries."""
        chosen = self.find(role) if role else None
        for record in self:
            is_chosen = chosen is None or record is chosen
            is_retried = record.status is TenantStatus.ESCALATED and (is_chosen or not record.listed)
            if record.passed_over or not (is_retried or record.status is TenantStatus.CANCELLED):
                continue
            if record.gave_up and not hint:
                self.notify(record, RESUMED)
            self.reopen(record)
            if hint and (record is chosen or (is_chosen and record.attempt)):
                self.tell(record, hint)

    def reopen(self, record: TenantRecord) -> None:
        if record.status is TenantStatus.ESCALATED:
            if record.gave_up and record.summary == record.gave_up:
                # Its work may now be accepted with no new summary, and the old words must not read as still true.
                self.update(record, summary=earlier_reason(record.gave_up))
            self.update(record, retries_used=0, rejections={}, gave_up=None)
        if record.status is not TenantStatus.PENDING:
            self.move(record, TenantStatus.PENDING)

    def notify(self, record: TenantRecord, text: str) -> None:
        self.update(record, notices=[*record.notices, text])

    def summaries(self) -> dict[str, str | None]:
        """Return the summaries of the complete tenants, by role."""
        return {each.role: each.summary for each in self if each.listed and each.status is TenantStatus.COMPLETE}

    def passed_checks(self, snapshots: Collection[str] | None = None) -> list[str]:
        """Return the checks of the complete tenants whose work is kept, or of those with these snapshots."""
        records = (each for each in self if (each.kept if snapshots is None else each.snapshot in snapshots))
        return list(dict.fromkeys(command for record in records for command in record.checks))

    def tell(self, record: TenantRecord, text: str) -> None:
        with self._journal.transaction():
            self.update(record, told=[*record.told, text])
            self.emit(record, TenantTold(role=record.role, text=text))
