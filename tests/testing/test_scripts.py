import asyncio

import anthropic
import pytest

from landlordd.model.errors import Rejected, Transient
from landlordd.model.messages import Usage
from landlordd.spec.contract import Contract
from landlordd.testing import (
    Hold,
    ScriptedModel,
    ToolResult,
    bash,
    claim,
    cut_stream,
    http_error,
    offered,
    output,
    plan,
    say,
    verdict,
)
from tests.support.models import OPUS, asking, go_on


@pytest.fixture
def said(model_client):
    async def said(request):
        reply = await model_client.send(request)
        go_on(request, reply)
        return reply.content[-1]["text"]

    return said


def test_the_sdks_own_accumulator_reads_the_stream(model):
    calls = claim("tests pass", []) + output({"a": 1}) + plan(Contract(role="r", objective="o")) + verdict(True, "Y")
    model.script("", [(say("Héllo") + calls).in_deltas(2).usage(input_tokens=5, output_tokens=6)])
    fields = {"model": OPUS, "max_tokens": 100, "messages": asking().messages}
    with anthropic.Anthropic() as sdk, sdk.messages.stream(**fields) as stream:
        message = stream.get_final_message()
    thought, text, *uses = message.content
    assert (thought.type, text.text, message.stop_reason) == ("thinking", "Héllo", "tool_use")
    assert {use.name: use.input for use in uses} == {
        "emit_checkpoint__tests_pass": {"result": []},
        "structured_output": {"a": 1},
        "emit_plan": {"contracts": [{"role": "r", "objective": "o"}]},
        "emit_verdict": {"passed": True, "reason": "Y"},
    }
    assert (message.usage.input_tokens, message.usage.output_tokens) == (5, 6)


async def test_the_closest_script_is_chosen(model, said):
    model.script(offered("emit_plan"), [say("planner")])
    model.script("task 10", [say("ten")])
    model.script("task 1", [say("replaced")])
    model.script("task 1", [say("one")])
    model.script("", [say("any")])
    assert [await said(asking(text)) for text in ("do task 1", "do task 10", "other")] == ["one", "ten", "any"]
    assert await said(asking("task 10", tools=[{"name": "emit_plan", "input_schema": {"type": "object"}}])) == "planner"
    assert len(model.requests_for("task 10")) == 2


async def test_a_request_sent_again_gets_the_same_reply_and_a_fault_comes_once(model, model_client, said):
    model.script("", [say("first"), http_error(529), say("cut").stop("max_tokens").once(), say("second")])
    request = asking()
    await model_client.send(request)
    assert await said(request) == "first"
    with pytest.raises(Transient):
        await model_client.send(request)
    assert (await model_client.send(request)).stop_reason == "max_tokens"
    await model_client.send(request)
    assert await said(request) == "second"
    assert [(one.turn, one.attempt) for one in model.requests] == [(0, 1)] * 2 + [(1, 1)] * 4
    assert [one.status for one in model.requests] == [200, 200, 529, 200, 200, 200]


async def test_later_attempts_have_scripts_of_their_own(model, said):
    model.script("task", [say("a")], [say("b1"), say("b2")], [say("c")])
    assert await said(asking("task")) == "a"
    second = asking("task, again")
    assert [await said(second), await said(second)] == ["b1", "b2"]
    assert [await said(asking("task, again")), await said(asking("task, once more"))] == ["c", "c"]
    assert [one.attempt for one in model.requests] == [1, 2, 2, 3, 4]


async def test_a_function_sees_the_request(model, model_client, said):
    model.script("", [bash("ls"), lambda request: say(f"saw {request.results[0].text}")])
    request = asking("List")
    go_on(request, await model_client.send(request), "a.txt")
    request.messages.append({"role": "user", "content": "A note"})
    assert await said(request) == "saw a.txt"
    last = model.requests[-1]
    assert (last.first_message, last.last_message, last.system) == ("List", "A note", "Be brief.")
    assert last.results == [ToolResult("bash", "a.txt", is_error=False)]


@pytest.mark.parametrize(
    ("when", "replies", "words"),
    [
        ("other", [say("Hi")], "no script fits"),
        ("", [], "only 0 replies"),
        ("", lambda _: 1 / 0, "ZeroDivisionError"),
        ("", lambda _: "Hi", "no answer"),
    ],
)
async def test_a_request_with_no_answer_fails_loudly(model, model_client, when, replies, words):
    model.script(when, replies)
    with pytest.raises(Rejected, match="unscripted"):
        await model_client.send(asking())
    with pytest.raises(AssertionError, match=f"(?s){words}.*first message: Hello"):
        model.check()
    model.unscripted.clear()


def test_leaving_reports_what_went_wrong_and_waits_for_no_hold():
    hold = Hold()

    def converse():
        with ScriptedModel() as model, anthropic.Anthropic(api_key="k", base_url=model.url) as sdk:
            model.script("", [say("Hi").held(hold)])
            fields = {"model": OPUS, "max_tokens": 9, "stream": True}
            left_open = sdk.messages.create(messages=asking().messages, **fields)
            hold.wait()
            with pytest.raises(anthropic.BadRequestError):
                sdk.messages.create(messages=[], **fields)
            assert not left_open.response.is_closed

    with pytest.raises(AssertionError, match="invalid request"):
        converse()


async def test_the_bill_counts_replies_that_nobody_read_and_never_passes_max_tokens(model, model_client):
    hold = Hold()
    greedy = say("Hi").usage(input_tokens=1000, output_tokens=10**9)
    model.script("", [http_error(500), greedy + cut_stream(), greedy.held(hold)])
    for _ in range(2):
        with pytest.raises(Transient):
            await model_client.send(asking(max_tokens=100))
    abandoned = asyncio.create_task(model_client.send(asking(max_tokens=100)))
    await hold.reached()
    abandoned.cancel()
    while model.in_flight:
        await asyncio.sleep(0.01)
    hold.release()
    assert (await model_client.send(asking(max_tokens=100))).stop_reason == "end_turn"
    assert model.bill == {OPUS: Usage(3000, 300)}
    assert model.dollars() == pytest.approx(3000 * 4e-6 + 300 * 20e-6)


@pytest.mark.parametrize(("seconds", "is_read"), [(300, True), (0, False)])
async def test_the_cache_drops_a_prompt_after_its_time(model, model_client, seconds, is_read):
    model.cache_seconds = seconds
    model.script("", lambda _: say("Hi"))
    replies = [await model_client.send(asking("word " * 1000)) for _ in range(2)]
    assert [reply.usage.cache_read_tokens > 0 for reply in replies] == [False, is_read]


@pytest.mark.parametrize(("blocks", "is_read"), [(19, True), (21, False)])
def test_the_cache_looks_back_20_blocks_and_skips_short_prompts(model, blocks, is_read):
    model.script("", lambda _: say("Hi"))
    long, short = ({"type": "text", "text": text} for text in ("word " * 1000, "word"))
    with anthropic.Anthropic() as sdk:
        for content in ([short], [long], [long] + [short] * blocks):
            fields = {"model": OPUS, "max_tokens": 9, "cache_control": {"type": "ephemeral"}}
            with sdk.messages.stream(messages=[{"role": "user", "content": content}], **fields) as stream:
                stream.until_done()
    too_short, first, second = (request.usage for request in model.requests)
    assert too_short.input_tokens == too_short.prompt_tokens
    assert first.cache_write_tokens == first.prompt_tokens
    assert second.cache_read_tokens == (first.prompt_tokens if is_read else 0)
