"""Checks for the requests that the Messages API answers with 400. Where models differ, the newest one's rule holds."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from landlordd.model.catalog import EFFORTS, capabilities_of, claude_version, look_up, window_of
from landlordd.model.messages import Block, Message
from landlordd.testing.prefixes import Prefix

MAX_MARKS = 4

_REQUIRED = {"model", "max_tokens", "messages"}
_OPTIONAL = {"system", "tools", "tool_choice", "stream", "thinking", "cache_control", "output_config"}
_IGNORED = {"metadata", "stop_sequences", "service_tier", "inference_geo", "speed", "context_management"}
# For each type of block: where it may stand, the fields that it must have, and those that it may.
_BLOCKS: dict[str, tuple[set[str], set[str], set[str]]] = {
    "text": ({"system", "user", "assistant"}, {"text"}, {"citations"}),
    "image": ({"user"}, {"source"}, set()),
    "tool_result": ({"user"}, {"tool_use_id"}, {"content", "is_error"}),
    "tool_use": ({"assistant"}, {"id", "name", "input"}, {"caller"}),
    "thinking": ({"assistant"}, {"thinking", "signature"}, set()),
}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"}


class InvalidRequest(Exception):
    """The real API would refuse this request."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise InvalidRequest(otherwise)


def check_keys(what: str, given: Mapping[str, Any], required: set[str], optional: set[str]) -> None:
    require(required <= given.keys(), f"{what} lacks {sorted(required - given.keys())}")
    extra = given.keys() - required - optional
    require(not extra, f"{what} has fields that are not permitted: {sorted(extra)}")


def check_fields(body: Mapping[str, Any]) -> None:
    check_keys("the request", body, _REQUIRED, _OPTIONAL | _IGNORED)
    require(body.get("stream") is True, "the scripted model only streams")
    model, max_tokens = body["model"], body["max_tokens"]
    require(type(max_tokens) is int and max_tokens >= 1, "max_tokens must be a whole number from 1")
    limit = window_of(model).output
    require(max_tokens <= limit or not look_up(model), f"max_tokens: {max_tokens} > {limit}, the most allowed")
    require(body.get("tool_choice", {}).get("type", "auto") in ("auto", "none"), "a tool cannot be forced")
    if "thinking" in body:
        kinds = (
            ("enabled", "disabled") if claude_version(model) and not capabilities_of(model).thinks else ("adaptive",)
        )
        require(body["thinking"]["type"] in kinds, f"{model} takes only thinking of type {kinds}")
        require(body["thinking"].get("display") in (None, "summarized", "omitted"), "thinking.display is not known")
    if effort := body.get("output_config", {}).get("effort"):
        levels = capabilities_of(model).efforts if claude_version(model) else EFFORTS
        require(effort in levels, f"{model} does not take the effort {effort!r}")
    tools = body.get("tools", [])
    require(len({tool["name"] for tool in tools}) == len(tools), "tool names must be unique")
    strict = [tool["input_schema"] for tool in tools if tool.get("strict")]
    optional = sum(len(one.get("properties", ())) - len(one.get("required", ())) for one in subschemas(strict))
    require(len(strict) <= 20 and optional <= 24, "too many strict tools, or optional parameters in them")


def check_block(before: Prefix, place: str, block: Block) -> None:
    if place == "tools":
        _check_tool(block)
        return
    kind = block["type"]
    require(kind in _BLOCKS and place in _BLOCKS[kind][0], f"a {kind} block cannot stand in {place}")
    check_keys(f"a {kind} block", block, _BLOCKS[kind][1], _BLOCKS[kind][2] | {"type"})
    if kind == "text":
        require(block["text"].strip(), "text content blocks must contain non-whitespace text")
    elif kind == "tool_use":
        require(isinstance(block["input"], dict), "tool_use.input must be an object")
    elif kind == "tool_result":
        require(block.get("content") or not block.get("is_error"), "an is_error result cannot be empty")
        for inner in block["content"] if isinstance(block.get("content"), list) else ():
            check_block(before, place, inner)
    elif kind == "thinking":
        while before.place == "assistant" and before.parent:
            before = before.parent
        require(
            block["signature"] == before.sign(block["thinking"]),
            "invalid signature: a thinking block, or the system, tools or messages before it, changed",
        )


def _check_tool(tool: Block) -> None:
    check_keys("a tool", tool, {"name", "input_schema"}, {"description", "strict", "type", "input_examples"})
    name, schema = tool["name"], tool["input_schema"]
    require(re.fullmatch("[a-zA-Z0-9_-]{1,64}", name), f"the tool name {name!r} is not allowed")
    require(schema.get("type") == "object", f"{name}: input_schema must have type object")
    combined = schema.keys() & {"oneOf", "anyOf", "allOf"}
    require(not combined, f"{name}: input_schema cannot have {sorted(combined)} at its root")
    for inner in subschemas([schema]):
        illegal = [key for key in inner.get("properties", ()) if not re.fullmatch("[a-zA-Z0-9_.-]{1,64}", key)]
        require(not illegal, f"{name}: property keys should match ^[a-zA-Z0-9_.-]{{1,64}}$, unlike {illegal}")
    for inner in subschemas([schema]) if tool.get("strict") else ():
        closed = inner.get("type") != "object" or inner.get("additionalProperties") is False
        require(closed, f"{name}: a strict object needs additionalProperties: false")
        require(not inner.keys() & _BOUNDS, f"{name}: a strict schema cannot have bounds")
        require(inner.get("$ref") != "#", f"{name}: a strict schema cannot be recursive")


def subschemas(schemas: list[Any]) -> Iterator[Mapping[str, Any]]:
    for schema in schemas:
        if isinstance(schema, dict):
            yield schema
            named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
            yield from subschemas([*named, schema.get("items"), *schema.get("anyOf", ())])


def check_turns(turns: list[Message], signatures: Mapping[str, list[str]]) -> None:
    """`turns` alternate in role. `signatures` maps a call's id to those of the thinking that came with it."""
    require(turns and turns[0]["role"] == "user", "the conversation must start with a user message")
    require(turns[-1]["role"] == "user", "the conversation must end with a user message: no prefill")
    seen: list[str] = []
    calls: list[str] = []
    for index, turn in enumerate(turns):
        blocks = turn["content"]
        if turn["role"] == "assistant":
            calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
            seen += calls
            signed = [block["signature"] for block in blocks if block["type"] == "thinking"]
            if calls and signed != signatures.get(calls[0], signed):
                raise InvalidRequest(f"messages.{index}: thinking blocks must come back, and in order")
            continue
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(results) != sorted(calls):
            raise InvalidRequest(f"messages.{index}: has a tool_result for {results}, but tool_use {calls}")
        if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
            raise InvalidRequest(f"messages.{index}: tool_result blocks must come first")
    require(len(set(seen)) == len(seen), "tool_use ids must be unique")
