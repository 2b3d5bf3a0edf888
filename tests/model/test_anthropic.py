"""What only the Anthropic model does. test_conformance.py has what every model does."""

import asyncio
import copy
import subprocess
import sys
from contextlib import aclosing

import pytest
from aiohttp import web

from landlordd.model.anthropic.request import body_of
from landlordd.model.anthropic.stream import ReplyAssembler
from landlordd.model.errors import Transient
from landlordd.model.messages import Request, Usage
from landlordd.testing import (
    Answer,
    bash,
    say,
)
from tests.support.models import asking, go_on, raw_server, router

pytestmark = [pytest.mark.fast, pytest.mark.slow]


START = b'event: message_start\ndata: {"type": "message_start", "message": {"usage": {"input_tokens": %s}}}\n\n'
STOP = b'event: message_delta\ndata: {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, '
STOP += b'"usage": {"output_tokens": 2, "input_tokens": null}}\n\n'


async def send_to_raw_server(monkeypatch, body, missing=0):
    async def answer(reader, writer):
        await reader.readuntil(b"}}]}]}")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
        writer.write(b"content-length: %d\r\n\r\n%s" % (len(body) + missing, body))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        client = router("key")
        try:
            return await client.send(asking())
        finally:
            await client.aclose()


@pytest.mark.parametrize(
    "body",
    [b"", b"<html>Welcome</html>", b"event: x\ndata: {\n\n", b"event: x\ndata: \xff\n\n", START % b"-5" + STOP],
)
async def test_a_stream_with_no_events_or_garbled_ones_is_transient(monkeypatch, body):
    with pytest.raises(Transient) as caught:
        await send_to_raw_server(monkeypatch, body)
    assert caught.value.maybe_billed


async def test_a_reply_whose_connection_drops_after_its_stop_reason_is_kept(monkeypatch):
    reply = await send_to_raw_server(monkeypatch, START % b"5" + STOP, missing=10)
    assert (reply.stop_reason, reply.usage) == ("end_turn", Usage(5, 2))


@pytest.mark.parametrize("calls_per_turn", [1, 30])
async def test_each_request_reads_all_of_the_last_from_the_cache(model, model_client, calls_per_turn):
    model.script("", lambda _: sum([bash("ls")] * calls_per_turn, Answer()))
    request, usages = asking("Long instructions. " * 200), []
    for _ in range(50 if calls_per_turn == 1 else 4):
        before = copy.deepcopy(request)
        reply = await model_client.send(request)
        assert request == before
        go_on(request, reply, "a line of output\n" * 20)
        usages.append(reply.usage)
    assert [usage.cache_read_tokens for usage in usages[1:]] == [usage.prompt_tokens for usage in usages[:-1]]


async def test_a_new_conversation_reads_the_system_prompt_from_the_cache(model, model_client):
    model.script("", [say("Hi")])
    await model_client.send(asking("One", system="Rules. " * 400))
    reply = await model_client.send(asking("Two", system="Rules. " * 400))
    assert reply.usage.cache_read_tokens >= 700


async def test_the_workspace_id_goes_to_anthropic_and_to_no_other_provider(model, monkeypatch):
    seen = []

    async def respond(request):
        seen.append([request.headers.get(name) for name in ("anthropic-workspace-id", "x-secret", "authorization")])
        return web.json_response({"id": "m"})

    async with raw_server(respond) as url:
        variables = {"BASE_URL": url, "WORKSPACE_ID": "wrkspc_1\n", "CUSTOM_HEADERS": "x-secret: s"}
        for name, value in variables.items():
            monkeypatch.setenv(f"ANTHROPIC_{name}", value)
        async with aclosing(router(providers={"other": {"api": "anthropic", "base_url": url}})) as client:
            assert [await client.probe(name, 60) for name in ("m", "other:m")] == [True, True]
    assert seen == [["wrkspc_1", "s", "Bearer scripted"], [None, None, "Bearer none"]]


def test_the_sdk_is_not_imported_before_it_is_needed(model):
    program = (
        "import sys; from landlordd.model import backoff, catalog, prices\n"
        "from landlordd.agent.prompts import translation; from landlordd.model import router as r\n"
        "model = r.Router(r.Settings(), r.ModelRegistry(r.Settings()), translation)\n"
        "model.check('claude-opus-5-5'); model.check('openai:gpt-5.5')\n"
        "print(sorted({'anthropic', 'openai', 'genai_prices'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("at_end", "booked"),
    [
        ({"output_tokens": 9}, Usage(50, 9)),
        ({"input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 9}, Usage(50, 9)),
        ({"input_tokens": 0, "cache_read_input_tokens": 50, "output_tokens": 9}, Usage(0, 9, 50)),
        (None, Usage(50, 0)),
    ],
)
def test_a_count_that_a_gateway_leaves_out_at_the_end_is_not_taken_for_a_small_one(at_end, booked):
    assembler = ReplyAssembler()
    assembler.add({"type": "message_start", "message": {"usage": {"input_tokens": 50, "output_tokens": 1}}})
    assembler.add({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": at_end})

    assert assembler.reply().usage == booked


def test_the_newest_models_get_only_standard_keywords_in_a_schema():
    fields = {"x-y": {"type": "string", "x-order": 1, "nullable": True}, "b": {"$ref": "#/shapes/b"}}
    schema = {"type": "object", "properties": fields, "shapes": {"b": {}}, "markdownDescription": "Text"}

    def sent(model):
        request = Request(model, "", [{"name": "t", "input_schema": schema}], [{"role": "user", "content": "."}], 1)
        return body_of(request)["tools"][0]["input_schema"]

    standard = fields | {"x-y": {"type": "string"}}
    assert sent("claude-sonnet-5-6") == {"type": "object", "properties": standard, "shapes": {"b": {}}}
    assert sent("claude-sonnet-5-5") == schema
