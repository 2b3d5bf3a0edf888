"""Calls through the gateway of a real job: what clients get, and what is booked."""

import asyncio
import json

import anthropic
import openai
import pytest

from landlordd.engine.gateway import PLACEHOLDER_KEY, HttpResponse, http, metering, server
from landlordd.engine.gateway.responses import ResponsesCollector
from landlordd.testing import Hold, bash, cut_stream, http_error, say, stream_error
from tests.support.engines import until
from tests.support.gateways import GPT, PATHS, SONNET, asking, on_the_wire, open_gateway

pytestmark = [pytest.mark.fast, pytest.mark.slow]

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
every_api = pytest.mark.parametrize("api", PATHS)


async def talk_messages(url, stream):
    async with anthropic.AsyncAnthropic(base_url=url, api_key=PLACEHOLDER_KEY) as sdk:
        request = asking("messages", tools=[{"name": "bash", "input_schema": SCHEMA}])

        async def ask():
            if not stream:
                return await sdk.messages.create(**request)
            async with sdk.messages.stream(**request) as events:
                return await events.get_final_message()

        first = await ask()
        result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": "a.txt"}
        request["messages"] += [first.to_param(), {"role": "user", "content": [result]}]
        return first.content[-1].input, (await ask()).content[-1].text


async def talk_chat(url, stream):
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=PLACEHOLDER_KEY) as sdk:
        request = asking("chat", tools=[{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}])
        first = (await sdk.chat.completions.create(**request)).choices[0].message
        result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "a.txt"}
        request["messages"] += [first.model_dump(), result]
        second = await sdk.chat.completions.create(**request, stream=stream)
        if stream:
            said = "".join([chunk.choices[0].delta.content or "" async for chunk in second])
        else:
            said = second.choices[0].message.content
        return json.loads(first.tool_calls[0].function.arguments), said


async def talk_responses(url, stream):
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=PLACEHOLDER_KEY) as sdk:
        request = asking("responses", tools=[{"type": "function", "name": "bash", "parameters": SCHEMA}])

        async def ask():
            reply = await sdk.responses.create(**request, stream=stream)
            return [event async for event in reply][-1].response if stream else reply

        first = (await ask()).output
        result = {"type": "function_call_output", "call_id": first[-1].call_id, "output": "a.txt"}
        request["input"] += [*(item.model_dump() for item in first), result]
        return json.loads(first[-1].arguments), (await ask()).output_text


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("talk", [talk_messages, talk_chat, talk_responses])
async def test_the_vendors_sdks_finish_a_tool_round_trip_that_is_booked_and_recorded(rig, model, talk, stream):
    model.script("Hello", [bash("ls").in_deltas(3), say("One file.").in_deltas(3)])

    async with open_gateway(rig) as opened:
        assert await talk(opened.url, stream) == ({"command": "ls"}, "One file.")

    cost, (first, second) = opened.result.cost, opened.exchanges
    assert (cost.steps, cost.dollars, cost.unconfirmed_dollars) == (2, pytest.approx(model.dollars()), 0)
    assert (first.is_first, first.text, first.reply.content[-1]["input"]) == (True, "Hello", {"command": "ls"})
    assert [(result.tool, result.text) for result in second.results] == [("bash", "a.txt")]
    assert [kind for kind, _ in second.entries()] == ["result", "reply"]
    assert {request.key for request in model.requests} == {"scripted"}


@every_api
async def test_the_output_is_lowered_to_what_the_budget_allows_and_the_job_stops_at_its_cap(rig, model, api):
    model.script("Hello", lambda request: say("Long.").usage(output_tokens=request.max_tokens))
    limit = {"messages": {"max_tokens": 10**9}}.get(api, {})

    async with open_gateway(rig, budget={"max_dollars": 0.5}) as opened:
        calls = [asyncio.create_task(opened.post(api, asking(api, **limit))) for _ in range(12)]
        await opened.ended
        await asyncio.gather(*calls, return_exceptions=True)

    assert (opened.result.status, opened.result.reason_code) == ("partial", "budget")
    assert 0.4 < model.dollars() <= 0.5
    assert opened.result.cost.dollars == pytest.approx(model.dollars())


@pytest.mark.parametrize("terms", [{"max_steps": 3}, {"max_dollars": 0.055}])
async def test_calls_at_once_stay_within_the_contract_and_the_tenant_is_evicted(rig, model, terms):
    model.script("Hello", lambda request: say("Long.").usage(output_tokens=1500))

    async with open_gateway(rig, terms=terms) as opened:
        request = asking("messages", max_tokens=1500)
        answers = await asyncio.gather(*(opened.post("messages", request) for _ in range(8)))

    assert sorted(answer.status_code for answer in answers) == [200] * 3 + [402] * 5
    assert (len(model.requests), model.dollars() <= 0.055) == (3, True)
    assert next(iter(terms)) in opened.result.reason


