"""The agent loop, on a fake host."""

import json
from itertools import pairwise

import pytest

from landlordd.agent.loop import EVICT_AT_REPEAT, MAX_FAILED_CALLS, WARN_AT_REPEAT, Evicted
from landlordd.agent.tools.tool import TURN_CHARS, ToolResult
from landlordd.model.errors import Denied, Rejected, TooLong
from tests.support.agents import OPENING, FakeHost, calls, says

pytestmark = pytest.mark.fast

DONE = says("Done")
NEARLY_FULL = 80_000


async def eviction_of(host, **options):
    with pytest.raises(Evicted) as caught:
        await host.run(**options)
    assert not host.replies
    return caught.value


async def test_calls_run_in_order_and_their_results_and_the_news_go_back():
    def result(call):
        host.news.append(f"news after {call.name}")
        return ToolResult(f"{call.name} result")

    host = FakeHost(calls("run", "look"), DONE, result=result)
    await host.run()

    assert (host.told(0), host.answer) == ([OPENING.text], "Done")
    assert host.told(1) == ["run result", "look result", "news after run", "news after look"]


async def test_an_unknown_tool_is_an_error_that_names_the_known_ones():
    host = FakeHost(calls("fly"), DONE)
    await host.run()

    (result,) = host.requests[1].messages[-1]["content"]
    assert (host.used, result["is_error"]) == ([], True)
    assert all(name in result["content"] for name in ("fly", "look", "run"))


async def test_the_results_of_a_turn_share_one_cap_and_none_is_blank():
    texts = iter([" ", "a" * 200_000, "b" * 200_000])
    host = FakeHost(calls("run", "run", "run"), DONE, result=lambda _: ToolResult(next(texts)))
    await host.run()

    blank, first, second = host.told(1)
    assert blank.strip()
    assert all(0.49 * TURN_CHARS < len(text) < 0.51 * TURN_CHARS for text in (first, second))


async def test_a_results_effect_runs_in_the_transaction_that_stores_it():
    seen = []

    def effect():
        seen.append((host.in_transaction, host.entries[-1][0]))

    host = FakeHost(calls("run"), DONE, result=lambda _: ToolResult("ok", effect=effect))
    await host.run()

    assert seen == [(True, "result")]


async def test_after_a_crash_at_any_entry_no_reply_is_bought_again_and_only_a_repeatable_call_runs_twice():
    replies = [calls("run", "look"), calls("look", "run"), DONE]
    runs, looks = (
        [block["id"] for reply in replies for block in reply.content if block.get("name") == name]
        for name in ("run", "look")
    )
    whole = FakeHost(*replies)
    await whole.run()

    for count in range(len(whole.entries) + 1):
        kept = whole.entries[:count]
        started, ended = ([data["id"] for kind, data in kept if kind == each] for each in ("call", "result"))
        resumed = FakeHost(*replies[sum(kind == "reply" for kind, _ in kept) :], entries=kept)
        await resumed.run()

        assert resumed.answer == "Done"
        assert set(resumed.used) == (set(runs) - set(started)) | (set(looks) - set(ended))
        errors = [data["id"] for kind, data in resumed.entries if kind == "result" and data["is_error"]]
        assert errors == [call for call in runs if call in started and call not in ended]


async def test_max_steps_evicts():
    evicted = await eviction_of(FakeHost(calls("run", n=1), calls("run", n=2)), max_steps=2)

    assert ("max_steps of 2" in str(evicted), evicted.final) == (True, False)


async def test_repeats_bring_one_warning_and_then_an_eviction():
    host = FakeHost(*(calls("run") for _ in range(EVICT_AT_REPEAT)))

    assert "repeated" in str(await eviction_of(host))
    assert [index for index in range(EVICT_AT_REPEAT) if len(host.told(index)) > 1] == [WARN_AT_REPEAT]


async def test_another_call_starts_the_count_of_repeats_again():
    host = FakeHost(*(calls("run", n=n) for n in (1, 2) for _ in range(EVICT_AT_REPEAT - 1)), DONE)
    await host.run()

    assert [data["kind"] for kind, data in host.entries if kind == "note"] == ["warning"] * 2


async def test_a_paused_turn_goes_on():
    host = FakeHost(says("Half", "pause_turn"), DONE)
    await host.run()

    assert (host.answer, len(host.requests[1].messages)) == ("Done", 3)


