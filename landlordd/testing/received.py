"""Parses a request to the scripted model, for scripts to answer and tests to inspect."""

import base64
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic_core import from_json

from landlordd.agent.prompts.notes import MALFORMED_START, REPLY_TOO_LONG
from landlordd.model.catalog import capabilities_of
from landlordd.model.messages import Block, Message, Usage, blocks_of
from landlordd.spec.providers import Api
from landlordd.testing.prefixes import Prefix
from landlordd.testing.rules import (
    MAX_MARKS,
    InvalidRequest,
    check_block,
    check_fields,
    check_turns,
    require,
)

_NOT_KEPT = (MALFORMED_START, REPLY_TOO_LONG)
_HEADER = "x-anthropic-billing-header:"
_FILLER = [{"type": "text", "text": "No response requested."}]
"""Claude Code adds this reply itself when it resumes a conversation that ended with no reply."""


@dataclass(frozen=True)
class ToolResult:
    """This is the result of one tool call, as the model was sent it."""

    tool: str
    text: str
    is_error: bool
    images: tuple[bytes, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Arrival:
    """This is one HTTP request, exactly as it reached the scripted model."""

    method: str
    path: str
    """This includes the query."""
    headers: dict[str, str] = field(repr=False)
    """The names are in lower case."""
    body: bytes = field(repr=False)


@dataclass(eq=False)
class Received:
    """This is one valid request that the scripted model received."""

    model: str
    max_tokens: int
    key: str = field(repr=False)
    first_message: str
    """This is the text of the first user message."""
    turn: int
    """This is the number of replies that the conversation holds."""
    opening: Prefix = field(repr=False)
    """This is the prompt of the conversation's first request."""
    prompt: Prefix = field(repr=False)
    marks: list[Prefix] = field(repr=False)
    arrived: float = 0
    """This is when its last byte had been read, by `time.monotonic`."""
    answered: float = 0
    """This is when the end of its reply was sent."""
    attempt: int = 1
    """This counts which of its script's conversations it belongs to."""
    status: int = 200
    usage: Usage = field(default_factory=Usage)
    """This is what it was billed."""
    effort: str | None = None
    hides_thinking: bool = False
    """A model that thinks by default sends its thinking blank, unless the request asks for a summary of it."""
    api: Api = "anthropic"
    """This is the wire format that it came in. The other fields are in the terms of the Messages API for all."""
    wants_usage: bool = True
    """A Chat Completions stream has token counts only on request."""
    was_read: bool = field(default=False, repr=False)
    """This is set when its messages are looked at, which a function must do to learn that a summary is asked for."""

    @property
    def is_refresh(self) -> bool:
        """Say whether it only keeps a prompt in the cache, which an earlier request put there."""
        return self.max_tokens == 1 and self.model in self.prompt.cached_until

    @property
    def tools(self) -> dict[str, Block]:
        """Return the tools on offer, by name."""
        return {step.block["name"]: step.block for step in self.opening.path() if step.place == "tools"}

    @property
    def system(self) -> str:
        return _text_of([step.block for step in self.opening.path() if step.place == "system"])

    @property
    def messages(self) -> list[Message]:
        """These have all their content as blocks, and no cache marks."""
        self.was_read = True
        return self._messages()

    def _messages(self) -> list[Message]:
        return [
            {"role": place, "content": [step.block for step in steps]}
            for place, steps in itertools.groupby(self.prompt.path(), lambda step: step.place)
            if place in ("user", "assistant")
        ]

    @property
    def last_message(self) -> str:
        """Return the text of the last user message, apart from its tool results."""
        return _text_of(self.messages[-1]["content"])

    @property
    def has_images(self) -> bool:
        blocks = [step.block for step in self.prompt.path() if step.place == "user"]
        inner = [each for block in blocks for each in blocks_of(block.get("content") or [])]
        return any(block["type"] == "image" for block in blocks + inner)

    @property
    def results(self) -> list[ToolResult]:
        """Return the tool results in the last user message."""
        blocks = [block for message in self._messages()[-2:] for block in message["content"]]
        names = {block["id"]: block["name"] for block in blocks if block["type"] == "tool_use"}
        return [
            ToolResult(
                names[one["tool_use_id"]], _text_of(one.get("content", "")), bool(one.get("is_error")), _images_of(one)
            )
            for one in blocks
            if one["type"] == "tool_result"
        ]


def _images_of(result: Block) -> tuple[bytes, ...]:
    blocks = blocks_of(result.get("content", ""))
    return tuple(base64.b64decode(block["source"]["data"]) for block in blocks if block["type"] == "image")


def _text_of(content: str | list[Block]) -> str:
    return "\n".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


Reader = Callable[[dict[str, Any], str, Prefix, Mapping[str, list[str]]], Received]


def receive(read: Reader, data: bytes, key: str, root: Prefix, signatures: Mapping[str, list[str]]) -> Received:
    """Raises InvalidRequest."""
    try:
        return read(from_json(data, allow_inf_nan=False), key, root, signatures)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InvalidRequest(f"the request is malformed: {error!r}") from None


def read_request(body: dict[str, Any], key: str, root: Prefix, signatures: Mapping[str, list[str]]) -> Received:
    check_fields(body)
    body["messages"] = [each for place, message in enumerate(body["messages"]) for each in _as_turn(message, place)]
    # Claude Code puts this line first, and the API takes it for a header.
    body["system"] = [each for each in blocks_of(body.get("system") or []) if not each["text"].startswith(_HEADER)]
    request = read_conversation(body, key, root, signatures, "anthropic")
    request.effort = body.get("output_config", {}).get("effort")
    is_shown = body.get("thinking", {}).get("display") == "summarized"
    request.hides_thinking = capabilities_of(request.model).thinks and not is_shown
    return request


def _as_turn(message: Message, place: int) -> list[Message]:
    """A system message may follow a user's, and is read as more of that."""
    if message["role"] != "system" or not place:
        return [message]
    texts = [block for block in blocks_of(message.get("content") or []) if block["type"] == "text"]
    return [{"role": "user", "content": texts}] if texts else []


def read_conversation(
    body: dict[str, Any], key: str, root: Prefix, signatures: Mapping[str, list[str]], api: Api
) -> Received:
    """`body` is in the Messages format. If it was translated, its blocks have been checked already."""
    extend = partial(_extend, check=check_block if api == "anthropic" else lambda *_: None)
    turns = _turns(body["messages"])
    check_turns(turns, signatures)
    marks: list[Prefix] = []
    prompt = extend(root, "tools", body.get("tools", []), marks)
    prompt = extend(prompt, "system", blocks_of(body.get("system") or []), marks)
    opening = prompt = extend(prompt, "user", turns[0]["content"], marks)
    for turn in turns[1:]:
        prompt = extend(prompt, turn["role"], turn["content"], marks)
    if api != "anthropic":
        # These APIs cache every prompt by themselves.
        marks += [*_ends_of_user_turns(prompt)][-2:]
    elif body.get("cache_control"):
        marks.append(prompt)
    require(len(marks) <= MAX_MARKS, f"at most {MAX_MARKS} blocks may have cache_control")
    first = turns[0]["content"]
    text = _text_of(first)
    # A note on a first reply that was not kept joins the first message, and begins no new conversation.
    while opening.parent and opening.parent.place == "user" and opening.block.get("text", "").startswith(_NOT_KEPT):
        opening = opening.parent
    replies = sum(turn["content"] != _FILLER for turn in turns[1::2])
    return Received(body["model"], body["max_tokens"], key, text, replies, opening, prompt, marks, api=api)


def _ends_of_user_turns(prompt: Prefix) -> Iterator[Prefix]:
    for place, steps in itertools.groupby(prompt.path(), lambda step: step.place):
        if place == "user":
            yield [*steps][-1]


def _turns(messages: list[Message]) -> list[Message]:
    """The API joins neighbouring messages of one role."""
    turns: list[Message] = []
    for message in messages:
        require(message.keys() == {"role", "content"}, "a message has a role, content and nothing else")
        require(message["role"] in ("user", "assistant"), "a message's role must be user or assistant")
        require(message["content"], "all messages must have non-empty content")
        message["content"] = blocks_of(message["content"])
        if turns and turns[-1]["role"] == message["role"]:
            turns[-1]["content"] += message["content"]
        else:
            turns.append(message)
    return turns


def _extend(prompt: Prefix, place: str, blocks: list[Block], marks: list[Prefix], check: Callable[..., None]) -> Prefix:
    for block in blocks:
        is_marked = block.pop("cache_control", None)
        prompt = prompt.then(place, block, check)
        if is_marked:
            require(block.get("type") != "thinking", "a thinking block cannot have cache_control")
            marks.append(prompt)
    return prompt
