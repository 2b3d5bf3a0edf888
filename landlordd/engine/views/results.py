"""Reads a job back from the journal: its result, its events and its transcript."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from typing import TypeVar

from landlordd.agent.transcript import lines_of
from landlordd.engine.containers.network import network_of
from landlordd.engine.views.masking import masked, masked_line
from landlordd.spec.contract import OWN_AGENT
from landlordd.spec.errors import NotFound
from landlordd.spec.events import TranscriptLine
from landlordd.spec.job import Job
from landlordd.spec.result import JobResult, TenantResult, need_of
from landlordd.spec.text import unknown
from landlordd.store.journal.calls import cost_of, dollars_by_tenant
from landlordd.store.journal.journal import LOGS, Journal, summary_fields

_EVENT_BATCH = 500
_ENTRY_BATCH = 50
_HEARTBEAT = 15

T = TypeVar("T")


def result_of(journal: Journal, in_flight: Collection[int] = ()) -> JobResult:
    ending = journal.ending()
    dollars = dollars_by_tenant(journal.database, journal.job)
    records = [record for record in journal.tenants() if record.listed]
    tenants = {
        record.role: TenantResult(
            status=record.status,
            attempts=record.attempt,
            output=record.output,
            summary=record.summary,
            gave_up=bool(record.gave_up),
            last_error=record.last_error,
            depends_on=record.depends_on,
            checkpoints=record.checkpoints,
            phase=record.phase,
            dollars=dollars.get(record.number, 0),
            agent=None if record.agent == OWN_AGENT else record.agent,
        )
        for record in records
    }
    row = journal.row()
    result = JobResult(
        **summary_fields(row),
        needs=need_of(row["status"], row["reason_code"], ending.cause),
        **ending.model_dump(exclude={"snapshot"}),
        tenants=tenants,
        baseline=journal.state.baseline(),
        artifacts={record.role: record.passed for record in records if record.passed},
        cost=cost_of(journal.database, journal.job, in_flight),
        network=network_of(journal),
        max_dollars=journal.state.max_dollars(),
        warnings=journal.warnings(),
        last_seq=journal.last_seq(),
    )
    return masked(result, journal.state.secrets().values())


def job_file_of(journal: Journal) -> Job:
    """Return the job with the planner's contracts, and without the variables, which may be secret."""
    state, left_out = journal.state, {"env", "setup_env"}
    submission = state.submission
    if (
        submission.mode == "plan"
        and submission.follows
        and not (state.is_setup_asked_for() or state.is_setup_planned())
    ):
        # It is inherited again when the plan is submitted. In the file it would vouch for the earlier job's files.
        left_out.add("setup")
    return Job.model_validate({name: value for name, value in state.job.given().items() if name not in left_out})


def events_of(journal: Journal, after: int, follow: bool) -> AsyncIterator[list[str]]:
    def read() -> list[str] | None:
        nonlocal after
        batch = journal.events(after, _EVENT_BATCH)
        after += len(batch)
        return batch or None

    after = max(after, 0)
    return _batches(journal, read, follow)


def transcript_of(journal: Journal, role: str | None, after: int, follow: bool) -> AsyncIterator[list[TranscriptLine]]:
    """Raises NotFound."""
    roles = {number: str(log) for log, number in LOGS.items()} | journal.roles()  # A tenant wins a name that both have.
    numbers = {name: number for number, name in roles.items()}
    if role is not None and role not in numbers:
        raise NotFound(f"{unknown('tenant', role, numbers)} in job {journal.job}")

    def read() -> list[TranscriptLine] | None:
        nonlocal after
        entries = journal.entries(after, _ENTRY_BATCH, numbers[role] if role else None)
        if not entries:
            return None
        after = entries[-1].seq
        if any(entry.tenant not in roles for entry in entries):
            roles.update(journal.roles())
        secrets = journal.state.secrets().values()
        return [masked_line(line, secrets) for entry in entries for line in lines_of(entry, roles[entry.tenant])]

    return _batches(journal, read, follow)


async def _batches(journal: Journal, read: Callable[[], list[T] | None], follow: bool) -> AsyncIterator[list[T]]:
    """`read` gives None when it has caught up. An empty batch is a sign of life."""
    with journal.watch() as changed:
        while True:
            changed.clear()
            if (batch := read()) is not None:
                yield batch
                await asyncio.sleep(0)
            elif journal.status.has_ended or not follow:  # in this order, a job that was removed raises
                return
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _HEARTBEAT)
                if not changed.is_set():
                    yield []
