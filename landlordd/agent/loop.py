"""The agent loop. Starting and resuming are the same: look at the conversation and do what is next."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from landlordd.agent import compaction
from landlordd.agent.conversation import Conversation, FailedCall, Opening
from landlordd.agent.prompts import notes
from landlordd.agent.prompts import tools as results
from landlordd.agent.tools.tool import Tool, ToolCall, ToolResult
from landlordd.model.catalog import ContextWindow
from landlordd.model.errors import Rejected, TooLong
from landlordd.model.messages import MALFORMED_CALL, Reply
from landlordd.model.replies import ENDS_WITH_WHOLE_CALLS
from landlordd.spec.text import head_and_tail, one_line, scrub

WARN_AT_REPEAT = 5
EVICT_AT_REPEAT = 8
MAX_FAILED_CALLS = 5


class Evicted(Exception):
    """The attempt has failed. If `final`, another would fail in the same way."""

    def __init__(self, reason: str, *, final: bool = False) -> None:
        super().__init__(reason)
        self.final = final


class GaveUp(Evicted):
    """The agent has said that its task cannot be done. Its conversation stays open for the user's answer."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, final=True)


class ModelRefused(Evicted):
    """The model has refused the request. Another model may not."""


class Host(Protocol):
    """The host is what the engine does for the loop. Any method may raise Evicted."""

    def is_done(self) -> bool: ...

    def opening(self) -> Opening:
        """Return how a new conversation would begin now."""

    def transaction(self) -> AbstractContextManager[None]: ...

    def pass_news(self) -> None:
        """Add notes on what has happened since the last step."""

    def is_summary_cheaper(self) -> bool:
        """Say whether summarizing the conversation now would save money."""

    async def ask(self, keep: Callable[[Reply, int], None]) -> None:
        """Buy a reply. `keep` gets it and its `max_tokens`, in the transaction that books its cost."""

    async def use(self, tool: Tool, call: ToolCall) -> ToolResult:
        """Record that the call starts, then run it."""

    async def end_turn(self, text: str) -> None:
        """Accept the tenant's work, or add a note on why not."""


class Agent:
    """An agent calls the model and runs its tool calls until the host says that it is done."""

    def __init__(
        self, conversation: Conversation, tools: Mapping[str, Tool], host: Host, window: ContextWindow, max_steps: int
    ) -> None:
        self._conversation = conversation
        self._tools = tools
        self._host = host
        self._window = window
        self._max_steps = max_steps

    async def run(self) -> None:
        """Returns when the tenant is done. Raises Evicted."""
        conversation, host = self._conversation, self._host
        while not host.is_done():
            if conversation.opening is None:
                conversation.open(host.opening())
            elif conversation.pending:
                await self._use_tool(conversation.pending[0])
            elif conversation.last_text is None:
                await self._take_step()
            elif conversation.is_summarizing:
                compaction.go_on_from_summary(conversation, host.opening())
            else:
                await host.end_turn(conversation.last_text)

    async def _use_tool(self, call: ToolCall) -> None:
        conversation = self._conversation
        tool = self._tools.get(call.name)
        if tool is None:
            offered = (name for name, each in self._tools.items() if not each.is_deferred)
            result = ToolResult(results.no_such_tool(call.name, offered), is_error=True)
        elif conversation.started == call.id and not tool.repeatable:
            result = ToolResult(results.INTERRUPTED, is_error=True)
        else:
            result = await self._host.use(tool, call)
        text = scrub(result.text if result.is_fitted else head_and_tail(result.text, conversation.result_chars))
        images = [image.ref for image in result.images]
        with self._host.transaction():
            conversation.add_result(call, text if text.strip() else results.NO_OUTPUT, result.is_error, images)
            if result.effect:
                result.effect()

    async def _take_step(self) -> None:
        conversation = self._conversation
        if conversation.failed_call:
            self._recover(conversation.failed_call)
        self._check_progress()
        if not conversation.is_summarizing:
            self._host.pass_news()
        if compaction.is_near_limit(conversation, self._window.context) or compaction.has_many_images(conversation):
            compaction.ask_for_summary(conversation)
        elif not (conversation.is_summarizing or conversation.failed_calls) and self._host.is_summary_cheaper():
            compaction.ask_for_summary_to_save(conversation)
        try:
            await self._host.ask(self._keep)
        except TooLong as error:
            conversation.add_failed_call(FailedCall("too_long", str(error)))
        except Rejected as error:
            conversation.add_failed_call(FailedCall("rejected", str(error)))

    def _check_progress(self) -> None:
        conversation = self._conversation
        if conversation.repeats >= EVICT_AT_REPEAT:
            raise Evicted(f"it repeated the same calls with the same results {conversation.repeats} times in a row")
        if conversation.steps >= self._max_steps:
            raise Evicted(f"it used up its max_steps of {self._max_steps}")
        if conversation.repeats >= WARN_AT_REPEAT and not conversation.warned:
            conversation.add_note(notes.repeat_warning(conversation.repeats, EVICT_AT_REPEAT), "warning")

    def _keep(self, reply: Reply, max_tokens: int) -> None:
        conversation = self._conversation
        has_calls = any(block["type"] == "tool_use" for block in reply.content)
        whole = ENDS_WITH_WHOLE_CALLS if has_calls else (*ENDS_WITH_WHOLE_CALLS, "stop_sequence", "pause_turn")
        if reply.stop_reason not in whole:
            problems = (f"an unusable input for {one_line(call.tool, 80)}: {call.problem}" for call in reply.malformed)
            text, output = reply.refusal or one_line("; ".join(problems), 1000), reply.usage.output_tokens
            conversation.add_failed_call(FailedCall(reply.stop_reason, text, max_tokens, paid=True, output=output))
            return
        conversation.add_reply(reply)
        if reply.stop_reason == "pause_turn":
            conversation.add_note(notes.GO_ON)

    def _recover(self, failed_call: FailedCall) -> None:
        """Change something, so that the request that failed is not sent again."""
        conversation = self._conversation
        hopeless = conversation.failed_calls >= MAX_FAILED_CALLS
        match failed_call.kind:
            case "refusal":
                raise ModelRefused(f"the model refused ({failed_call.text or 'no category given'})")
            case "too_long" | "model_context_window_exceeded":
                if hopeless or not compaction.ask_for_summary_of_less(conversation, self._host.opening()):
                    reason = "the prompt is too long for the model's context window, however it is summed up"
                    raise Evicted(reason, final=True)
            case "rejected":
                if conversation.failed_calls >= 3:
                    raise Evicted(f"the model API keeps rejecting its requests: {failed_call.text}", final=True)
                compaction.go_on_from_digest(conversation, self._host.opening(), failed_call.text)
            case _ if hopeless:
                raise Evicted(f"{conversation.failed_calls} replies in a row could not be used ({failed_call.kind})")
            case kind if kind == MALFORMED_CALL:
                conversation.add_note(notes.malformed_calls(failed_call.text))
            case "max_tokens":
                if failed_call.max_tokens >= conversation.output_limit(self._window):
                    conversation.add_note(notes.REPLY_TOO_LONG)
            case _:
                conversation.add_note(notes.reply_unusable(failed_call.kind))
