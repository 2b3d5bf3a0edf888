"""Reads a Responses request, and streams an answer as its events. Nothing is stored, as with `store: false`."""

import hashlib
import itertools
import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from landlordd.model.catalog import capabilities_of
from landlordd.model.messages import Block, Message
from landlordd.testing.answers import Part
from landlordd.testing.openai import shared
from landlordd.testing.prefixes import Prefix
from landlordd.testing.received import Received, read_conversation
from landlordd.testing.rules import check_keys, require
from landlordd.testing.streams import ReplyStream, event

Item = dict[str, Any]

_FIELDS = shared.SHARED_FIELDS | {
    *("instructions", "max_output_tokens", "reasoning", "include", "text", "truncation", "max_tool_calls"),
    "client_metadata",
}
_MIN_OUTPUT_TOKENS = 16


def read_request(body: dict[str, Any], key: str, root: Prefix, reasoning_of: Mapping[str, list[str]]) -> Received:
    check_keys("the request", body, {"model", "input"}, _FIELDS)
    model, reasoning = body["model"], body.get("reasoning") or {}
    limit = body.get("max_output_tokens", capabilities_of(model).window.output)
    shared.check_options(body, limit, _MIN_OUTPUT_TOKENS, reasoning.get("effort"))
    asks_for_reasoning = reasoning or "reasoning.encrypted_content" in body.get("include", ())
    require(shared.reasons(model) or not asks_for_reasoning, f"{model} takes no reasoning options")
    items: list[Item] = (
        [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    )
    system, messages = shared.blocks_in(body.get("instructions") or "", "input_text"), []
    tools = [*_tools(body.get("tools", ()))]
    for item, following in itertools.pairwise([*items, {}]):
        if item.get("type") == "additional_tools":
            tools += _tools(item["tools"])
        elif item.get("role") not in ("system", "developer"):
            messages += _turn(item, following)
        elif any(message["role"] == "assistant" for message in messages):
            messages += shared.turn("user", shared.blocks_in(item["content"], "input_text"))
        else:
            system += shared.blocks_in(item["content"], "input_text")
    read = {"model": model, "max_tokens": limit, "tools": tools, "system": system, "messages": messages}
    # Only a call that comes back with its item's id is tied to its reasoning.
    tied = {item["call_id"] for item in items if item.get("type") == "function_call" and "id" in item}
    signatures = {call: reasoning_of[call] for call in tied if call in reasoning_of}
    request = read_conversation(read, key, root, signatures, "openai-responses")
    request.effort, request.hides_thinking = reasoning.get("effort"), not reasoning.get("summary")
    return request


def _tools(tools: Iterable[Item], namespace: str | None = None) -> Iterator[Block]:
    """A tool in a namespace is known as NAMESPACE__NAME, and one that takes plain text has the one field `input`."""
    for tool in tools:
        if tool["type"] == "namespace":
            yield from _tools(tool["tools"], tool["name"])
        elif tool["type"] == "function" and not namespace:
            yield shared.tool_of(tool)
        elif tool["type"] in ("function", "custom"):
            kind = "function_call" if tool["type"] == "function" else "custom_tool_call"
            call = {"type": kind, "name": tool["name"], **({"namespace": namespace} if namespace else {})}
            yield shared.tool_of(tool) | {"name": _name_of(call), "call": call}
        else:
            require(tool.get("execution") == "client", "the scripted model has no hosted tools")


def _name_of(call: Item) -> str:
    namespace = call.get("namespace")
    return f"{namespace}__{call['name']}" if namespace not in (None, "functions") else call["name"]


def _turn(item: Item, following: Item) -> list[Message]:
    match item.get("type", "message"):
        case "function_call":
            check_keys("a call", item, {"type", "call_id", "name", "arguments"}, {"id", "status", "namespace"})
            return shared.turn("assistant", [shared.call_of(item["call_id"], item | {"name": _name_of(item)})])
        case "custom_tool_call":
            check_keys("a call", item, {"type", "call_id", "name", "input"}, {"id", "status", "namespace"})
            function = {"name": _name_of(item), "arguments": json.dumps({"input": item["input"]})}
            return shared.turn("assistant", [shared.call_of(item["call_id"], function)])
        case "agent_message":
            return shared.turn("user", shared.blocks_in(item["content"], "input_text"))
        case "configuration_update":
            return []
        case "function_call_output" | "custom_tool_call_output":
            check_keys("a call's output", item, {"type", "call_id", "output"}, {"id", "status"})
            blocks = shared.blocks_in(item["output"], "input_text", "input_image")
            return shared.turn("user", [shared.result_of(item["call_id"], blocks)])
        case "reasoning":
            return shared.turn("assistant", [_thinking(item, following)])
    check_keys("a message", item, {"role", "content"}, {"type", "id", "status", "phase"})
    if item["role"] == "assistant":
        return shared.turn("assistant", shared.blocks_in(item["content"], "output_text"))
    return shared.turn(item["role"], shared.blocks_in(item["content"], "input_text", "input_image"))


def _thinking(item: Item, following: Item) -> Block:
    check_keys("a reasoning item", item, {"type", "summary"}, {"id", "encrypted_content", "content", "status"})
    encrypted = item.get("encrypted_content") or ""
    require(encrypted, "a reasoning item needs its encrypted_content, as items are not stored")
    item_id = item.get("id") or encrypted.partition(".")[0]
    require(encrypted == _encrypted(item_id), "the encrypted content of a reasoning item could not be verified")
    is_followed = (
        following.get("type") in ("reasoning", "function_call", "custom_tool_call")
        or following.get("role") == "assistant"
    )
    require(is_followed or "id" not in item, "a reasoning item was provided without its required following item")
    text = "\n\n".join(part["text"] for part in item["summary"])
    return {"type": "thinking", "thinking": text, "signature": encrypted}


def _encrypted(item_id: str) -> str:
    return f"{item_id}.{hashlib.sha256(item_id.encode()).hexdigest()}"


class ResponsesStream(ReplyStream):
    """A responses stream is an answer as the events of the Responses API."""

    CALL_ID_START = "call_"

    def _sign(self) -> list[str]:
        thoughts = [part for part in self._answer.parts if part.type == "thinking"]
        return [_encrypted(f"rs_{secrets.token_hex(12)}") for _ in thoughts if shared.reasons(self._request.model)]

    def opening(self) -> bytes:
        self._id, self._numbers = f"resp_{secrets.token_hex(12)}", itertools.count()
        return self._response("created", status="in_progress", output=[])

    def rest(self) -> Iterator[bytes]:
        answer, items = self._answer, []
        for index, (part, item) in enumerate(self._items()):
            yield self._event("output_item.added", output_index=index, item=_begun(item))
            if item["type"] != "custom_tool_call":
                yield from self._deltas(part, {"output_index": index, "item_id": item["id"]})
            yield self._event("output_item.done", output_index=index, item=item)
            items.append(item)
        usage = shared.usage_of(self._reported, "input_tokens", "output_tokens")
        if answer.ending == "error":
            error = shared.error_of(answer.error)
            yield event("error", error=error, sequence_number=next(self._numbers))
            failure = {"code": error["code"] or "server_error", "message": error["message"]}
            yield self._response("failed", status="failed", output=items, error=failure)
        elif answer.ending == "whole" and self._stop_reason in ("max_tokens", "model_context_window_exceeded"):
            why = {"reason": "max_output_tokens"}
            yield self._response("incomplete", status="incomplete", output=items, usage=usage, incomplete_details=why)
        elif answer.ending == "whole":
            yield self._response("completed", status="completed", output=items, usage=usage)

    def _items(self) -> Iterator[tuple[Part, Item]]:
        calls, signatures = iter(self.call_ids), iter(self.signatures)
        for part in self._answer.parts:
            if part.type == "tool_use":
                yield part, {"id": f"fc_{secrets.token_hex(12)}", "call_id": next(calls), **self._call(part)}
            elif part.type == "text":
                yield part, self._message({"type": "output_text", "text": part.text, "annotations": []})
            elif encrypted := next(signatures, None):
                summary = [{"type": "summary_text", "text": part.text}] if part.text else []
                fields = {"id": encrypted.partition(".")[0], "summary": summary, "encrypted_content": encrypted}
                yield part, {"type": "reasoning", **fields}
        if self._refusal:
            yield Part("text", ""), self._message({"type": "refusal", "refusal": self._refusal})

    def _call(self, part: Part) -> Item:
        call = self._request.tools.get(part.name, {}).get("call") or {"type": "function_call", "name": part.name}
        given = (
            {"arguments": part.text} if call["type"] == "function_call" else {"input": json.loads(part.text)["input"]}
        )
        return {**call, **given, "status": "completed"}

    def _message(self, content: Item) -> Item:
        fields = {
            "role": "assistant",
            "status": "completed",
            "phase": "commentary" if self.call_ids else "final_answer",
        }
        return {"type": "message", "id": f"msg_{secrets.token_hex(12)}", **fields, "content": [content]}

    def _deltas(self, part: Part, place: Item) -> Iterator[bytes]:
        kind = "function_call_arguments"
        if part.type == "text":
            kind, place = "output_text", place | {"content_index": 0}
            yield self._event("content_part.added", **place, part={"type": kind, "text": "", "annotations": []})
            place["logprobs"] = []
        elif part.type == "thinking" and part.text:
            kind, place = "reasoning_summary_text", place | {"summary_index": 0}
            yield self._event("reasoning_summary_part.added", **place, part={"type": "summary_text", "text": ""})
        yield from (self._event(f"{kind}.delta", **place, delta=piece) for piece in self._pieces(part))

    def _response(self, kind: str, **fields: Any) -> bytes:
        head = {"id": self._id, "object": "response", "created_at": int(time.time()), "model": self._request.model}
        options = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "usage": None}
        options |= {"error": None, "incomplete_details": None}
        return self._event(kind, response=head | options | fields)

    def _event(self, kind: str, **fields: Any) -> bytes:
        return event(f"response.{kind}", **fields, sequence_number=next(self._numbers))


def _begun(item: Item) -> Item:
    empty: Item = {"arguments": "", "content": [], "summary": [], "encrypted_content": None, "status": "in_progress"}
    return item | {name: value for name, value in empty.items() if name in item}
