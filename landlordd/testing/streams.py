"""Works out what an answer sends and costs, and turns it into the server-sent events of the Messages API."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from landlordd.model.anthropic.stream import USAGE_NAMES
from landlordd.model.messages import Block, Usage, estimate_tokens
from landlordd.testing.answers import Answer, Part
from landlordd.testing.prefixes import CACHE_SECONDS, CHARACTERS_PER_TOKEN, tokens_in, use_cache
from landlordd.testing.received import Received

_DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "tool_use": ("input_json_delta", "partial_json"),
}


def event(kind: str, **fields: Any) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


class ReplyStream(ABC):
    """A reply stream holds the events and the usage of one answer to one request."""

    CALL_ID_START: str

    def __init__(self, request: Received, answer: Answer, cache_seconds: float = CACHE_SECONDS) -> None:
        self._request = request
        answer = _within_max_tokens(answer, request.max_tokens)
        self._written = "".join(part.text for part in answer.parts)
        if request.hides_thinking:
            parts = (replace(part, text="") if part.type == "thinking" else part for part in answer.parts)
            answer = replace(answer, parts=tuple(parts))
        self._answer = answer
        self.call_ids = [self.CALL_ID_START + secrets.token_hex(12) for part in answer.parts if part.type == "tool_use"]
        self._stop_reason = answer.stop_reason or ("tool_use" if self.call_ids else "end_turn")
        category = (answer.stop_details or {}).get("category") or "I cannot help with that."
        self._refusal = category if self._stop_reason == "refusal" else None
        self.signatures = self._sign()
        self.usage = self._count(cache_seconds)
        self._reported = self.usage if answer.is_counted else Usage()

    def _count(self, cache_seconds: float) -> Usage:
        request, given = self._request, self._answer.counts
        usage = use_cache(request.model, request.prompt, request.marks, request.arrived, cache_seconds)
        if request.api != "anthropic":
            if self._answer.ending == "error" and not self._written:
                return Usage()  # Nothing in such a stream shows that the model ever ran.
            usage = Usage(usage.prompt_tokens - usage.cache_read_tokens, cache_read_tokens=usage.cache_read_tokens)
        if given.keys() - {"output_tokens"}:
            usage = Usage(**given)
        written = max(1, tokens_in(self._written), self._answer.needed_tokens)
        if self._answer.ending == "error":
            # No count is ever sent for such a reply, so it is billed at the estimate by which it is settled.
            written = max(1, estimate_tokens(len(self._written.encode(errors="replace"))))
        return replace(usage, output_tokens=min(given.get("output_tokens", written), request.max_tokens))

    def _sign(self) -> list[str]:
        """Return what must come back with each thinking block."""
        return [self._request.prompt.sign(part.text) for part in self._answer.parts if part.type == "thinking"]

    def _pieces(self, part: Part) -> Iterator[str]:
        size = self._answer.delta_size
        return (part.text[start : start + size] for start in range(0, len(part.text), size))

    @abstractmethod
    def opening(self) -> bytes:
        """Return the events that come before any delay or hold."""

    @abstractmethod
    def rest(self) -> Iterator[bytes]:
        """Yield the other events."""


class MessagesStream(ReplyStream):
    """A messages stream is an answer as the events of the Messages API."""

    CALL_ID_START = "toolu_"

    def opening(self) -> bytes:
        usage = {sent: getattr(self._reported, name) for sent, name in USAGE_NAMES.items()}
        region = {"inference_geo": self._answer.region} if self._answer.region else {}
        message: dict[str, Any] = {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": self._request.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": usage | {"output_tokens": min(1, self._reported.output_tokens)} | region,
        }
        return event("message_start", message=message) + event("ping")

    def rest(self) -> Iterator[bytes]:
        answer, call_ids = self._answer, iter(self.call_ids)
        for index, part in enumerate(answer.parts):
            yield event("content_block_start", index=index, content_block=_start_of(part, call_ids))
            for delta in self._deltas(part):
                yield event("content_block_delta", index=index, delta=delta)
            yield event("content_block_stop", index=index)
        if answer.ending == "error":
            yield event("error", error=answer.error)
        elif answer.ending == "whole":
            stop = {"stop_reason": self._stop_reason, "stop_sequence": None, "stop_details": answer.stop_details}
            yield event("message_delta", delta=stop, usage={"output_tokens": self._reported.output_tokens})
            yield event("message_stop")

    def _deltas(self, part: Part) -> Iterator[dict[str, str]]:
        kind, field = _DELTAS[part.type]
        for piece in self._pieces(part):
            yield {"type": kind, field: piece}
        if part.type == "thinking":
            yield {"type": "signature_delta", "signature": self._request.prompt.sign(part.text)}


def _start_of(part: Part, call_ids: Iterator[str]) -> Block:
    if part.type == "tool_use":
        return {"type": "tool_use", "id": next(call_ids), "name": part.name, "input": {}}
    return {"type": part.type, part.type: ""} | ({"signature": ""} if part.type == "thinking" else {})


def _within_max_tokens(answer: Answer, max_tokens: int) -> Answer:
    if answer.needed_tokens > max_tokens:
        return replace(answer, parts=(Part("thinking", ""),), stop_reason="max_tokens")
    if "output_tokens" in answer.counts:
        return answer
    characters_left = max_tokens * CHARACTERS_PER_TOKEN
    for index, part in enumerate(answer.parts):
        if len(part.text) > characters_left:
            parts = (*answer.parts[:index], replace(part, text=part.text[:characters_left]))
            return replace(answer, parts=parts, stop_reason="max_tokens")
        characters_left -= len(part.text)
    return answer