async def test_a_cut_reply_is_not_run_and_gets_more_tokens_until_there_are_no_more_to_give():
    cut = calls("run", stop_reason="max_tokens")
    host = FakeHost(cut, cut, DONE)
    await host.run()

    assert host.used == []
    assert [request.max_tokens for request in host.requests] == [16_000, 32_000, 32_000]
    assert [len(host.told(index)) for index in range(3)] == [1, 1, 2]


async def test_whole_calls_that_come_with_end_turn_are_run():
    host = FakeHost(calls("run", "look", stop_reason="end_turn"), DONE)
    await host.run()

    assert (len(host.used), host.answer) == (2, "Done")


@pytest.mark.parametrize("stop_reason", ["stop_sequence", "a_reason_of_the_future"])
async def test_calls_under_another_stop_reason_are_not_run_and_the_model_is_told(stop_reason):
    host = FakeHost(calls("run", stop_reason=stop_reason), DONE)
    await host.run()

    assert host.used == []
    assert stop_reason in host.told(1)[-1]


@pytest.mark.parametrize(
    ("replies", "words", "final"),
    [
        ([says("", "refusal", "cyber")], "refused (cyber)", False),
        ([says("cut", "max_tokens")] * MAX_FAILED_CALLS, "max_tokens", False),
        ([says("odd", "a_reason_of_the_future")] * MAX_FAILED_CALLS, "a_reason_of_the_future", False),
        ([Rejected("odd block")] * 3, "odd block", True),
        ([TooLong("too long")], "too long", True),
    ],
    ids=["refusal", "cut", "unknown", "rejected", "the task alone is too long"],
)
async def test_failed_calls_end_in_an_eviction_that_says_whether_to_retry(replies, words, final):
    evicted = await eviction_of(FakeHost(*replies))

    assert (words in str(evicted), evicted.final) == (True, final)


async def test_a_good_reply_starts_the_count_of_failed_calls_again():
    failures = [says("cut", "max_tokens")] * (MAX_FAILED_CALLS - 1)
    host = FakeHost(*failures, calls("run"), *failures, DONE)
    await host.run()

    assert host.answer == "Done"


async def test_a_rejected_conversation_goes_on_from_a_digest_with_no_model_call():
    host = FakeHost(calls("look", path="manual.md"), Rejected("odd block"), DONE)
    await host.run()

    assert len(host.requests[2].messages) == 1
    assert all(part in host.told(2)[0] for part in (OPENING.text, "manual.md", "odd block"))


async def test_an_error_that_the_loop_cannot_fix_is_left_to_the_engine():
    host = FakeHost(Denied("no credit"))

    with pytest.raises(Denied):
        await host.run()
    assert [kind for kind, _ in host.entries] == ["opening"]


async def test_near_the_limit_the_model_writes_a_summary_and_a_new_conversation_opens_with_it():
    host = FakeHost(calls("look", tokens=NEARLY_FULL), says("The key is under the mat."), DONE)
    await host.run()

    assert host.requests[1].messages[:1] == host.requests[0].messages
    assert "summary" in host.told(1)[-1]
    assert (len(host.requests[2].messages), host.requests[2].tools, host.answer) == (1, OPENING.tools, "Done")
    assert all(part in host.told(2)[0] for part in (OPENING.text, "The key is under the mat."))


async def test_a_call_in_place_of_the_summary_is_not_run_and_the_history_stands_in():
    host = FakeHost(calls("look", path="manual.md", tokens=NEARLY_FULL), calls("run"), DONE)
    await host.run()

    assert len(host.used) == 1
    assert "manual.md" in host.told(2)[0]


@pytest.mark.parametrize("overflow", [TooLong("too long"), says("cut", "model_context_window_exceeded")])
async def test_a_prompt_that_is_too_long_is_halved_until_it_can_be_summarized(overflow):
    long = ToolResult("x" * 20_000)
    host = FakeHost(calls("look"), overflow, overflow, says("A summary"), DONE, result=lambda _: long)
    await host.run()

    sizes = [len(json.dumps(request.messages)) for request in host.requests[1:4]]
    assert all(later < 0.6 * earlier for earlier, later in pairwise(sizes))
    assert [bool(request.tools) for request in host.requests] == [True, True, False, False, True]
    assert "A summary" in host.told(4)[0]
