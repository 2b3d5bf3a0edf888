"""The Messages API as the gateway serves it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from landlordd.engine.gateway.exchange import News, ToolOutput, last_index, text_of
from landlordd.engine.gateway.rules import (
    Refusal,
    by_type,
    cache_mark,
    count,
    counted_as,
    data,
    drop,
    drop_if,
    encrypted,
    fields,
    flag,
    image_data,
    list_of,
    number,
    one_of,
    pdf_data,
    quoted,
    schema,
    text,
    text_or,
    typed,
)
from landlordd.engine.gateway.wire_format import Collector, Json, WireFormat, message_of
from landlordd.model.anthropic.stream import ReplyAssembler
from landlordd.model.failures import STATUS_OF_TYPE
from landlordd.model.messages import blocks_of

VERSIONS = ("2023-06-01", "2026-10-21")
BETAS = {
    "advanced-tool-use-2025-11-20",
    "claude-code-20250219",
    "context-management-2025-06-27",
    "effort-2025-11-24",
    "fine-grained-tool-streaming-2025-05-14",
    "interleaved-thinking-2025-05-14",
    "mid-conversation-output-config-2026-07-01",
    "mid-conversation-system-clear-at-2026-08-21",
    "mid-conversation-tool-changes-2026-07-01",
    "model-context-window-exceeded-2025-08-26",
    "per-turn-control-2026-07-01",
    "prompt-caching-2024-07-31",
    "redact-thinking-2026-02-12",
    "structured-outputs-2025-11-13",
    "structured-outputs-2025-12-15",
    "task-budgets-2026-03-13",
    "thinking-binding-controls-2026-08-01",
    "thinking-display-titles-2026-12-01",
    "thinking-display-updates-2026-08-18",
    "thinking-token-count-2026-05-13",
    "token-efficient-tools-2025-02-19",
}
DROPPED_BETAS = {"context-1m-2025-08-07", "extended-cache-ttl-2025-04-11", "prompt-caching-scope-2026-01-05"}
"""These can make a call more expensive, and a request works without them."""
_MIN_THINKING_TOKENS = 1024

_TEXT = typed("text", text=text, cache_control=cache_mark, citations=drop)
_IMAGE_TYPES = one_of("image/png", "image/jpeg", "image/gif", "image/webp")
_IMAGE_SOURCES = {"base64": typed("data", "media_type", data=image_data, media_type=_IMAGE_TYPES)}
_DOCUMENT_SOURCES = {
    "base64": typed("data", data=pdf_data, media_type=one_of("application/pdf")),
    "text": typed("data", data=text, media_type=one_of("text/plain")),
}
_CONTENT = {
    "text": _TEXT,
    "image": typed("source", source=by_type(_IMAGE_SOURCES), cache_control=cache_mark),
    "document": typed(
        "source", source=by_type(_DOCUMENT_SOURCES), title=text, context=text, citations=drop, cache_control=cache_mark
    ),
}
_TOOL_REFERENCE = counted_as("tool_references", typed(name=text, tool_name=text, cache_control=cache_mark))
_TOOL_CHANGE = typed("tool", tool=by_type({"tool_reference": _TOOL_REFERENCE}), cache_control=cache_mark)
_BLOCKS = {
    **_CONTENT,
    "tool_use": typed(
        *("id", "name"), id=text, name=text, input=data, caller=fields(type=one_of("direct")), cache_control=cache_mark
    ),
    "tool_result": typed(
        "tool_use_id",
        tool_use_id=text,
        content=text_or(list_of(by_type({**_CONTENT, "tool_reference": _TOOL_REFERENCE}))),
        is_error=flag,
        cache_control=cache_mark,
    ),
    "thinking": typed(thinking=text, signature=encrypted),
    "redacted_thinking": typed(data=encrypted),
    "tool_addition": _TOOL_CHANGE,
    "tool_removal": _TOOL_CHANGE,
}
_TURN = fields(
    "role",
    role=one_of("user", "assistant", "system"),
    content=text_or(list_of(by_type(_BLOCKS))),
    output_config=fields(effort=text),
    clear_at=text,
)
_BUILT_IN_TOOL = counted_as("built_in_tools", typed(name=text, max_characters=count, cache_control=cache_mark))
_TOOLS = {
    "custom": typed(
        *("name", "input_schema"),
        name=text,
        description=text,
        input_schema=schema,
        input_examples=data,
        strict=flag,
        defer_loading=flag,
        eager_input_streaming=flag,
        allowed_callers=list_of(one_of("direct")),
        cache_control=cache_mark,
    ),
    **dict.fromkeys(["bash_20250124", "text_editor_20250124", "text_editor_20250728"], _BUILT_IN_TOOL),
}
_OUTPUT_FORMAT = fields(type=one_of("json_schema"), schema=schema)
_CONTEXT_EDITS = {
    "clear_thinking_20251015": typed(keep=text_or(fields(type=text, value=count))),
    # After it, the size of one prompt would say nothing of the next one's.
    "clear_tool_uses_20250919": drop,
}
_REQUEST = fields(
    "model",
    model=text,
    max_tokens=count,
    stream=flag,
    system=text_or(list_of(by_type({"text": _TEXT}))),
    tools=list_of(by_type(_TOOLS, default="custom")),
    tool_choice=fields(type=one_of("auto", "any", "tool", "none"), name=text, disable_parallel_tool_use=flag),
    thinking=fields(
        type=one_of("adaptive", "enabled", "disabled"),
        budget_tokens=count,
        display=text,
        block_binding=fields(prefix_mismatch_behavior=text),
    ),
    output_config=fields(
        effort=text, format=_OUTPUT_FORMAT, task_budget=fields(type=text, total=number, remaining=number)
    ),
    output_format=_OUTPUT_FORMAT,
    context_management=fields(edits=list_of(by_type(_CONTEXT_EDITS))),
    cache_control=cache_mark,
    stop_sequences=list_of(text),
    temperature=number,
    top_p=number,
    top_k=number,
    metadata=drop,
    service_tier=drop_if("auto", "standard_only"),
    speed=drop_if("standard"),
)


class MessagesCollector(Collector, ReplyAssembler):
    """This collector reads the events of the Messages API."""

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}

    def add(self, event: Json) -> None:
        match event["type"]:
            case "content_block_start" if not self._has_room_for(1):
                return
            case "content_block_delta":
                size = sum(
                    len(str(piece)) for name, piece in event["delta"].items() if name not in ("type", "signature")
                )
                if not self._has_room_for(size):
                    return
            case "message_start":
                self._message = dict(event["message"])
            case "message_delta":
                counts = {name: value for name, value in (event.get("usage") or {}).items() if value}
                self._message |= event["delta"] | {"usage": (self._message.get("usage") or {}) | counts}
        super().add(event)

    def whole(self) -> Json:
        content = []
        for start, pieces in self._blocks.values():
            block = start | {name: (start.get(name) or "") + "".join(parts) for name, parts in pieces.items()}
            with suppress(ValueError, RecursionError):  # A call that was cut short keeps its empty input.
                block["input"] = json.loads(block.pop("partial_json", ""))
            content.append(block)
        return self._message | {"content": content}


class Messages(WireFormat):
    """This is the wire format of the Messages API."""

    api = "messages"
    request = staticmethod(_REQUEST)
    turns_field = "messages"
    turn = staticmethod(_TURN)
    limit_fields = ("max_tokens",)
    keep_alive = b'event: ping\ndata: {"type": "ping"}\n\n'

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        version = given.get("anthropic-version", VERSIONS[0])
        if version not in VERSIONS:
            raise Refusal(f"the anthropic-version {quoted(version)} is not allowed, only {' and '.join(VERSIONS)}")
        asked = dict.fromkeys(filter(None, map(str.strip, given.get("anthropic-beta", "").split(","))))
        if unknown := [name for name in asked if name not in BETAS and name not in DROPPED_BETAS]:
            raise Refusal(f"the anthropic-beta flag {quoted(unknown[0])} is not allowed")
        betas = ",".join(name for name in asked if name in BETAS)
        return {"anthropic-version": version} | ({"anthropic-beta": betas} if betas else {})

    def limited(self, max_tokens: int, thinking: Json | None) -> Json:
        if thinking and thinking.get("budget_tokens", 0) >= max_tokens:
            thinking = thinking | {"budget_tokens": max(_MIN_THINKING_TOKENS, max_tokens * 3 // 4)}
        limit: dict[str, Any] = {"max_tokens": max_tokens}
        return limit | ({"thinking": thinking} if thinking else {})

    def news(self, turns: list[Json]) -> News:
        last = last_index([turn["role"] == "assistant" for turn in turns])
        blocks = [
            block
            for turn in turns[max(last, 0) :]
            if turn["role"] != "system"
            for block in blocks_of(turn.get("content") or [])
            if turn["role"] == "user" or block["type"] == "tool_use"
        ]
        tools = {block["id"]: block["name"] for block in blocks if block["type"] == "tool_use"}
        results = [
            ToolOutput(call, tools.get(call, ""), text_of(block.get("content")), block.get("is_error", False))
            for block in blocks
            if (call := block.get("tool_use_id"))
        ]
        return News(last < 0, results, text_of([block for block in blocks if block["type"] in _CONTENT]))

    def collector(self, max_tokens: int) -> Collector:
        return MessagesCollector()

    def error(self, refusal: Refusal) -> Json:
        usual = "api_error" if refusal.status >= 500 else "invalid_request_error"
        kind = next((kind for kind, status in STATUS_OF_TYPE.items() if status == refusal.status), usual)
        return {"type": "error", "error": {"type": kind, "message": message_of(refusal)}}
