"""Runs tenants after their dependencies: the contracts of a plan, and the calls of `wf.tenant`."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from landlordd.agent.prompts import briefing
from landlordd.agent.prompts.opening import part_of_goal
from landlordd.engine.merge.merger import Merger
from landlordd.engine.tenant.assignment import Assignment, JobTerms
from landlordd.engine.tenant.roster import MAIN
from landlordd.engine.tenant.serve import Tenants
from landlordd.spec.contract import Contract, resolve_order
from landlordd.spec.states import TenantStatus
from landlordd.store.journal.records import TenantRecord


class Scheduler:
    """The scheduler starts each tenant on the merged files of those that it depends on."""

    def __init__(self, tenants: Tenants, merger: Merger, terms: JobTerms) -> None:
        self._tenants = tenants
        self._merger = merger
        self._terms = terms
        self._journal = tenants.journal
        self._roster = tenants.roster
        self._first_cause: dict[str, TenantRecord] = {}
        """This maps the key of each cancelled contract to the tenant whose escalation began it."""
        self._lone_author: Contract | None = None

    async def run_after(
        self, assignment: Assignment, dependencies: Sequence[TenantRecord], *, merge_start: bool = False
    ) -> TenantRecord | None:
        """Serve a tenant whose dependencies have ended, or return the tenant that keeps it from starting.

        It starts from their merged files, which take the place of `assignment.start` unless `merge_start` is set.
        """
        if unfinished := next((each for each in dependencies if each.status is not TenantStatus.COMPLETE), None):
            return unfinished
        record = self._roster.get(assignment.key)
        start = record.start if record else None
        if start is None:
            commits = [each.snapshot for each in dependencies if each.snapshot]
            joined = await self._merger.join([assignment.start, *commits] if merge_start or not commits else commits)
            if joined.failed:
                return joined.failed
            start = joined.commit
        inputs = {each.role: artifact for each in dependencies if (artifact := _artifact(each))}
        told = briefing.dependencies({each.role: each.summary for each in dependencies if not _has_summary(each)})
        told = briefing.joined(assignment.briefing, told)
        await self._tenants.serve(replace(assignment, start=start, inputs=inputs, briefing=told))
        return None

    async def run_plan(self, source: str) -> None:
        """Serve each of the job's contracts the moment its own dependencies are done."""
        contracts = self._journal.state.job.contracts
        with self._journal.transaction():
            for contract in contracts:
                self._roster.get_or_create(key_of(contract), contract, kept=True)
                self._journal.state.add_protected(contract.protect)
        self._first_cause.clear()
        self._lone_author = self._find_lone_author(contracts)
        tasks: dict[str, asyncio.Task[TenantRecord]] = {}
        async with asyncio.TaskGroup() as group:
            for contract in resolve_order(contracts):
                before = [tasks[role] for role in dict.fromkeys(contract.depends_on)]
                tasks[contract.role] = group.create_task(self._run(contract, before, source), name=contract.role)

    async def _run(self, contract: Contract, before: list[asyncio.Task[TenantRecord]], source: str) -> TenantRecord:
        record = self._roster.get_or_create(key_of(contract), contract)
        dependencies = [await task for task in before]
        told = briefing.siblings(contract, self._journal.state.job.contracts)
        assignment = Assignment(record.key, contract, source, kept=True, context=self._context(contract), briefing=told)
        if contract is self._lone_author:
            verify = tuple(filter(None, [self._journal.state.job.verify]))
            assignment = replace(assignment, verify=verify, terms=self._terms, is_lone_author=True)
        if self._serves_whole_goal(contract):
            assignment = replace(assignment, serves_whole_goal=True)
        if cause := await self.run_after(assignment, dependencies):
            self._cancel(record, cause)
        return record

    def _find_lone_author(self, contracts: Sequence[Contract]) -> Contract | None:
        """Return the contract whose files will be the whole result, if there is one."""
        types = self._tenants.agent_types()
        writers = [each for each in contracts if types[each.agent_type].delivers_files is not False]
        # An orchestrator changes no files itself, but its workflows do.
        has_orchestrator = any("workflow" in (types[each.agent_type].tools or ()) for each in contracts)
        return writers[0] if len(writers) == 1 and (len(contracts) == 1 or not has_orchestrator) else None

    def _serves_whole_goal(self, contract: Contract) -> bool:
        is_main = self._journal.state.submission.mode == "single" and contract.role == MAIN
        return is_main and not contract.checkpoints and contract.output_schema is None

    def _context(self, contract: Contract) -> str:
        goal = self._journal.state.job.goal
        part = part_of_goal(goal) if goal and goal != contract.instructions else ""
        return "\n".join(filter(None, [part, self._journal.state.prologue()]))

    def _cancel(self, record: TenantRecord, cause: TenantRecord) -> None:
        """The reason names its own dependency and the first cause, so that it stays short in a long chain."""
        first = self._first_cause[record.key] = self._first_cause.get(cause.key, cause)
        through = "" if first is cause else f"depends on {cause.role}, which "
        if record.status is TenantStatus.PENDING:
            self._roster.move(record, TenantStatus.CANCELLED, f"{through}depends on {first.role}, which escalated")


def key_of(contract: Contract) -> str:
    return f"contract:{contract.role}"


def _artifact(record: TenantRecord) -> dict[str, Any]:
    artifact: dict[str, Any] = {"checkpoints": record.passed} if record.passed else {}
    return artifact if record.output is None else artifact | {"output": record.output}


def _has_summary(record: TenantRecord) -> bool:
    """Say whether its artifact already holds its summary."""
    given = [record.output, *(data.get("summary") for data in record.passed.values() if isinstance(data, dict))]
    return record.summary in given
