"""What only OpenAI's wire formats do, and the ways in which the servers that speak them differ."""

import json
from contextlib import aclosing, asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from landlordd.model.errors import Rejected, Transient
from landlordd.model.messages import Usage
from landlordd.testing import bash, say, stream_error, think
from tests.support.models import PIXEL, asking, go_on, raw_server, router

pytestmark = [pytest.mark.fast, pytest.mark.slow]

STOP = {"choices": [{"delta": {}, "finish_reason": "stop"}]}


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def calling(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@asynccontextmanager
async def talking_to(api, *answers):
    """Yields a client and the requests that it sends. An answer is a list of events, or a status and a message."""
    left, seen = list(answers), []

    async def respond(request):
        seen.append(await request.json() | {"headers": request.headers})
        answer = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(answer, tuple):
            return web.json_response({"error": {"message": answer[1]}}, status=answer[0])
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in answer)
        return web.Response(text=text, content_type="text/event-stream")

    async with raw_server(respond) as url, aclosing(router(providers={"p": {"api": api, "base_url": url}})) as client:
        yield client, seen


@pytest.mark.parametrize(
    "chunks",
    [
        [calling('{"n"', "a", index=0, id="1"), calling("", "b", index=1, id="2"), calling(": 1}", index=0)],
        [calling('{"n": 1}', "a", index=0, id="1"), calling("{}", "b", index=0, id="2")],
        [
            calling('{"n":', "a", index=0, id="1"),
            calling("1}", "a", index=0, id="1"),
            calling("", "b", index=1, id="1"),
        ],
        [calling({"n": 1}, "a"), calling({}, "b")],
    ],
    ids=["interleaved", "one index", "repeated name and id", "no index or id"],
)
async def test_calls_are_told_apart_however_they_are_streamed(model, chunks):
    async with talking_to("openai-chat", [*chunks, STOP]) as (client, _):
        reply = await client.send(asking(model="p:m"))
    assert [(block["name"], block["input"]) for block in reply.content] == [("a", {"n": 1}), ("b", {})]
    assert (reply.stop_reason, len({block["id"] for block in reply.content})) == ("tool_use", 2)


async def test_the_reasoning_and_signatures_of_a_chat_server_go_back_to_it(model):
    pieces = [
        {"type": "reasoning.text", "index": 0, **each} for each in ({"text": "H"}, {"text": "m", "signature": "s"})
    ]
    thoughts = [delta(reasoning=piece["text"], reasoning_details=[piece]) for piece in pieces]
    signed = calling("{}", "a", index=0, id="1", extra_content={"google": {"thought_signature": "g"}})
    async with talking_to("openai-chat", [*thoughts, signed, STOP]) as (client, seen):
        go_on(request := asking(model="p:m"), reply := await client.send(request))
        await client.send(request)
    said = seen[1]["messages"][2]
    assert reply.content[0]["thinking"] == "Hm"
    assert said["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "Hm", "signature": "s"}]
    assert said["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "g"}}


async def test_reasoning_that_is_counted_only_in_the_total_is_paid_for(model):
    usage = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50}}
    async with talking_to("openai-chat", [delta(content="Hi"), STOP, usage]) as (client, _):
        assert (await client.send(asking(model="p:m"))).usage == Usage(10, 40)


@pytest.mark.parametrize(("fields", "stop_reason"), [({}, "max_tokens"), ({"incomplete_details": None}, "end_turn")])
async def test_a_server_that_never_says_incomplete_is_judged_by_its_count(model, fields, stop_reason):
    response = {"usage": {"input_tokens": 1, "output_tokens": 1000}, **fields}
    async with talking_to("openai-responses", [{"type": "response.completed", "response": response}]) as (client, _):
        assert (await client.send(asking(model="p:m", max_tokens=1000))).stop_reason == stop_reason


async def test_a_call_that_the_server_cannot_read_is_a_malformed_call_and_no_outage(model):
    async with talking_to("openai-chat", (500, "Failed to parse tool call arguments as JSON")) as (client, _):
        assert (await client.send(asking(model="p:m"))).stop_reason == "malformed_tool_call"


@pytest.mark.parametrize(
    ("api", "name", "complaint", "field"),
    [
        ("openai-chat", "mine", "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", '"max_tokens"'),
        ("openai-chat", "gpt-5.4", "Function tools with reasoning_effort are not supported", "reasoning_effort"),
        ("openai-responses", "o3", "Your organization must be verified to generate reasoning summaries.", "summary"),
    ],
)
async def test_an_option_that_a_server_refuses_is_left_out_from_then_on(model, api, name, complaint, field):
    done = STOP if api == "openai-chat" else {"type": "response.completed", "response": {}}
    async with talking_to(api, (400, complaint), [done]) as (client, seen):
        for _ in range(2):
            await client.send(asking(model=f"p:{name}", effort="low"))
    assert [field in json.dumps(body | {"headers": None}) for body in seen] == [True, False, False]
    assert all(1000 in body.values() for body in seen)

    async with talking_to(api, (400, complaint)) as (client, seen):
        with pytest.raises(Rejected):
            await client.send(asking(model=f"p:{name}", effort="low"))
    assert len(seen) == 2


