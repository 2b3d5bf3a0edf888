"""Puts a reply together from its stream of events.

The SDK's own accumulator parses a tool's input anew at each delta, which takes time in the square
of the input's size. Here the pieces are kept in lists, and joined and parsed once.
"""

import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

from landlordd.model.errors import ModelError, Transient
from landlordd.model.messages import Block, MalformedCall, Reply, Usage, estimate_tokens
from landlordd.model.replies import read_tool_call, reply_of, storable
from landlordd.spec.text import one_line, scrub

_FIELD_OF_DELTA = {
    "text_delta": "text",
    "input_json_delta": "partial_json",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
}
USAGE_NAMES = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
}


class ReplyAssembler:
    """A ReplyAssembler collects the events of one stream, and builds the reply from them.

    A stream that is not in the API's form raises LookupError, TypeError, ValueError or AttributeError.
    """

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self._stop_details: dict[str, Any] = {}
        self._has_begun = False
        self._counts: dict[str, int] = {}
        self._blocks: dict[int, tuple[Block, defaultdict[str, list[str]]]] = {}

    def add(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "content_block_delta":
                if field := _FIELD_OF_DELTA.get(event["delta"]["type"]):
                    self._blocks[event["index"]][1][field].append(event["delta"][field])
            case "content_block_start":
                self._blocks[event["index"]] = (event["content_block"], defaultdict(list))
            case "message_start":
                self._has_begun = True
                self._count(event["message"].get("usage") or {})
            case "message_delta":
                self._count(event.get("usage") or {})
                self.stop_reason = event["delta"].get("stop_reason")
                self._stop_details = event["delta"].get("stop_details") or {}

    def _count(self, usage: dict[str, Any]) -> None:
        """Counts are running totals, and one that is null or missing has not changed."""
        for sent, name in USAGE_NAMES.items():
            if (count := usage.get(sent)) is not None:
                if not isinstance(count, int) or not 0 <= count < 2**40:
                    raise ValueError(f"{sent} is no count of tokens")
                self._counts[name] = count

    def settle(self, error: ModelError) -> ModelError:
        """Give an error with which the API ended the stream the usage so far, and return it.

        Output is counted only at the end of a reply, so it is estimated from what was streamed.
        """
        if error.usage is None:
            return error
        if not self._has_begun:
            error.usage, error.maybe_billed = None, False
            return error
        fields = (field for _, pieces in self._blocks.values() for field in pieces.items())
        written = "".join(str(part) for name, parts in fields if name != "signature" for part in parts)
        usage, output = Usage(**self._counts), estimate_tokens(len(written.encode(errors="replace")))
        error.usage = replace(usage, output_tokens=max(usage.output_tokens, output))
        return error

    def reply(self) -> Reply:
        """Raises Transient."""
        if self.stop_reason is None:
            raise Transient("the model API's stream ended before the reply did", maybe_billed=True)
        content: list[Block] = []
        malformed: list[MalformedCall] = []
        for start, pieces in self._blocks.values():
            joined = {field: start.get(field, "") + "".join(parts) for field, parts in pieces.items()}
            block = start | joined
            if block["type"] == "tool_use":
                written = block.get("partial_json", "").strip() or json.dumps(block["input"])
                call = read_tool_call(str(block["id"]), str(block["name"]), written)
                if isinstance(call, MalformedCall):
                    malformed.append(call)
                else:
                    content.append(call)
            elif block["type"] != "text":
                content.append(storable(block))
            elif block["text"].strip():
                content.append({"type": "text", "text": scrub(block["text"])})
        return reply_of(content, scrub(str(self.stop_reason)), Usage(**self._counts), malformed, self._refusal())

    def _refusal(self) -> str | None:
        if self.stop_reason != "refusal":
            return None
        given = [str(self._stop_details.get(key) or "") for key in ("category", "explanation")]
        return str(scrub(one_line(": ".join(filter(None, given)) or "no reason given", 500)))
