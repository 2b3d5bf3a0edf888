"""Landlord's own driver, which joins the agent loop to an attempt, the journal and the ledger."""

from contextlib import AbstractContextManager
from functools import partial

from landlordd.agent.conversation import Conversation, Opening
from landlordd.agent.loop import Agent, Evicted
from landlordd.agent.prompts import notes
from landlordd.agent.prompts.opening import system_prompt
from landlordd.agent.tools.tool import Tool, ToolCall, ToolResult
from landlordd.engine.budget.ledger import MIN_OUTPUT_TOKENS, AllowanceSpent, CallEstimate
from landlordd.engine.budget.model_call import KeepReply
from landlordd.engine.tenant.attempt import Attempt
from landlordd.model.catalog import window_of


class LoopDriver:
    """This driver runs the agent loop on the host, with only the tools in the container."""

    async def work(self, attempt: Attempt) -> None:
        host = _LoopHost(attempt)
        await Agent(host.conversation, attempt.tools, host, host.window, attempt.assignment.contract.max_steps).run()


class _LoopHost:
    """This is the `Host` of the agent loop for one attempt."""

    def __init__(self, attempt: Attempt) -> None:
        record, journal, workspace = attempt.record, attempt.journal, attempt.workspace
        self._attempt = attempt
        self.window = window_of(attempt.model)
        self.conversation = Conversation(
            ((entry.kind, entry.data) for entry in journal.attempt_entries(record.number, record.attempt)),
            partial(journal.append, record.number, record.attempt),
        )
        has_used_another = self.conversation.calls_made > 0 or not workspace.keeps_files
        workspace.container.replaced = record.touched and has_used_another

    def is_done(self) -> bool:
        return self._attempt.claims.is_done()

    def transaction(self) -> AbstractContextManager[None]:
        return self._attempt.journal.transaction()

    def opening(self) -> Opening:
        attempt = self._attempt
        tools = [tool.definition() for tool in attempt.tools.values()]
        return Opening(attempt.model, system_prompt(attempt.agent_type), tools, attempt.first_message())

    def pass_news(self) -> None:
        if self._attempt.has_news():
            with self.transaction():
                self.conversation.add_note(self._attempt.take_news())

    async def ask(self, keep: KeepReply) -> None:
        attempt, conversation = self._attempt, self.conversation
        allowance = attempt.assignment.contract.max_dollars
        model = conversation.request(0).model
        max_tokens = min(conversation.max_tokens, self.window.output)
        estimate = CallEstimate(
            tenant=attempt.record.number,
            attempt=attempt.record.attempt,
            model=model,
            pricing=attempt.caller.prices.of(model),
            prompt_tokens=conversation.max_prompt_tokens,
            max_tokens=max_tokens,
            min_tokens=min(max_tokens, max(MIN_OUTPUT_TOKENS, conversation.cut_at + 1)),
            allowance=allowance,
        )
        try:
            await attempt.caller.call(estimate, conversation.request, keep)
        except AllowanceSpent:
            raise Evicted(f"its max_dollars of ${allowance:g} leaves no room for another model call") from None

    async def end_turn(self, text: str) -> None:
        attempt = self._attempt
        if attempt.has_unread_messages or attempt.record.files_lost:
            self.pass_news()
        elif owed := attempt.claims.owed:
            if self.conversation.reminded:
                raise Evicted(f"it ended its turn without claiming {owed[0].name}, even after a reminder")
            self.conversation.add_note(notes.reminder(owed[0].tool), "reminder")
        else:
            with attempt.stop.acting.during():
                result = await attempt.claims.finish(text)
            with self.transaction():
                if result.is_error:
                    self.conversation.add_note(result.text)
                assert result.effect
                result.effect()

    async def use(self, tool: Tool, call: ToolCall) -> ToolResult:
        conversation = self.conversation
        is_new = conversation.started != call.id
        self._attempt.call_key = conversation.calls_made + is_new, call.id
        return await self._attempt.use(tool, call, partial(conversation.add_call, call) if is_new else None)
