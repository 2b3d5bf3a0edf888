"""The rules and forms that both of OpenAI's APIs have."""

import json
import re
from collections.abc import Mapping
from typing import Any

from landlordd.agent.prompts.translation import FAILED_CALL_START
from landlordd.model.catalog import EFFORTS, capabilities_of, is_openai_model, look_up
from landlordd.model.messages import Block, Message, Usage
from landlordd.testing.rules import require, subschemas

MAX_TOOLS = 128
SHARED_FIELDS = {
    *("tools", "tool_choice", "parallel_tool_calls", "stream", "stream_options", "store", "metadata", "user"),
    *("temperature", "top_p", "service_tier", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"),
    "prompt_cache_options",
}

_CODES = {
    "authentication_error": ("invalid_request_error", "invalid_api_key"),
    "billing_error": ("insufficient_quota", "insufficient_quota"),
    "not_found_error": ("invalid_request_error", "model_not_found"),
    "rate_limit_error": ("requests", "rate_limit_exceeded"),
    "api_error": ("server_error", None),
    "overloaded_error": ("server_error", "server_is_overloaded"),
}


def reasons(model: str) -> bool:
    """A model that is not OpenAI's own may take any option."""
    return capabilities_of(model).thinks or not is_openai_model(model)


def check_options(body: Mapping[str, Any], max_tokens: int, least: int, effort: str | None) -> None:
    model = body["model"]
    require(body.get("stream") is True, "the scripted model only streams")
    require(type(max_tokens) is int and max_tokens >= least, f"the output limit must be a whole number from {least}")
    require(len(body.get("tools", ())) <= MAX_TOOLS, f"at most {MAX_TOOLS} tools may be given")
    levels = capabilities_of(model).efforts if is_openai_model(model) else EFFORTS
    require(effort in (None, *levels, *(("none", "minimal") if levels else ())), f"{model} lacks the effort {effort!r}")
    if is_openai_model(model):
        require(not (reasons(model) and body.keys() & {"temperature", "top_p"}), f"{model} takes no sampling options")
        limit = capabilities_of(model).window.output
        require(max_tokens <= limit or not look_up(model), f"{model} writes at most {limit} tokens")


def tool_of(function: Mapping[str, Any]) -> Block:
    name, schema = function["name"], function.get("parameters") or {"type": "object", "properties": {}}
    require(re.fullmatch("[a-zA-Z0-9_-]{1,64}", name), f"the tool name {name!r} is not allowed")
    is_plain = schema.get("type") == "object" and not schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}
    require(is_plain, f"{name}: the schema must have type object, and no oneOf, anyOf, allOf, enum or not at its root")
    require("properties" in schema, f"{name}: object schema missing properties")
    for inner in subschemas([schema]):
        require(inner.get("type") != "array" or "items" in inner, f"{name}: array schema missing items")
        if function.get("strict") and inner.get("type") == "object":
            is_whole = set(inner.get("required", ())) == set(inner.get("properties", ()))
            require(is_whole and inner.get("additionalProperties") is False, f"{name}: the schema is not strict")
    return {"name": name, "description": function.get("description", ""), "input_schema": schema}


def blocks_in(content: Any, text_type: str, image_type: str | None = None) -> list[Block]:
    """Blank text is allowed here, and left out."""
    blocks: list[Block] = []
    parts: list[dict[str, Any]] = [{"type": text_type, "text": content}] if isinstance(content, str) else content
    for part in parts:
        require(part["type"] in (text_type, image_type), f"a part of type {part['type']} cannot stand here")
        if part["type"] == image_type:
            url = part["image_url"]["url"] if image_type == "image_url" else part["image_url"]
            found = re.fullmatch("data:(image/(?:png|jpeg|gif|webp));base64,(.+)", url)
            require(found, "an image must be a data URL of a PNG, JPEG, GIF or WebP file")
            assert found
            blocks.append({"type": "image", "source": {"type": "base64", "media_type": found[1], "data": found[2]}})
        elif part["text"].strip():
            blocks.append({"type": "text", "text": part["text"]})
    return blocks


def call_of(call_id: str, function: Mapping[str, Any]) -> Block:
    return {"type": "tool_use", "id": call_id, "name": function["name"], "input": json.loads(function["arguments"])}


def result_of(call_id: str, blocks: list[Block]) -> Block:
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    images = [block for block in blocks if block["type"] == "image"]
    said = text.removeprefix(FAILED_CALL_START)
    content = [{"type": "text", "text": said}, *images] if images else said
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": said != text}


def turn(role: str, blocks: list[Block]) -> list[Message]:
    return [{"role": role, "content": blocks}] if blocks else []


def error_of(error: Mapping[str, Any] | None) -> dict[str, Any]:
    """Translate an error of the Messages API, in whose terms scripts are written."""
    assert error
    kind, code = _CODES.get(error["type"], (error["type"], None))
    message, code = error["message"], error.get("details", {}).get("error_code", code)
    if too_long := re.match(r"prompt is too long: (\d+) tokens > (\d+)", message):
        code = "context_length_exceeded"
        message = f"This model's maximum context length is {too_long[2]} tokens, and you sent {too_long[1]}."
    return {"message": message, "type": kind, "param": None, "code": code}


def usage_of(usage: Usage, prompt_name: str, output_name: str) -> dict[str, Any]:
    cached = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        prompt_name: usage.prompt_tokens,
        f"{prompt_name}_details": cached,
        output_name: usage.output_tokens,
        f"{output_name}_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
    }
