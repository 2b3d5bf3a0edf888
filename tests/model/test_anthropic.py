import asyncio
import copy
import json
import socket
import subprocess
import sys

import pytest

from landlordd.model.anthropic.client import AnthropicModel
from landlordd.model.errors import Denied, Rejected, TooLong, Transient
from landlordd.model.messages import Usage
from landlordd.spec.errors import Unavailable
from landlordd.spec.settings import Settings
from landlordd.testing import (
    Answer,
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


async def test_a_reply_holds_its_blocks_in_order_and_can_be_sent_back(model, model_client):
    first = think("Hm, é") + say(" \n") + say("Listing") + bash("ls") + bad_json("stop", "")
    model.script("", [first.in_deltas(3)])
    request = asking()
    reply = await model_client.send(request)
    thought, text, listing, bare = reply.content
    assert (reply.stop_reason, reply.refusal) == ("tool_use", None)
    assert (thought["thinking"], text) == ("Hm, é", {"type": "text", "text": "Listing"})
    assert (listing["name"], listing["input"], bare["input"]) == ("bash", {"command": "ls"}, {})
    assert reply.usage == model.requests[0].usage

    model.script("", lambda _: say("Done"))
    go_on(request, reply)
    await model_client.send(request)
    assert model.requests[1].messages[1]["content"] == reply.content


async def test_a_reply_cut_by_max_tokens_has_its_usage_and_no_half_call(model, model_client):
    model.thinking = False
    model.script("", [say("Writing") + write("a", "x" * 1000)])
    reply = await model_client.send(asking(max_tokens=50))
    assert (reply.stop_reason, reply.usage.output_tokens) == ("max_tokens", 50)
    assert reply.content == [{"type": "text", "text": "Writing"}]


async def test_a_refusal_names_its_category(model, model_client):
    model.script("", [refuse("cyber")])
    reply = await model_client.send(asking())
    assert (reply.stop_reason, reply.refusal, reply.content) == ("refusal", "cyber", [])


async def test_a_file_of_5_mb_arrives_whole_in_small_deltas(model, model_client):
    content = "0123456789" * 500_000
    model.script("", [write("big", content).usage(output_tokens=9).in_deltas(250)])
    reply = await model_client.send(asking())
    assert reply.content[-1]["input"]["content"] == content


async def test_what_json_or_utf8_cannot_hold_is_replaced_both_ways(model, model_client):
    written = r'{"a\ud800": ["b\udfff", NaN, -Infinity, 1e999, 1.5, "\ud83d\ude00"]}'
    model.script("", [say("x\ud800") + bad_json("bash", written)])
    reply = await model_client.send(asking("lone \udc80"))
    assert reply.content[1]["text"] == "x\ufffd"
    assert reply.content[2]["input"] == {"a\ufffd": ["b\ufffd", "NaN", "-Infinity", "Infinity", 1.5, "😀"]}
    assert json.dumps(reply.content, allow_nan=False, ensure_ascii=False).encode()
    assert model.requests[0].first_message == "lone ?"


@pytest.mark.parametrize(
    ("written", "kind", "words"),
    [
        ('{"a": oops}', Transient, "bad JSON"),
        ('{"a": "half', Transient, "bad JSON"),
        ("[1]", Transient, "not an object"),
        ('{"a": ' + "9" * 5000 + "}", Transient, "bad JSON"),
        ('{"a":' + "[" * 100 + "]" * 100 + "}", Rejected, "100 levels"),
        ('{"a":' + "[" * 100_000 + "]" * 100_000 + "}", Rejected, "100 levels"),
    ],
    ids=["word", "half", "list", "huge number", "deep", "absurdly deep"],
)
async def test_unusable_tool_input_is_an_error_that_knows_its_cost(model, model_client, written, kind, words):
    model.script("", [bad_json("bash", written).usage(input_tokens=3, output_tokens=7)])
    with pytest.raises(kind, match=words) as caught:
        await model_client.send(asking())
    assert (caught.value.maybe_billed, caught.value.usage) == (True, Usage(3, 7))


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
async def test_each_fault_is_one_try_and_says_what_to_do(model, model_client, fault, kind, maybe_billed):
    model.script("", [fault])
    with pytest.raises(kind) as caught:
        await model_client.send(asking())
    assert (caught.value.maybe_billed, len(model.requests)) == (maybe_billed, 1)


async def test_retry_after_is_passed_on(model, model_client):
    model.script("", [http_error(429, retry_after=7)])
    with pytest.raises(Transient) as caught:
        await model_client.send(asking())
    assert caught.value.retry_after == 7


async def test_a_silent_stream_is_given_up(model):
    model.script("", [silent_stream()])
    client = AnthropicModel(Settings(model_timeout=0.2))
    with pytest.raises(Transient, match=r"silent for 0\.2 s") as caught:
        await client.send(asking())
    await client.aclose()
    assert caught.value.maybe_billed


START = b'event: message_start\ndata: {"type": "message_start", "message": {"usage": {"input_tokens": %s}}}\n\n'
STOP = b'event: message_delta\ndata: {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, '
STOP += b'"usage": {"output_tokens": 2, "input_tokens": null}}\n\n'


async def send_to_raw_server(monkeypatch, body, missing=0):
    async def answer(reader, writer):
        await reader.readuntil(b"}}]}]}")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body) + missing, body))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        client = AnthropicModel(Settings(), "key")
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


async def test_a_refused_connection_is_not_billed(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        client = AnthropicModel(Settings(), "key")
        with pytest.raises(Transient, match="cannot connect") as caught:
            await client.send(asking())
        await client.aclose()
    assert not caught.value.maybe_billed


async def test_more_than_a_hundred_calls_go_at_once(model, model_client):
    hold = Hold()
    model.script("", [say("Hi").held(hold)])
    calls = asyncio.gather(*[model_client.send(asking()) for _ in range(130)])
    await hold.reached(130)
    hold.release()
    assert {reply.stop_reason for reply in await calls} == {"end_turn"}
    assert model.peak_concurrency == 130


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


async def test_a_key_is_trimmed_and_never_quoted(model):
    key = "sk-a-secret-of-some-length"
    model.script("", lambda request: http_error(401, f"bad key {request.key}\x1b[2J"))
    client = AnthropicModel(Settings(), f" {key}\r\n")
    with pytest.raises(Denied) as caught:
        await client.send(asking())
    await client.aclose()
    assert model.requests[0].key == key
    assert r"bad key [the key]\x1b[2J" in str(caught.value)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"ANTHROPIC_API_KEY": ""}, "set ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_API_KEY": " \n"}, "set ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_API_KEY": "“sk-secret”"}, "copy it again"),
        ({"ANTHROPIC_BASE_URL": "127.0.0.1:1"}, "ANTHROPIC_BASE_URL is not"),
    ],
)
async def test_missing_credentials_name_the_cure(model, monkeypatch, tmp_path, variables, words):
    monkeypatch.setattr("os.environ", model.env | {"HOME": str(tmp_path)} | variables)
    client = AnthropicModel(Settings())
    await client.warm()
    with pytest.raises(Unavailable, match=words):
        client.check()
    with pytest.raises(Denied, match=words):
        await client.send(asking())
    assert not model.requests


def test_the_sdk_is_not_imported_before_it_is_needed(model):
    program = (
        "import sys; from landlordd.model import backoff, catalog, prices\n"
        "from landlordd.model.anthropic import client\n"
        "client.AnthropicModel(client.Settings()).check()\n"
        "print(sorted({'anthropic', 'genai_prices'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
