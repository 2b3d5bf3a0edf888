"""One attempt's conversation with the model, as a function of its journal entries. No I/O.

Every change is an entry, stored first and then applied, so replaying the entries after a crash gives the same
state. Within a conversation the system prompt, the tools and past messages never change: the API ties
thinking blocks to them, and the prompt cache depends on it. To change them, open a new conversation.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from landlordd.agent.prompts import notes
from landlordd.agent.prompts.tools import image_left_out
from landlordd.agent.tools.tool import TURN_CHARS, ToolCall
from landlordd.model.catalog import ContextWindow
from landlordd.model.messages import BYTES_PER_TOKEN, Reply, Request, Usage, image_tokens
from landlordd.spec.contract import Effort
from landlordd.spec.events import ImageData, ImageRef

FIRST_MAX_TOKENS = 16_000
"""This is the output for which a turn waits, until the conversation has shown that it needs more."""
AMPLE_MAX_TOKENS = 64_000
"""This is the output that a turn gets where the budget has it to spare.

Thinking counts toward it, and few turns need more.
"""
_HEADROOM = 1.25
# The API's own wrapping: its instructions for tool use, and the marks around each block.
_OPENING_TOKENS = 800
_BLOCK_TOKENS = 16
_RESERVED_CHARS = 2000
_MIN_RESULT_CHARS = 80

NoteKind = Literal["news", "reminder", "warning", "sum_up", "sum_up_to_save", "low_budget", "ample_budget"]
Block = dict[str, Any]


@dataclass(frozen=True)
class Opening:
    """An opening is the fixed start of a conversation: its model, system prompt, tools and first message."""

    model: str
    system: str
    tools: list[dict[str, Any]]
    text: str


@dataclass(frozen=True)
class FailedCall:
    """A failed call is a model call that brought no reply to keep."""

    kind: str
    """This is a stop reason, `too_long` or `rejected`."""
    text: str = ""
    max_tokens: int = 0
    paid: bool = False
    output: int | None = None
    """The tokens that it wrote, if they are known."""


def text_of(content: Iterable[Block]) -> str:
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def reply_entry(reply: Reply) -> dict[str, Any]:
    """Return the data of a reply's entry in the journal."""
    usage = reply.usage
    return {
        "content": reply.content,
        "tokens": usage.prompt_tokens + usage.output_tokens,
        "output": usage.output_tokens,
        "cache": [usage.cache_read_tokens, usage.cache_write_tokens],
    }


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())


