"""What users share: dollars and slots."""

import asyncio
import os

import pytest

from landlordd.engine.budget.quotas import quota_of
from landlordd.spec.base import Invalid, parse
from landlordd.spec.settings import Price, Settings
from landlordd.spec.users import name_of
from landlordd.store.journal.database import days_ago
from landlordd.testing import Hold, call, claim
from tests.support.engines import contract
from tests.support.users import ADA, BOB, Office, ok

PRICES = {"claude-opus-5-5": {"input": 5, "output": 25}}


@pytest.mark.parametrize(
    ("quotas", "expected"),
    [
        (None, [None, None]),
        (5, [5, 5]),
        ("5", [5, 5]),
        ({name_of(os.getuid()): 0}, [0, None]),
        ({"default": 2, name_of(os.getuid()): "unlimited"}, [None, 2]),
        ({"default": 2, str(BOB): 3}, [2, 3]),
    ],
)
def test_a_quota_is_for_all_or_by_name_or_uid(quotas, expected):
    settings = parse(Settings, {"quotas": quotas})
    assert [quota_of(settings.quotas, uid) for uid in (os.getuid(), BOB)] == expected


@pytest.mark.parametrize("quotas", [-1, True, "lots", [5], {"ada": {"dollars": 5}}, float("nan")])
def test_a_bad_quota_is_refused_with_an_example(quotas):
    with pytest.raises(Invalid, match=r"^quotas: should be dollars a day"):
        parse(Settings, {"quotas": quotas})


async def test_a_quota_holds_across_jobs_restarts_and_removal_and_renews_each_day(rig, model):
    model.script("<spender", lambda request: call("ponder", turn=request.turn).usage(output_tokens=3000))
    model.script("<a>", [claim("done")])
    office = await Office.open(rig, quotas={"default": 1.5}, prices=PRICES, max_tenants=6)
    spending = {"job": {"contracts": [contract(f"spender{n}", tools_allowed=[]) for n in range(2)]}}
    modest = {"job": {"contracts": [contract("a")]}}

    jobs = await asyncio.gather(*(office.run(office.ada, spending) for _ in range(3)))

    billed = model.dollars({name: Price(**price) for name, price in PRICES.items()})
    assert 1.2 <= billed <= 1.5
    for result in map(rig.engine.result, jobs):
        assert (result.status, result.reason_code, result.spent_cap) == ("partial", "budget", "quota")
        assert "daily quota of $1.5" in result.reason
        await ok(office.ada.delete(f"/jobs/{result.id}"))

    office = await Office.open(rig, quotas={"default": billed + 0.01})
    assert await ok(office.ada.get("/quota"), "taken") == pytest.approx(billed)
    refused, served = await office.run(office.ada, modest), await office.run(office.bob, modest)
    assert [rig.engine.result(job).status for job in (refused, served)] == ["partial", "complete"]

    rig.engine.services.database.write("UPDATE calls SET time = ? WHERE owner = ?", [days_ago(1), ADA])
    assert (await rig.resume(refused)).status == "complete"


async def test_a_job_of_300_agents_does_not_starve_a_small_one(rig, model):
    first, rest = Hold(), Hold()
    model.script("<first", [claim("done").held(first)])
    model.script("<rest", [claim("done").held(rest)])
    model.script("<small", [claim("done")])
    office = await Office.open(rig, max_tenants=2)
    roles = ["first", *(f"rest{number}" for number in range(299))]
    large = await office.submit(office.ada, {"job": {"contracts": [contract(role) for role in roles]}})
    await first.reached()
    await rest.reached()
    small = await office.submit(office.bob, {"job": {"contracts": [contract("small")]}})
    while rig.engine.services.slots.waiting < 299:
        await asyncio.sleep(0.02)

    first.release()

    assert (await rig.engine.wait(small)).status == "complete"
    assert len(rig.events(large, "tenant_complete")) == 1
