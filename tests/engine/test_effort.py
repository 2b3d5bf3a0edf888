"""Each attempt's model and effort, and the output room and cached prompt of each turn."""

import pytest

from landlordd.engine.budget import cache_warmer
from landlordd.engine.budget.cache_warmer import refreshes_worth_making
from landlordd.model.messages import Usage
from landlordd.model.prices import Prices
from landlordd.spec.settings import Price
from landlordd.testing import Hold, bash, call, claim, offered, plan, refuse, say, think
from tests.support.engines import contract, until

pytestmark = [pytest.mark.fast, pytest.mark.slow]

OPUS, SONNET = "claude-opus-5-5", "claude-sonnet-5-5"


def bare(role="a", **fields):
    return contract(role, tools_allowed=[], **fields)


async def test_a_contracts_effort_overrides_its_types_and_that_the_jobs_and_the_last_of_a_list_repeats(rig, model):
    model.script("<", [claim("done")])
    model.script("<list>", [refuse()], [refuse()], [claim("done")])
    contracts = [
        bare("list", effort=["low", "max"], agent_type="careful"),
        bare("type", agent_type="careful"),
        bare("job"),
        bare("old", model="claude-haiku-4-5"),
    ]

    types = {"careful": {"effort": "high"}}
    result = await rig.run(*contracts, effort="medium", agent_types=types, budget={"max_dollars": 100})

    efforts = {role: [request.effort for request in model.requests_for(f"<{role}>")] for role in result.tenants}
    assert efforts == {"list": ["low", "max", "max"], "type": ["high"], "job": ["medium"], "old": [None]}
    assert [request.max_tokens for request in model.requests_for("<list>")][1:] == [128_000] * 2


async def test_a_planner_and_a_workflow_can_give_an_effort_and_none_is_sent_unasked(rig, model):
    model.script(offered("emit_plan"), [plan(bare("planned", effort="low"))])
    model.script("<planned>", [claim("done")])
    model.script("<agent>", [say("Hi")])
    script = "async def run(wf): return await wf.agent('<agent>', effort=['xhigh'])"

    await rig.run(goal="A goal")
    await rig.run(how={"workflow": {"script": script}})

    assert [request.effort for request in model.requests] == [None, "low", "xhigh"]


async def test_an_unknown_effort_is_refused_with_the_known_ones(rig):
    with pytest.raises(ValueError, match="'xhigh' or 'max'"):
        await rig.submit(bare(effort="hard"))


async def test_the_transcript_has_the_models_thinking(rig, model):
    model.script("<a>", [think("The lock is the cause.") + claim("done")])

    result = await rig.run(bare())

    lines = [line async for batch in rig.engine.transcript(result.id) for line in batch]
    assert [line.text for line in lines if line.kind == "thinking"] == ["The lock is the cause."]


async def test_the_attempt_after_a_refusal_uses_the_fallback_and_keeps_it_across_a_restart(rig, model):
    hold = Hold()
    model.script("<a>", [refuse()], [call("ponder"), claim("done").held(hold)])
    model.script("<b>", [say("No."), say("No.")], [claim("done")])

    job = await rig.submit(bare("a"), bare("b", depends_on=["a"]), models={"fallback": SONNET})
    await hold.reached()
    await rig.close()
    hold.release()
    await rig.open()

    assert (await rig.engine.wait(job)).status == "complete"
    asked = [(request.model, request.turn) for request in model.requests_for("<a>")]
    assert asked == [(OPUS, 0), (SONNET, 0), (SONNET, 1), (SONNET, 1)]
    assert {request.model for request in model.requests_for("<b>")} == {OPUS}


@pytest.mark.parametrize(("tenants", "cap"), [(1, 2), (4, 10)])
async def test_a_turn_of_50_000_tokens_is_bought_once_where_the_budget_allows(rig, model, tenants, cap):
    model.script("<", [claim("done").needs(50_000)])
    await rig.open(max_tenants=16)

    result = await rig.run(*(bare(f"t{number}") for number in range(tenants)), budget={"max_dollars": cap})

    assert (result.status, len(model.requests)) == ("complete", tenants)


