"""The tools with which a tenant claims its checkpoints, hands in its work or gives up, and what each one records."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from landlordd.agent.loop import Evicted, GaveUp
from landlordd.agent.prompts import claims as prompts
from landlordd.agent.prompts import notes
from landlordd.agent.prompts.opening import ClaimOutline
from landlordd.agent.prompts.planner import EMIT_PLAN
from landlordd.agent.tools.tool import CHECKPOINT_PREFIX, Tool, ToolContext, ToolResult
from landlordd.engine.schemas import Mismatch, Schemas, tool_schema
from landlordd.engine.tenant.assignment import Assignment, Rejection
from landlordd.engine.tenant.examiner import Examiner
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.tenant.workspace import Workspace
from landlordd.sandbox.files import CannotSave
from landlordd.spec.contract import Checkpoint, Schema
from landlordd.spec.event_types import CheckpointFailed, CheckpointPassed, JobWarning
from landlordd.spec.events import WHOLE_WORK
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import head_and_tail, identifier, one_line, scrub
from landlordd.store.journal.records import TenantRecord

MAX_REJECTIONS = 3
MAX_SUMMARY_CHARS = 30_000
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
    """This is None if the claim is for the output."""

    @property
    def verify(self) -> str | None:
        return self.checkpoint.verify if self.checkpoint else None


def claim_tools(assignment: Assignment) -> list[ClaimTool]:
    """Return the claims in the order in which they are owed."""
    contract, output = assignment.contract, assignment.output_tool
    claims = []
    for point, tool in zip(contract.checkpoints, tool_names(contract.checkpoints), strict=True):
        shown = prompts.with_summary(tool_schema(point.json_schema)) if _asks_for_summary(point) else None
        description = prompts.checkpoint_tool(point)
        claims.append(
            ClaimTool(tool, point.name, description, point.json_schema, shown or tool_schema(point.json_schema), point)
        )
    if (schema := contract.output_schema) is not None:
        claims.append(ClaimTool(output.name, output.name, output.description, schema, tool_schema(schema)))
    if assignment.shown_schema:
        claims[-1] = replace(claims[-1], shown_schema=assignment.shown_schema)
    return claims


def _asks_for_summary(point: Checkpoint | None) -> bool:
    return point is not None and point.json_schema == {"type": "object"}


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
class ClaimDecision:
    """A decision says why a claim is rejected, or on which snapshot it is accepted."""

    rejection: Rejection | None = None
    snapshot: str | None = None
    left_out: str = ""
    """A sentence on new files that were ignored."""


class Claims:
    """This holds the claims that one tenant owes, and its tools for making them or giving up."""

    def __init__(
        self,
        assignment: Assignment,
        record: TenantRecord,
        roster: Roster,
        workspace: Workspace,
        examiner: Examiner,
        schemas: Schemas,
        other_tools: Collection[str],
    ) -> None:
        self._record = record
        self._roster = roster
        self._workspace = workspace
        self._schemas = schemas
        self._all = claim_tools(assignment)
        self.examiner = examiner
        self.finish_tool = _free_name("finish", other_tools) if assignment.serves_whole_goal else None
        self._planning = assignment.plan_tool
        self.plan_tool = _free_name("emit_plan", other_tools) if self._planning else None
        owes_something = self._all or self.finish_tool or self.plan_tool
        self.give_up_tool = _free_name("give_up", other_tools) if owes_something else None
        self.last_said = ""
        """The driver keeps the agent's latest words here. They stand in for a summary that it does not give."""

    @property
    def owed(self) -> list[ClaimTool]:
        return self._all[len(self._record.passed) :]

    @property
    def next_claim(self) -> tuple[str, str] | None:
        """This is the name and the tool of what it must claim before it may end its turn, if anything."""
        if self.owed:
            return self.owed[0].name, self.owed[0].tool
        if self.plan_tool and not self._record.listed:
            return self.plan_tool, " or ".join(filter(None, [self.finish_tool, self.plan_tool]))
        return None

    def outline(self) -> list[ClaimOutline]:
        passed = len(self._record.passed)
        return [
            ClaimOutline(claim.tool, claim.description, claim.verify, index < passed)
            for index, claim in enumerate(self._all)
        ]

    def is_done(self) -> bool:
        """Raises Evicted."""
        record = self._record
        if record.gave_up:
            raise GaveUp(record.gave_up)
        for name, count in record.rejections.items():
            if count >= MAX_REJECTIONS:
                raise Evicted(f"{name} was rejected {count} times: {one_line(record.last_rejection or '', 300)}")
        return record.status is TenantStatus.COMPLETE

    def tools(self) -> list[Tool]:
        tool = partial(Tool, repeatable=True, writes=False)
        tools = [tool(c.tool, c.description, c.shown_schema, partial(self._claim, c)) for c in self._all]
        if self.finish_tool:
            tools.append(tool(self.finish_tool, prompts.FINISH, _one_text("summary", prompts.SUMMARY), self._finish))
        if self.plan_tool and self._planning:
            tools.append(tool(self.plan_tool, EMIT_PLAN, self._planning.shown_schema, self._plan))
        if self.give_up_tool:
            schema = prompts.with_summary(_one_text("reason", prompts.GIVE_UP_REASON), prompts.GIVE_UP_SUMMARY)
            tools.append(tool(self.give_up_tool, prompts.GIVE_UP, schema, self._give_up))
        return tools

    async def _give_up(self, given: dict[str, Any], _: ToolContext) -> ToolResult:
        if not (reason := _text_in(given, "reason")):
            return ToolResult(prompts.NEEDS_A_REASON, is_error=True)
        effect = partial(
            self._roster.update, self._record, gave_up=reason, summary=_text_in(given, "summary") or reason
        )
        return ToolResult(prompts.GAVE_UP, effect=effect)

    async def _plan(self, given: dict[str, Any], _: ToolContext) -> ToolResult:
        record, roster, name = self._record, self._roster, str(self.plan_tool)
        assert self._planning
        try:
            plan = scrub(await self._schemas.accept(self._planning.schema, given))
        except Mismatch as error:
            return self._rejection(name, ClaimDecision(Rejection(str(error))))
        with self._workspace.container.giving_way():
            if fault := await self._planning.validate(plan):
                return self._rejection(name, ClaimDecision(Rejection(fault)))

        def effect() -> None:
            roster.unlist(record)
            roster.update(record, output=plan, attempt_open=False, last_claims={})
            roster.move(record, TenantStatus.COMPLETE)

        return ToolResult(prompts.accepted(), effect=effect)

    async def _finish(self, given: dict[str, Any], _: ToolContext) -> ToolResult:
        return await self.finish(_text_in(given, "summary") or self.last_said)

    async def finish(self, text: str) -> ToolResult:
        """Decide on the work of a tenant that has no checkpoint or output to claim."""
        return await self._decide(WHOLE_WORK, None, text, text)

    async def _claim(self, claim: ClaimTool, given: dict[str, Any], _: ToolContext) -> ToolResult:
        if claim is not self.owed[0]:
            fault = prompts.not_next(claim.name, self.owed[0].tool, has_passed=claim not in self.owed)
            return self._rejection(claim.name, ClaimDecision(Rejection(fault)))
        try:
            data = scrub(await self._schemas.accept(claim.schema, given))
        except Mismatch as error:
            return self._rejection(claim.name, ClaimDecision(Rejection(str(error))))
        summary = _text_in(data, "summary") if claim.checkpoint else None
        return await self._decide(claim.name, claim.checkpoint, data, summary or self.last_said)

    async def claim_again(self) -> list[str]:
        """After its checks were replaced, make the tenant's claims for it, up to the first that fails.

        Returns what the model must be told of them. Such a failure does not count as a rejection.
        """
        record, outcomes = self._record, []
        while record.status is not TenantStatus.COMPLETE:
            claim = self.owed[0] if self.owed else None
            name, point = (claim.name, claim.checkpoint) if claim else (WHOLE_WORK, None)
            data = record.last_claims.get(name, {} if claim else record.summary or "")
            # A claim that it never made is tried only if corrected checks would have to bear it out on changed files.
            commands = record.has_new_checks and self.examiner.commands(point, is_last=len(self.owed) <= 1)
            if not (name in record.last_claims or (commands and record.snapshot not in (None, record.start))):
                break
            if claim and await self._schemas.fault_in(claim.schema, data, name):
                break
            # The summary of a claim that it made is a better account than what it said when it gave up since.
            summary = _text_in(data, "summary") if claim else str(data)
            result = await self._decide(name, point, data, summary or record.summary or "")
            outcomes.append(notes.claimed_again(name, result.text))
            if result.is_error:
                break
            with self._roster.transaction():
                assert result.effect
                result.effect()
        return outcomes

    async def _decide(self, name: str, point: Checkpoint | None, data: Any, summary: str) -> ToolResult:
        owed, workspace = self.owed, self._workspace
        is_last, summary = len(owed) <= 1, head_and_tail(scrub(summary).strip(), MAX_SUMMARY_CHARS)
        try:
            async with workspace.frozen() as captured:
                if self._record.files_lost and workspace.delivers_files:
                    return self._rejection(name, ClaimDecision(Rejection(prompts.FILES_LOST)))
                rejection = await self.examiner.examine(captured.commit, point, data, summary, is_last=is_last)
                if is_last and not rejection:
                    await workspace.container.close()  # It is still paused, so nothing of it runs again.
        except CannotSave as error:
            return self._rejection(name, ClaimDecision(Rejection(prompts.cannot_save(error))))
        left_out = prompts.files_left_out(scrub(captured.left_out), has_setup=workspace.has_setup)
        verdict = ClaimDecision(rejection, captured.commit, left_out)
        if rejection:
            claims = self._record.last_claims | {name: data}
            return self._rejection(name, verdict, last_claims=claims, summary=summary or self._record.summary)
        text = prompts.accepted(left_out, None if is_last else owed[1].tool)
        return ToolResult(text, effect=lambda: self._accept(point, data, summary, verdict))

    def _rejection(self, name: str, verdict: ClaimDecision, **changes: object) -> ToolResult:
        record, roster, rejection = self._record, self._roster, verdict.rejection
        assert rejection
        text = "\n".join(filter(None, [rejection.text, verdict.left_out]))
        if self.examiner.is_candidate(rejection):
            changes["candidate"] = verdict.snapshot

        def effect() -> None:
            count = record.rejections.get(name, 0) + 1
            roster.update(record, rejections=record.rejections | {name: count}, last_rejection=text, **changes)
            roster.update(record, rejected_for=rejection.kind, failed_check=rejection.check)
            roster.emit(record, CheckpointFailed(role=record.role, checkpoint=name, reason=head_and_tail(text, 4000)))

        return ToolResult(prompts.rejected(text), is_error=True, effect=effect)

    def _accept(self, point: Checkpoint | None, data: Any, summary: str, verdict: ClaimDecision) -> None:
        record, roster = self._record, self._roster
        roster.update(record, summary=summary or record.summary, rejected_for=None, failed_check=None)
        if point:
            roster.update(record, passed=record.passed | {point.name: data}, last_rejection=None)
            roster.update(record, passed_on=record.passed_on | {point.name: verdict.snapshot})
            roster.emit(record, CheckpointPassed(role=record.role, checkpoint=point.name))
        if point is None or not self.owed:
            if verdict.left_out:
                roster.emit(record, JobWarning(role=record.role, text=f"{record.role}: {verdict.left_out}"))
            roster.update(
                record,
                output=None if point else data,
                snapshot=verdict.snapshot,
                checks=self.examiner.commands(point, is_last=True),
                attempt_open=False,
                last_claims={},
            )
            roster.move(record, TenantStatus.COMPLETE)


def _free_name(name: str, taken: Collection[str]) -> str:
    """A user's own tool keeps its name."""
    return _free_name(f"landlord_{name}", taken) if name in taken else name


def _one_text(name: str, description: str) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": "string", "description": description}}, "required": [name]}


def _text_in(data: object, key: str) -> str | None:
    text = data.get(key) if isinstance(data, dict) else None
    return head_and_tail(scrub(text).strip(), MAX_SUMMARY_CHARS) if isinstance(text, str) else None
