"""Puts a reply together from its stream of events.

The SDK's own accumulator parses a tool's input anew at each delta, which takes time in the square
of the input's size. Here the pieces are kept in lists, and joined and parsed once.
"""

import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

from landlordd.model.messages import Block, MalformedCall, Reply
from landlordd.model.replies import read_tool_call, reply_of, storable
from landlordd.model.transport import Assembler, token_count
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


class ReplyAssembler(Assembler):
    """ReplyAssembler builds a reply from the events of the Messages API."""

    def __init__(self) -> None:
        self._stop_details: dict[str, Any] = {}
        self._region = ""
        self._output_tokens = 0
        """Only the count at the end is of the whole reply. The one at the start is about 1."""
        self._blocks: dict[int, tuple[Block, defaultdict[str, list[str]]]] = {}

    def add(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "content_block_delta":
                if field := _FIELD_OF_DELTA.get(event["delta"]["type"]):
                    self._blocks[event["index"]][1][field].append(event["delta"][field])
            case "content_block_start":
                self._blocks[event["index"]] = (event["content_block"], defaultdict(list))
            case "message_start":
                self.has_begun = True
                self._count(event["message"].get("usage") or {})
            case "message_delta":
                usage = event.get("usage") or {}
                self._count(usage)
                self._output_tokens = token_count(usage, "output_tokens") or self._output_tokens
                self.stop_reason = event["delta"].get("stop_reason")
                self._stop_details = event["delta"].get("stop_details") or {}

    def _count(self, usage: dict[str, Any]) -> None:
        """Counts are running totals, and one that is null or missing has not changed."""
        counts = {name: token_count(usage, sent) for sent, name in USAGE_NAMES.items() if usage.get(sent) is not None}
        counted = replace(self.usage, **counts)
        # Some gateways fill the last event's counts of the prompt with zeros.
        self.usage = counted if counted.prompt_tokens else replace(self.usage, output_tokens=counted.output_tokens)
        self._region = str(usage.get("inference_geo") or self._region)

    def written(self) -> str:
        fields = (field for _, pieces in self._blocks.values() for field in pieces.items())
        return "".join(str(part) for name, parts in fields if name != "signature" for part in parts)

    def reply(self) -> Reply:
        content: list[Block] = []
        malformed: list[MalformedCall] = []
        for start, pieces in self._blocks.values():
            joined = {field: (start.get(field) or "") + "".join(parts) for field, parts in pieces.items()}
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
        usage = replace(self.usage, output_tokens=self._output_tokens)
        reply = reply_of(content, scrub(str(self.stop_reason)), usage, malformed, self._refusal())
        return replace(reply, region=self._region)

    def _refusal(self) -> str | None:
        if self.stop_reason != "refusal":
            return None
        given = [str(self._stop_details.get(key) or "") for key in ("category", "explanation")]
        return str(scrub(one_line(": ".join(filter(None, given)) or "no reason given", 500)))
