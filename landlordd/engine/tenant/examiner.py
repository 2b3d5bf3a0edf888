"""Puts a claim to the path rules, the checks, the judge and the job's terms.

What is accepted last is a snapshot on which every check of the contract held.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from landlordd.agent.prompts import claims as prompts
from landlordd.engine.evidence.comparison import Comparisons
from landlordd.engine.path_rules import violation
from landlordd.engine.secrets import leaks
from landlordd.engine.tenant.assignment import Assignment, Rejection
from landlordd.engine.tenant.judge import judge_assignment
from landlordd.spec.contract import Checkpoint
from landlordd.store.journal.records import TenantRecord
from landlordd.store.journal.state import JobState
from landlordd.store.snapshots import Snapshots


@dataclass(frozen=True)
class Examiner:
    """An examiner decides whether one tenant's files bear out its claims."""

    assignment: Assignment
    record: TenantRecord
    state: JobState
    snapshots: Snapshots
    comparisons: Comparisons
    serve_judge: Callable[[Assignment], Awaitable[TenantRecord]]
    """Serves another contract in this tenant's slot."""

    @property
    def protect(self) -> list[list[str]]:
        return [self.state.job.protect, self.assignment.contract.protect, *self.assignment.protect]

    def commands(self, point: Checkpoint | None, *, is_last: bool) -> list[str]:
        commands = [point.verify] if point and point.verify else []
        if is_last:
            commands += [*self.assignment.contract.verify_commands, *self.assignment.verify]
        return list(dict.fromkeys(commands))

    def is_candidate(self, rejection: Rejection) -> bool:
        """Say whether a lone author's files have met its own contract, and fall short only of the job's terms."""
        contract = self.assignment.contract
        if not self.assignment.is_lone_author or rejection.kind == "claim":
            return False
        if rejection.check is None:
            return True
        awaits_judge = bool(contract.checkpoints) and contract.checkpoints[-1].judge
        return rejection.check.command not in contract.verify_commands and not awaits_judge

    async def examine(
        self, snapshot: str, point: Checkpoint | None, data: Any, summary: str, *, is_last: bool
    ) -> Rejection | None:
        assignment, record = self.assignment, self.record
        if fault := await self._path_violation(snapshot) or await self._leak(snapshot):
            return Rejection(fault)
        if is_last and assignment.validate and (fault := await assignment.validate(data, snapshot)):
            return Rejection(fault)
        terms = assignment.terms if is_last else None
        verify = self.comparisons.verify if terms else self.comparisons.checks.verify
        for command in self.commands(point, is_last=is_last):
            check = await verify(command, snapshot, name=f"{record.work_dir}-check", role=record.role)
            if not check.passed:
                return Rejection(prompts.check_failed(check), "check", check)
        if point and point.judge and (fault := await self._objection(point, data, snapshot)):
            return Rejection(fault)
        return await terms(snapshot, record, summary, self.serve_judge) if terms else None

    async def _path_violation(self, snapshot: str) -> str | None:
        job, start, snapshots = self.state.job, self.record.start, self.snapshots
        if not start or not (any(self.protect) or job.only or job.protect_existing):
            return None
        changes = await snapshots.changed(start, snapshot)
        paths = [change.path for change in changes if change.path not in self.assignment.exempt]
        since_source = await snapshots.changed(snapshots.source, snapshot) if job.protect_existing else []
        existing = sorted({change.path for change in since_source if change.old}.intersection(paths))
        return await asyncio.to_thread(violation, paths, self.protect, job.only, existing, job.protect_existing)

    async def _leak(self, snapshot: str) -> str | None:
        start = self.record.start or self.snapshots.source
        found = await leaks(self.state.secrets(), self.snapshots, start, snapshot)
        return prompts.secrets_in_files(found) if found else None

    async def _objection(self, point: Checkpoint, data: Any, snapshot: str) -> str | None:
        task = self.assignment.contract.instructions
        assignment = await judge_assignment(self.snapshots, self.state, self.record, task, point, data, snapshot)
        judge = await self.serve_judge(assignment)
        if not isinstance(judge.output, dict):
            return prompts.no_verdict("judge", judge.last_error)
        return None if judge.output["passed"] else prompts.objects("judge", judge.output["reason"])
