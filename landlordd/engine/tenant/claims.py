"""Decides on a tenant's claims. What is accepted last is a snapshot on which every check of the contract held."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from landlordd.agent.loop import Evicted
from landlordd.agent.prompts import claims as prompts
from landlordd.agent.prompts.opening import ClaimOutline
from landlordd.agent.tools.tool import CHECKPOINT_PREFIX, Tool, ToolContext, ToolResult
from landlordd.engine.containers.checks import Checks
from landlordd.engine.schemas import Mismatch, Schemas, tool_schema
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.judge import judge_assignment
from landlordd.engine.tenant.path_rules import violation
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.tenant.workspace import Workspace
from landlordd.sandbox.files import CannotSave
from landlordd.spec.contract import Checkpoint, Schema
from landlordd.spec.event_types import CheckpointFailed, CheckpointPassed, JobWarning
from landlordd.spec.events import WHOLE_WORK
from landlordd.spec.job import Job
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import head_and_tail, identifier, one_line, scrub
from landlordd.store.journal.records import TenantRecord
from landlordd.store.snapshots import Snapshots

MAX_REJECTIONS = 3
_MAX_TOOL_NAME = 64


@dataclass(frozen=True)
class ClaimTool:
    """A claim tool is how a tenant claims one checkpoint, or hands in its output."""

    tool: str
    name: str
    description: str
    schema: Schema
    shown_schema: dict[str, Any]
    checkpoint: Checkpoint | None = None
    """None for the output."""

    @property
    def verify(self) -> str | None:
        return self.checkpoint.verify if self.checkpoint else None


def claim_tools(assignment: Assignment) -> list[ClaimTool]:
    """Return the claims in the order in which they are owed."""
    contract, output = assignment.contract, assignment.output_tool
    claims = [
        ClaimTool(
            tool, point.name, prompts.checkpoint_tool(point), point.json_schema, tool_schema(point.json_schema), point
        )
        for point, tool in zip(contract.checkpoints, tool_names(contract.checkpoints), strict=True)
    ]
    if (schema := contract.output_schema) is not None:
        claims.append(ClaimTool(output.name, output.name, output.description, schema, tool_schema(schema)))
    if assignment.shown_schema:
        claims[-1] = replace(claims[-1], shown_schema=assignment.shown_schema)
    return claims


def tool_names(checkpoints: list[Checkpoint]) -> list[str]:
    """Make legal and unique names. A name that is legal as it stands is never given to another checkpoint."""
    length = _MAX_TOOL_NAME - len(CHECKPOINT_PREFIX)
    taken = {point.name for point in checkpoints if identifier(point.name, length) == point.name}
    names = []
    for point in checkpoints:
        name, count = identifier(point.name, length), 1
        while (name in taken and name != point.name) or name in names:
            count += 1
            name = f"{identifier(point.name, length - 3)}_{count}"
        names.append(name)
    return [CHECKPOINT_PREFIX + name for name in names]


@dataclass(frozen=True)
class Examiners:
    """The examiners are what a claim is put to: its schema, its checks and its judge."""

    schemas: Schemas
    snapshots: Snapshots
    checks: Checks
    serve_judge: Callable[[Assignment], Awaitable[TenantRecord]]
    """Serves another contract in this tenant's slot."""


@dataclass(frozen=True)
class Verdict:
    """A verdict says why a claim is rejected, or on which snapshot it is accepted."""

    fault: str | None = None
    snapshot: str | None = None
    left_out: str = ""
    """A sentence on new files that were ignored."""


