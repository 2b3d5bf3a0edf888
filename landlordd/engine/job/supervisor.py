"""Sees one run of a job through, and records how it ended whatever happens in it."""

import asyncio
import sqlite3
import time

import structlog

from landlordd.engine.containers.checks import checks_on
from landlordd.engine.job.prepare import prepare
from landlordd.engine.job.run import Halt, Run
from landlordd.engine.merge.merger import Flow
from landlordd.engine.plan.scheduler import orchestrate
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.workflows.runner import conduct
from landlordd.engine.workflows.runtime import RUNTIME, Runtime
from landlordd.spec.events import EventType
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus
from landlordd.spec.text import one_line, some_of
from landlordd.store.disk_errors import disk_trouble
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import Ending

_SECONDS_TO_ACT = 3
"""What tenants get, once the money is spent, to act on replies that were paid for."""
_CLOCK_TICK = 10

log = structlog.get_logger()


async def supervise(run: Run) -> None:
    """Cancelling this leaves the job unfinished in the journal, for the next engine to resume."""
    flow = Flow(run)
    try:
        try:
            await run.open_snapshots()
            await _work_until_halted(flow)
        except Exception as error:
            log.exception("job stopped by an error", job=run.id)
            run.end(halt_for(error))
            run.roster = Roster(run.journal)  # what is in memory may be ahead of a write that failed
        ending = await _ending(flow)
        halt = run.halt or _escalation(flow, ending)
        if halt is None:
            await run.discard()
        await record_end(run.journal, halt, ending)
    finally:
        await run.snapshots.aclose()


def halt_for(error: BaseException) -> Halt:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    reason = disk_trouble(error) or f"Landlord met an error of its own: {one_line(str(error)) or type(error).__name__}"
    return Halt(JobStatus.FAILED, ReasonCode.ENGINE, reason)


async def _work_until_halted(flow: Flow) -> None:
    run = flow.run

    async def work() -> None:
        await prepare(run)
        RUNTIME.set(runtime := Runtime(flow))
        if run.submission.workflow and run.submission.mode != "check":
            await conduct(runtime, run.submission.workflow)
        else:
            await orchestrate(flow)
        run.halted.set()

    async with run.chores, asyncio.TaskGroup() as group:
        tasks = [group.create_task(work()), group.create_task(_keep_time(run))]
        await run.halted.wait()
        if run.halt and run.halt.code is ReasonCode.BUDGET:
            await run.acting.let_finish(_SECONDS_TO_ACT)
        if run.halt and run.halt.code is ReasonCode.ENGINE:
            await run.services.calls.let_finish(_SECONDS_TO_ACT)
        for task in tasks:
            task.cancel()


async def _keep_time(run: Run) -> None:
    """Counts the time that the job runs, over all its runs, but not the time that it waits for approval."""
    journal = run.journal
    used: float = journal.recall("seconds") or 0
    while True:
        cap = run.job.budget.max_minutes
        if cap is not None and used >= cap * 60:
            reason = f"the budget is spent: the job has run for its max_minutes of {cap:g}"
            await run.stop(JobStatus.PARTIAL, ReasonCode.BUDGET, reason)
        began, counts = time.monotonic(), journal.status is not JobStatus.WAITING
        try:
            await asyncio.sleep(min(_CLOCK_TICK, cap * 60 - used) if cap and counts else _CLOCK_TICK)
        finally:
            if counts and journal.status is not JobStatus.WAITING:
                used += time.monotonic() - began
                journal.remember("seconds", used)


async def _ending(flow: Flow) -> Ending:
    run = flow.run
    try:
        snapshot = flow.delivered or (await flow.clean_merge(flow.kept())).commit
        complete = {r.role: r.snapshot for r in run.roster if r.kept and r.status is TenantStatus.COMPLETE}
        missing = await run.snapshots.not_merged(filter(None, complete.values()), snapshot)
        left_out = [role for role, each in complete.items() if each in missing]
        return Ending(
            snapshot=snapshot,
            value=flow.value,
            changes=await run.snapshots.summarize(run.source, snapshot),
            checks=await checks_on(run, snapshot),
            left_out=left_out if run.halt or flow.escalated else [],
        )
    except Exception as error:
        log.exception("job's files could not be merged", job=run.id)
        run.end(halt_for(error))
        return Ending()


def _escalation(flow: Flow, ending: Ending) -> Halt | None:
    if not flow.escalated:
        return None
    first, *others = sorted(flow.escalated.values(), key=lambda record: record.number)
    reason = f"{first.role} escalated: {first.last_error}"
    if others:
        reason += f"; so did {some_of((record.role for record in others), 20)}"
    if ending.left_out:
        reason += f"; left out of the files: {some_of(ending.left_out)}"
    return Halt(JobStatus.PARTIAL, ReasonCode.ESCALATED, reason)


async def record_end(journal: Journal, halt: Halt | None, ending: Ending) -> None:
    """Keeps trying while the disk is full."""
    status, code, reason = (halt.status, halt.code, halt.reason) if halt else (JobStatus.COMPLETE, None, None)
    while True:
        try:
            with journal.transaction():
                Roster(journal).cancel_unfinished(one_line(reason or "it is no longer needed"))
                journal.remember("ending", ending.model_dump())
                journal.set_status(status, code, reason)
                journal.emit(EventType.JOB_COMPLETE, status=status, reason_code=code, reason=reason)
        except sqlite3.OperationalError as error:
            log.error("cannot record the end of a job", job=journal.job, error=str(error))
            await asyncio.sleep(2)
        else:
            log.info("job ended", job=journal.job, status=str(status))
            return
