"""What every implementation of the Model protocol must do, against the scripted model.

A further wire format is one more entry in WIRE_FORMATS, once the scripted model speaks it.
"""

import asyncio
import copy
import json
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

import pytest

from landlordd.model.anthropic.client import AnthropicModel
from landlordd.model.errors import Denied, Rejected, TooLong, Transient
from landlordd.model.messages import Usage
from landlordd.spec.errors import Unavailable
from landlordd.spec.settings import Settings
from landlordd.testing import (
    Hold,
    bad_json,
    bash,
    cut_stream,
    ended_stream,
    http_error,
    refuse,
    say,
    silent_stream,
    stream_error,
    think,
    write,
)
from tests.support.models import asking, go_on

pytestmark = pytest.mark.fast


@dataclass(frozen=True)
class WireFormat:
    """A WireFormat says how to make one implementation from settings and a key, and which variables it reads."""

    make: Callable
    key_variable: str
    url_variable: str


WIRE_FORMATS = {"anthropic": WireFormat(AnthropicModel, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")}


@pytest.fixture(params=WIRE_FORMATS)
def wire_format(request):
    return WIRE_FORMATS[request.param]


@pytest.fixture
async def connect(wire_format, model):
    """Makes clients, which are closed after the test."""
    async with AsyncExitStack() as stack:

        def connect(key=None, **settings):
            client = wire_format.make(Settings(**settings), key)
            stack.push_async_callback(client.aclose)
            return client

        yield connect


@pytest.fixture
def client(connect):
    return connect()


async def test_checking_and_warming_make_no_call(model, client):
    client.check()
    await client.warm()
    assert not model.requests


async def test_a_request_arrives_whole_and_is_left_as_it_was(model, client):
    model.script("", [say("Hi")])
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    request = asking("Hello é", tools=[{"name": "look", "description": "Looks", "input_schema": schema}])
    before = copy.deepcopy(request)
    reply = await client.send(request)
    (got,) = model.requests
    assert (got.model, got.system, got.first_message, got.max_tokens) == (request.model, "Be brief.", "Hello é", 1000)
    assert got.tools["look"]["input_schema"] == schema
    assert (request, reply.stop_reason) == (before, "end_turn")


async def test_a_refusal_is_a_reply_with_a_reason(model, client):
    model.script("", [refuse("cyber")])
    reply = await client.send(asking())
    assert (reply.stop_reason, reply.refusal, reply.content) == ("refusal", "cyber", [])


async def test_a_call_can_be_cancelled_and_the_next_one_works(model, client):
    hold = Hold()
    model.script("Slow", [say("Never").held(hold)])
    model.script("Quick", [say("Hi")])
    slow = asyncio.create_task(client.send(asking("Slow")))
    await hold.reached()
    slow.cancel()
    with pytest.raises(asyncio.CancelledError):
        await slow
    assert (await client.send(asking("Quick"))).content[-1]["text"] == "Hi"


async def test_a_reply_holds_its_blocks_in_order_and_can_be_sent_back(model, client):
    first = think("Hm, é") + say(" \n") + say("Listing") + bash("ls") + bad_json("stop", "")
    model.script("", [first.in_deltas(3)])
    request = asking()
    reply = await client.send(request)
    thought, text, listing, bare = reply.content
    assert (reply.stop_reason, reply.refusal) == ("tool_use", None)
    assert (thought["thinking"], text) == ("Hm, é", {"type": "text", "text": "Listing"})
    assert (listing["name"], listing["input"], bare["input"]) == ("bash", {"command": "ls"}, {})
    assert reply.usage == model.requests[0].usage

    model.script("", lambda _: say("Done"))
    go_on(request, reply)
    await client.send(request)
    assert model.requests[1].messages[1]["content"] == reply.content


async def test_a_reply_cut_by_max_tokens_has_its_usage_and_no_half_call(model, client):
    model.thinking = False
    model.script("", [say("Writing") + write("a", "x" * 1000)])
    reply = await client.send(asking(max_tokens=50))
    assert (reply.stop_reason, reply.usage.output_tokens) == ("max_tokens", 50)
    assert reply.content == [{"type": "text", "text": "Writing"}]


@pytest.mark.slow
async def test_a_file_of_5_mb_arrives_whole_in_small_deltas(model, client):
    content = "0123456789" * 500_000
    model.script("", [write("big", content).usage(output_tokens=9).in_deltas(250)])
    reply = await client.send(asking())
    assert reply.content[-1]["input"]["content"] == content


async def test_what_json_or_utf8_cannot_hold_is_replaced_both_ways(model, client):
    written = r'{"a\ud800": ["b\udfff", NaN, -Infinity, 1e999, 1.5, "\ud83d\ude00"]}'
    model.script("", [say("x\ud800") + bad_json("bash", written)])
    reply = await client.send(asking("lone \udc80"))
    assert reply.content[1]["text"] == "x\ufffd"
    assert reply.content[2]["input"] == {"a\ufffd": ["b\ufffd", "NaN", "-Infinity", "Infinity", 1.5, "😀"]}
    assert json.dumps(reply.content, allow_nan=False, ensure_ascii=False).encode()
    assert model.requests[0].first_message == "lone ?"


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ('{"a": oops}', "not valid JSON"),
        ('{"a": "half', "not valid JSON"),
        ("[1]", "not a JSON object"),
        ('{"a": ' + "9" * 5000 + "}", "not valid JSON"),
        ('{"a":' + "[" * 100 + "]" * 100 + "}", "100 levels"),
        ('{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "100 levels"),
    ],
    ids=["word", "half", "list", "huge number", "deep", "absurdly deep"],
)
async def test_unusable_tool_input_is_a_reply_that_says_so_and_knows_its_cost(model, client, written, words):
    model.script("", [bad_json("bash", written).usage(input_tokens=3, output_tokens=7)])
    reply = await client.send(asking())
    assert (reply.stop_reason, reply.usage) == ("malformed_tool_call", Usage(3, 7))
    assert words in reply.malformed[0].problem


@pytest.mark.parametrize(
    ("fault", "kind", "maybe_billed"),
    [
        *[(http_error(status), Transient, False) for status in (408, 409, 429, 500, 502, 529)],
        *[(http_error(status), Denied, False) for status in (401, 402, 403, 404)],
        (http_error(429, code="enforced_spend_limit_reached"), Denied, False),
        (http_error(400, "You have reached your specified API usage limits."), Denied, False),
        (http_error(400, "Your credit balance is too low"), Denied, False),
        (http_error(400, "prompt is too long: 9 tokens > 8 maximum"), TooLong, False),
        (http_error(413), TooLong, False),
        (http_error(400), Rejected, False),
        (http_error(422), Rejected, False),
        (bash("ls") + stream_error("overloaded_error"), Transient, True),
        (stream_error("an_error_of_the_future"), Transient, True),
        (stream_error("invalid_request_error"), Rejected, True),
        (stream_error("billing_error"), Denied, True),
        (bash("ls") + cut_stream(), Transient, True),
        (bash("ls") + ended_stream(), Transient, True),
    ],
)
async def test_each_fault_is_one_try_and_says_what_to_do(model, client, fault, kind, maybe_billed):
    model.script("", [fault])
    with pytest.raises(kind) as caught:
        await client.send(asking())
    assert (caught.value.maybe_billed, len(model.requests)) == (maybe_billed, 1)


async def test_retry_after_is_passed_on(model, client):
    model.script("", [http_error(429, retry_after=7)])
    with pytest.raises(Transient) as caught:
        await client.send(asking())
    assert caught.value.retry_after == 7


async def test_a_silent_stream_is_given_up(model, connect):
    model.script("", [silent_stream()])
    client = connect(model_timeout=0.2)
    with pytest.raises(Transient, match=r"silent for 0\.2 s") as caught:
        await client.send(asking())
    assert caught.value.maybe_billed


async def test_a_refused_connection_is_not_billed(wire_format, connect, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(wire_format.url_variable, f"http://127.0.0.1:{closed.getsockname()[1]}")
        client = connect()
        with pytest.raises(Transient, match="cannot connect") as caught:
            await client.send(asking())
    assert not caught.value.maybe_billed


@pytest.mark.slow
async def test_more_than_a_hundred_calls_go_at_once(model, client):
    hold = Hold()
    model.script("", [say("Hi").held(hold)])
    calls = asyncio.gather(*[client.send(asking()) for _ in range(130)])
    await hold.reached(130)
    hold.release()
    assert {reply.stop_reason for reply in await calls} == {"end_turn"}
    assert model.peak_concurrency == 130


async def test_a_key_is_trimmed_and_never_quoted(model, connect):
    key = "sk-a-secret-of-some-length"
    model.script("", lambda request: http_error(401, f"bad key {request.key}\x1b[2J"))
    client = connect(f" {key}\r\n")
    with pytest.raises(Denied) as caught:
        await client.send(asking())
    assert model.requests[0].key == key
    assert r"bad key [the key]\x1b[2J" in str(caught.value)


@pytest.mark.parametrize(
    ("key", "url", "words"),
    [
        ("", None, "set {key_variable}"),
        (" \n", None, "set {key_variable}"),
        ("“sk-secret”", None, "copy it again"),
        ("key", "no-scheme.invalid", "{url_variable} is not"),
    ],
)
async def test_missing_credentials_name_the_cure(model, wire_format, connect, monkeypatch, tmp_path, key, url, words):
    variables = {wire_format.key_variable: key} | ({wire_format.url_variable: url} if url else {})
    words = words.format_map(vars(wire_format))
    monkeypatch.setattr("os.environ", model.env | {"HOME": str(tmp_path)} | variables)
    client = connect()
    await client.warm()
    with pytest.raises(Unavailable, match=words):
        client.check()
    with pytest.raises(Denied, match=words):
        await client.send(asking())
    assert not model.requests