class Claims:
    """This holds the claims that one tenant owes, and accepts or rejects each."""

    def __init__(
        self,
        job: Job,
        assignment: Assignment,
        record: TenantRecord,
        roster: Roster,
        workspace: Workspace,
        examiners: Examiners,
    ) -> None:
        self._only = job.only
        self._assignment = assignment
        self._record = record
        self._roster = roster
        self._workspace = workspace
        self._examiners = examiners
        self._all = claim_tools(assignment)
        self.protect = [job.protect, assignment.contract.protect, *assignment.protect]

    @property
    def owed(self) -> list[ClaimTool]:
        return self._all[len(self._record.passed) :]

    def outline(self) -> list[ClaimOutline]:
        passed = len(self._record.passed)
        return [
            ClaimOutline(claim.tool, claim.description, claim.verify, index < passed)
            for index, claim in enumerate(self._all)
        ]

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
            for c in self._all
        ]

    async def _claim(self, claim: ClaimTool, given: dict[str, Any], _: ToolContext) -> ToolResult:
        owed = self.owed
        if claim is not owed[0]:
            fault = prompts.not_next(claim.name, owed[0].tool, has_passed=claim not in owed)
            return self._rejection(claim.name, Verdict(fault))
        try:
            data = scrub(await self._examiners.schemas.accept(claim.schema, given))
        except Mismatch as error:
            return self._rejection(claim.name, Verdict(str(error)))
        verdict = await self._examine(claim.checkpoint, data, is_last=len(owed) == 1)
        if verdict.fault:
            return self._rejection(claim.name, verdict)
        text = prompts.accepted(verdict.left_out, owed[1].tool if len(owed) > 1 else None)
        return ToolResult(text, effect=lambda: self._accept(claim.checkpoint, data, verdict))

    async def finish(self, text: str) -> ToolResult:
        """Decide on the work of a tenant that has nothing to claim and has ended its turn."""
        verdict = await self._examine(None, text, is_last=True)
        if verdict.fault:
            return self._rejection(WHOLE_WORK, verdict)
        return ToolResult(prompts.accepted(), effect=lambda: self._accept(None, text, verdict))

    async def _examine(self, point: Checkpoint | None, data: Any, *, is_last: bool) -> Verdict:
        try:
            async with self._workspace.frozen() as captured:
                fault = await self._fault_in(captured.commit, point, data, is_last)
                if is_last and not fault:
                    await self._workspace.container.close()  # It is still paused, so nothing of it runs again.
        except CannotSave as error:
            return Verdict(prompts.cannot_save(error))
        left_out = prompts.files_left_out(scrub(captured.left_out), has_setup=self._workspace.has_setup)
        return Verdict(fault, captured.commit, left_out)

    async def _fault_in(self, snapshot: str, point: Checkpoint | None, data: Any, is_last: bool) -> str | None:
        assignment, record = self._assignment, self._record
        if record.files_lost and self._workspace.delivers_files:
            return prompts.FILES_LOST
        if fault := await self._path_violation(snapshot):
            return fault
        if is_last and assignment.validate and (fault := await assignment.validate(data, snapshot)):
            return fault
        commands = [point.verify] if point and point.verify else []
        if is_last:
            commands += [*assignment.contract.verify_commands, *assignment.verify]
        for command in dict.fromkeys(commands):
            name = f"{record.work_dir}-check"
            check = await self._examiners.checks.verify(command, snapshot, name=name, role=record.role)
            if not check.passed:
                return prompts.check_failed(check)
        return await self._objection(point, data, snapshot) if point and point.judge else None

    async def _path_violation(self, snapshot: str) -> str | None:
        start = self._record.start
        if not start or not (any(self.protect) or self._only):
            return None
        changes = await self._examiners.snapshots.changed(start, snapshot)
        paths = [change.path for change in changes if change.path not in self._assignment.exempt]
        return await asyncio.to_thread(violation, paths, self.protect, self._only)

    async def _objection(self, point: Checkpoint, data: Any, snapshot: str) -> str | None:
        examiners = self._examiners
        assignment = await judge_assignment(examiners.snapshots, self._record, point, data, snapshot)
        judge = await examiners.serve_judge(assignment)
        if not isinstance(judge.output, dict):
            return prompts.no_verdict(judge.last_error)
        return None if judge.output["passed"] else prompts.judge_objects(judge.output["reason"])

    def _rejection(self, name: str, verdict: Verdict) -> ToolResult:
        record, roster = self._record, self._roster
        text = "\n".join(filter(None, [verdict.fault, verdict.left_out]))

        def effect() -> None:
            count = record.rejections.get(name, 0) + 1
            roster.update(record, rejections=record.rejections | {name: count}, last_rejection=text)
            roster.emit(record, CheckpointFailed(role=record.role, checkpoint=name, reason=head_and_tail(text, 4000)))

        return ToolResult(prompts.rejected(text), is_error=True, effect=effect)

    def _accept(self, point: Checkpoint | None, data: Any, verdict: Verdict) -> None:
        record, roster = self._record, self._roster
        if point:
            roster.update(record, passed=record.passed | {point.name: data}, last_rejection=None)
            roster.emit(record, CheckpointPassed(role=record.role, checkpoint=point.name))
        if point is None or not self.owed:
            if verdict.left_out:
                roster.emit(record, JobWarning(role=record.role, text=f"{record.role}: {verdict.left_out}"))
            roster.update(record, output=None if point else data, snapshot=verdict.snapshot, attempt_open=False)
            roster.move(record, TenantStatus.COMPLETE)