@every_api
async def test_a_call_whose_client_leaves_is_booked_at_its_true_cost(rig, model, api):
    model.script("Hello", [say("word " * 500).in_deltas(5).held(hold := Hold())])

    async with open_gateway(rig) as opened:
        _, writer = await opened.connect()
        writer.write(on_the_wire(api, asking(api, stream=True)))
        await hold.reached()
        writer.transport.abort()
        hold.release()

    assert (opened.result.cost.dollars, opened.result.cost.unconfirmed_dollars) == (pytest.approx(model.dollars()), 0)


async def test_a_client_that_stops_reading_is_dropped_and_the_transcript_keeps_only_a_start(rig, model, monkeypatch):
    monkeypatch.setattr(http, "STALL_SECONDS", 0.1)
    model.script("Hello", [say("x" * 20_000_000).in_deltas(20_000).usage(output_tokens=900)])

    async with open_gateway(rig) as opened:
        _, writer = await opened.connect()
        writer.write(on_the_wire("messages", asking("messages", stream=True)))
        await until(lambda: opened.exchanges)
        writer.close()

    assert opened.result.cost.output_tokens == 900
    assert 1000 < len(json.dumps(list(opened.exchanges[0].entries()))) < 40_000


async def test_a_long_text_that_the_last_events_repeat_is_not_held_and_arrives_whole(rig, model, monkeypatch):
    text, sizes, add = 'a "café" \\ \N{ROCKET}\n' * 50_000, [], ResponsesCollector.add
    monkeypatch.setattr(ResponsesCollector, "add", lambda self, one: (sizes.append(len(str(one))), add(self, one)))
    model.script("Hello", [say(text).in_deltas(20_000).usage(output_tokens=900)])

    async with open_gateway(rig) as opened:
        answer = await opened.post("responses", asking("responses", stream=True))

    events = [json.loads(line[6:]) for line in answer.text.split("\n") if line.startswith("data: ")]
    assert events[-2]["item"]["content"][0]["text"] == text
    assert events[-1]["response"]["output"][-1]["content"][0]["text"] == text
    assert (max(sizes) < 100_000, opened.result.cost.output_tokens) == (True, 900)


@every_api
async def test_an_overload_is_waited_out_and_a_broken_stream_ends_in_an_error_event(rig, model, api):
    overloads = [http_error(529, "org-Secret12345"), http_error(429, "org-Secret12345", retry_after=0.01)]
    model.script("Hello", [overloads[api == "chat"], say("Half") + stream_error(message="org-Secret12345"), say("Hi")])

    async with open_gateway(rig) as opened:
        broken = await opened.post(api, asking(api, stream=True))

    assert (broken.status_code, len(model.requests)) == (200, 2)
    assert ["Half" in broken.text, "try again" in broken.text, "Secret" in broken.text] == [True, True, False]
    assert opened.result.cost.steps == 0
    assert opened.result.cost.dollars == pytest.approx(model.dollars(), rel=0.5)  # The API gave no counts.


async def test_a_lost_connection_stays_set_aside_and_a_client_that_does_not_stream_never_sees_it(rig, model):
    model.script("Hello", [say("Half") + cut_stream(), say("Whole")])

    async with open_gateway(rig) as opened:
        answer = await opened.post("messages", asking("messages"))

    cost = opened.result.cost
    assert answer.json()["content"][-1] == {"type": "text", "text": "Whole"}
    assert cost.dollars < model.dollars() <= cost.dollars + cost.unconfirmed_dollars


@every_api
async def test_a_providers_error_keeps_its_cause_and_loses_the_key_and_the_account(rig, model, monkeypatch, api):
    key = "key-0123456789-of-the-daemon"
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, key)
    model.script("Hello", [http_error(400, f"bad tool for {key} in org-Abcdef123456"), say("Hi")])

    async with open_gateway(rig) as opened:
        answer = await opened.post(api, asking(api))

    assert answer.status_code == 400
    assert "bad tool for [the key] in [hidden]" in answer.json()["error"]["message"]
    assert set(answer.headers) == {"content-type", "content-length", "connection"}
    assert (opened.result.cost.dollars, opened.result.cost.unconfirmed_dollars) == (0, 0)


@pytest.mark.parametrize(
    "error", [http_error(401, "over the spend limit"), http_error(400, "Your credit balance is too low")]
)
async def test_a_fault_of_the_account_stops_the_job_as_it_does_for_landlords_own_agent(rig, model, error):
    model.script("Hello", [error, say("Hi")])

    async with open_gateway(rig) as opened:
        request = asking("messages", system="Mind the spend limit.")
        await asyncio.gather(opened.post("messages", request), opened.ended, return_exceptions=True)

    assert (opened.result.status, opened.result.reason_code) == ("failed", "model")


@every_api
async def test_an_error_that_quotes_the_clients_words_is_not_taken_for_a_fault_of_the_account(rig, model, api):
    quotes = ["spend_limit", "account was disabled", "data retention", "anthropic-workspace-id", "on-demand throughput"]
    for number, quote in enumerate(quotes):
        model.script(f"<{number}>", [http_error(400, f"no tool is named {quote}"), say("Hi")])

    async with open_gateway(rig) as opened:
        for number, quote in enumerate(quotes):
            answer = await opened.post(api, asking(api, f"<{number}> {quote}"))
            assert (answer.status_code, f"no tool is named {quote}" in answer.text) == (400, True)

    assert opened.result.status == "complete"


