"""Chat Completions as the gateway serves it."""

from collections.abc import Mapping

from landlordd.engine.gateway.exchange import News, ToolOutput, last_index, text_of
from landlordd.engine.gateway.rules import (
    Rule,
    by_type,
    cache_mark,
    count,
    drop,
    drop_if,
    encrypted,
    fields,
    flag,
    image_url,
    list_of,
    number,
    one_of,
    schema,
    text,
    text_or,
    typed,
)
from landlordd.engine.gateway.wire_format import Collector, Json, WireFormat, for_client
from landlordd.model.openai.chat import ChatAssembler, joined_details

OPENAI_FIELDS = {
    "model": text,
    "stream": flag,
    "parallel_tool_calls": flag,
    "temperature": number,
    "top_p": number,
    "prompt_cache_key": text,
    "service_tier": drop_if("auto", "default"),
    **dict.fromkeys(["metadata", "user", "safety_identifier", "prompt_cache_retention", "prompt_cache_options"], drop),
}
"""Both of OpenAI's APIs have these."""


def tool_choice(named: Mapping[str, Rule]) -> Rule:
    mode, one_tool = one_of("auto", "none", "required"), by_type(named)
    return lambda value, tally: (mode if isinstance(value, str) else one_tool)(value, tally)


_PARTS = {
    "text": typed("text", text=text, cache_control=cache_mark),
    "refusal": typed(refusal=text),
    "image_url": typed("image_url", image_url=fields("url", url=image_url, detail=text), cache_control=cache_mark),
}
_CALL = fields(
    *("id", "function"),
    id=text,
    type=one_of("function"),
    function=fields("name", name=text, arguments=text),
    extra_content=fields(google=fields(thought_signature=encrypted)),
    index=drop,
    provider_specific_fields=drop,
)
_REASONING_DETAIL = fields(
    type=text, id=text, format=text, index=number, text=text, summary=text, data=encrypted, signature=encrypted
)
_TURN = fields(
    "role",
    role=one_of("system", "developer", "user", "assistant", "tool"),
    content=text_or(list_of(by_type(_PARTS))),
    name=text,
    tool_calls=list_of(_CALL),
    tool_call_id=text,
    refusal=text,
    reasoning=text,
    reasoning_content=text,
    reasoning_details=list_of(_REASONING_DETAIL),
    cache_control=cache_mark,
    **dict.fromkeys(["annotations", "provider_specific_fields", "thinking_blocks"], drop),
)
_FUNCTION = fields("name", name=text, description=text, parameters=schema, strict=flag)
_REQUEST = fields(
    "model",
    **OPENAI_FIELDS,
    max_tokens=count,
    max_completion_tokens=count,
    stream_options=fields(include_usage=flag, include_obfuscation=drop),
    tools=list_of(by_type({"function": typed("function", function=_FUNCTION, cache_control=cache_mark)})),
    tool_choice=tool_choice({"function": typed(function=fields(name=text))}),
    response_format=fields(
        type=one_of("text", "json_object", "json_schema"),
        json_schema=fields(name=text, description=text, schema=schema, strict=flag),
    ),
    reasoning_effort=text,
    verbosity=text,
    stop=text_or(list_of(text)),
    seed=number,
    frequency_penalty=number,
    presence_penalty=number,
    modalities=list_of(one_of("text")),
    n=drop_if(1),
    logprobs=drop_if(False),
    store=drop_if(False),
)


class ChatCollector(Collector, ChatAssembler):
    """This collector reads the chunks of Chat Completions."""

    def __init__(self, max_tokens: int) -> None:
        super().__init__(max_tokens)
        self._completion: Json = {}
        self._finish_reason = None

    def add(self, event: Json) -> None:
        self._completion |= {name: event[name] for name in ("id", "created", "model", "usage") if event.get(name)}
        for choice in (event.get("choices") or ())[:1]:
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
        super().add(event)

    def _add_delta(self, delta: Json) -> None:
        pieces = [delta.get(name) for name in ("content", "refusal", "reasoning", "reasoning_content")]
        pieces += [(call.get("function") or {}).get("arguments") for call in delta.get("tool_calls") or ()]
        if self._has_room_for(sum(len(str(piece)) for piece in pieces if piece)):
            super()._add_delta(delta)
        else:
            self.has_begun = True

    def whole(self) -> Json:
        message: Json = {"role": "assistant", "content": None}
        message |= {name: "".join(pieces) for name, pieces in self._pieces.items()}
        if self._details:
            message["reasoning_details"] = joined_details(self._details)
        for call in self._calls:
            function = {"name": call.name, "arguments": "".join(call.pieces)}
            extra = {"extra_content": call.extra_content} if call.extra_content else {}
            message.setdefault("tool_calls", []).append(
                {"id": call.id, "type": "function", "function": function} | extra
            )
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason, "logprobs": None}
        return self._completion | {"object": "chat.completion", "choices": [choice]}


class Chat(WireFormat):
    """This is the wire format of Chat Completions."""

    api = "chat"
    request = staticmethod(_REQUEST)
    turns_field = "messages"
    turn = staticmethod(_TURN)
    limit_fields = ("max_tokens", "max_completion_tokens")
    stream_end = b"data: [DONE]\n\n"

    def limited(self, max_tokens: int, thinking: Json | None) -> Json:
        """The provider's client adds the limit, since it knows which of the two names its server obeys."""
        return {}

    def news(self, turns: list[Json]) -> News:
        last = last_index([turn["role"] == "assistant" for turn in turns])
        calls = turns[last].get("tool_calls", ()) if last >= 0 else ()
        tools = {call["id"]: call["function"]["name"] for call in calls}
        new = turns[last + 1 :]
        results = [
            ToolOutput(call, tools.get(call, ""), text_of(turn.get("content")))
            for turn in new
            if (call := turn.get("tool_call_id"))
        ]
        return News(
            last < 0, results, "\n".join(text_of(turn.get("content")) for turn in new if turn["role"] == "user")
        )

    def collector(self, max_tokens: int) -> Collector:
        return ChatCollector(max_tokens)

    def event(self, event: Json, wants_usage: bool = True) -> bytes:
        """A client that did not ask for the chunk with the usage may fail on its empty `choices`."""
        is_unasked = not wants_usage and event.get("usage") and not event.get("choices")
        return b"" if is_unasked else b"data: %b\n\n" % for_client(event)
