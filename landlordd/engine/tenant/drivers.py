"""Landlord's own driver, which joins the agent loop to an attempt, the journal and the ledger."""

import asyncio
import time
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from landlordd.agent import compaction
from landlordd.agent.conversation import AMPLE_MAX_TOKENS, Conversation, Opening
from landlordd.agent.loop import Agent, Evicted, ModelRefused
from landlordd.agent.prompts import briefing, notes
from landlordd.agent.tools.tool import Tool, ToolCall, ToolResult
from landlordd.engine.budget.cache_warmer import CacheWarmer
from landlordd.engine.budget.ledger import MIN_OUTPUT_TOKENS, AllowanceSpent, CallEstimate
from landlordd.engine.budget.model_call import KeepReply
from landlordd.engine.tenant.attempt import Attempt
from landlordd.model.messages import Reply, Request
from landlordd.spec.text import head_and_tail

STEPS_TO_HAND_IN = 8
"""A tenant is told that its budget is low when this many steps are left: enough to end an edit, test it and claim."""
_RECENT_STEPS = 5
_WORDS_CHARS = 4000


class LoopDriver:
    """This driver runs the agent loop on the host, with only the tools in the container."""

    async def work(self, attempt: Attempt) -> None:
        async with CacheWarmer(attempt.caller) as warmer:
            await self._work(attempt, _LoopHost(attempt, warmer))

    async def _work(self, attempt: Attempt, host: "_LoopHost") -> None:
        agent = Agent(host.conversation, attempt.tools, host, host.window, attempt.assignment.contract.max_steps)
        try:
            await agent.run()
        except Evicted as eviction:
            attempt.roster.update(attempt.record, findings=compaction.findings(host.conversation))
            if isinstance(eviction, ModelRefused):
                attempt.note_refusal()
            raise


