"""Decides on a tenant's claims. What is accepted last is a snapshot on which every check of the contract held."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from landlordd.agent.loop import Evicted
from landlordd.agent.tools.tool import Tool, ToolContext, ToolResult
from landlordd.engine.containers import checks
from landlordd.engine.job.run import Run
from landlordd.engine.schemas import Mismatch
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.claim_tools import ClaimTool, claims_of
from landlordd.engine.tenant.judge import diff_for_judge, judging
from landlordd.engine.tenant.path_rules import trespass
from landlordd.engine.tenant.workspace import Workspace
from landlordd.sandbox.files import CannotSave
from landlordd.spec.contract import Checkpoint
from landlordd.spec.events import WHOLE_WORK, EventType
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import digest, head_and_tail, one_line, scrub, some_of
from landlordd.store.journal.records import TenantRecord

MAX_REJECTIONS = 3

Delegate = Callable[[Assignment], Awaitable[TenantRecord]]


@dataclass(frozen=True)
class Verdict:
    fault: str | None = None
    snapshot: str | None = None
    left_out: str = ""
    """A sentence on new files that were ignored."""


class Claims:
    def __init__(
        self, run: Run, assignment: Assignment, record: TenantRecord, workspace: Workspace, delegate: Delegate
    ) -> None:
        """`delegate` serves another contract in this tenant's slot."""
        self._run = run
        self._assignment = assignment
        self._record = record
        self._workspace = workspace
        self._delegate = delegate
        self.claims = claims_of(assignment)

    @property
    def owed(self) -> list[ClaimTool]:
        return self.claims[len(self._record.passed) :]

    def is_done(self) -> bool:
        """Raises Evicted."""
        record = self._record
        for name, count in record.rejections.items():
            if count >= MAX_REJECTIONS:
                raise Evicted(f"{name} was rejected {count} times: {one_line(record.last_rejection or '', 300)}")
        return record.status is TenantStatus.COMPLETE

    def tools(self) -> list[Tool]:
        return [
            Tool(c.tool, c.description, c.shown_schema, partial(self._claim, c), repeatable=True, writes=False)
            for c in self.claims
        ]

    async def _claim(self, claim: ClaimTool, given: dict[str, Any], _: ToolContext) -> ToolResult:
        if claim is not self.owed[0]:
            why = "is out of order" if claim in self.owed else "has already passed"
            return self._rejection(claim.name, Verdict(f"{claim.name} {why}. Next is {self.owed[0].tool}."))
        try:
            data = scrub(await self._run.services.schemas.accept(claim.schema, given))
        except Mismatch as error:
            return self._rejection(claim.name, Verdict(str(error)))
        verdict = await self._examine(claim.checkpoint, data, is_last=len(self.owed) == 1)
        if verdict.fault:
            return self._rejection(claim.name, verdict)
        following = f"Next is {self.owed[1].tool}." if len(self.owed) > 1 else ""
        text = " ".join(filter(None, ["Accepted.", verdict.left_out, following]))
        return ToolResult(text, effect=lambda: self._accept(claim.checkpoint, data, verdict))

    async def finish(self, text: str) -> ToolResult:
        """For a tenant that has nothing to claim and has ended its turn."""
        verdict = await self._examine(None, text, is_last=True)
        if verdict.fault:
            return self._rejection(WHOLE_WORK, verdict)
        return ToolResult("Accepted.", effect=lambda: self._accept(None, text, verdict))

    async def _examine(self, point: Checkpoint | None, data: Any, *, is_last: bool) -> Verdict:
        try:
            async with self._workspace.frozen() as captured:
                fault = await self._fault_in(captured.commit, point, data, is_last)
                if is_last and not fault:
                    await self._workspace.container.close()  # while still paused, so that nothing of it runs again
        except CannotSave as error:
            return Verdict(f"Your files cannot be saved: {error}")
        names = some_of(map(scrub, captured.left_out), 20)
        why = "match .gitignore, or were made by setup," if self._run.setup else "match .gitignore"
        left_out = f"These new files {why} and were left out: {names}." if names else ""
        return Verdict(fault, captured.commit, left_out)

    async def _fault_in(self, snapshot: str, point: Checkpoint | None, data: Any, is_last: bool) -> str | None:
        assignment, record = self._assignment, self._record
        if fault := await self._trespass(snapshot):
            return fault
        if is_last and assignment.review and (fault := await assignment.review(data, snapshot)):
            return fault
        commands = [point.verify] if point and point.verify else []
        if is_last:
            commands += [*assignment.contract.verify_commands, *assignment.verify]
        for command in dict.fromkeys(commands):
            check = await checks.verify(self._run, command, snapshot, name=f"{record.work_dir}-check", role=record.role)
            if not check.passed:
                return checks.failure_of(check)
        return await self._objection(point, data, snapshot) if point and point.judge else None

    async def _trespass(self, snapshot: str) -> str | None:
        run, assignment, start = self._run, self._assignment, self._record.start
        protect = [run.job.protect, assignment.contract.protect, *assignment.protect]
        if not start or not (any(protect) or run.job.only):
            return None
        changes = await run.snapshots.changed(start, snapshot)
        paths = [change.path for change in changes if change.path not in assignment.exempt]
        return await asyncio.to_thread(trespass, paths, protect, run.job.only)

    async def _objection(self, point: Checkpoint, data: Any, snapshot: str) -> str | None:
        record, snapshots = self._record, self._run.snapshots
        diff = await diff_for_judge(snapshots, record.start or snapshot, snapshot)
        claim = digest(record.attempt, record.rejections, point.name, data, await snapshots.tree_id(snapshot))
        judge = await self._delegate(judging(f"{record.key}/judge/{claim}", record.role, point, data, snapshot, diff))
        if not isinstance(judge.output, dict):
            return f"The judge gave no verdict: {judge.last_error}"
        return None if judge.output["passed"] else f"The judge does not accept this: {judge.output['reason']}"

    def _rejection(self, name: str, verdict: Verdict) -> ToolResult:
        record, roster = self._record, self._run.roster
        text = "\n".join(filter(None, [verdict.fault, verdict.left_out]))

        def effect() -> None:
            count = record.rejections.get(name, 0) + 1
            roster.update(record, rejections=record.rejections | {name: count}, last_rejection=text)
            roster.emit(record, EventType.CHECKPOINT_FAILED, checkpoint=name, reason=head_and_tail(text, 4000))

        return ToolResult(f"Rejected. {text}", is_error=True, effect=effect)

    def _accept(self, point: Checkpoint | None, data: Any, verdict: Verdict) -> None:
        record, roster = self._record, self._run.roster
        if point:
            roster.update(record, passed=record.passed | {point.name: data}, last_rejection=None)
            roster.emit(record, EventType.CHECKPOINT_PASSED, checkpoint=point.name)
        if point is None or not self.owed:
            if verdict.left_out:
                roster.emit(record, EventType.WARNING, text=f"{record.role}: {verdict.left_out}")
            roster.update(record, output=None if point else data, snapshot=verdict.snapshot, attempt_open=False)
            roster.move(record, TenantStatus.COMPLETE)
