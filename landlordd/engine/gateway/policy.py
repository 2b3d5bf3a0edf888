"""Turns the bytes of a client's request into what may be sent on, and bounds the size of its prompt. No I/O.

The provider gets JSON that was written here from checked values, and never the client's bytes. So it cannot read
a request otherwise than the policy did, as it might where a key is repeated.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

from landlordd.engine.gateway.chat import Chat
from landlordd.engine.gateway.exchange import News
from landlordd.engine.gateway.messages import Messages
from landlordd.engine.gateway.responses import Responses
from landlordd.engine.gateway.rules import PromptTally, Refusal
from landlordd.engine.gateway.wire_format import Json, WireFormat
from landlordd.model.catalog import claude_version
from landlordd.model.messages import Usage, estimate_tokens

FORMATS: Mapping[str, WireFormat] = {
    "/v1/messages": Messages(),
    "/v1/chat/completions": Chat(),
    "/v1/responses": Responses(),
}
MAX_VALUES = 200_000
"""A request may hold this many JSON values. Parsing holds the interpreter's lock for as long as they take."""
MAX_DEPTH = 200
"""This is the parser's own limit."""
MAX_PROMPT_TOKENS = 2_000_000
"""A PDF is taken to fill this many tokens where the model's context window is not listed."""

_OPENING_TOKENS = 1000
"""The API adds its own instructions for tool use."""
_BUILT_IN_TOOL_TOKENS = 2000
# Providers scale an image down, so these hold whatever its size.
_CLAUDE_IMAGE_TOKENS = 10_000
_IMAGE_TOKENS = 50_000
_LIKELY_IMAGE_TOKENS = 1500
_CACHE_MARK = b',"cache_control":{"type":"ephemeral"}'
_DIGITS_PER_VALUE = 16
_SLICE = 64 * 1024
_REMEMBERED_PROMPTS = 256


def parse(body: bytes) -> Any:
    """Raises Refusal."""
    may_be_many = len(body) > MAX_VALUES and _separators(body) + len(body) // _DIGITS_PER_VALUE > MAX_VALUES
    if may_be_many and _count_values(body) > MAX_VALUES:
        raise Refusal(f"the request holds more than {MAX_VALUES:,} JSON values", 413)
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise Refusal(f"the request is nested more than {MAX_DEPTH} levels deep") from None
        raise Refusal(f"the request is not valid JSON in UTF-8 ({error})") from None


def _separators(data: bytes) -> int:
    return _count_of(b",[{", data)


def _count_of(characters: bytes, data: bytes) -> int:
    return len(data) - len(data.translate(None, characters))


