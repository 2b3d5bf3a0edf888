"""Translates to and from Chat Completions, as OpenAI, vLLM, Ollama, llama.cpp, OpenRouter and LiteLLM speak it."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from landlordd.model.catalog import is_openai_model
from landlordd.model.failures import ErrorEvent
from landlordd.model.messages import Block, Message, Reply, Request, Wording, blocks_of
from landlordd.model.openai.shared import Content, arguments_of, function_of, read_usage, split_result, text_in, url_of
from landlordd.model.transport import Assembler

FORMAT = "openai-chat"

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal", "model_length": "model_context_window_exceeded"}
_FAILED = ("error", "abort", "insufficient_system_resource")


def body_of(request: Request, wording: Wording, refused: Collection[str] = ()) -> dict[str, Any]:
    """`refused` names the optional parts that this server does not take."""
    messages: list[Message] = [{"role": "system", "content": request.system}] if request.system.strip() else []
    for turn in request.messages:
        blocks = blocks_of(turn["content"])
        if turn["role"] == "assistant":
            messages.append(_assistant_message(blocks, with_reasoning="past_reasoning" not in refused))
        else:
            messages += _user_messages(blocks, wording)
    body = own_fields(request.model, request.max_tokens, refused)
    if "effort" not in refused and (effort := request.takes.nearest_effort(request.effort)):
        body["reasoning_effort"] = effort
    if request.tools:
        body["tools"] = [{"type": "function", "function": function_of(tool)} for tool in request.tools]
    return body | {"messages": messages}


def own_fields(model: str, max_tokens: int, refused: Collection[str]) -> dict[str, Any]:
    """Return the fields that bound a call and have it counted."""
    # OpenAI's reasoning models refuse the old name. Ollama ignores the new one, which would break the cap.
    takes_new_name = is_openai_model(model) != ("name_of_limit" in refused)
    limit = "max_completion_tokens" if takes_new_name else "max_tokens"
    fields: dict[str, Any] = {"model": model, limit: max_tokens, "stream": True}
    if "stream_options" not in refused:
        fields["stream_options"] = {"include_usage": True}
    return fields


def _assistant_message(blocks: list[Block], *, with_reasoning: bool) -> Message:
    message: Message = {"role": "assistant", "content": text_in(blocks)}
    for block in blocks:
        kept = block.get(FORMAT, {})
        if block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": arguments_of(block)}
            call = {"id": block["id"], "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call | kept)
        elif block["type"] == "thinking" and with_reasoning:
            if "reasoning_details" in kept:
                message["reasoning_details"] = kept["reasoning_details"]
            elif "field" in kept:
                message[kept["field"]] = block["thinking"]
    return message | {"content": None} if "tool_calls" in message and not message["content"] else message


def _user_messages(blocks: list[Block], wording: Wording) -> Iterator[Message]:
    """A tool's message can hold only text, so its images follow in the user's."""
    rest: list[Block] = []
    for block in blocks:
        if block["type"] != "tool_result":
            rest.append(block)
            continue
        text, images = split_result(block, wording)
        yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
        if images:
            rest += [{"type": "text", "text": wording.IMAGES_OF_CALL + block["tool_use_id"]}, *images]
    if any(block["type"] == "image" for block in rest):
        yield {"role": "user", "content": [_part(block) for block in rest]}
    elif rest:
        # Some servers take only a string, and some templates only one user message in a row.
        yield {"role": "user", "content": text_in(rest)}


def _part(block: Block) -> dict[str, Any]:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": url_of(block)}}
    return {"type": "text", "text": block["text"]}


@dataclass
class _Call:
    id: str | None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: object = None
    """Gemini signs its thinking here."""


class ChatAssembler(Assembler):
    """ChatAssembler builds a reply from chunks. The usage comes in a chunk of its own, after the stop reason."""

    def __init__(self, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[dict[str, Any]] = []
        self._calls: list[_Call] = []
        self._call_at: dict[object, _Call] = {}

    def add(self, event: dict[str, Any]) -> None:
        if event.get("usage"):
            self.usage = read_usage(event["usage"], "prompt_tokens", "completion_tokens")
        for choice in (event.get("choices") or ())[:1]:
            self._add_delta(choice.get("delta") or {})
            if (reason := choice.get("finish_reason")) in _FAILED:
                raise ErrorEvent(choice.get("error") or f"the reply ended with {reason}")
            if reason:
                self.stop_reason = _STOP_REASONS.get(reason, "end_turn")

    def _add_delta(self, delta: dict[str, Any]) -> None:
        for name in ("content", "refusal", *_REASONING_FIELDS):
            if piece := delta.get(name):
                # Mistral sends a list of parts.
                self._pieces[name].append(text_in(piece) if isinstance(piece, list) else piece)
        self._details += delta.get("reasoning_details") or ()
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)
        self.has_begun = bool(self._pieces or self._details or self._calls)

    def _add_to_call(self, part: dict[str, Any]) -> None:
        """Some servers give no index, or the same one to every call. A name with a new id then begins the next."""
        function, call = part.get("function") or {}, self._call_at.get(part.get("index"))
        is_next = call and call.name and function.get("name") and part.get("id") not in (None, "", call.id)
        if call is None or is_next or (part.get("index") is None and function.get("name")):
            call = self._call_at[part.get("index")] = _Call(part.get("id"))
            self._calls.append(call)
        call.name = function.get("name") or call.name
        call.extra_content = part.get("extra_content") or call.extra_content
        if (arguments := function.get("arguments")) is not None:
            call.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))

    def written(self) -> str:
        lists = [*self._pieces.values(), *(call.pieces for call in self._calls)]
        return "".join(str(piece) for pieces in lists for piece in pieces)

    def reply(self) -> Reply:
        content, texts = Content(FORMAT), {name: "".join(pieces) for name, pieces in self._pieces.items()}
        name = next((name for name in _REASONING_FIELDS if name in texts), None)
        if name or self._details:
            kept = {"field": name, "reasoning_details": joined_details(self._details) or None}
            content.add_thinking(texts.get(name or "", ""), kept)
        content.add_text(texts.get("content", ""), {})
        for call in self._calls:
            content.add_call(call.id, call.name, "".join(call.pieces), {"extra_content": call.extra_content})
        # vLLM ends a reply with `tool_calls` even where the limit has cut its call.
        is_cut = content.malformed and self.usage.output_tokens >= self._max_tokens
        return content.reply("max_tokens" if is_cut else str(self.stop_reason), self.usage, texts.get("refusal", ""))


def joined_details(details: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter streams each of its `reasoning_details` in pieces, and wants it back whole."""
    groups: list[list[dict[str, Any]]] = []
    for detail in details:
        last = groups[-1][-1] if groups else None
        if last and "data" not in detail and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            groups[-1].append(detail)
        else:
            groups.append([detail])
    joined = []
    for group in groups:
        whole = {key: value for detail in group for key, value in detail.items() if value is not None}
        texts = whole.keys() & {"text", "summary"}
        joined.append(whole | {key: "".join(detail.get(key) or "" for detail in group) for key in texts})
    return joined
