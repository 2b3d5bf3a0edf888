"""Requests that the gateway must pass and must refuse, and what must hold whatever bytes a client sends.

The gateway has an allowlist. The check here is a list of what is dangerous, so the two share no mistake.
"""

import json
import re
from types import SimpleNamespace

from landlordd.engine.gateway import Gateway, Quota
from landlordd.model.messages import Reply, Usage
from landlordd.model.registry import ModelRegistry
from landlordd.spec.settings import Settings
from tests.support.gateways import GPT, MODELS, SONNET, asking

URL = "https://files.example/a"
PNG = "iVBORw0KGgo="
SCHEMA = {"type": "object", "properties": {"url": {"$ref": "#/$defs/url"}}, "$defs": {"url": {"type": "string"}}}
MARK = {"cache_control": {"type": "ephemeral"}}


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def tool_result(*parts):
    return user({"type": "tool_result", "tool_use_id": "c1", "content": list(parts)})


_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
_FETCHED_IMAGE = {"type": "image", "source": {"type": "url", "url": URL}}
_CALL = {"type": "tool_use", "id": "c1", "name": "get", "input": {"url": URL, "type": "web_search"}}

ALLOWED = {
    "messages": asking(
        "messages",
        system=[{"type": "text", "text": "Be brief.", **MARK}],
        tools=[{"name": "get", "input_schema": SCHEMA}, {"type": "bash_20250124", "name": "bash"}],
        tool_choice={"type": "auto"},
        output_config={"effort": "high"},
        messages=[
            *user({"type": "text", "text": URL}),
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, _CALL]},
            *tool_result(_IMAGE, {"type": "tool_reference", "tool_name": "get"}),
        ],
    ),
    "chat": asking(
        "chat",
        tools=[{"type": "function", "function": {"name": "get", "parameters": SCHEMA}}],
        tool_choice={"type": "function", "function": {"name": "get"}},
        response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
        messages=[
            *user({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}),
            {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "function": {"name": "get"}}]},
            {"role": "tool", "tool_call_id": "c1", "content": URL},
        ],
    ),
    "responses": asking(
        "responses",
        store=False,
        include=["reasoning.encrypted_content"],
        reasoning={"effort": "low", "summary": "auto"},
        tools=[
            {"type": "namespace", "name": "web", "tools": [{"type": "function", "name": "get", "parameters": SCHEMA}]},
            {"type": "tool_search", "execution": "client"},
        ],
        input=[
            *user({"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}),
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"},
            {"type": "custom_tool_call", "call_id": "c1", "name": "patch", "input": URL},
            {"type": "custom_tool_call_output", "call_id": "c1", "output": [{"type": "input_text", "text": "Done."}]},
        ],
    ),
}

_HOSTED = [{"type": "web_search"}]
_FORBIDDEN_FIELDS = {
    "messages": [
        ("web_search_20250305", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("web_fetch_20250910", {"tools": [{"type": "web_fetch_20250910", "name": "get", "input_schema": {}}]}),
        ("code_execution_20250825", {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}),
        ("allowed_callers", {"tools": [{"name": "a", "input_schema": {}, "allowed_callers": ["code_execution"]}]}),
        ("mcp_toolset", {"tools": [{"type": "mcp_toolset", "mcp_server_name": "a"}]}),
        ("mcp_servers", {"mcp_servers": [{"type": "url", "name": "a", "url": URL}]}),
        ("$ref", {"tools": [{"name": "a", "input_schema": {"anyOf": [{"$ref": URL}]}}]}),
        ('"url"', {"messages": user(_FETCHED_IMAGE)}),
        ("content.0.content.0.source", {"messages": tool_result(_FETCHED_IMAGE)}),
        ("0.source", {"messages": user({"type": "document", "source": {"type": "url", "url": URL}})}),
        ('"content"', {"messages": user({"type": "document", "source": {"type": "content", "content": []}})}),
        ("base64", {"messages": user(_IMAGE | {"source": _IMAGE["source"] | {"data": URL}})}),
        ("a PDF must", {"messages": user({"type": "document", "source": {"type": "base64", "data": URL}})}),
        ('"file"', {"messages": user({"type": "image", "source": {"type": "file", "file_id": "file_1"}})}),
        ("container_upload", {"messages": user({"type": "container_upload", "file_id": "file_1"})}),
        ("server_tool_use", {"messages": user(_CALL | {"type": "server_tool_use"})}),
        ("container", {"container": "container_1"}),
        ("compact_20260112", {"context_management": {"edits": [{"type": "compact_20260112"}]}}),
        ("service_tier", {"service_tier": "priority"}),
        ("speed", {"speed": "fast"}),
        ("inference_geo", {"inference_geo": "us"}),
        ("max_tokens", {"max_tokens": -1}),
        ("names only", {"model": "claude-fable-5-1"}),
    ],
    "chat": [
        ("web_search_options", {"web_search_options": {}}),
        ("web_search", {"tools": _HOSTED}),
        ("plugins", {"plugins": [{"id": "web"}]}),
        ("to fetch", {"messages": user({"type": "image_url", "image_url": {"url": URL}})}),
        ("PNG", {"messages": user({"type": "image_url", "image_url": {"url": "data:image/svg+xml;base64,"}})}),
        ('"file"', {"messages": user({"type": "file", "file": {"file_id": "file_1"}})}),
        ("audio", {"modalities": ["audio"]}),
        ("store", {"store": True}),
        ("n: 8", {"n": 8}),
        ("prediction", {"prediction": {"type": "content", "content": "Billed as output."}}),
        ("service_tier", {"service_tier": "priority"}),
        ("api_base", {"api_base": URL}),
        ("models", {"models": ["gpt-5.5-pro"]}),
        ("names only", {"model": f"{GPT}:online"}),
    ],
    "responses": [
        ("web_search", {"tools": _HOSTED}),
        ("tools.0.tools.0", {"tools": [{"type": "namespace", "name": "a", "tools": _HOSTED}]}),
        ("input.0.tools.0", {"input": [{"type": "additional_tools", "tools": _HOSTED}]}),
        ("tool_choice", {"tool_choice": _HOSTED[0]}),
        ('tool_choice: "web', {"tool_choice": "web_search"}),
        ("execution", {"tools": [{"type": "tool_search", "execution": "server"}]}),
        ("code_interpreter", {"tools": [{"type": "code_interpreter", "container": {"type": "auto"}}]}),
        ("file_search", {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}),
        ("image_generation", {"tools": [{"type": "image_generation"}]}),
        ('"mcp"', {"tools": [{"type": "mcp", "server_label": "a", "server_url": URL}]}),
        ("to fetch", {"input": user({"type": "input_image", "image_url": URL})}),
        ("input_file", {"input": user({"type": "input_file", "file_url": URL})}),
        ("file_id", {"input": user({"type": "input_image", "file_id": "file_1"})}),
        ("item_reference", {"input": [{"type": "item_reference", "id": "msg_1"}]}),
        ("missing", {"input": [{"id": "msg_1"}]}),
        ("previous_response_id", {"previous_response_id": "resp_1"}),
        ("conversation", {"conversation": "conv_1"}),
        ("prompt", {"prompt": {"id": "pmpt_1"}}),
        ("store", {"store": True}),
        ("background", {"background": True}),
        ("service_tier", {"service_tier": "priority"}),
        ("reasoning.mode", {"reasoning": {"mode": "pro"}}),
        ("names only", {"model": f"{GPT}-pro"}),
    ],
}
FORBIDDEN = [(api, cause, asking(api, **given)) for api, each in _FORBIDDEN_FIELDS.items() for cause, given in each]
"""Each is an API, words that its refusal must hold, and a body."""

_DANGEROUS_FIELDS = {
    *("mcp_servers", "server_url", "web_search_options", "plugins", "api_base", "models", "file_url"),
    *("container", "file_id", "previous_response_id", "conversation", "prompt", "background"),
    *("service_tier", "speed", "inference_geo", "mode", "n", "prediction", "ttl", "prompt_cache_retention"),
}
_DANGEROUS_TYPES = re.compile("web_|code_|mcp|file|url|container|server|compact|item_reference|image_generation")
_TYPED_PLACES = ("tools", "tool_choice", "content", "input", "output", "source", "edits")
_SCHEMAS = ("input_schema", "output_schema", "parameters", "schema")


def places(value):
    """Yield each list or object in `value` with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def check_harmless(value, place=""):
    if isinstance(value, list):
        for item in value:
            check_harmless(item, place)
    elif place in _SCHEMAS:
        targets = [holder[key] for holder, key in places(value) if key == "$ref"]
        assert all(target.startswith("#") for target in targets if isinstance(target, str))
    elif isinstance(value, dict):
        kind = value.get("type", "")
        assert not _DANGEROUS_FIELDS & set(value)
        assert not value.get("store")
        assert value.get("execution", "client") == "client"
        assert place not in _TYPED_PLACES or kind == "image_url" or not _DANGEROUS_TYPES.match(kind)
        for name, item in value.items():
            if name not in ("input_examples", "arguments") and (kind, name) != ("tool_use", "input"):
                check_harmless(item, name)
    elif place in ("url", "image_url"):
        assert re.fullmatch("data:image/(png|jpeg|gif|webp);base64,[^:]*", value)


_BODIES = json.dumps([*ALLOWED.values(), *(body for _, _, body in FORBIDDEN), None, True, -1, 1e300, "", [], {}])
_PIECES = [(key, json.dumps(holder[key])) for holder, key in places(json.loads(_BODIES))]


def graft(body, random):
    """Change one place in a body: remove it, or put a piece of another request there or beside it."""
    holder, key = random.choice(list(places(body)))
    name, piece = random.choice(_PIECES)
    match random.randrange(4):
        case 0:
            del holder[key]
        case 1:
            holder[key] = json.loads(piece)
        case _ if isinstance(holder, dict):
            holder[str(name)] = json.loads(piece)
        case _:
            holder.insert(key, json.loads(piece))


class _Client:
    def __init__(self, data, cut):
        self._pieces = filter(None, [data[:cut], data[cut:]])
        self.answer = b""

    async def read(self):
        return next(self._pieces, b"")

    async def write(self, data):
        self.answer += data

    async def end(self):
        self.close()

    def close(self):
        self._pieces = iter(())


class _Caller:
    """This stands for the ledger and the provider, and keeps what it is asked to send."""

    registry = ModelRegistry(Settings())
    ledger = SimpleNamespace(steps_made=lambda *_: 0)

    def __init__(self):
        self.model = self
        self.sent = []

    async def call_through(self, estimate, send, keep, is_wanted):
        assert estimate.prompt_tokens >= estimate.likely_prompt_tokens > 0
        keep(await send(estimate.ample_tokens), estimate.ample_tokens)

    async def send_raw(self, request, assembler, pass_on):
        self.sent.append(request)
        return Reply([], "end_turn", Usage(output_tokens=1))


async def check_connection(data, cut=0):
    """Any bytes get a refusal, or at most one call that is harmless and bounded. Returns the answer and that call."""
    caller, client = _Caller(), _Client(data, cut)
    async with Gateway(caller, Quota(1, 1, 1), MODELS.values(), lambda one: json.dumps([*one.entries()])) as gateway:
        await gateway.serve(client)
        gateway.check()
    assert not data or re.search(rb"HTTP/1.1 200" if caller.sent else rb"HTTP/1.1 (200|4\d\d)", client.answer)
    if not caller.sent:
        return client.answer.decode(), None
    [sent] = caller.sent
    assert sent.model == (SONNET if sent.api == "messages" else MODELS["other"])
    assert 0 < sent.max_tokens <= 128_000
    assert all(re.fullmatch("[a-z0-9,-]+", value) for value in sent.headers.values())
    body = json.loads(sent.body())
    check_harmless(body)
    assert [value for name, value in body.items() if name.startswith("max_")] in ([], [sent.max_tokens])
    assert "model" not in body
    assert sent.api != "responses" or body["store"] is False
    return client.answer.decode(), sent
