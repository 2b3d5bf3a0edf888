"""Puts a reply together from its stream of events.

The SDK's own accumulator parses a tool's input anew at each delta, which takes time in the square
of the input's size. Here the pieces are kept in lists, and joined and parsed once.
"""

import json
import math
from collections import defaultdict
from typing import Any

from landlordd.model.errors import Rejected, Transient
from landlordd.model.messages import Block, Reply, Usage
from landlordd.spec.text import one_line, scrub

MAX_INPUT_DEPTH = 100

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
                self._count(event["message"]["usage"])
            case "message_delta":
                self._count(event["usage"])
                self.stop_reason = event["delta"].get("stop_reason")
                self._stop_details = event["delta"].get("stop_details") or {}

    def _count(self, usage: dict[str, Any]) -> None:
        """Counts are running totals, and one that is null or missing has not changed."""
        for sent, name in USAGE_NAMES.items():
            if (count := usage.get(sent)) is not None:
                if not isinstance(count, int) or not 0 <= count < 2**40:
                    raise ValueError(f"{sent} is no count of tokens")
                self._counts[name] = count

    def reply(self) -> Reply:
        """Raises Transient or Rejected."""
        if self.stop_reason is None:
            raise Transient("the model API's stream ended before the reply did", maybe_billed=True)
        usage = Usage(**self._counts)
        content = []
        for start, pieces in self._blocks.values():
            joined = {field: start.get(field, "") + "".join(parts) for field, parts in pieces.items()}
            block = start | joined
            if block["type"] == "tool_use":
                content += self._tool_use(block, usage)
            elif block["type"] != "text":
                content.append(_storable(block, MAX_INPUT_DEPTH))
            elif block["text"].strip():
                content.append({"type": "text", "text": scrub(block["text"])})
        return Reply(content, scrub(str(self.stop_reason)), usage, self._refusal())

    def _tool_use(self, block: Block, usage: Usage) -> list[Block]:
        """The call, or nothing if it is broken and was not to be run anyway, as when `max_tokens` cut it."""
        written = block.get("partial_json", "").strip()
        try:
            given = _storable(json.loads(written) if written else block["input"], MAX_INPUT_DEPTH)
            if not isinstance(given, dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            if self.stop_reason != "tool_use":
                return []
            if isinstance(error, RecursionError):
                cause = f"the model nested a tool's input more than {MAX_INPUT_DEPTH} levels deep"
                raise Rejected(cause, usage=usage) from None
            raise Transient(f"the model wrote bad JSON as a tool's input ({error})", usage=usage) from None
        names = {key: scrub(str(block[key])) for key in ("type", "id", "name")}
        return [names | {"input": given}]

    def _refusal(self) -> str | None:
        if self.stop_reason != "refusal":
            return None
        given = [str(self._stop_details.get(key) or "") for key in ("category", "explanation")]
        return str(scrub(one_line(": ".join(filter(None, given)) or "no reason given", 500)))


def _storable(value: Any, depth: int) -> Any:
    """Strict JSON has no NaN or infinity, so they become text, which a schema for a number turns down."""
    if isinstance(value, dict | list) and depth == 0:
        raise RecursionError
    if isinstance(value, dict):
        return {scrub(key): _storable(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item, depth - 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return scrub(value)