async def test_another_provider_gets_nothing_of_the_account_at_openai(model, monkeypatch):
    for name, value in {"ORG_ID": "org-1", "PROJECT_ID": "proj-1", "CUSTOM_HEADERS": "x-secret: custom-1"}.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    async with talking_to("openai-chat", [STOP]) as (client, seen):
        await client.send(asking(model="p:m"))
    assert not {"org-1", "proj-1", "custom-1", "Bearer scripted"} & set(seen[0]["headers"].values())


async def test_reasoning_items_are_carried_from_turn_to_turn_unless_nothing_followed_them(model, model_client):
    model.script("", [think("One") + say("Look") + bash("ls"), think("Two"), say("Done")])
    request = asking(model="openai:gpt-5.5")
    go_on(request, first := await model_client.send(request))
    second = await model_client.send(request)
    second.content.append({"type": "text", "text": "(no reply)"})
    go_on(request, second)
    await model_client.send(request)
    blocks = [block for message in model.requests[2].messages for block in message["content"]]
    carried = [(block["thinking"], block["signature"]) for block in blocks if block["type"] == "thinking"]
    assert carried == [("One", first.content[0]["openai-responses"]["encrypted_content"])]
    assert first.content[1]["openai-responses"]["phase"] == "commentary"


async def test_a_model_that_does_not_reason_gets_no_reasoning_options(model, model_client):
    model.script("", [say("Hi")])
    assert (await model_client.send(asking(model="openai:gpt-4.1", effort="high"))).stop_reason == "end_turn"
    assert model.requests[0].effort is None


@pytest.mark.parametrize("name", ["openai:gpt-5.5", "ollama:qwen3:8b"])
async def test_an_error_before_any_output_is_not_billed(model, model_client, name):
    model.script("", [stream_error()])
    with pytest.raises(Transient) as caught:
        await model_client.send(asking(model=name))
    assert (caught.value.maybe_billed, model.requests[0].usage) == (False, Usage())


@pytest.mark.slow
async def test_the_sdks_own_readers_accept_the_scripted_streams(model):
    import openai

    model.script("", [(think("Hm") + say("Look") + bash("ls")).in_deltas(2)])
    async with openai.AsyncOpenAI() as sdk:
        async with sdk.responses.stream(model="gpt-5.5", input="Hi", reasoning={"summary": "auto"}) as stream:
            response = await stream.get_final_response()
        async with sdk.chat.completions.stream(model="m", messages=[{"role": "user", "content": "Hi"}]) as stream:
            message = (await stream.get_final_completion()).choices[0].message
    assert (response.output_text, response.output[2].arguments) == ("Look", '{"command": "ls"}')
    assert (message.content, message.tool_calls[0].function.arguments) == ("Look", '{"command": "ls"}')


USER = {"role": "user", "content": "Hi"}
CALL = {"id": "c", "type": "function", "function": {"name": "t", "arguments": "{}"}}
CALLED = [USER, {"role": "assistant", "content": None, "tool_calls": [CALL]}]
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL['source']['data']}"}}


def with_schema(**schema):
    return {"tools": [{"type": "function", "name": "t", "parameters": {"type": "object", **schema}}]}


async def test_the_scripted_model_refuses_what_openai_does(model):
    chat, responses = "chat/completions", "responses"
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    cases = [
        (chat, {"max_tokens": 100}, "'max_tokens' is not supported"),
        (chat, {"temperature": 0}, "no sampling options"),
        (chat, {"system": "Be brief."}, "not permitted"),
        (chat, {"tools": []}, "empty list"),
        (chat, {"model": "gpt-4.1", "reasoning_effort": "low"}, "lacks the effort"),
        (chat, {"messages": [*CALLED, USER]}, "tool_result"),
        (chat, {"messages": [*CALLED, {"role": "tool", "tool_call_id": "c", "content": [IMAGE]}]}, "cannot stand"),
        (responses, {"max_output_tokens": 15}, "from 16"),
        (responses, {"model": "gpt-4.1", "reasoning": {"summary": "auto"}}, "no reasoning options"),
        (responses, {"input": [USER, reasoning, USER]}, "needs its encrypted_content"),
        (responses, {"input": [USER, reasoning | {"encrypted_content": "x"}, USER]}, "could not be verified"),
        (responses, {"input": [USER, {"type": "function_call_output", "call_id": "c", "output": ""}]}, "tool_result"),
        (responses, with_schema(), "missing properties"),
        (responses, with_schema(properties={"a": {"type": "array"}}), "missing items"),
        (responses, with_schema(properties={}, anyOf=[]), "at its root"),
    ]
    async with aiohttp.ClientSession(headers={"authorization": "Bearer k"}) as session:
        for path, fields, words in cases:
            body = {"model": "gpt-5.5", "stream": True, "messages" if path == chat else "input": [USER]} | fields
            async with session.post(f"{model.url}/v1/{path}", json=body) as response:
                assert response.status == 400, fields
                assert words in (await response.json())["error"]["message"]
    assert len(model.rejected) == len(cases)
    model.rejected.clear()
