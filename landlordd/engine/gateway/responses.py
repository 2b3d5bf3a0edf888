"""The Responses API as the gateway serves it. Nothing is stored at the provider, or read from there."""

import json
from collections.abc import Mapping
from typing import Any

from landlordd.engine.gateway.chat import OPENAI_FIELDS, tool_choice
from landlordd.engine.gateway.exchange import News, ToolOutput, last_index, text_of
from landlordd.engine.gateway.rules import (
    PromptTally,
    Refusal,
    by_type,
    count,
    data,
    drop,
    drop_if,
    encrypted,
    fields,
    flag,
    image_url,
    list_of,
    one_of,
    schema,
    text,
    text_or,
    typed,
)
from landlordd.engine.gateway.wire_format import Collector, Json, WireFormat
from landlordd.model.messages import Reply
from landlordd.model.openai.responses import ResponsesAssembler

_TOOLS_IN_INPUT = "x-openai-internal-codex-responses-lite"
"""Codex sends this header where its tools are an item of the input."""

_NAMED = {"name": text, "description": text, "defer_loading": flag, "allowed_callers": list_of(one_of("direct"))}
_PLAIN_TOOLS = {
    "function": typed("name", **_NAMED, parameters=schema, output_schema=schema, strict=flag),
    "custom": typed("name", **_NAMED, format=fields(type=text, syntax=text, definition=text)),
}
_BY_THE_PROGRAM = one_of("client")
_TOOLS = list_of(
    by_type(
        {
            **_PLAIN_TOOLS,
            "namespace": typed("name", name=text, description=text, tools=list_of(by_type(_PLAIN_TOOLS))),
            "tool_search": typed("execution", execution=_BY_THE_PROGRAM, description=text, parameters=schema),
        }
    )
)
_PARTS = {
    "input_text": typed("text", text=text, prompt_cache_breakpoint=drop),
    "output_text": typed("text", text=text, annotations=list_of(drop), logprobs=drop),
    "refusal": typed(refusal=text),
    "input_image": typed("image_url", image_url=image_url, detail=text, prompt_cache_breakpoint=drop),
    "encrypted_content": typed(encrypted_content=encrypted),
}
_CONTENT = text_or(list_of(by_type(_PARTS)))
_THOUGHTS = list_of(fields(type=one_of("summary_text", "reasoning_text", "text"), text=text))
_ITEM = {"id": text, "status": text}
_CALL = {**_ITEM, "call_id": text, "name": text, "namespace": text, "caller": fields(type=one_of("direct"))}
_REASONING = typed(**_ITEM, summary=_THOUGHTS, content=_THOUGHTS, encrypted_content=encrypted)


def _reasoning(value: Any, tally: PromptTally) -> Json:
    """An id with no content would have the provider look for an item that it has stored."""
    item: Json = _REASONING(value, tally)
    if not item.get("encrypted_content"):
        item.pop("id", None)
    return item


_OUTPUT = typed("call_id", "output", **_CALL, output=_CONTENT)
_ROLES = one_of("system", "developer", "user", "assistant")
_ITEMS = {
    "message": typed("role", "content", **_ITEM, role=_ROLES, content=_CONTENT, phase=text),
    "reasoning": _reasoning,
    "function_call": typed("call_id", "name", "arguments", **_CALL, arguments=text),
    "function_call_output": _OUTPUT,
    "custom_tool_call": typed("call_id", "name", "input", **_CALL, input=text),
    "custom_tool_call_output": _OUTPUT,
    "tool_search_call": typed("execution", "arguments", **_CALL, execution=_BY_THE_PROGRAM, arguments=data),
    "tool_search_output": typed("execution", "tools", **_CALL, execution=_BY_THE_PROGRAM, tools=_TOOLS),
    "additional_tools": typed("tools", **_ITEM, role=_ROLES, tools=_TOOLS),
    "agent_message": typed("content", **_ITEM, author=text, recipient=text, content=_CONTENT),
    "configuration_update": typed("reasoning", **_ITEM, reasoning=fields(effort=text)),
}
_CHOSEN_TOOL = typed("name", name=text)
_FORMAT = fields(
    type=one_of("text", "json_object", "json_schema"), name=text, description=text, schema=schema, strict=flag
)
_REQUEST = fields(
    "model",
    **OPENAI_FIELDS,
    max_output_tokens=count,
    instructions=text,
    tools=_TOOLS,
    tool_choice=tool_choice({"function": _CHOSEN_TOOL, "custom": _CHOSEN_TOOL}),
    reasoning=fields(effort=text, summary=text, context=text, mode=drop_if("standard")),
    text=fields(verbosity=text, format=_FORMAT),
    include=list_of(one_of("reasoning.encrypted_content")),
    truncation=drop_if("disabled"),
    store=one_of(False),
    background=drop_if(False),
    stream_options=drop,
    client_metadata=drop,
)
_CALLS = ("function_call", "custom_tool_call", "tool_search_call")


