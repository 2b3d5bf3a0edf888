"""One try of a tenant at its contract: joins the agent loop to the journal, the ledger and a container."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from landlordd.agent.conversation import Conversation, Opening
from landlordd.agent.loop import INTERRUPTED, Agent, Evicted
from landlordd.agent.tools.tool import Tool, ToolCall, ToolError, ToolResult
from landlordd.agent.types import tools_for
from landlordd.engine.budget import model_call
from landlordd.engine.budget.ledger import MIN_OUTPUT_TOKENS, AllowanceSpent, CallEstimate
from landlordd.engine.containers.container import KeepsDying
from landlordd.engine.containers.network import network_of
from landlordd.engine.containers.slots import Slot
from landlordd.engine.job.run import Run
from landlordd.engine.tenant import briefing
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.claims import Claims, Delegate
from landlordd.engine.tenant.workspace import Workspace
from landlordd.model.catalog import window_of
from landlordd.model.messages import Reply
from landlordd.sandbox.egress.proxy import FetchFailed
from landlordd.sandbox.protocol import DiskLimitBroken, HostDiskLow, ProtocolBroken, Refused, Sandbox, SandboxLost
from landlordd.spec.events import EventType
from landlordd.store.journal.records import TenantRecord


class Attempt:
    """The `Host` of the agent loop, and the `ToolContext` of its tools."""

    def __init__(self, run: Run, assignment: Assignment, record: TenantRecord, slot: Slot, delegate: Delegate) -> None:
        contract = assignment.contract
        self.run = run
        self.record = record
        self.slot = slot
        self.command_timeout = run.job.limits.command_timeout
        self._assignment = assignment
        self._type = assignment.agent_type or run.agent_types[contract.agent_type]
        self._delivers_files = self._type.delivers_files is not False
        self._model = run.job.model_id(contract.model or self._type.model or "default")
        self._window = window_of(self._model)
        self._artifacts, files = briefing.handed_on(assignment.inputs)
        self.workspace = Workspace(run, record, {**assignment.aside, **files}, delivers_files=self._delivers_files)
        self._container = self.workspace.container
        self._claims = Claims(run, assignment, record, self.workspace, delegate)
        tools = [*tools_for(contract, self._type, run.services.tools), *self._claims.tools()]
        self._tools = {tool.name: tool for tool in tools}
        entries = run.journal.attempt_entries(record.number, record.attempt)
        self.conversation = Conversation(
            ((entry.kind, entry.data) for entry in entries),
            partial(run.journal.append, record.number, record.attempt),
        )
        self._container.replaced = record.touched and (
            self.conversation.calls_made > 0 or not self.workspace.keeps_files
        )
        self._network = network_of(run.journal)

    async def work(self) -> None:
        """Returns when the tenant is complete. Raises Evicted."""
        agent = Agent(self.conversation, self._tools, self, self._window, self._assignment.contract.max_steps)
        async with self._container:
            if self.record.listed and any(tool.in_sandbox for tool in self._tools.values()):
                self._container.begin_soon()
            try:
                await agent.run()
            except Evicted:
                await self.workspace.salvage()
                raise
            except asyncio.CancelledError:
                if self.run.halt:
                    await self.workspace.salvage()
                raise
            except DiskLimitBroken as error:
                await self.workspace.drop_bulk()
                raise Evicted(f"{error}. The bulk of it was removed") from None
            except ProtocolBroken as error:
                raise Evicted(f"its container broke the protocol: {error}") from None
            except KeepsDying as error:
                raise Evicted(str(error)) from None

    def is_done(self) -> bool:
        return self._claims.is_done()

    def transaction(self) -> AbstractContextManager[None]:
        return self.run.journal.transaction()

    def opening(self) -> Opening:
        self.run.roster.update(self.record, heard=len(self.record.told))
        text = briefing.first_message(
            self._assignment,
            self.record,
            self._claims.claims,
            self.run.job,
            artifacts=self._artifacts,
            network=self._network,
            delivers_files=self._delivers_files,
        )
        tools = [tool.definition() for tool in self._tools.values()]
        return Opening(self._model, briefing.system_prompt(self._type), tools, text)

    def pass_news(self) -> None:
        record = self.record
        news = [f"From your user: {text}" for text in record.told[record.heard :]]
        if self._container.replaced:
            cause = f"\n[{self._container.last_loss}]" if self._container.last_loss else ""
            news.append(self.workspace.replacement_note + cause)
        if self.workspace.start_failure:
            news.append(self.workspace.start_failure)
        if (network := network_of(self.run.journal)) != self._network:
            news.append(f"Your network has changed. {briefing.network_sentence(network)}")
        self._container.replaced, self.workspace.start_failure, self._network = False, None, network
        if news:
            with self.transaction():
                self.conversation.add_note("\n\n".join(news))
                self.run.roster.update(record, heard=len(record.told))

    async def ask(self, keep: Callable[[Reply, int], None]) -> None:
        conversation, allowance = self.conversation, self._assignment.contract.max_dollars
        model = conversation.request(0).model
        max_tokens = min(conversation.max_tokens, self._window.output)
        estimate = CallEstimate(
            tenant=self.record.number,
            attempt=self.record.attempt,
            model=model,
            pricing=self.run.services.prices.of(model),
            prompt_tokens=conversation.max_prompt_tokens,
            max_tokens=max_tokens,
            min_tokens=min(max_tokens, max(MIN_OUTPUT_TOKENS, conversation.cut_at + 1)),
            allowance=allowance,
        )
        try:
            await model_call.ask(self.run, estimate, conversation.request, keep)
        except AllowanceSpent:
            raise Evicted(f"its max_dollars of ${allowance:g} leaves no room for another model call") from None

    async def end_turn(self, text: str) -> None:
        if self.record.heard < len(self.record.told):
            self.pass_news()
        elif owed := self._claims.owed:
            if self.conversation.reminded:
                raise Evicted(f"it ended its turn without claiming {owed[0].name}, even after a reminder")
            reminder = f"You are not done until {owed[0].tool} is accepted. Finish the work, then call it."
            self.conversation.add_note(reminder, "reminder")
        else:
            with self.run.acting.during():
                result = await self._claims.finish(text)
            with self.transaction():
                if result.is_error:
                    self.conversation.add_note(result.text)
                assert result.effect
                result.effect()

    async def use(self, tool: Tool, call: ToolCall) -> ToolResult:
        with self.run.acting.during():
            while True:
                if tool.in_sandbox:
                    await self.sandbox()
                await self._record_start(tool, call)
                try:
                    result = await self._run_and_save(tool, call)
                except (SandboxLost, HostDiskLow) as error:
                    self._container.replaced = tool.repeatable or not self.workspace.keeps_files
                    await self._container.recover(error)
                    if not tool.repeatable:
                        return ToolResult(f"{INTERRUPTED}\n[{error}]", is_error=True)
                else:
                    self._container.worked()
                    return replace(result, text=self.workspace.network.with_refusals(result.text))

    async def _run_and_save(self, tool: Tool, call: ToolCall) -> ToolResult:
        try:
            result = await tool.run(call.input, self)
        except (ToolError, Refused) as error:
            result = ToolResult(str(error), is_error=True)
        warning = await self.workspace.save_step() if tool.writes else None
        return replace(result, text=f"{result.text}\n{warning}") if warning else result

    async def _record_start(self, tool: Tool, call: ToolCall) -> None:
        run, record = self.run, self.record
        await run.services.hold_if_stopping()
        if self.conversation.started != call.id:
            with self.transaction():
                self.conversation.add_call(call)
                run.roster.emit(record, EventType.TOOL_CALLED, tool=tool.name, text=call.subject)
                if tool.writes and not record.touched:
                    run.roster.update(record, touched=True)
        await run.services.database.flush()

    async def sandbox(self) -> Sandbox:
        return await self._container.sandbox()

    async def fetch(self, url: str) -> str:
        try:
            return await self.workspace.network.gate.fetch(url)
        except FetchFailed as error:
            raise ToolError(str(error)) from None
