"""Many jobs on one upload: all start or none does, and they can be found again."""

import asyncio
import os

import pytest

from landlordd.spec.base import Invalid
from landlordd.spec.batch import Batch
from landlordd.spec.errors import TooLarge
from landlordd.store.journal.jobs import JobFilter
from landlordd.testing import Hold, bash, claim
from tests.support.engines import contract, until

pytestmark = [pytest.mark.fast, pytest.mark.slow]


async def submit(rig, roles, shared=None, **batch):
    jobs = [{"name": role, "job": {"contracts": [contract(role)]}} for role in roles]
    return await rig.engine.submit_batch(Batch(shared=shared or {}, jobs=jobs, **batch), os.getuid())


async def test_the_jobs_share_one_upload_and_one_setup(rig, model, tmp_path):
    engine = await rig.open()
    for role in "abc":
        model.script(f"<{role}>", [bash(f"echo {role} >> notes") + claim("done")])
    shared = {"source": await rig.upload({"notes": "start\n"}), "labels": ["night"], "job": {"setup": "true"}}

    jobs = await submit(rig, "abc", shared)
    results = await asyncio.gather(*map(engine.wait, jobs))

    assert [(each.name, each.labels, each.status) for each in results] == [(r, ["night"], "complete") for r in "abc"]
    assert [rig.files(job) for job in jobs] == [{"notes": f"start\n{role}\n"} for role in "abc"]
    said = [event["text"] for job in jobs for event in rig.events(job, "progress")]
    assert said.count("running true") == 1
    for only in (JobFilter(labels=["night"]), JobFilter(batch=results[0].batch)):
        assert [job.id for job in engine.jobs(None, 10, only)] == jobs[::-1]
    assert engine.jobs(None, 10, JobFilter(labels=["night", "day"])) == []


async def test_one_bad_job_is_named_and_starts_nothing(rig):
    engine = await rig.open(max_unfinished_jobs=3)
    jobs = [{"job": {"goal": "Fine"}}, {"job": {"contracts": [contract("a", agent_type="nobody")]}}]

    with pytest.raises(Invalid, match=r"jobs\[1\]\.contracts\[0\]\.agent_type: unknown agent type"):
        await engine.submit_batch(Batch(jobs=jobs), os.getuid())
    with pytest.raises(TooLarge, match="room for 3 and not 4"):
        await submit(rig, "abcd")

    assert engine.jobs(None, 10) == []
    assert os.listdir(rig.state_dir / "jobs") == []


async def test_jobs_take_turns_in_order_and_a_queued_one_can_be_cancelled(rig, model):
    engine, hold = await rig.open(max_tenants=1), Hold()
    model.script("", [claim("done")])
    model.script("<a>", [claim("done").held(hold)])
    first, second, third, fourth = await submit(rig, "abcd")
    await hold.reached()

    assert [job.queued for job in engine.jobs(None, 10)] == [True, True, True, False]
    await engine.cancel(second)
    hold.release()
    results = await asyncio.gather(*map(engine.wait, [first, second, third, fourth]))

    assert [result.status for result in results] == ["complete", "cancelled", "complete", "complete"]
    assert results[2].ended <= rig.events(fourth, "tenant_started")[0]["time"]


async def test_the_cap_holds_across_jobs_a_restart_and_a_removal(rig, model):
    # Each call costs about $0.10, and can cost no more than its reservation.
    prices = {"claude-opus-5-5": {"input": 0, "output": 50}}
    engine, hold = await rig.open(prices=prices), Hold()
    step = bash("true").usage(output_tokens=2000)
    model.script("", [*[step] * 4, claim("done")])
    model.script("<a>", [step, step.held(hold), *[step] * 3, claim("done")])
    jobs = await submit(rig, "abcd", max_dollars=1)
    await until(lambda: len(model.requests_for("<a>")) == 2)

    engine = await rig.open()
    hold.release()
    results = await asyncio.gather(*map(engine.wait, jobs))

    assert 0.8 < sum(each.cost.dollars + each.cost.unconfirmed_dollars for each in results) <= 1
    stopped = [each for each in results if each.status != "complete"]
    assert {(each.reason_code, each.spent_cap, each.needs) for each in stopped} == {
        ("budget", "batch_dollars", "budget")
    }
    assert {job.id for job in engine.jobs(None, 10, JobFilter(needs_user=True))} == {each.id for each in stopped}
    for job in set(jobs) - {stopped[0].id}:
        await engine.gc.remove(job, None)
    assert "the batch's cap of $1 " in (await rig.resume(stopped[0].id)).reason
    assert (await rig.resume(stopped[0].id, batch_dollars=5)).status == "complete"


async def test_last_can_skip_checks_of_the_environment(rig, model):
    model.script("<a>", [claim("done")])
    work, check = await rig.run(contract("a")), await rig.run(verify="true", how={"mode": "check"})

    assert [rig.engine.find("last", os.getuid(), skip_checks=skip) for skip in (False, True)] == [check.id, work.id]
