"""The agent loop with no engine: a fake host, and replies for it to give."""

import copy
import itertools
import json
from contextlib import contextmanager

from landlordd.agent.conversation import Conversation, Opening
from landlordd.agent.loop import Agent
from landlordd.agent.tools.tool import Tool, ToolResult
from landlordd.model.catalog import ContextWindow
from landlordd.model.messages import Reply, Usage

TOOLS = {"look": Tool("look", "", {}, None, repeatable=True), "run": Tool("run", "", {}, None)}
OPENING = Opening("a-model", "Be brief.", [tool.definition() for tool in TOOLS.values()], "The task")
WINDOW = ContextWindow(context=100_000, output=32_000)
_ids = itertools.count()


def says(text, stop_reason="end_turn", refusal=None):
    return Reply([{"type": "text", "text": text}] if text else [], stop_reason, Usage(100), refusal)


def calls(*names, stop_reason="tool_use", tokens=100, **given):
    blocks = [{"type": "tool_use", "id": f"call-{next(_ids)}", "name": name, "input": given} for name in names]
    return Reply(blocks, stop_reason, Usage(tokens))


def recorded(entries=()):
    """A conversation that goes on from `entries`, and the list of all its entries. They pass through JSON."""
    entries = list(entries)
    stored = Conversation(
        copy.deepcopy(entries), lambda kind, data: entries.append((kind, json.loads(json.dumps(data))))
    )
    return stored, entries


def state_of(conversation):
    fields = {name: value for name, value in vars(conversation).items() if not callable(value)}
    return {name: value.digest() if hasattr(value, "digest") else value for name, value in fields.items()}


class FakeHost:
    """A FakeHost gives the loop its replies in order, raising those that are errors, and accepts any ended turn."""

    def __init__(self, *replies, entries=(), result=lambda call: ToolResult("ok")):
        self.conversation, self.entries = recorded(entries)
        self.replies = list(replies)
        self.news = []
        self.requests = []
        self.used = []
        self.answer = None
        self.in_transaction = False
        self._result = result

    async def run(self, max_steps=100):
        await Agent(self.conversation, TOOLS, self, WINDOW, max_steps).run()
        assert not self.replies

    def told(self, index):
        """The texts of the last message of that request."""
        return [block.get("text") or block["content"] for block in self.requests[index].messages[-1]["content"]]

    def is_done(self):
        return self.answer is not None

    def opening(self):
        return OPENING

    @contextmanager
    def transaction(self):
        self.in_transaction = True
        yield
        self.in_transaction = False

    def pass_news(self):
        while self.news:
            self.conversation.add_note(self.news.pop(0))

    def is_summary_cheaper(self):
        return False

    async def ask(self, keep):
        max_tokens = min(self.conversation.max_tokens, self.conversation.output_limit(WINDOW))
        self.requests.append(copy.deepcopy(self.conversation.request(max_tokens)))
        if isinstance(reply := self.replies.pop(0), Exception):
            raise reply
        keep(reply, max_tokens)

    async def use(self, tool, call):
        self.conversation.add_call(call)
        self.used.append(call.id)
        return self._result(call)

    async def end_turn(self, text):
        self.answer = text