class ResponsesCollector(Collector, ResponsesAssembler):
    """This collector reads the events of the Responses API."""

    def __init__(self, max_tokens: int) -> None:
        super().__init__(max_tokens)
        self._response: Json = {}

    def add(self, event: Json) -> None:
        if event["type"].endswith(".delta"):
            self.has_begun = True
            self._has_room_for(len(str(event.get("delta", ""))))
        elif event["type"] != "response.output_item.done" or self._has_room_for(1):
            super().add(event)
            if self.stop_reason and "response" in event:
                self._response = event["response"]

    def whole(self) -> Json:
        return self._response | {"output": self._response.get("output") or self._items}

    def reply(self) -> Reply:
        """The journal knows one kind of tool call."""
        items, self._items = self._items, list(map(_as_function_call, self._items))
        try:
            return super().reply()
        finally:
            self._items = items


def _as_function_call(item: Json) -> Json:
    if item["type"] == "custom_tool_call":
        return item | {"type": "function_call", "arguments": json.dumps({"input": item.get("input")})}
    if item["type"] == "tool_search_call":
        return item | {"type": "function_call", "name": "tool_search", "arguments": json.dumps(item.get("arguments"))}
    return item


class Responses(WireFormat):
    """This is the wire format of the Responses API."""

    api = "responses"
    request = staticmethod(_REQUEST)
    turns_field = "input"
    turn = staticmethod(by_type(_ITEMS, default="message"))
    limit_fields = ("max_output_tokens",)
    min_output_tokens = 16
    repeats_reply = True

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        return {_TOOLS_IN_INPUT: "true"} if given.get(_TOOLS_IN_INPUT) == "true" else {}

    def with_defaults(self, body: Json) -> Json:
        """The API stores a response unless it is told not to."""
        if isinstance(body.get("input"), str):
            body = body | {"input": [{"role": "user", "content": body["input"]}]}
        return body | {"store": False} if body.get("store") is None else body

    def limited(self, max_tokens: int, thinking: Json | None) -> Json:
        return {"max_output_tokens": max_tokens}

    def news(self, turns: list[Json]) -> News:
        last = last_index([item.get("role") == "assistant" or item.get("type") in _CALLS for item in turns])
        tools = {item.get("call_id"): item.get("name", "tool_search") for item in turns if item.get("type") in _CALLS}
        new = turns[last + 1 :]
        results = [
            ToolOutput(call, tools.get(call, ""), text_of(item.get("output")) or _names(item.get("tools", ())))
            for item in new
            if (call := item.get("call_id"))
        ]
        said = [text_of(item.get("content")) for item in new if item.get("role") == "user" or "author" in item]
        return News(last < 0, results, "\n".join(said))

    def collector(self, max_tokens: int) -> Collector:
        return ResponsesCollector(max_tokens)

    def error_event(self, refusal: Refusal) -> bytes:
        """The SDKs raise at the first of these events, and Codex reads the second."""
        error = self.error(refusal)["error"] | {"code": refusal.code or "server_error"}
        response = {"object": "response", "status": "failed", "output": [], "error": error}
        first = self.event(error | {"type": "error", "error": error})
        return first + self.event({"type": "response.failed", "response": response})


def _names(tools: list[Json]) -> str:
    return ", ".join(tool.get("name", "") for tool in tools)