async def test_a_silent_model_is_covered_by_pings(rig, model, monkeypatch):
    monkeypatch.setattr(metering, "KEEP_ALIVE_SECONDS", 0.02)
    model.script("Hello", [say("Hi").held(hold := Hold())])

    async with open_gateway(rig) as opened:
        reader, writer = await opened.connect()
        writer.write(on_the_wire("messages", asking("messages", stream=True)))
        await reader.readuntil(b"event: ping")
        hold.release()
        assert b"message_stop" in await reader.read()
        writer.close()


async def test_a_call_past_the_limit_is_refused_at_once_and_the_drivers_route_still_answers(rig, model):
    model.script("Hello", lambda request: say("Hi").held(hold))
    hold = Hold()

    async def echo(request):
        return HttpResponse(201, request.method.encode() + request.body)

    async with open_gateway(rig, routes={"/mcp": echo}) as opened:
        calls = [asyncio.create_task(opened.post("messages", asking("messages"))) for _ in range(server.MAX_CALLS)]
        await hold.reached(server.MAX_CALLS)
        refused, routed = await opened.post("messages", asking("messages")), await opened.post("/mcp?a=b", b" it")
        hold.release()
        assert {answer.status_code for answer in await asyncio.gather(*calls)} == {200}

    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert (routed.status_code, routed.text) == (201, "POST it")


async def test_what_is_refused_or_only_counted_never_reaches_the_provider(rig, model):
    model.keeps_arrivals, hello = True, asking("messages")
    refusals = {
        on_the_wire("/v1/messages/batches", hello): (404, "route"),
        on_the_wire("/v1/messages/../files", hello): (404, "route"),
        on_the_wire("messages", hello).replace(b"POST", b"GET"): (405, "only POST"),
        on_the_wire("messages", hello | {"model": "claude-fable-5-1"}): (403, f"names only {SONNET}"),
        on_the_wire("messages", hello | {"model": GPT}): (400, "does not speak the Messages API"),
        on_the_wire("chat", asking("chat", model=SONNET)): (400, "does not speak Chat Completions"),
        on_the_wire("messages", hello, "content-encoding: gzip"): (415, "compressed"),
        on_the_wire("messages", hello, "x: " + "x" * 100_000): (431, "32 KiB"),
        on_the_wire("messages", b" " * (http.MAX_BODY_BYTES + 1)): (413, "16 MiB"),
        b"\x16\x03\x01 nonsense\r\n\r\n": (400, "not valid HTTP"),
        on_the_wire("/v1/messages/count_tokens", hello): (200, "input_tokens"),
    }

    async with open_gateway(rig) as opened:
        before = len(model.arrivals)
        for request, (status, cause) in refusals.items():
            reader, writer = await opened.connect()
            writer.write(request)
            answer = (await reader.read()).decode()
            writer.close()
            assert (int(answer[9:12]), cause in answer) == (status, True), answer

    assert model.arrivals[before:] == []


async def test_the_provider_gets_only_the_checked_request_with_the_daemons_key(rig, model):
    model.script("Hello", [say("Hi")])
    model.keeps_arrivals = True
    body = b'{"model": "claude-fable-5-1", "tools": [{"type": "web_search_20250305"}], "tools": [], '
    body += json.dumps(asking("messages", metadata={"user_id": "someone"}))[1:].encode()
    headers = {"x-api-key": "mine", "anthropic-workspace-id": "other", "anthropic-beta": "effort-2025-11-24"}

    async with open_gateway(rig) as opened:
        await opened.post("/v1/messages?beta=true", body, headers)

    arrival = model.arrivals[-1]
    assert json.loads(arrival.body, object_pairs_hook=sorted) == json.loads(
        json.dumps(asking("messages", tools=[], stream=True)), object_pairs_hook=sorted
    )
    assert (arrival.path, arrival.headers["anthropic-beta"]) == ("/v1/messages", "effort-2025-11-24")
    assert not {"mine", "other"} & set(arrival.headers.values())


@pytest.mark.docker
async def test_a_container_with_no_network_reaches_the_gateway_and_so_does_its_replacement(rig, model):
    model.script("Hello", lambda request: say("Through."))
    program = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1], sys.argv[2].encode()).read())"

    async with open_gateway(rig, network="none") as opened:
        for _ in range(2):
            sandbox = await opened.attempt.sandbox()
            url = await opened.gateway.url_in(sandbox)
            command = f"python3 -c '{program}' {url}/v1/messages '{json.dumps(asking('messages'))}'"
            assert "Through." in (await sandbox.run(command, timeout=60)).output
            await opened.attempt.workspace.container.close()

    assert opened.result.cost.steps == 2