def _count_values(body: bytes) -> int:
    """Count the values outside strings, a slice at a time, so that other threads get their turns."""
    total, in_string, escape = 0, False, b""
    for start in range(0, len(body), _SLICE):
        piece = (escape + body[start : start + _SLICE]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" * piece.endswith(b"\\")
        parts = piece.split(b'"')
        outside = b"".join(parts[in_string::2])
        # A long number counts as several values, since converting it takes as long as they do.
        total += _separators(outside) + _count_of(b"0123456789", outside) // _DIGITS_PER_VALUE
        in_string ^= len(parts) % 2 == 0
        if total > MAX_VALUES:
            break
    return total


@dataclass(frozen=True, slots=True)
class PromptPart:
    """A part of a prompt is one turn, or all that comes before the turns."""

    prefix: bytes
    """This is a digest of the prompt up to the end of this part, without its cache marks."""
    mark_bytes: int
    max_tokens: int
    likely_tokens: int


@dataclass(frozen=True)
class CheckedRequest:
    """A checked request holds all that may be sent on of a client's request."""

    format: WireFormat
    model: str
    """This is as the client wrote it."""
    max_tokens: int | None
    thinking: Json | None
    is_streamed: bool
    wants_usage: bool
    headers: Mapping[str, str]
    encoded: list[bytes]
    """These are the fields that need no change, in the form of `RawRequest.encoded`."""
    parts: list[PromptPart]
    news: News

    @property
    def likely_prompt_tokens(self) -> int:
        return sum(part.likely_tokens for part in self.parts)


def check_request(wire: WireFormat, headers: Mapping[str, str], body: bytes) -> CheckedRequest:
    """Raises Refusal."""
    kept_headers, given = wire.headers(headers), parse(body)
    if not isinstance(given, dict):
        raise Refusal("the request must be a JSON object")
    given, tally = wire.with_defaults(given), PromptTally()
    turns = given.pop(wire.turns_field, None)
    fields = wire.request(given, tally)
    if not (isinstance(turns, list) and turns):
        raise Refusal("it must be a list that is not empty").within(wire.turns_field)
    limits = [fields.pop(name) for name in wire.limit_fields if name in fields]
    is_streamed, options = fields.pop("stream", False), fields.pop("stream_options", {})
    model, thinking = fields.pop("model"), fields.pop("thinking", None)

    prompt = _Prompt(model, fields.get("tools", []), _encode([wire.api, model, thinking, kept_headers]))
    opening = prompt.add(fields, tally)[1:-1]
    encoded = [b"," + opening if opening else b"", b',"%b":[' % wire.turns_field.encode()]
    for index, turn in enumerate(turns):
        try:
            turns[index] = wire.turn(turn, tally := PromptTally())
        except Refusal as refusal:
            raise refusal.within(index).within(wire.turns_field) from None
        encoded += [prompt.add(turns[index], tally), b","]
    encoded[-1] = b"]"
    return CheckedRequest(
        format=wire,
        model=model,
        max_tokens=min(limits, default=None),
        thinking=thinking,
        is_streamed=is_streamed,
        wants_usage=options.get("include_usage", False),
        headers=kept_headers,
        encoded=encoded,
        parts=prompt.parts,
        news=wire.news(turns).clipped(),
    )


def _encode(value: object) -> bytes:
    """A number such as 1e999 is read as infinity, which JSON cannot hold."""
    return to_json(value, inf_nan_mode="null")


class _Prompt:
    """This encodes the parts of a prompt in turn, and measures them."""

    def __init__(self, model: str, tools: list[Json], options: bytes) -> None:
        self.parts: list[PromptPart] = []
        self._digest = hashlib.sha256(options)
        self._image_tokens = _CLAUDE_IMAGE_TOKENS if claude_version(model[:200]) else _IMAGE_TOKENS
        self._tools = tools
        self._largest_tool = 0

    def add(self, value: Json, tally: PromptTally) -> bytes:
        data = _encode(value)
        unmarked = data.replace(_CACHE_MARK, b"")
        self._digest.update(unmarked)
        if tally.tool_references and not self._largest_tool:
            self._largest_tool = max((_max_tokens(_encode(tool)) for tool in self._tools), default=1)
        most = (
            _max_tokens(data)
            - tally.image_bytes
            + tally.images * self._image_tokens
            + tally.documents * MAX_PROMPT_TOKENS
            + tally.encrypted_bytes  # They count twice, in case the provider compressed what they hold.
            + tally.tool_references * self._largest_tool
            + tally.built_in_tools * _BUILT_IN_TOOL_TOKENS
        )
        likely = estimate_tokens(len(data) - tally.image_bytes) + tally.images * _LIKELY_IMAGE_TOKENS
        self.parts.append(PromptPart(self._digest.digest(), len(data) - len(unmarked), most, likely))
        return data


def _max_tokens(data: bytes) -> int:
    """No token is shorter than a byte, and a provider may show JSON to the model with a space after each comma."""
    return len(data) + data.count(b",")


class PromptSizes:
    """This remembers what the provider counted for recent prompts, since the next one usually extends one of them."""

    def __init__(self) -> None:
        self._counted: OrderedDict[bytes, int] = OrderedDict()

    def remember(self, request: CheckedRequest, usage: Usage) -> None:
        """The output is included, as the next prompt can carry the reasoning in it."""
        self._counted[request.parts[-1].prefix] = usage.prompt_tokens + usage.output_tokens
        if len(self._counted) > _REMEMBERED_PROMPTS:
            self._counted.popitem(last=False)

    def upper_bound(self, request: CheckedRequest) -> int:
        bound, mark_bytes = _OPENING_TOKENS, 0
        for part in request.parts:
            bound, mark_bytes = bound + part.max_tokens, mark_bytes + part.mark_bytes
            if part.prefix in self._counted:
                # What looks like a cache mark may be part of a tool's input, and then it is billed.
                bound = _OPENING_TOKENS + self._counted[part.prefix] + mark_bytes
        return bound
