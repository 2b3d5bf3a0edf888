"""The cap is a cap."""

import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landlordd.engine.budget.ledger import BudgetSpent, CallEstimate, Ledger
from landlordd.engine.budget.quotas import Accounts
from landlordd.model.messages import Usage
from landlordd.model.prices import Prices
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Budget
from landlordd.spec.settings import Price
from landlordd.store.journal.calls import Calls
from landlordd.store.journal.database import Database
from landlordd.testing import Hold, bash, call, claim, cut_stream
from tests.support.engines import contract, statuses

pytestmark = pytest.mark.fast


def spender(output_tokens):
    return lambda request: call("ponder", turn=request.turn).usage(output_tokens=output_tokens(request))


@pytest.mark.parametrize("seed", range(8))
async def test_random_plans_never_pass_the_cap_and_use_most_of_it(rig, model, seed):
    chance = random.Random(seed)
    output = 50 if seed < 2 else chance.uniform(10, 50)
    price = {"input": output / (1 if seed == 0 else 5), "output": output}
    cap = 1 if seed < 3 else chance.uniform(1, 3)
    roles = [f"t{number}" for number in range(chance.randint(1, 8))]
    graph = [
        contract(role, tools_allowed=[], depends_on=chance.sample(roles[:index], chance.randint(0, index // 3)))
        for index, role in enumerate(roles)
    ]
    model.script("<", spender(lambda request: chance.choice([300, 1500, 3000])))
    await rig.open(prices={"claude-opus-5-5": price}, max_tenants=chance.randint(1, 8))

    result = await rig.run(*graph, budget={"max_dollars": cap})

    billed = model.dollars({"claude-opus-5-5": Price(**price)})
    assert (result.status, result.reason_code) == ("partial", "budget")
    assert result.cost.dollars == pytest.approx(billed)
    assert billed <= cap
    # Where input is as dear as output, the last prompt alone is more than a fifth of the cap.
    assert billed >= 0.8 * cap or seed == 0


@pytest.mark.slow
@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    output=st.floats(2, 50),
    share=st.floats(0.01, 1),
    cap=st.floats(1, 5),
    callers=st.integers(1, 16),
    chance=st.randoms(use_true_random=True),
)
def test_the_ledger_holds_in_any_order_of_calls_and_losses(tmp_path_factory, output, share, cap, callers, chance):
    pricing = Prices({"m": Price(input=output * share, output=output)}).of("m")
    billed = []

    async def caller(ledger):
        while True:
            want = CallEstimate(1, 1, "m", pricing, chance.randint(1, 1500), max_tokens=16_000, ample_tokens=64_000)
            try:
                reservation = await ledger.reserve(want)
            except BudgetSpent:
                return
            for _ in range(chance.randint(0, 5)):
                await asyncio.sleep(0)
            usage = Usage(
                cache_write_tokens=want.prompt_tokens, output_tokens=chance.randint(1, reservation.max_tokens)
            )
            fate = chance.random()
            if fate < 0.1:
                ledger.release(reservation)
                continue
            billed.append(pricing.cost(usage))
            ledger.abandon(reservation) if fate < 0.2 else ledger.confirm(reservation, usage)

    async def spend():
        database = Database(tmp_path_factory.mktemp("ledger") / "journal.sqlite")
        calls = Calls(database, "job", 0)
        ledger = Ledger(calls, Budget(max_dollars=cap), await Accounts(database, None).of(0))
        await asyncio.gather(*(caller(ledger) for _ in range(callers)))
        taken = calls.taken().dollars
        database.close()
        return taken

    taken = asyncio.run(spend())

    assert sum(billed) <= taken + 1e-9
    assert 0.8 * cap <= taken <= cap + 1e-9


async def test_two_dollars_run_four_tenants_side_by_side_on_opus_4_7(rig, model):
    hold = Hold()
    model.script("<", [claim("done").held(hold)])

    job = await rig.submit(*map(contract, "abcd"), budget={"max_dollars": 2}, models={"default": "claude-opus-4-7"})
    await hold.reached(4)
    assert rig.engine.result(job).cost.unconfirmed_dollars == 0
    hold.release()

    assert (await rig.engine.wait(job)).status == "complete"
    assert min(request.max_tokens for request in model.requests) >= 16_000


async def test_lost_calls_shrink_the_spare_room_of_later_ones(rig, model, monkeypatch):
    monkeypatch.setattr("landlordd.model.backoff.FIRST_WAIT", 0.001)
    model.script("<a>", [*[cut_stream()] * 5, claim("done")])

    result = await rig.run(contract("a", tools_allowed=[]))

    assert (model.requests[0].max_tokens, model.requests[-1].max_tokens) == (64_000, 16_000)
    assert (result.status, result.cost.unconfirmed_dollars < 5) == ("complete", True)


async def test_a_spent_budget_cancels_tenants_where_they_stand_and_a_higher_cap_goes_on(rig, model):
    model.script("<a>", [bash("echo x >> n"), bash("echo y >> n"), bash("cat n"), claim("done")])
    model.script("<b>", [claim("done")])

    result = await rig.run(contract("a"), contract("b", depends_on=["a"]), budget={"max_steps": 2})

    assert (result.status, result.reason_code, len(model.requests)) == ("partial", "budget", 2)
    assert statuses(result) == {"a": "cancelled", "b": "cancelled"}
    assert rig.files(result.id, "a") == {"n": "x\ny\n"}
    assert (await rig.resume(result.id)).reason_code == "budget"

    result = await rig.resume(result.id, budget={"max_steps": 5})

    assert (result.status, result.cost.steps, result.tenants["a"].attempts) == ("complete", 5, 1)
    assert model.requests[3].results[0].text.startswith("x\ny\n[New files")
    assert [event["status"] for event in rig.events(result.id, "job_complete")] == ["partial", "partial", "complete"]


async def test_tokens_and_minutes_are_caps_too(rig, model):
    model.script("<tokens>", spender(lambda _: 4000))
    model.script("<minutes>", [bash("sleep 600")])

    tokens = await rig.run(contract("tokens", tools_allowed=[]), budget={"max_tokens": 30_000})
    minutes = await rig.run(contract("minutes"), budget={"max_minutes": 0.02})

    cost = tokens.cost
    assert 15_000 < cost.input_tokens + cost.output_tokens + cost.cache_read_tokens + cost.cache_write_tokens <= 30_000
    assert "max_tokens" in tokens.reason
    assert (minutes.reason_code, minutes.spent_cap) == ("budget", "max_minutes")


async def test_a_job_can_narrow_the_ceilings_but_never_widen_them(rig, model):
    model.script("<a>", [claim("done")])
    ceilings = {"budget": {"max_dollars": 3}, "limits": {"memory": "1GiB"}, "network": ["*.example.com"]}
    engine = await rig.open(ceilings=ceilings | {"images": ["slim"]})
    tenant = contract("a", tools_allowed=[])

    for wider in (
        {"budget": {"max_dollars": 4}},
        {"budget": {"max_dollars": None}},
        {"limits": {"memory": "2GiB"}},
        {"network": "public"},
        {"network": ["example.com"]},
        {"setup_network": ["a.example.com:22"]},
        {"image": "default"},
        {"how": {"allow_hosts": ["example.org"]}},
    ):
        with pytest.raises(BadInput, match="ceiling"):
            await rig.submit(tenant, **wider)
    result = await rig.run(tenant, network=["a.example.com"], budget={"max_tokens": 1})

    job = engine.job_file(result.id)
    assert (job.budget.max_dollars, job.limits.memory, job.setup_network) == (3, 1024**3, ["*.example.com"])
    with pytest.raises(BadInput, match="ceiling"):
        await rig.resume(result.id, budget={"max_dollars": 4})
    with pytest.raises(BadInput, match="ceiling"):
        engine.allow(result.id, "example.org")
