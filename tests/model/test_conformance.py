"""What a model does in each of the three wire formats, against the scripted model."""

import asyncio
import copy
import json
import socket
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

import pytest
from aiohttp import web

from landlordd.agent.prompts.translation import IMAGE_LEFT_OUT
from landlordd.model.errors import Denied, Rejected, TooLong, Transient
from landlordd.model.messages import Usage
from landlordd.spec.errors import Unavailable
from landlordd.testing import (
    Hold,
    bad_json,
    bash,
    call,
    cut_stream,
    ended_stream,
    http_error,
    refuse,
    say,
    silent_stream,
    stream_error,
    think,
    web_page,
    write,
)
from tests.support import models
from tests.support.models import OPUS, PIXEL, go_on, raw_server, router

pytestmark = [pytest.mark.fast, pytest.mark.slow]


@dataclass(frozen=True)
class WireFormat:
    """A WireFormat has a model that thinks and takes effort, and the variables that its provider reads."""

    api: str
    model: str
    key_variable: str
    url_variable: str


WIRE_FORMATS = [
    WireFormat("anthropic", OPUS, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    WireFormat("openai-chat", "openai:gpt-oss-120b", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    WireFormat("openai-responses", "openai:gpt-5.1", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
]


@pytest.fixture(params=WIRE_FORMATS, ids=lambda each: each.api)
def wire_format(request):
    return request.param


@pytest.fixture
def asking(wire_format):
    return partial(models.asking, model=wire_format.model)


@pytest.fixture
async def connect(wire_format, model, monkeypatch):
    """Makes clients, which are closed after the test."""
    async with AsyncExitStack() as stack:

        def connect(key=None, url=None, **settings):
            for name, value in ((wire_format.key_variable, key), (wire_format.url_variable, url)):
                if value is not None:
                    monkeypatch.setenv(name, value)
            client = router(providers={"openai": {"api": wire_format.api}}, **settings)
            stack.push_async_callback(client.aclose)
            return client

        yield connect


@pytest.fixture
def client(connect):
    return connect()


def portable(blocks):
    """Leave out what only one wire format has."""
    keys = ("type", "thinking", "text", "id", "name", "input")
    return [{key: block[key] for key in keys if key in block} for block in blocks]


async def test_trying_a_key_and_a_model_is_free_and_names_the_cure(model, wire_format, connect):
    name = wire_format.model
    model.key, model.models = "the-right-key-1", {name.removeprefix("openai:"): {}}
    assert await connect(model.key).probe(name, 60)
    with pytest.raises(Denied, match="has no model"):
        await connect(model.key).probe(f"{name}x", 60)
    with pytest.raises(Denied, match=f"refused the key.*the key].*{wire_format.key_variable}"):
        await connect("the-wrong-key-1").probe(name, 60)
    assert not model.requests


async def test_a_request_arrives_whole_and_is_left_as_it_was(asking, wire_format, model, client):
    model.script("", [say("Hi")])
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    request = asking("Hello é", tools=[{"name": "look", "description": "Looks", "input_schema": schema}])
    before = copy.deepcopy(request)
    reply = await client.send(request)
    (got,) = model.requests
    assert (got.api, got.model) == (wire_format.api, request.model.removeprefix("openai:"))
    assert (got.system, got.first_message, got.max_tokens) == ("Be brief.", "Hello é", 1000)
    assert got.tools["look"]["input_schema"] == schema
    assert (request, reply.stop_reason) == (before, "end_turn")


async def test_a_refusal_is_a_reply_with_a_reason(asking, model, client):
    model.script("", [refuse("cyber")])
    reply = await client.send(asking())
    assert (reply.stop_reason, reply.refusal, reply.content) == ("refusal", "cyber", [])


async def test_a_call_can_be_cancelled_and_the_next_one_works(asking, model, client):
    hold = Hold()
    model.script("Slow", [say("Never").held(hold)])
    model.script("Quick", [say("Hi")])
    slow = asyncio.create_task(client.send(asking("Slow")))
    await hold.reached()
    slow.cancel()
    with pytest.raises(asyncio.CancelledError):
        await slow
    assert (await client.send(asking("Quick"))).content[-1]["text"] == "Hi"


async def test_a_reply_holds_its_blocks_in_order_and_can_be_sent_back(asking, model, client):
    first = think("Hm, é") + say(" \n") + say("Listing") + bash("ls") + bad_json("stop", "")
    model.script("", [first.in_deltas(3)])
    request = asking()
    reply = await client.send(request)
    thought, text, listing, bare = portable(reply.content)
    assert (reply.stop_reason, reply.refusal) == ("tool_use", None)
    assert (thought["thinking"], text["text"].strip()) == ("Hm, é", "Listing")
    assert (listing["name"], listing["input"], bare["input"]) == ("bash", {"command": "ls"}, {})
    assert reply.usage == model.requests[0].usage

    model.script("", lambda _: say("Done"))
    go_on(request, reply)
    await client.send(request)
    assert portable(model.requests[1].messages[1]["content"]) == portable(reply.content)


async def test_a_reply_cut_by_max_tokens_has_its_usage_and_no_half_call(asking, model, client):
    model.thinking = False
    model.script("", [say("Writing") + write("a", "x" * 1000)])
    reply = await client.send(asking(max_tokens=50))
    assert (reply.stop_reason, reply.usage.output_tokens) == ("max_tokens", 50)
    assert portable(reply.content) == [{"type": "text", "text": "Writing"}]


@pytest.mark.slow
async def test_a_file_of_5_mb_arrives_whole_in_small_deltas(asking, model, client):
    content = "0123456789" * 500_000
    model.script("", [write("big", content).usage(output_tokens=9).in_deltas(250)])
    reply = await client.send(asking())
    assert reply.content[-1]["input"]["content"] == content


async def test_what_json_or_utf8_cannot_hold_is_replaced_both_ways(asking, model, client):
    written = r'{"a\ud800": ["b\udfff", NaN, -Infinity, 1e999, 1.5, "\ud83d\ude00"]}'
    model.script("", [say("x\ud800") + bad_json("bash", written)])
    reply = await client.send(asking("lone \udc80"))
    assert reply.content[-2]["text"] == "x\ufffd"
    assert reply.content[-1]["input"] == {"a\ufffd": ["b\ufffd", "NaN", "-Infinity", "Infinity", 1.5, "😀"]}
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
async def test_unusable_tool_input_is_a_reply_that_says_so_and_knows_its_cost(asking, model, client, written, words):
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
        (web_page(), Denied, False),
        (http_error(413), TooLong, False),
        (http_error(400), Rejected, False),
        (http_error(422), Rejected, False),
        (bash("ls") + stream_error("overloaded_error"), Transient, True),
        (say("So") + stream_error("an_error_of_the_future"), Transient, True),
        (say("So") + stream_error("invalid_request_error"), Rejected, True),
        (say("So") + stream_error("billing_error"), Denied, True),
        (bash("ls") + cut_stream(), Transient, True),
        (bash("ls") + ended_stream(), Transient, True),
    ],
)
async def test_each_fault_is_one_try_and_says_what_to_do(asking, model, client, fault, kind, maybe_billed):
    model.script("", [fault])
    with pytest.raises(kind) as caught:
        await client.send(asking())
    assert (caught.value.maybe_billed, len(model.requests)) == (maybe_billed, 1)


async def test_an_error_in_a_stream_is_settled_at_what_was_written(asking, model, client):
    model.script("", [say("x" * 300) + stream_error()])
    with pytest.raises(Transient) as caught:
        await client.send(asking())
    assert caught.value.usage.output_tokens == 100


@pytest.mark.parametrize(
    "response",
    [
        {"text": "<html>\n\ndata: {\n\n</html>", "content_type": "text/html"},
        {"text": "Ollama is running"},
        {"text": '{"error": "Unexpected endpoint"}', "content_type": "application/json"},
        {"text": "<html>Not here</html>", "status": 404},
        {"text": "Method Not Allowed", "status": 405},
    ],
)
async def test_another_server_at_the_url_is_not_billed_and_the_setting_is_named(asking, wire_format, connect, response):
    async def respond(_):
        return web.Response(**response)

    async with raw_server(respond) as url:
        with pytest.raises(Denied, match=f"correct {wire_format.url_variable}") as caught:
            await connect(url=url).send(asking())
    assert not caught.value.maybe_billed


async def test_counts_that_the_api_leaves_at_zero_are_passed_on_as_unknown(asking, model, client):
    model.script("", [say("Hi").uncounted()])
    assert (await client.send(asking())).usage == Usage()


async def test_cached_tokens_are_counted_once(asking, model, client):
    counts = {"input_tokens": 5, "output_tokens": 7, "cache_read_tokens": 100, "cache_write_tokens": 20}
    model.script("", [say("Hi").usage(**counts)])
    assert (await client.send(asking())).usage == Usage(**counts)


async def test_calls_that_end_the_turn_are_kept(asking, model, client):
    model.script("", [bash("ls").stop("end_turn")])
    reply = await client.send(asking())
    assert reply.stop_reason in ("tool_use", "end_turn")
    assert reply.content[-1]["input"] == {"command": "ls"}


async def test_effort_is_sent_as_far_as_the_model_takes_it(asking, model, wire_format, connect):
    model.script("", [say("Hi")])
    for efforts in (None, ["low", "medium"], []):
        await connect(model_limits={wire_format.model: {"efforts": efforts}}).send(asking(effort="high"))
    assert [request.effort for request in model.requests] == ["high", "medium", None]


async def test_a_failed_call_is_told_as_failed(asking, model, client):
    model.script("", [bash("a") + bash("b"), say("Done")])
    go_on(request := asking(), await client.send(request), "No.")
    request.messages[-1]["content"][0]["is_error"] = True
    request.messages[-1]["content"].append({"type": "text", "text": "News."})
    await client.send(request)
    assert [(result.text, result.is_error) for result in model.requests[1].results] == [("No.", True), ("No.", False)]
    assert model.requests[1].last_message == "News."


@pytest.mark.parametrize("reader", ["takes images", "is set to take none", "refuses them"])
async def test_an_image_in_a_result_arrives_or_becomes_a_sentence(asking, model, wire_format, connect, reader):
    model.images = reader != "refuses them"
    model.script("", [bash("a") + bash("b"), say("Done")])
    client = connect(model_limits={wire_format.model: {"images": reader != "is set to take none"}})
    go_on(request := asking(), await client.send(request), [{"type": "text", "text": "a.png"}, PIXEL])
    before = copy.deepcopy(request)
    await client.send(request)
    shown = [(len(result.images), IMAGE_LEFT_OUT in result.text) for result in model.requests[1].results]
    assert (shown, request) == ([(1, False) if reader == "takes images" else (0, True)] * 2, before)


async def test_property_names_that_an_api_refuses_are_mapped_and_mapped_back(asking, model, client):
    person = {"type": "object", "properties": {"first name": {"type": "string"}, "año": {}}, "required": ["first name"]}
    schema = {"type": "object", "properties": {"people": {"type": "array", "items": person}, "tags": {"type": "array"}}}

    def fill_in(request):
        shown = request.tools["add"]["input_schema"]["properties"]["people"]["items"]
        assert shown["required"] == [next(iter(shown["properties"]))]
        return call("add", people=[dict(zip(shown["properties"], ["Ada", 1], strict=True))])

    model.script("", [fill_in, fill_in])
    reply = await client.send(request := asking(tools=[{"name": "add", "input_schema": schema}]))
    assert reply.content[-1]["input"] == {"people": [{"first name": "Ada", "año": 1}]}
    go_on(request, reply)
    await client.send(request)
    assert "first name" not in json.dumps(model.requests[1].messages)


async def test_retry_after_is_passed_on(asking, model, client):
    model.script("", [http_error(429, retry_after=7)])
    with pytest.raises(Transient) as caught:
        await client.send(asking())
    assert caught.value.retry_after == 7


async def test_a_silent_stream_is_given_up(asking, model, connect):
    model.script("", [silent_stream()])
    client = connect(model_timeout=0.2)
    with pytest.raises(Transient, match=r"silent for 0\.2 s") as caught:
        await client.send(asking())
    assert caught.value.maybe_billed


async def test_a_refused_connection_is_not_billed(asking, wire_format, connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = connect(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(Transient, match="cannot connect") as caught:
            await client.send(asking())
    assert not caught.value.maybe_billed


@pytest.mark.slow
async def test_more_than_a_hundred_calls_go_at_once(asking, model, client):
    hold = Hold()
    model.script("", [say("Hi").held(hold)])
    calls = asyncio.gather(*[client.send(asking()) for _ in range(130)])
    await hold.reached(130)
    hold.release()
    assert {reply.stop_reason for reply in await calls} == {"end_turn"}
    assert model.peak_concurrency == 130


async def test_a_key_is_trimmed_and_never_quoted(asking, model, connect):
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
async def test_missing_credentials_name_the_cure(
    asking, model, wire_format, connect, monkeypatch, tmp_path, key, url, words
):
    variables = {wire_format.key_variable: key} | ({wire_format.url_variable: url} if url else {})
    words = words.format_map(vars(wire_format))
    monkeypatch.setattr("os.environ", model.env | {"HOME": str(tmp_path)} | variables)
    client = connect()
    with pytest.raises(Unavailable, match=words):
        client.check(wire_format.model)
    with pytest.raises(Denied, match=words):
        await client.send(asking())
    assert not model.requests


@pytest.mark.parametrize("status", [302, 307])
async def test_the_key_follows_a_redirect_only_at_the_same_server(asking, connect, status):
    key, seen = "key-0123456789", {}

    def server(name, next_url):
        async def respond(request):
            seen[name, request.path == "/moved"] = key in str(request.headers)
            if next_url is None:
                return web.Response(status=401)
            return web.Response(status=status, headers={"location": next_url if request.path == "/moved" else "/moved"})

        return raw_server(respond)

    async with server("other", None) as other, server("own", other) as own:
        with pytest.raises(Denied):
            await connect(key, own).send(asking())

    assert seen == {("own", False): True, ("own", True): True, ("other", False): False}