class _LoopHost:
    """This is the `Host` of the agent loop for one attempt."""

    def __init__(self, attempt: Attempt, warmer: CacheWarmer) -> None:
        record, journal, workspace = attempt.record, attempt.journal, attempt.workspace
        self._attempt = attempt
        self._warmer = warmer
        self.window = attempt.caller.registry.capabilities(attempt.model).window
        self.conversation = Conversation(
            ((entry.kind, entry.data) for entry in journal.attempt_entries(record.number, record.attempt)),
            partial(journal.append, record.number, record.attempt),
            journal.state.image,
        )
        self._began, self._steps_before = time.monotonic(), self.conversation.steps
        has_used_another = self.conversation.calls_made > 0 or not workspace.keeps_files
        workspace.container.replaced = record.touched and has_used_another

    def is_done(self) -> bool:
        return self._attempt.claims.is_done()

    def transaction(self) -> AbstractContextManager[None]:
        return self._attempt.journal.transaction()

    def opening(self) -> Opening:
        attempt = self._attempt
        system = briefing.joined(attempt.system_prompt(), notes.budget_at_start(self._dollars_left()))
        return Opening(attempt.model, system, attempt.tool_definitions(), attempt.first_message())

    def pass_news(self) -> None:
        opening = self.conversation.opening
        if opening and opening.model != self._attempt.model:
            # Thinking is tied to the model that did it, so the other model gets a new conversation.
            with self.transaction():
                compaction.go_on_from_digest(self.conversation, self.opening(), notes.MODEL_CHANGED)
        if self._attempt.has_news():
            with self.transaction():
                self.conversation.add_note(self._attempt.take_news())
        if self.conversation.usages and self.conversation.last_text is None and not self.conversation.failed_call:
            self._tell_budget()

    def _tell_budget(self) -> None:
        """Say once that it runs low, and take that back if it was raised or the other tenants are done."""
        conversation, steps = self.conversation, self._steps_left()
        # On a small budget the first half is still for the work itself.
        low = min(STEPS_TO_HAND_IN, conversation.steps)
        if not conversation.is_budget_low and 1 <= steps < low + 1:
            conversation.add_note(notes.budget_is_low(int(steps), self._dollars_left()), "low_budget")
        elif conversation.is_budget_low and steps > 2 * (low + 1):
            conversation.add_note(notes.budget_is_ample(self._dollars_left()), "ample_budget")

    def _dollars_left(self) -> float | None:
        attempt, record = self._attempt, self._attempt.record
        return attempt.caller.ledger.dollars_left(
            record.number, record.attempt, attempt.assignment.contract.max_dollars
        )

    def _steps_left(self) -> float:
        attempt, conversation = self._attempt, self.conversation
        # Steps differ far more in time than in cost, so the mean is over all that this run has made.
        made = conversation.steps - self._steps_before
        seconds = (time.monotonic() - self._began) / made if made else 0
        affordable = attempt.caller.ledger.steps_left(self._estimate(), conversation.usages[-_RECENT_STEPS:], seconds)
        return min(affordable, attempt.assignment.contract.max_steps - conversation.steps)

    def is_summary_cheaper(self) -> bool:
        attempt, conversation = self._attempt, self.conversation
        steps = attempt.assignment.contract.max_steps - conversation.steps
        pricing = attempt.caller.registry.pricing(attempt.model)
        return not conversation.is_budget_low and compaction.saves_money(conversation.usages, pricing, steps)

    def _estimate(self) -> CallEstimate:
        attempt, conversation = self._attempt, self.conversation
        model = conversation.request(0).model
        limit = conversation.output_limit(self.window)
        max_tokens = min(conversation.max_tokens, limit)
        return CallEstimate(
            tenant=attempt.record.number,
            attempt=attempt.record.attempt,
            model=model,
            pricing=attempt.caller.registry.pricing(model),
            prompt_tokens=conversation.max_prompt_tokens,
            max_tokens=max_tokens,
            min_tokens=min(max_tokens, max(MIN_OUTPUT_TOKENS, conversation.cut_at + 1)),
            allowance=attempt.assignment.contract.max_dollars,
            ample_tokens=limit if attempt.effort in ("xhigh", "max") else min(limit, AMPLE_MAX_TOKENS),
            likely_prompt_tokens=conversation.likely_tokens,
            is_step=conversation.is_step,
        )

    async def ask(self, keep: KeepReply) -> None:
        estimate, loop = self._estimate(), asyncio.get_running_loop()
        request = self.conversation.request(0, self._attempt.effort)
        request, sent = replace(request, messages=list(request.messages)), 0.0

        def make_request(max_tokens: int) -> Request:
            nonlocal sent
            sent = loop.time()
            return replace(request, max_tokens=max_tokens)

        def keep_and_warm(reply: Reply, max_tokens: int) -> None:
            keep(reply, max_tokens)
            # OpenAI keeps a prompt that it charged for writing for half an hour.
            if self._attempt.caller.registry.locate(request.model)[0].api == "anthropic":
                self._warmer.keep_warm(estimate, request, reply.usage, sent)

        self._warmer.stop()
        try:
            await self._attempt.caller.call(estimate, make_request, keep_and_warm)
        except AllowanceSpent:
            reason = f"its max_dollars of ${estimate.allowance:g} leaves no room for another model call"
            raise Evicted(reason) from None

    async def end_turn(self, text: str) -> None:
        attempt, conversation, claims = self._attempt, self.conversation, self._attempt.claims
        if attempt.has_unread_messages or attempt.record.notices or attempt.record.files_lost:
            self.pass_news()
        elif claims.next_claim and claims.give_up_tool:
            name, tool = claims.next_claim
            if conversation.reminded:
                words = "\n\n".join(dict.fromkeys(filter(None, conversation.reports[-2:])))
                attempt.roster.update(attempt.record, last_words=head_and_tail(words, _WORDS_CHARS) or None)
                raise Evicted(f"it ended its turn without claiming {name}, even after a reminder")
            conversation.add_note(notes.reminder(tool, claims.give_up_tool), "reminder")
        elif claims.finish_tool and claims.give_up_tool and self._should_remind(claims.finish_tool):
            conversation.add_note(notes.goal_reminder(claims.finish_tool, claims.give_up_tool), "reminder")
        else:
            with attempt.stop.acting.during():
                result = await claims.finish(text or conversation.last_said * conversation.reminded)
            with self.transaction():
                if result.is_error:
                    conversation.add_note(result.text)
                assert result.effect
                result.effect()

    def _should_remind(self, finish_tool: str) -> bool:
        """A reminder must not cost `main` its completion, so it needs a step and the money for it."""
        conversation, attempt = self.conversation, self._attempt
        if conversation.reminded or conversation.steps >= attempt.assignment.contract.max_steps:
            return False
        # A conversation that an earlier release opened has no such tool.
        has_tool = any(tool["name"] == finish_tool for tool in conversation.request(0).tools)
        estimate = self._estimate()
        return has_tool and attempt.caller.can_afford(replace(estimate, prompt_tokens=estimate.prompt_tokens + 1000))

    async def use(self, tool: Tool, call: ToolCall) -> ToolResult:
        conversation = self.conversation
        self._attempt.claims.last_said = conversation.last_said
        is_new = conversation.started != call.id
        self._attempt.call_key = conversation.calls_made + is_new, call.id
        self._attempt.result_chars = conversation.result_chars
        return await self._attempt.use(tool, call, partial(conversation.add_call, call) if is_new else None)
