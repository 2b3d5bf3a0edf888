"""The workflow behind a goal: plan it, then serve each contract the moment its own dependencies are done."""

import asyncio
from typing import Any

from landlordd.engine.containers.checks import failure_of, verify_all
from landlordd.engine.job.run import Run
from landlordd.engine.merge.merger import Flow
from landlordd.engine.plan.planner import planning, with_plan
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.serve import serve
from landlordd.spec.contract import Contract, resolve_order
from landlordd.spec.events import EventType
from landlordd.spec.job import Job
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus
from landlordd.spec.text import head_and_tail, one_line
from landlordd.store.journal.records import TenantRecord

_GOAL_CHARS = 8000


async def orchestrate(flow: Flow) -> None:
    run = flow.run
    if run.submission.mode == "check":
        await _check_only(flow)
        return
    if not run.job.contracts:
        await _plan(run)
    elif not run.journal.recall("planned"):
        announce_plan(run)
    if run.submission.mode == "plan":
        return
    if run.submission.approve and not run.journal.recall("approved"):
        await _approval(run)
    run.journal.set_status(JobStatus.RUNNING)
    await _Graph(flow).serve_all()
    await flow.deliver(flow.kept(), _own_checks(run.job))


def _own_checks(job: Job) -> list[str]:
    return [command for contract in job.contracts for command in contract.verify_commands]


async def _check_only(flow: Flow) -> None:
    run = flow.run
    flow.delivered = run.source
    commands = [run.job.verify] if run.job.verify else _own_checks(run.job)
    for check in await verify_all(run, commands, run.source):
        if not check.passed:
            await run.stop(JobStatus.FAILED, ReasonCode.SETUP, one_line(failure_of(check), 1000))


async def _plan(run: Run) -> None:
    run.journal.set_status(JobStatus.PLANNING)
    run.progress("plan", "splitting the goal into contracts")
    record = await serve(run, planning(run))
    if record.status is not TenantStatus.COMPLETE:
        await run.stop(JobStatus.FAILED, ReasonCode.PLAN, f"the planner gave no usable plan: {record.last_error}")
    with run.journal.transaction():
        run.amend(with_plan(run.job, record.output))
        announce_plan(run)


def announce_plan(run: Run) -> None:
    outline = [
        {
            "role": contract.role,
            "objective": one_line(contract.objective or contract.instructions),
            "depends_on": contract.depends_on,
            "checkpoints": [checkpoint.name for checkpoint in contract.checkpoints],
        }
        for contract in run.job.contracts
    ]
    with run.journal.transaction():
        run.journal.remember("planned", True)
        run.journal.emit(EventType.PLAN_READY, contracts=outline)


async def _approval(run: Run) -> None:
    journal = run.journal
    if journal.status is not JobStatus.WAITING:
        with journal.transaction():
            journal.set_status(JobStatus.WAITING)
            journal.emit(EventType.APPROVAL_NEEDED)
    with journal.watch() as changed:
        while not journal.recall("approved"):
            await changed.wait()
            changed.clear()


class _Graph:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._run = flow.run
        self._tasks: dict[str, asyncio.Task[TenantRecord]] = {}

    async def serve_all(self) -> None:
        run = self._run
        with run.journal.transaction():
            for contract in run.job.contracts:
                run.roster.get_or_create(_key(contract), contract, kept=True)
                self._flow.protect(contract.protect)
        async with asyncio.TaskGroup() as group:
            for contract in resolve_order(run.job.contracts):
                self._tasks[contract.role] = group.create_task(self._serve(contract), name=contract.role)

    async def _serve(self, contract: Contract) -> TenantRecord:
        run = self._run
        record = run.roster.get_or_create(_key(contract), contract)
        before = [await self._tasks[role] for role in dict.fromkeys(contract.depends_on)]
        for each in before:
            if each.status is not TenantStatus.COMPLETE:
                return self._cancel(record, each)
        start = record.start
        if start is None:
            joined = await self._flow.join([each.snapshot for each in before if each.snapshot] or [run.source])
            if joined.failed:
                return self._cancel(record, joined.failed)
            start = joined.commit
        inputs = {each.role: handed for each in before if (handed := handed_on(each))}
        return await self._flow.tenant(
            Assignment(_key(contract), contract, start, kept=True, context=self._context(contract), inputs=inputs)
        )

    def _context(self, contract: Contract) -> str:
        goal = self._run.job.goal
        is_part = goal and goal != contract.instructions
        lines = [f"Yours is one part of this goal: {head_and_tail(goal, _GOAL_CHARS)}"] if goal and is_part else []
        return "\n".join(filter(None, [*lines, self._run.journal.recall("prologue")]))

    def _cancel(self, record: TenantRecord, cause: TenantRecord) -> TenantRecord:
        if cause.status is TenantStatus.ESCALATED:
            reason = f"depends on {cause.role}, which escalated"
        else:
            # Each link names its own dependency and the first cause, so a long chain stays short.
            first_cause = (cause.last_error or "").rpartition("depends on ")[2]
            reason = f"depends on {cause.role}, which depends on {first_cause}"
        if record.status is TenantStatus.PENDING:
            self._run.roster.move(record, TenantStatus.CANCELLED, reason)
        return record


def _key(contract: Contract) -> str:
    return f"contract:{contract.role}"


def handed_on(record: TenantRecord) -> dict[str, Any]:
    handed: dict[str, Any] = {"checkpoints": record.passed} if record.passed else {}
    return handed if record.output is None else handed | {"output": record.output}
