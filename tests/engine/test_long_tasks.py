"""Summing a conversation up to save money, and what a tenant is told of its budget."""

import time
from itertools import count
from types import SimpleNamespace

import pytest

from landlordd.agent import compaction
from landlordd.agent.prompts.notes import ASK_FOR_SUMMARY_TO_SAVE
from landlordd.model.messages import Usage
from landlordd.model.prices import Prices
from landlordd.spec.settings import Price
from landlordd.testing import Hold, call, claim, say
from tests.support.engines import contract

pytestmark = [pytest.mark.fast, pytest.mark.slow]

OPUS = Prices({}).of("claude-opus-5-5")


def bare(role="a", **fields):
    return contract(role, tools_allowed=[], **fields)


def growing(steps, growth=2000, opening=3000):
    return [Usage(cache_read_tokens=opening + step * growth) for step in range(steps)]


def first_summary(pricing, steps_left=1000, **sizes):
    usages = growing(400, **sizes)
    return next((n for n in range(400) if compaction.saves_money(usages[:n], pricing, steps_left)), None)


def priced(**price):
    return Prices({"m": Price(**price)}).of("m")


@pytest.mark.parametrize("model", ["claude-opus-5-5", "claude-opus-4-7", "claude-fable-5-1"])
@pytest.mark.parametrize("growth", [1000, 2000, 5000])
def test_the_summary_comes_where_the_mean_step_is_cheapest(model, growth):
    pricing, fresh = Prices({}).of(model), 3000 + compaction.SUMMARY_TOKENS + compaction.REREAD_TOKENS

    def mean_step(limit):
        sizes = range(fresh, limit, growth)
        again = Usage(0, compaction.SUMMARY_TOKENS, cache_read_tokens=limit, cache_write_tokens=fresh)
        steps = [Usage(cache_read_tokens=size, cache_write_tokens=growth) for size in sizes]
        return sum(map(pricing.cost, [again, *steps])) / len(steps)

    chosen = 3000 + first_summary(pricing, growth=growth) * growth

    assert mean_step(chosen) < 1.02 * min(map(mean_step, range(40_000, 700_000, 5000)))


def test_no_summary_is_made_where_it_would_save_little_or_nothing():
    assert first_summary(OPUS, growth=100) is None
    assert first_summary(OPUS, growth=100, opening=200_000) is None
    assert first_summary(OPUS, steps_left=1) is None
    assert first_summary(priced(input=0, output=0)) is None
    assert first_summary(OPUS, growth=40_000) == compaction.MIN_REPLIES
    assert first_summary(priced(input=4, output=20)) < first_summary(OPUS)


def long_step(turn):
    return call("ponder", turn=turn, text="word " * 4000)


@pytest.mark.parametrize("as_list", [True, False])
async def test_a_script_that_knows_nothing_of_summaries_goes_on_through_one_and_a_restart(rig, model, as_list):
    hold = Hold()
    replies = [*map(long_step, range(29)), claim("done").held(hold)]
    model.script("<a>", replies if as_list else lambda request: replies[request.turn], [say("A second attempt")])

    job = await rig.submit(bare(max_steps=40))
    await hold.reached()
    await rig.close()
    hold.release()
    await rig.open()
    result = await rig.engine.wait(job)

    assert (result.status, result.cost.steps, len(model.restarts)) == ("complete", 30, 1)
    assert [(request.turn, request.attempt) for request in model.requests] == [(n, 1) for n in [*range(30), 29]]
    assert model.requests[-1].prompt.tokens < max(request.prompt.tokens for request in model.requests) / 2


async def test_a_function_can_write_the_summary_which_is_paid_for_and_is_no_step(rig, model):
    steps = count()

    def answer(request):
        if "Write a summary" in request.last_message:
            return say("The key is under the mat.")
        return claim("done") if "under the mat" in request.first_message else long_step(next(steps))

    model.script("<a>", answer)

    result = await rig.run(bare())

    assert (result.status, result.cost.steps, model.restarts) == ("complete", len(model.requests) - 1, [])
    assert result.cost.dollars == pytest.approx(model.dollars())


async def test_a_function_whose_last_words_fall_on_the_turn_of_a_summary_ends_with_them(rig, model):
    steps = count()

    def answer(request):
        assert all(result.is_error for result in request.results)
        is_due = request.prompt.block.get("text") == ASK_FOR_SUMMARY_TO_SAVE
        return say("The answer is 42.") if is_due else long_step(next(steps))

    model.script("<a>", answer)

    result = await rig.run({"role": "a", "prompt": "<a>", "tools_allowed": [], "max_steps": 40, "max_retries": 0})

    assert (result.status, result.tenants["a"].output, len(model.restarts)) == ("complete", "The answer is 42.", 1)


def dear_step(request):
    return call("ponder", turn=request.turn).usage(output_tokens=2000)


def told(requests, words):
    return [request.turn for request in requests if words in request.last_message]


@pytest.mark.parametrize(
    ("budget", "own"),
    [
        ({"max_dollars": 1}, {}),
        ({"max_steps": 20}, {}),
        ({"max_tokens": 70_000}, {}),
        ({}, {"max_dollars": 1}),
        ({}, {"max_steps": 20}),
    ],
)
async def test_a_tenant_is_told_once_and_in_time_that_a_cap_is_near(rig, model, budget, own):
    model.script("<a>", dear_step)

    await rig.run(bare(max_retries=0, **own), budget=budget)

    [turn] = told(model.requests, "budget is running low")
    assert 6 <= len(model.requests) - turn <= 10


async def test_a_tenant_is_told_in_time_that_max_minutes_is_near(rig, model, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 60 * len(model.requests))
    monkeypatch.setattr("landlordd.engine.budget.ledger.time", clock)
    monkeypatch.setattr("landlordd.engine.tenant.drivers.time", clock)
    model.script("<a>", lambda request: claim("done") if "running low" in request.last_message else dear_step(request))

    result = await rig.run(bare(), budget={"max_minutes": 20})

    assert result.status == "complete"
    assert 10 <= told(model.requests, "running low")[0] <= 13


async def test_the_opening_gives_the_money_left_and_a_tenant_that_hands_in_completes(rig, model):
    model.script("<a>", lambda request: claim("done") if "running low" in request.last_message else dear_step(request))
    model.script("<b>", [claim("done")])

    result = await rig.run(bare(), bare("b", depends_on=["a"], max_dollars=0.1), budget={"max_dollars": 1})

    assert result.status == "complete"
    assert "About $1.00 is left" in model.requests[0].system
    assert "About $0.10 is left" in model.requests[-1].system


async def test_the_warning_is_taken_back_when_the_cap_is_raised(rig, model):
    model.script(
        "<a>", lambda request: claim("done") if "no longer low" in request.last_message else dear_step(request)
    )
    result = await rig.run(bare(), budget={"max_dollars": 0.5})
    assert (result.reason_code, len(told(model.requests, "running low"))) == ("budget", 1)

    assert (await rig.resume(result.id, budget={"max_dollars": 5})).status == "complete"
