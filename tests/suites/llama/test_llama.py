"""The three wire formats against a server that we did not write. The model is too small to test more."""

import pytest

from landlordd.model.backoff import Backoff, Waiter
from landlordd.model.errors import TooLong, Transient
from landlordd.model.messages import Reply, Usage
from tests.support.models import APIS, PIXEL, asking, go_on, router

WEATHER = {
    "name": "get_weather",
    "description": "The weather in a city",
    "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def providers(url, api):
    return {"local": {"api": api, "base_url": f"{url}/v1", "free": True}}


@pytest.fixture(params=APIS)
async def send(request, llama_url, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client, backoff = router(providers=providers(llama_url, request.param)), Backoff()

    async def send(request):
        # This server sometimes drops a connection that has just carried a stream.
        for _ in range(3):
            try:
                return await client.send(request)
            except Transient as error:
                backoff.failed(error, waiter := Waiter())
                await backoff.wait(waiter)
        return await client.send(request)

    yield send
    await client.aclose()


def conversation_with_an_example():
    request = asking("What is the weather in Rome?", model="local:smollm2", tools=[WEATHER], max_tokens=100)
    call = {"type": "tool_use", "id": "example", "name": "get_weather", "input": {"city": "Rome"}}
    go_on(request, Reply([call], "tool_use", Usage()), "sunny, 25 degrees")
    request.messages.append({"role": "assistant", "content": "It is sunny in Rome, 25 degrees."})
    request.messages.append({"role": "user", "content": "What is the weather in Paris?"})
    return request


async def test_a_tool_is_called_and_its_result_is_used(send):
    request = conversation_with_an_example()
    first = await send(request)
    assert first.stop_reason == "tool_use", first
    assert [(block["name"], block["input"]) for block in first.content] == [("get_weather", {"city": "Paris"})]

    go_on(request, first, "rainy, 11 degrees")
    second = await send(request)
    assert second.stop_reason == "end_turn", second
    assert "11" in second.content[0]["text"]
    assert second.usage.prompt_tokens > first.usage.prompt_tokens
    assert second.usage.cache_read_tokens > 0


async def test_a_cut_reply_comes_with_its_usage(send):
    reply = await send(asking("Tell a long story.", model="local:smollm2", max_tokens=5))
    assert (reply.stop_reason, reply.usage.output_tokens) == ("max_tokens", 5)


async def test_a_prompt_beyond_the_context_is_too_long(send):
    with pytest.raises(TooLong):
        await send(asking("word " * 10_000, model="local:smollm2"))


async def test_an_image_does_not_stop_a_model_that_takes_none(send):
    request = conversation_with_an_example()
    go_on(request, await send(request), [{"type": "text", "text": "rainy, 11 degrees"}, PIXEL])
    assert (await send(request)).usage.output_tokens > 0


def test_a_whole_job_passes_its_checkpoint_with_no_key(idle_daemon, llama_url):
    daemon = idle_daemon
    del daemon.env["ANTHROPIC_API_KEY"], daemon.env["OPENAI_API_KEY"]
    daemon.configure(providers=providers(llama_url, "openai-chat"))
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    checkpoint = {"name": "answer", "description": "The city", "schema": schema, "verify": "true"}
    prompt = "What is the capital of France?"
    job = daemon.job_file({"role": "a", "prompt": prompt, "checkpoints": [checkpoint], "tools_allowed": []})

    assert "local: answered" in daemon.ctl("doctor").stdout
    result = daemon.json("submit", "-f", job, "--model", "local:smollm2", "--max-steps", "4")

    assert (result["status"], result["cost"]["dollars"]) == ("complete", 0)
    assert result["artifacts"]["a"] == {"answer": {"city": "Paris"}}
    assert not daemon.model.requests