class Conversation:
    """A conversation holds the messages of one attempt, and the counts that the loop decides on."""

    def __init__(
        self,
        entries: Iterable[tuple[str, dict[str, Any]]],
        store: Callable[[str, dict[str, Any]], None],
        load_image: Callable[[str], ImageData | None] = lambda image_id: None,
    ) -> None:
        self._store = store
        self._load_image = load_image
        self.opening: Opening | None = None
        self.steps = 0
        self.calls_made = 0
        self.reminded = False
        """This says whether it has been reminded to go on, and has called no tool since."""
        self.reports: list[str] = []
        """These are the texts that it wrote in ending its turn since its last tool call."""
        self.last_said = ""
        """This is the last text that it wrote, with or without a tool call."""
        self.repeats = 0
        """Turns in a row with the same calls and results."""
        self.warned = False
        self.failed_calls = 0
        """Since the last reply that did work."""
        self.max_tokens = FIRST_MAX_TOKENS
        """The `max_tokens` that its turns need. It never falls, since a model that thought long once will again."""
        self._last_turn = b""
        self._clear()
        for kind, data in entries:
            self._apply(kind, data)

    def _clear(self) -> None:
        self.messages: list[dict[str, Any]] = []
        self.carried = ""
        """This is what the opening holds of earlier conversations."""
        self.is_summarizing = False
        """This says whether the next reply is a summary."""
        self.is_step = True
        """This says whether the next reply counts as a step. A summary that is made only to save money does not."""
        self.usages: list[Usage] = []
        """These say what each reply since the opening was billed for."""
        self.is_budget_low = False
        """This says whether the model was last told that its budget is low."""
        self.pending: list[ToolCall] = []
        self.started: str | None = None
        """This is the pending call that has begun to run."""
        self.turn_chars = 0
        self.image_sizes: list[int] = []
        """The bytes that each image adds to a request."""
        self.last_text: str | None = None
        """Set while the model has ended its turn and nothing has been said since."""
        self.failed_call: FailedCall | None = None
        self.cut_at = 0
        """The output tokens at which the last reply was cut."""
        self._turn = hashlib.sha256()
        self._measured_tokens = 0
        self._unmeasured_bytes = 0

    @property
    def max_prompt_tokens(self) -> int:
        """This is an upper bound on the next prompt: no token is shorter than a byte."""
        return self._measured_tokens + self._unmeasured_bytes

    @property
    def likely_tokens(self) -> int:
        return self._measured_tokens + self._unmeasured_bytes // BYTES_PER_TOKEN

    @property
    def result_chars(self) -> int:
        """The next result may take the room that its turn has left, but for a little for each result after it."""
        left, later = max(0, TURN_CHARS - self.turn_chars), len(self.pending) - 1
        room = left - later * min(_RESERVED_CHARS, left // (later + 1))
        return max(min(room, TURN_CHARS // 2) if later else room, _MIN_RESULT_CHARS)

    def output_limit(self, window: ContextWindow) -> int:
        """Some APIs refuse a request whose prompt and `max_tokens` together pass the context window."""
        return min(window.output, max(window.context - self.likely_tokens, FIRST_MAX_TOKENS))

    def request(self, max_tokens: int, effort: Effort | None = None) -> Request:
        assert self.opening
        return Request(self.opening.model, self.opening.system, self.opening.tools, self.messages, max_tokens, effort)

    def open(self, opening: Opening, carried: str = "", *, summing: bool = False) -> None:
        self._add("opening", {**vars(opening), "carried": carried, "summing": summing})

    def add_reply(self, reply: Reply) -> None:
        self._add("reply", reply_entry(reply))

    def add_failed_call(self, failed_call: FailedCall) -> None:
        self._add("setback", vars(failed_call))

    def add_call(self, call: ToolCall) -> None:
        self._add("call", {"id": call.id})

    def add_result(self, call: ToolCall, text: str, is_error: bool, images: Sequence[ImageRef] = ()) -> None:
        shown = {"images": [image.model_dump() for image in images]} if images else {}
        self._add("result", {"id": call.id, "tool": call.name, "text": text, "is_error": is_error, **shown})

    def add_note(self, text: str, kind: NoteKind = "news") -> None:
        self._add("note", {"text": text, "kind": kind})

    def _add(self, kind: str, data: dict[str, Any]) -> None:
        self._store(kind, data)
        self._apply(kind, data)

    def _apply(self, kind: str, data: dict[str, Any]) -> None:
        match kind:
            case "opening":
                self._on_opening(**data)
            case "reply":
                self._on_reply(**data)
            case "setback":
                self._on_failed_call(FailedCall(**data))
            case "call":
                self.started = data["id"]
                self.calls_made += 1
            case "result":
                self._on_result(data["text"], data["is_error"], data.get("images", []))
            case "note":
                self._on_note(**data)

    def _on_opening(self, carried: str, summing: bool, **opening: Any) -> None:
        self._clear()
        self.opening = Opening(**opening)
        self.carried, self.is_summarizing = carried, summing
        self._unmeasured_bytes = _OPENING_TOKENS + _size([self.opening.system, self.opening.tools])
        self._say({"type": "text", "text": "\n\n".join(filter(None, [self.opening.text, carried]))})

    def _on_reply(self, content: list[Block], tokens: int, output: int = 0, cache: Sequence[int] = ()) -> None:
        self.steps += self.is_step
        # An earlier release stored only the total, nearly all of which was read from the cache.
        read, written = cache or (tokens - output, 0)
        self.usages.append(Usage(tokens - output - read - written, output, read, written))
        self.failed_call, self.cut_at = None, 0
        self.max_tokens = max(self.max_tokens, int(_HEADROOM * output))
        self._measured_tokens, self._unmeasured_bytes = tokens, _BLOCK_TOKENS
        self._turn, self.turn_chars = hashlib.sha256(), 0
        if not self.is_summarizing:
            self.failed_calls = 0
            calls = (block for block in content if block["type"] == "tool_use")
            self.pending = [ToolCall(block["id"], block["name"], block["input"]) for block in calls]
            self.last_said = text_of(content).strip() or self.last_said
            self.reports = [] if self.pending else [*self.reports, text_of(content).strip()]
            self.reminded &= not self.pending
        self.last_text = None if self.pending else text_of(content)
        if self.last_text == "":
            # The API refuses a turn that is empty or ends in thinking, though it can give one.
            content = [*content, {"type": "text", "text": notes.NO_REPLY}]
        self.messages.append({"role": "assistant", "content": content})

    def _on_failed_call(self, failed_call: FailedCall) -> None:
        self.steps += failed_call.paid
        self.failed_calls += 1
        self.failed_call = failed_call
        if failed_call.kind == "max_tokens":
            self.cut_at = min(failed_call.max_tokens, failed_call.output or failed_call.max_tokens)
            self.max_tokens = max(self.max_tokens, AMPLE_MAX_TOKENS, 2 * failed_call.max_tokens)

    def _on_result(self, text: str, is_error: bool, images: list[dict[str, Any]]) -> None:
        call = self.pending.pop(0)
        self.started = None
        self.turn_chars += len(text)
        block: Block = {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": is_error}
        self._say(block)
        if images:
            block["content"] = [{"type": "text", "text": text}, *(self._show(ImageRef(**image)) for image in images)]
        self._turn.update(json.dumps([call.name, call.input, text, images], sort_keys=True).encode())
        if self.pending:
            return
        if self._turn.digest() != self._last_turn:
            self._last_turn, self.repeats, self.warned = self._turn.digest(), 0, False
        self.repeats += 1

    def _show(self, image: ImageRef) -> Block:
        """An image is billed by its pixels, so its bytes are not counted."""
        stored = self._load_image(image.id)
        if stored is None:
            return {"type": "text", "text": image_left_out("it is no longer stored")}
        self._measured_tokens += image_tokens(image.width, image.height) + _BLOCK_TOKENS
        self.image_sizes.append(len(stored.data))
        return {"type": "image", "source": {"type": "base64", **stored.model_dump()}}

    def _on_note(self, text: str, kind: NoteKind) -> None:
        self.last_text, self.failed_call, self.cut_at = None, None, 0
        self.reminded |= kind == "reminder"
        self.warned |= kind == "warning"
        self.is_summarizing |= kind in ("sum_up", "sum_up_to_save")
        self.is_step &= kind != "sum_up_to_save"
        if kind in ("low_budget", "ample_budget"):
            self.is_budget_low = kind == "low_budget"
        self._say({"type": "text", "text": text})

    def _say(self, block: Block) -> None:
        if not self.messages or self.messages[-1]["role"] != "user":
            self.messages.append({"role": "user", "content": []})
        self.messages[-1]["content"].append(block)
        self._unmeasured_bytes += _size(block) + _BLOCK_TOKENS