@pytest.mark.parametrize("in_workflow", [False, True])
async def test_sixteen_tenants_ask_at_once_under_the_default_cap(rig, model, in_workflow):
    hold = Hold()
    model.script("<", [(say("Hi") if in_workflow else claim("done")).held(hold)])
    await rig.open(max_tenants=16)
    script = "async def run(wf): await wf.parallel(wf.agent(f'<{n}>', agent_type='Explore') for n in range(16))"
    contracts = [] if in_workflow else [bare(f"t{number}") for number in range(16)]

    job = await rig.submit(*contracts, how={"workflow": {"script": script}} if in_workflow else None)
    await hold.reached(16, timeout=30)
    hold.release()

    assert (await rig.engine.wait(job)).status == "complete"
    assert min(request.max_tokens for request in model.requests) >= 16_000


async def test_a_tenant_that_needed_more_than_its_share_gets_it_from_then_on(rig, model):
    hold = Hold()
    model.script("<", [claim("done").held(hold)])
    model.script("<deep>", [*(call("ponder", turn=turn).needs(50_000) for turn in range(2)), claim("done")])
    await rig.open(max_tenants=12)

    job = await rig.submit(bare("deep"), *(bare(f"t{number}") for number in range(11)), budget={"max_dollars": 15})
    await rig.event(job, "tenant_complete", role="deep")
    hold.release()

    first, *later = model.requests_for("<deep>")
    assert first.max_tokens < 50_000
    assert [(request.turn, request.max_tokens >= 64_000) for request in later] == [(0, True), (1, True), (2, True)]


@pytest.fixture
def short_cache(monkeypatch):
    monkeypatch.setattr(cache_warmer, "REFRESH_AFTER", 0.05)


async def test_a_slow_command_keeps_its_prompt_cached_through_the_ledger_and_for_no_step(rig, model, short_cache):
    model.script("<a>", [bash("touch busy; while [ -e busy ]; do sleep 0.02; done"), claim("done")])

    job = await rig.submit(contract("a", max_steps=2), budget={"max_steps": 2}, effort="low")
    await until(lambda: len(model.refreshes) >= 2 and any(rig.state_dir.rglob("busy")))
    next(rig.state_dir.rglob("busy")).unlink()
    result = await rig.engine.wait(job)

    assert (result.status, result.cost.steps, len(model.requests)) == ("complete", 2, 2)
    assert (result.cost.dollars, result.cost.unconfirmed_dollars) == (pytest.approx(model.dollars()), 0)
    prompt = model.requests[0].prompt
    for refresh in model.refreshes[:2]:
        assert (refresh.prompt, refresh.effort) == (prompt, "low")
        assert refresh.usage == Usage(output_tokens=1, cache_read_tokens=prompt.tokens)


@pytest.mark.parametrize("budget", [{"max_tokens": 1_000_000}, {"max_dollars": 0.1}], ids=["tokens", "dollars"])
async def test_no_refresh_is_made_that_the_budget_cannot_spare(rig, model, short_cache, budget):
    model.script("<a>", [bash("sleep 0.3").usage(output_tokens=1500), claim("done")])

    await rig.run(contract("a"), budget=budget)

    assert model.requests
    assert not model.refreshes


@pytest.mark.parametrize(
    ("price", "usage", "times"),
    [
        ({"cache_read": 0.2}, Usage(cache_write_tokens=100_000), 11),
        ({"cache_read": 0.4}, Usage(cache_read_tokens=100_000), 5),
        ({"cache_read": 0.01}, Usage(cache_read_tokens=100_000), 12),
        ({}, Usage(cache_write_tokens=100_000), 0),
        ({"cache_read": 0.2}, Usage(input_tokens=100_000), 0),
        ({"input": 0, "output": 0}, Usage(cache_write_tokens=100_000), 0),
    ],
)
def test_refreshes_cost_at_most_half_of_what_they_save(price, usage, times):
    pricing = Prices({"m": Price(**{"input": 4, "output": 20} | price)}).of("m")

    assert refreshes_worth_making(pricing, usage) == times
