"""The one primitive: run this contract on these files, and give back its artifact and snapshot."""

from functools import partial

from landlordd.agent.loop import Evicted
from landlordd.engine.containers.slots import Slot
from landlordd.engine.job.run import Run
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.attempt import Attempt
from landlordd.spec.events import EventType
from landlordd.spec.states import TenantStatus
from landlordd.store.journal.records import TenantRecord

_OVER = (TenantStatus.COMPLETE, TenantStatus.ESCALATED)


async def serve(run: Run, assignment: Assignment) -> TenantRecord:
    """Returns the tenant's record once it is complete or escalated. What the journal holds is not done again."""
    record = _enlist(run, assignment)
    if record.status not in _OVER:
        async with run.slot() as slot:
            await _serve_in(run, slot, assignment)
    return record


def _enlist(run: Run, assignment: Assignment) -> TenantRecord:
    record = run.roster.get_or_create(
        assignment.key, assignment.contract, listed=assignment.listed, kept=assignment.kept
    )
    if record.start is None:
        run.roster.update(record, start=assignment.start)
    return record


async def _serve_in(run: Run, slot: Slot, assignment: Assignment) -> TenantRecord:
    record = _enlist(run, assignment)
    while record.status not in _OVER:
        await run.hold_if_ending()
        _open_attempt(run, record)
        try:
            await Attempt(run, assignment, record, slot, partial(_serve_in, run, slot)).work()
        except Evicted as eviction:
            _evict(run, record, eviction, assignment.contract.max_retries)
    # An escalated tenant keeps its work dir for a resume, unless it never changed anything.
    if record.status is TenantStatus.COMPLETE or not record.touched:
        run.chores.create_task(run.discard(record.work_dir))
    return record


def _open_attempt(run: Run, record: TenantRecord) -> None:
    if record.attempt_open and record.status is TenantStatus.RUNNING:
        return
    with run.journal.transaction():
        if record.status is TenantStatus.PENDING:
            run.roster.move(record, TenantStatus.RUNNING)
        if not record.attempt_open:
            run.roster.update(record, attempt=record.attempt + 1, attempt_open=True, rejections={}, stored_bytes=0)
        phase = {"phase": record.phase} if record.phase else {}
        run.roster.emit(record, EventType.TENANT_STARTED, attempt=record.attempt, **phase)


def _evict(run: Run, record: TenantRecord, eviction: Evicted, max_retries: int) -> None:
    reason = str(eviction)
    with run.journal.transaction():
        run.roster.update(record, attempt_open=False, last_eviction=reason, last_error=reason)
        run.roster.emit(record, EventType.TENANT_EVICTED, attempt=record.attempt, reason=reason)
        if eviction.final or record.retries_used >= max_retries:
            run.roster.move(record, TenantStatus.ESCALATED, reason)
        else:
            run.roster.update(record, retries_used=record.retries_used + 1)
