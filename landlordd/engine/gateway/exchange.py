"""What the transcript keeps of one call through the gateway."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from landlordd.agent.conversation import reply_entry
from landlordd.model.messages import Block, Reply
from landlordd.spec.text import head_and_tail

MAX_TEXT_CHARS = 30_000
MAX_RESULTS = 100
MAX_RESULTS_CHARS = 100_000
_MAX_NAME_CHARS = 200


@dataclass(frozen=True)
class ToolOutput:
    """A tool output is what a program told the model of one tool call."""

    id: str
    tool: str
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class News:
    """The news is what a request holds after the model's last reply."""

    is_first: bool
    results: Sequence[ToolOutput] = ()
    text: str = ""

    def clipped(self) -> "News":
        results = self.results[:MAX_RESULTS]
        room = min(MAX_TEXT_CHARS, MAX_RESULTS_CHARS // max(1, len(results)))
        results = [
            ToolOutput(
                one.id[:_MAX_NAME_CHARS], one.tool[:_MAX_NAME_CHARS], head_and_tail(one.text, room), one.is_error
            )
            for one in results
        ]
        return News(self.is_first, results, head_and_tail(self.text, MAX_TEXT_CHARS))


@dataclass(frozen=True)
class Exchange:
    """An exchange is one reply, with what its request added to the conversation. Long texts lack their middle."""

    model: str
    is_first: bool
    """The request holds no earlier reply, so it begins a conversation."""
    results: Sequence[ToolOutput]
    text: str
    """This is the new text of the user."""
    reply: Reply = field(repr=False)

    @classmethod
    def of(cls, model: str, news: News, reply: Reply) -> "Exchange":
        calls = [
            {"type": "tool_use", "id": "", "name": call.tool, "input": {"input": call.written}}
            for call in reply.malformed
        ]
        content = list(_readable([*reply.content, *calls][:MAX_RESULTS]))
        return cls(model, news.is_first, news.results, news.text, replace(reply, content=content, malformed=()))

    def entries(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the kind and the data of each entry for the journal."""
        for result in self.results:
            yield "result", dict(vars(result))
        if self.text.strip():
            yield "note", {"text": self.text, "kind": "news"}
        yield "reply", reply_entry(self.reply)


def _readable(blocks: Iterable[Block]) -> Iterator[Block]:
    """The program keeps its own conversation, so nothing is stored that only the provider can read."""
    for block in blocks:
        if (kind := block["type"]) in ("text", "thinking"):
            yield {"type": kind, kind: head_and_tail(str(block.get(kind) or ""), MAX_TEXT_CHARS)}
        elif kind == "tool_use":
            given, written = block["input"], json.dumps(block["input"], ensure_ascii=False)
            if len(written) > MAX_TEXT_CHARS:
                given = {"input": head_and_tail(written, MAX_TEXT_CHARS)}
            yield {"type": kind, "id": block["id"], "name": block["name"], "input": given}


def text_of(content: str | list[Block] | None) -> str:
    """Return the text of checked content in any of the APIs, with the type of each part that has none."""
    if not isinstance(content, list):
        return content or ""
    return "\n".join(part.get("text", f"[{part['type']}]") for part in content)


def last_index(is_reply: Sequence[bool]) -> int:
    """Return the index of the last turn that is the model's, or -1."""
    return next((index for index in reversed(range(len(is_reply))) if is_reply[index]), -1)
