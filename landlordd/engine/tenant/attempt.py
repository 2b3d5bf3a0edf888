"""One try of a tenant at its contract, and the `Driver` protocol of whatever works on it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from landlordd.agent.loop import Evicted
from landlordd.agent.programs import Program
from landlordd.agent.prompts import briefing, notes, opening
from landlordd.agent.prompts.tools import INTERRUPTED, WEB_FETCH_NOW
from landlordd.agent.tools import offer
from landlordd.agent.tools.tool import TURN_CHARS, Tool, ToolCall, ToolError, ToolResult
from landlordd.engine.budget.model_call import ModelCaller
from landlordd.engine.containers.container import KeepsDying
from landlordd.engine.containers.slots import Slot
from landlordd.engine.evidence.baseline import Baseline
from landlordd.engine.stopping import StopSignal
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.claims import MAX_REJECTIONS, Claims
from landlordd.engine.tenant.instructions import Instructions
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.tenant.tool_results import ToolResults
from landlordd.engine.tenant.tool_versions import ToolVersions
from landlordd.engine.tenant.workspace import Workspace
from landlordd.sandbox.egress.proxy import FetchFailed
from landlordd.sandbox.protocol import DiskLimitBroken, HostDiskLow, ProtocolBroken, Refused, Sandbox, SandboxLost
from landlordd.spec.contract import AgentType, Effort
from landlordd.spec.event_types import Progress, ToolCalled
from landlordd.spec.network import Policy
from landlordd.spec.result import Check
from landlordd.spec.states import TenantStatus
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import TenantRecord

FALLBACK_TIER = "fallback"


class Driver(Protocol):
    """A driver works on one attempt until its claims are accepted.

    Claims, checks, path rules, retries and the budget stay outside it: it reaches them through the attempt.
    """

    async def work(self, attempt: "Attempt") -> None:
        """Return once `attempt.claims.is_done()`, and raise Evicted if the attempt has failed.

        It may be cancelled at any point, and is then given the same attempt again in a later run of the job. It lets
        the errors of the attempt's methods through, and runs a result's `effect` in the transaction that stores it.
        """


@dataclass
class Attempt:
    """An attempt is all that a driver works with. It is also the `ToolContext` of the tools that it runs."""

    assignment: Assignment
    record: TenantRecord
    agent_type: AgentType
    tools: dict[str, Tool]
    """The tools that its contract allows, and those of its claims."""
    artifacts: str
    workspace: Workspace
    claims: Claims
    slot: Slot
    roster: Roster
    journal: Journal
    caller: ModelCaller
    stop: StopSignal
    baseline: Baseline
    last_attempt: str
    """This is what it is told of the attempt before this one."""
    tool_versions: ToolVersions
    instructions: Instructions
    program: Program | None = None
    """This is the outside agent that works on it, if any."""
    call_key: tuple[int, str | None] = (0, None)
    """The driver sets this to what tells the running tool call from all others, in every run of the job."""
    result_chars: int = TURN_CHARS
    """The driver sets this to the room that the running tool call has for its result."""
    _network: Policy = field(init=False)
    _surroundings: str = field(init=False, default="")

    def __post_init__(self) -> None:
        self._network = self.workspace.network.policy
        has_container = any(tool.in_sandbox for tool in self.tools.values())
        self._results = ToolResults(self.workspace, self.journal.state, has_container=has_container)

    async def run(self, driver: Driver) -> None:
        """Return when the tenant is complete. Raises Evicted."""
        async with self.workspace.container as container:
            may_work = self.record.listed or self.assignment.serves_whole_goal
            if may_work and any(tool.in_sandbox for tool in self.tools.values()):
                container.start_soon()
            try:
                if self.record.recheck or self.record.has_new_checks:
                    await self._claim_again()
                if self.record.status is not TenantStatus.COMPLETE:
                    # Tenants that start together are all counted before the first takes its share of the budget.
                    with self.caller.tenant_at_work():
                        await self._look_around(may_wait=may_work)
                        await driver.work(self)
            except Evicted:
                await self.workspace.salvage()
                raise
            except asyncio.CancelledError:
                if self.stop.halt:
                    await self.workspace.salvage()
                raise
            except DiskLimitBroken as error:
                await self.workspace.drop_bulk()
                raise Evicted(f"{error}. The bulk of it was removed") from None
            except ProtocolBroken as error:
                raise Evicted(f"its container broke the protocol: {error}") from None
            except KeepsDying as error:
                raise Evicted(str(error)) from None

    async def _look_around(self, *, may_wait: bool) -> None:
        """Learn what an agent would otherwise spend its first calls on."""
        workspace, versions, has_shell = self.workspace, self.tool_versions, "bash" in self.tools
        if has_shell and may_wait and not self.record.touched:
            await versions.learn(workspace.environment_key, workspace.container)
        self._surroundings = briefing.surroundings(
            await workspace.top_of_tree(),
            versions.known.get(workspace.environment_key, {}) if has_shell else {},
            self.journal.state.job.limits if has_shell else None,
            self.assignment.contract.max_steps,
        )

    async def _claim_again(self) -> None:
        claims, record = self.claims, self.record
        outcomes = await claims.claim_again() if record.recheck else []
        with self.journal.transaction():
            self.roster.update(record, recheck=False, has_new_checks=False)
            if record.attempt_open:
                self.roster.notify(record, notes.new_checks(claims.examiner.commands(None, is_last=True), outcomes))

    def system_prompt(self) -> str:
        """If the baseline is known it is in the prompt, so that counts as told."""
        assignment, claims, state = self.assignment, self.claims, self.journal.state
        baseline = self.baseline.check if assignment.knows_baseline else None
        self.roster.update(self.record, baseline_told=baseline.command if baseline else None)
        is_author = self.workspace.delivers_files
        has_checks = claims.give_up_tool and claims.examiner.commands(None, is_last=True)
        return opening.system_prompt(
            self.agent_type,
            briefing.handing_in(MAX_REJECTIONS) if is_author and has_checks else "",
            briefing.way_out(claims.give_up_tool) if claims.give_up_tool and is_author else "",
            self.instructions.for_system_prompt(is_author=is_author, has_shell="bash" in self.tools),
            briefing.requirements(state.job, is_lone_author=assignment.terms is not None) if is_author else "",
            briefing.earlier_job(state.earlier_summary()) if assignment.knows_baseline else "",
            assignment.briefing,
            self._surroundings,
            briefing.section("The check at the start", briefing.baseline(baseline) if baseline else None),
            self.last_attempt,
        )

    def tool_definitions(self) -> list[dict[str, Any]]:
        return offer.definitions(self.tools, self.workspace.network.policy)

    def _untold_baseline(self) -> Check | None:
        check = self.baseline.check if self.assignment.knows_baseline else None
        return check if check and check.command != self.record.baseline_told else None

    @property
    def model(self) -> str:
        """The choice rests on earlier attempts alone, so it stays the same across a restart."""
        job, record = self.journal.state.job, self.record
        if record.attempt - 1 in record.refused_attempts and FALLBACK_TIER in job.models:
            fallback = job.model_id(FALLBACK_TIER)
            if not self.program or self.caller.registry.locate(fallback)[0].api in self.program.apis:
                return fallback
        return job.model_id(self.assignment.contract.model or self.agent_type.model or "default")

    @property
    def effort(self) -> Effort | None:
        levels = self.assignment.contract.effort or self.agent_type.effort or self.journal.state.job.effort
        return levels[min(self.record.attempt, len(levels)) - 1] if levels else None

    def note_refusal(self) -> None:
        """Record that the model refused, so that the next attempt uses the tier `fallback`."""
        self.roster.update(self.record, refused_attempts=sorted({*self.record.refused_attempts, self.record.attempt}))

    def first_message(self) -> str:
        """The message holds all that the user has told the tenant, so that counts as heard."""
        self.roster.update(self.record, heard=len(self.record.told))
        return opening.FirstMessage(
            job=self.journal.state.job,
            contract=self.assignment.contract,
            record=self.record,
            context=self.assignment.context,
            artifacts=self.artifacts,
            claims=self.claims.outline(),
            verify=self.assignment.verify,
            protect=self.claims.examiner.protect,
            network=self._network,
            delivers_files=self.workspace.delivers_files,
            finish_tool=self.claims.finish_tool,
            plan_tool=self.claims.plan_tool,
        ).text()

    @property
    def has_unread_messages(self) -> bool:
        return self.record.heard < len(self.record.told)

    def has_news(self) -> bool:
        if self.has_unread_messages or self.record.notices or self.workspace.has_news or self._untold_baseline():
            return True
        return self.instructions.has_news or self.workspace.network.policy != self._network

    def take_news(self) -> str:
        """Return what has happened since the model was last told. Call it in the transaction that stores the note."""
        record = self.record
        news = [*map(notes.from_user, record.told[record.heard :]), *record.notices, *self.workspace.take_news()]
        news += self.instructions.take_news()
        if baseline := self._untold_baseline():
            news.append(briefing.baseline(baseline))
            self.roster.update(record, baseline_told=baseline.command)
        if (network := self.workspace.network.policy) != self._network:
            news.append(notes.network_changed(network))
            if self._network == "none" and "web_fetch" in self.tools:
                news.append(WEB_FETCH_NOW)
            self._network = network
        self.roster.update(record, heard=len(record.told), notices=[])
        return "\n\n".join(news)

    async def use(self, tool: Tool, call: ToolCall, record_start: Callable[[], None] | None) -> ToolResult:
        """Run a tool call, in another container if this one is lost and the call can be repeated.

        `record_start` runs in the transaction that announces the call. It is None for one that was announced before.
        """
        container = self.workspace.container
        if tool.in_sandbox:
            self.instructions.notice(call)
        with self.stop.acting.during():
            while True:
                if tool.in_sandbox:
                    await container.ready()
                await self.stop.shutdown.hold_if_begun()
                if record_start:
                    self._announce(tool, call, record_start)
                    record_start = None
                await self.journal.database.flush()
                try:
                    result = await self._run_and_save(tool, call)
                except (SandboxLost, HostDiskLow) as error:
                    container.replaced = tool.repeatable or not self.workspace.keeps_files
                    await container.recover(error)
                    if not tool.repeatable:
                        return ToolResult(f"{INTERRUPTED}\n[{error}]", is_error=True)
                else:
                    container.worked()
                    return replace(result, text=self.workspace.network.with_refusals(result.text))

    def _announce(self, tool: Tool, call: ToolCall, record_start: Callable[[], None]) -> None:
        record = self.record
        with self.journal.transaction():
            record_start()
            if self.assignment.serves_whole_goal and (tool.writes or tool.name == self.claims.finish_tool):
                self.roster.list_as_main(record)
            self.roster.emit(record, ToolCalled(role=record.role, tool=tool.name, text=call.subject))
            if self.assignment.plan_tool and not record.listed and tool.in_sandbox:
                # An agent that is not listed has no events, and the user would see nothing while it reads.
                self.journal.emit(Progress(stage="plan", text=f"{tool.name} {call.subject}"))
            if tool.writes and not record.touched:
                self.roster.update(record, touched=True)

    async def _run_and_save(self, tool: Tool, call: ToolCall) -> ToolResult:
        try:
            result = await tool.run(call.input, self)
        except (ToolError, Refused) as error:
            result = ToolResult(str(error), is_error=True)
        result = await self._results.finish(tool, result, self.result_chars)
        warning = await self.workspace.save_step() if tool.writes else None
        return replace(result, text=f"{result.text}\n{warning}") if warning else result

    @property
    def command_timeout(self) -> float:
        return self.journal.state.job.limits.command_timeout

    async def sandbox(self) -> Sandbox:
        return (await self.workspace.container.ready()).sandbox

    async def fetch(self, url: str, offset: int = 0) -> str:
        try:
            return await self.workspace.network.proxy.fetch(url, offset)
        except FetchFailed as error:
            raise ToolError(str(error)) from None
