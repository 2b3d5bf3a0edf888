"""Translates to and from OpenAI's Responses API. Nothing is stored there, so each request carries the reasoning."""

from collections.abc import Collection, Iterator
from typing import Any

from landlordd.model.catalog import is_openai_model
from landlordd.model.failures import ErrorEvent
from landlordd.model.messages import MALFORMED_CALL, Block, Reply, Request, Wording, blocks_of
from landlordd.model.openai.shared import Content, arguments_of, function_of, read_usage, split_result, url_of
from landlordd.model.transport import Assembler
from landlordd.spec.text import digest

FORMAT = "openai-responses"

Item = dict[str, Any]


def body_of(request: Request, wording: Wording, refused: Collection[str] = ()) -> dict[str, Any]:
    """`refused` names the optional parts that this server does not take."""
    items: list[Item] = []
    for turn in request.messages:
        blocks = blocks_of(turn["content"])
        items += _assistant_items(blocks) if turn["role"] == "assistant" else _user_items(blocks, wording)
    body: dict[str, Any] = {"model": request.model, "max_output_tokens": request.max_tokens}
    body |= {"stream": True, "store": False}
    takes = request.takes
    reasons = takes.thinks or bool(takes.efforts)
    options = {"effort": takes.nearest_effort(request.effort), "summary": "auto" if reasons else None}
    if reasoning := {name: value for name, value in options.items() if value and name not in refused}:
        body["reasoning"] = reasoning
    if (reasons or not is_openai_model(request.model)) and "encrypted_content" not in refused:
        body["include"] = ["reasoning.encrypted_content"]
    if "prompt_cache_key" not in refused:
        # Requests with the same key go to the machine that has their prompt in its cache.
        body["prompt_cache_key"] = digest(items[0]["content"][0])
    if request.system.strip():
        body["instructions"] = request.system
    if request.tools:
        # Left to itself, the API makes a schema strict, and with that every property required.
        body["tools"] = [{"type": "function", **function_of(tool), "strict": False} for tool in request.tools]
    return body | {"input": items}


def _assistant_items(blocks: list[Block]) -> Iterator[Item]:
    """The API refuses reasoning without the item that followed it, and that item's id without the reasoning."""
    waiting: list[Item] = []
    has_reasoning = False
    for block in blocks:
        kept = block.get(FORMAT, {})
        if block["type"] == "thinking":
            if kept.get("encrypted_content") or kept.get("content"):
                waiting.append({"type": "reasoning", "summary": [], **kept})
            continue
        if kept.get("id") and waiting:
            yield from waiting
            has_reasoning = True
        waiting = []
        kept = {name: value for name, value in kept.items() if has_reasoning or name != "id"}
        if block["type"] == "tool_use":
            call = {"call_id": block["id"], "name": block["name"], "arguments": arguments_of(block)}
            yield {"type": "function_call", **call, **kept}
        elif block["type"] == "text" and "id" in kept:
            content = [{"type": "output_text", "text": block["text"], "annotations": []}]
            yield {"type": "message", "role": "assistant", "status": "completed", "content": content, **kept}
        elif block["type"] == "text":
            yield {"type": "message", "role": "assistant", "content": block["text"], **kept}


def _user_items(blocks: list[Block], wording: Wording) -> Iterator[Item]:
    for block in blocks:
        if block["type"] == "tool_result":
            text, images = split_result(block, wording)
            output = [*map(_part, [*blocks_of(text or []), *images])] if images else text
            yield {"type": "function_call_output", "call_id": block["tool_use_id"], "output": output}
    if parts := [_part(block) for block in blocks if block["type"] != "tool_result"]:
        yield {"type": "message", "role": "user", "content": parts}


def _part(block: Block) -> Item:
    if block["type"] == "image":
        return {"type": "input_image", "image_url": url_of(block), "detail": "auto"}
    return {"type": "input_text", "text": block["text"]}


class ResponsesAssembler(Assembler):
    """ResponsesAssembler builds a reply from whole items, so deltas count only if the stream fails."""

    def __init__(self, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._may_be_cut = False
        self._items: list[Item] = []
        self._deltas: list[object] = []

    def add(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "response.output_item.added":
                self.has_begun = True
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(event["type"].removeprefix("response."), event["response"])
            case "error":
                raise ErrorEvent(event | {"type": None})
            case kind if kind.endswith(".delta"):
                self.has_begun = True
                self._deltas.append(event.get("delta", ""))

    def _end(self, status: str, response: dict[str, Any]) -> None:
        self.usage = read_usage(response.get("usage") or {}, "input_tokens", "output_tokens")
        self.has_begun |= self.usage.prompt_tokens > 0
        if status == "failed":
            raise ErrorEvent(response.get("error"))
        # Some gateways leave the output out here, and others send no item before.
        self._items = max(self._items, response.get("output") or [], key=len)
        if "incomplete" in (status, response.get("status")):
            reason = (response.get("incomplete_details") or {}).get("reason")
            self.stop_reason = "refusal" if reason == "content_filter" else "max_tokens"
        else:
            self.stop_reason = "end_turn"
            # llama.cpp calls every response completed.
            self._may_be_cut = "incomplete_details" not in response and self.usage.output_tokens >= self._max_tokens

    def written(self) -> str:
        return "".join(map(str, self._deltas))

    def reply(self) -> Reply:
        content, refusal = Content(FORMAT), ""
        for item in self._items:
            parts = item.get("content") or []
            if item["type"] == "reasoning":
                text = "\n\n".join(part["text"] for part in item.get("summary") or parts)
                kept = {name: item.get(name) or None for name in ("id", "summary", "content", "encrypted_content")}
                content.add_thinking(text, kept)
            elif item["type"] == "message":
                refusal += "".join(part["refusal"] for part in parts if part["type"] == "refusal")
                text = "".join(part["text"] for part in parts if part["type"] == "output_text")
                content.add_text(text, {name: item.get(name) for name in ("id", "phase")})
            elif item["type"] == "function_call":
                content.add_call(item.get("call_id"), item["name"], item.get("arguments") or "", {"id": item.get("id")})
        reply = content.reply(str(self.stop_reason), self.usage, refusal)
        is_cut = self._may_be_cut and reply.stop_reason in ("end_turn", MALFORMED_CALL)
        return content.reply("max_tokens", self.usage) if is_cut else reply
