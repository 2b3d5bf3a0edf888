"""Reads a Chat Completions request, and streams an answer as its chunks."""

import json
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from typing import Any

from landlordd.agent.prompts import notes
from landlordd.agent.prompts.translation import IMAGES_OF_CALL
from landlordd.model.catalog import capabilities_of, is_openai_model
from landlordd.model.messages import Block, Message, blocks_of
from landlordd.testing.openai import shared
from landlordd.testing.prefixes import Prefix
from landlordd.testing.received import Received, read_conversation
from landlordd.testing.rules import check_keys, require
from landlordd.testing.streams import ReplyStream

_FIELDS = shared.SHARED_FIELDS | {
    *("max_tokens", "max_completion_tokens", "reasoning_effort", "response_format", "verbosity"),
    *("n", "seed", "stop", "frequency_penalty", "presence_penalty"),
}
_NOTE_STARTS = (
    *(notes.MALFORMED_START, notes.REPLY_TOO_LONG, notes.GOAL_REMINDER_START, notes.REMINDER_START),
    *(notes.ASK_FOR_SUMMARY, notes.ASK_FOR_SUMMARY_TO_SAVE),
)
_NOTE = re.compile(f"\n\n(?={'|'.join(map(re.escape, _NOTE_STARTS))})")
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "refusal": "stop", "tool_use": "tool_calls"}
_FINISH_REASONS |= {"max_tokens": "length", "model_context_window_exceeded": "model_length"}


def read_request(body: dict[str, Any], key: str, root: Prefix, _: Mapping[str, list[str]]) -> Received:
    check_keys("the request", body, {"model", "messages"}, _FIELDS)
    model, effort = body["model"], body.get("reasoning_effort")
    is_reasoning_model = is_openai_model(model) and shared.reasons(model)
    require(not (is_reasoning_model and "max_tokens" in body), "'max_tokens' is not supported with this model")
    require(body.get("tools") != [], "tools may not be an empty list")
    limit = body.get("max_completion_tokens", body.get("max_tokens", capabilities_of(model).window.output))
    shared.check_options(body, limit, 1, effort)
    system: list[Block] = []
    messages: list[Message] = []
    for message in body["messages"]:
        if message["role"] in ("system", "developer"):
            system += shared.blocks_in(message["content"], "text")
        else:
            messages += _turn(message, messages)
    tools = [shared.tool_of(tool["function"]) for tool in body.get("tools", ())]
    read = {"model": model, "max_tokens": limit, "tools": tools, "system": system, "messages": messages}
    request = read_conversation(read, key, root, {}, "openai-chat")
    request.effort, request.wants_usage = effort, bool(body.get("stream_options", {}).get("include_usage"))
    # OpenAI shows no reasoning in this API. The servers of open models do.
    request.hides_thinking = is_openai_model(model)
    return request


def _turn(message: Message, earlier: list[Message]) -> list[Message]:
    if message["role"] == "tool":
        check_keys("a tool message", message, {"role", "content", "tool_call_id"}, {"name"})
        result = shared.result_of(message["tool_call_id"], shared.blocks_in(message["content"], "text"))
        return shared.turn("user", [result])
    if message["role"] == "user":
        check_keys("a user message", message, {"role", "content"}, {"name"})
        blocks = _without_images_of_calls(shared.blocks_in(message["content"], "text", "image_url"), earlier)
        return shared.turn("user", [*_with_notes_apart(blocks)])
    require(message["role"] == "assistant", f"there is no role {message['role']}")
    require(message.get("tool_calls") != [], "tool_calls may not be an empty list")
    require(message.get("content") is not None or message.get("tool_calls"), "a message needs content or tool_calls")
    thought = message.get("reasoning_content")
    blocks = [{"type": "thinking", "thinking": thought, "signature": ""}] if thought else []
    blocks += shared.blocks_in(message.get("content") or "", "text")
    blocks += [shared.call_of(call["id"], call["function"]) for call in message.get("tool_calls") or ()]
    return shared.turn("assistant", blocks)


def _without_images_of_calls(blocks: list[Block], earlier: list[Message]) -> list[Block]:
    """Put the images that follow a tool's message back into its result, and return the other blocks."""
    rest, result = [], None
    for block in blocks:
        if block["type"] == "image" and result:
            result["content"] = [*blocks_of(result["content"]), block]
        elif block.get("text", "").startswith(IMAGES_OF_CALL):
            call_id = block["text"].removeprefix(IMAGES_OF_CALL)
            result = {each["content"][0].get("tool_use_id"): each["content"][0] for each in earlier}[call_id]
        else:
            rest.append(block)
    return rest


def _with_notes_apart(blocks: list[Block]) -> Iterator[Block]:
    """The texts of a user's turn arrive as one. Landlord's own notes become blocks again, to be told by their start."""
    for block in blocks:
        if block["type"] == "text":
            yield from (block | {"text": text} for text in _NOTE.split(block["text"]))
        else:
            yield block


class ChatStream(ReplyStream):
    """A chat stream is an answer as the chunks of Chat Completions."""

    CALL_ID_START = "call_"

    def opening(self) -> bytes:
        self._id = f"chatcmpl-{secrets.token_hex(12)}"
        return self._delta({"role": "assistant", "content": ""})

    def rest(self) -> Iterator[bytes]:
        answer, calls = self._answer, enumerate(self.call_ids)
        for part in answer.parts:
            if part.type == "tool_use":
                index, call_id = next(calls)
                start: dict[str, Any] = {
                    "id": call_id,
                    "type": "function",
                    "function": {"name": part.name, "arguments": ""},
                }
                for fields in (start, *({"function": {"arguments": piece}} for piece in self._pieces(part))):
                    yield self._delta({"tool_calls": [{"index": index, **fields}]})
            else:
                name = "content" if part.type == "text" else "reasoning_content"
                yield from (self._delta({name: piece}) for piece in self._pieces(part))
        if answer.ending == "error":
            yield _data({"error": shared.error_of(answer.error)})
        elif answer.ending == "whole":
            if self._refusal:
                yield self._delta({"refusal": self._refusal})
            yield self._delta({}, _FINISH_REASONS.get(self._stop_reason, self._stop_reason))
            if self._request.wants_usage:
                usage = shared.usage_of(self._reported, "prompt_tokens", "completion_tokens")
                yield self._chunk(choices=[], usage=usage)
            yield b"data: [DONE]\n\n"

    def _delta(self, delta: dict[str, Any], finish_reason: str | None = None) -> bytes:
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _chunk(self, **fields: Any) -> bytes:
        head = {"id": self._id, "object": "chat.completion.chunk", "created": int(time.time())}
        return _data(head | {"model": self._request.model} | fields)


def _data(value: object) -> bytes:
    return f"data: {json.dumps(value)}\n\n".encode()
