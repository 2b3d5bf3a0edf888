"""Stores what an agent program was told, said and did in one attempt, and recalls what a restart needs of that."""

import json
import uuid
from collections import deque
from collections.abc import Collection, Iterable
from typing import Any

from landlordd.agent.conversation import text_of
from landlordd.agent.prompts import briefing
from landlordd.agent.prompts.programs import SERVER
from landlordd.agent.tools.tool import MAX_RESULT_CHARS, ToolCall, ToolResult
from landlordd.engine.gateway import Exchange, ToolOutput
from landlordd.engine.tenant.roster import Roster
from landlordd.sandbox.protocol import Completed
from landlordd.spec.event_types import ToolCalled
from landlordd.spec.text import head_and_tail, one_line, without_colour
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import TenantRecord

_RECENT = 12
_OUTPUT_CHARS = 12_000
_PROMPT_MARK_CHARS = 200


class ProgramTranscript:
    """The transcript is made from the calls that pass the gateway, so no program's own output format is parsed."""

    def __init__(self, journal: Journal, roster: Roster, record: TenantRecord, served: Collection[str]) -> None:
        """The calls of the `served` tools are stored as they run, and so are left out of the model's replies."""
        self._journal = journal
        self._roster = roster
        self._record = record
        self._served = {f"{prefix}{name}" for name in served for prefix in ("", f"mcp__{SERVER}__")}
        self._prompt = ""
        self._texts: deque[str] = deque(maxlen=_RECENT)
        self._calls: deque[str] = deque(maxlen=_RECENT)
        self._has_result: dict[str, bool] = {}
        """This says, by the id of each call in the model's replies, whether its result is stored."""
        self.session = ""
        """This is the id of the program's present conversation."""
        self.model = ""
        self.has_begun = False
        """This says whether the program has acted in that conversation, so that there is something to resume."""
        self.replies = 0
        self.tool_calls = 0
        """This counts the calls of the served tools."""
        self.last_served: ToolCall | None = None
        self.has_replied = False
        """This says whether the model has replied since the last of those calls."""
        self.last_said = ""
        self.unanswered: list[str] = []
        """The program was given these notes, and its model has not replied since."""
        for entry in journal.attempt_entries(record.number, record.attempt):
            self._apply(entry.kind, entry.data)

    def open(self, model: str, prompt: str) -> None:
        self._prompt = prompt
        about = {"agent": self._record.agent, "model": model, "session": str(uuid.uuid4())}
        self._add("opening", {**about, "system": "", "tools": [], "text": prompt, "carried": ""})

    def add_news(self, text: str) -> None:
        self._prompt = text
        self._add("note", {"text": text, "kind": "prompt"})

    def add_awaited(self, results: Iterable[ToolOutput]) -> None:
        """Store the results of stored calls at once, since the request that holds them may never get a reply."""
        for result in results:
            if self._has_result.get(result.id) is False:
                self._add("result", dict(vars(result)))

    def add_exchange(self, exchange: Exchange) -> None:
        for kind, data in exchange.entries():
            if kind == "reply":
                self._add_reply(data)
            elif not self._has_already(kind, data):
                self._add(kind, data)

    def _has_already(self, kind: str, data: dict[str, Any]) -> bool:
        if kind == "result":
            return data["tool"] in self._served or self._has_result.get(data["id"], False)
        return self._prompt[:_PROMPT_MARK_CHARS] in data["text"]

    def _add_reply(self, data: dict[str, Any]) -> None:
        content = [each for each in data["content"] if each["type"] != "tool_use" or each["name"] not in self._served]
        self._add("reply", data | {"content": content})
        for call in _calls_in(content):
            event = ToolCalled(role=self._record.role, tool=one_line(call.name, 80), text=call.subject)
            self._roster.emit(self._record, event)

    def add_call(self, call: ToolCall) -> None:
        text = json.dumps(call.input, ensure_ascii=False)
        shown = call.input if len(text) <= MAX_RESULT_CHARS else {"input": head_and_tail(text, MAX_RESULT_CHARS)}
        self._add("served", {"id": call.id, "tool": call.name, "input": shown})

    def add_result(self, call: ToolCall, result: ToolResult) -> None:
        images = [image.ref.model_dump() for image in result.images]
        outcome = {"text": result.text, "is_error": result.is_error, "images": images}
        self._add("result", {"id": call.id, "tool": call.name, **outcome})

    def add_output(self, program: str, done: Completed) -> None:
        text = head_and_tail(without_colour(done.report()), _OUTPUT_CHARS)
        self._add("result", {"id": "output", "tool": program, "text": text, "is_error": not done.ok})

    def findings(self) -> str:
        """Sum the work up for a new conversation or the next attempt."""
        return briefing.findings(list(self._texts), list(self._calls))

    def _add(self, kind: str, data: dict[str, Any]) -> None:
        self._journal.append(self._record.number, self._record.attempt, kind, data)
        self._apply(kind, data)

    def _apply(self, kind: str, data: dict[str, Any]) -> None:
        self.has_begun = kind != "opening" and (self.has_begun or kind in ("reply", "served"))
        if kind == "opening":
            self.session, self.model, self.unanswered = data["session"], data["model"], []
        elif kind == "note" and data.get("kind") == "prompt":
            self.unanswered = [data["text"]]
        elif kind == "served":
            self.tool_calls, self.has_replied = self.tool_calls + 1, False
            self.last_served = ToolCall(data["id"], data["tool"], data["input"])
        elif kind == "result" and data["id"] in self._has_result:
            self._has_result[data["id"]] = True
        elif kind == "reply":
            self.replies, self.has_replied, self.unanswered = self.replies + 1, True, []
            self._has_result |= {call.id: False for call in _calls_in(data["content"])}
            self._calls += (f"{call.name} {call.subject}".strip() for call in _calls_in(data["content"]))
            if text := text_of(data["content"]).strip():
                self._texts.append(text)
                self.last_said = text


def _calls_in(content: list[dict[str, Any]]) -> list[ToolCall]:
    return [ToolCall(each["id"], each["name"], each["input"]) for each in content if each["type"] == "tool_use"]
