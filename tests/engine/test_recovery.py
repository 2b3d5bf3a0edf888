"""Restarts of the engine, lost containers and a low disk."""

import asyncio
import glob
import sqlite3

import docker
import pytest

from landlordd.engine.engine import Engine
from landlordd.spec.errors import Unavailable
from landlordd.testing import Hold, bash, claim, offered, plan, think, verdict
from tests.support.engines import contract, until


def containers_of(job):
    client = docker.from_env()
    return [each for each in client.containers.list(ignore_removed=True) if job in each.labels.values()]


async def remove_container(job):
    await until(lambda: containers_of(job))
    for container in containers_of(job):
        await asyncio.to_thread(container.remove, force=True)


def wrote(rig, name):
    return lambda: glob.glob(f"work/*/*/workspace/{name}", root_dir=rig.state_dir)


async def test_after_a_restart_no_command_runs_twice_and_no_reply_is_bought_twice(rig, model):
    steps = think("Carefully.") + bash("echo x >> n") + bash("touch begun; sleep 120") + bash("echo y >> n")
    model.script("<a>", [steps, claim("done")])
    job = await rig.submit(contract("a", max_retries=0))
    await until(wrote(rig, "begun"))

    result = await (await rig.open()).wait(job)

    assert (result.status, result.cost.steps, len(model.requests)) == ("complete", 2, 2)
    assert rig.files(job)["n"] == "x\ny\n"
    assert [each.is_error for each in model.requests[1].results] == [False, True, False]
    assert "may have partly run" in model.requests[1].results[1].text
    assert len(rig.events(job, "tenant_started")) == 1
    assert len(rig.events(job, "tool_called")) == 4


@pytest.mark.fast
async def test_a_stop_lets_calls_in_flight_finish_and_all_roles_draw_on_one_ledger(rig, model):
    hold = Hold()
    model.script(offered("emit_plan"), [plan(contract("a", {"name": "done", "judge": True}, tools_allowed=[]))])
    model.script("<a>", [claim("done")])
    model.script(offered("emit_verdict"), [verdict(True).held(hold)])
    await rig.open(stop_grace=600)
    job = await rig.submit(goal="Something")
    await hold.reached()

    asyncio.get_running_loop().call_later(0.3, hold.release)
    result = await (await rig.open()).wait(job)

    assert (result.status, result.cost.steps, result.cost.unconfirmed_dollars) == ("complete", 3, 0)
    assert result.cost.dollars == pytest.approx(model.dollars())


async def test_a_container_that_vanishes_costs_no_retry(rig, model):
    hold = Hold()
    model.script("<a>", [bash("echo x > n"), bash("cat n").held(hold), bash("touch begun; sleep 120"), claim("done")])
    job = await rig.submit(contract("a", max_retries=0))

    await hold.reached()
    await remove_container(job)
    hold.release()
    await until(wrote(rig, "begun"))
    await remove_container(job)

    assert (await rig.engine.wait(job)).status == "complete"
    between, during = model.requests[2:]
    assert between.results[0].text == "x\n"
    assert "container was replaced" in between.last_message
    assert "may have partly run" in during.results[0].text


@pytest.mark.fast
async def test_a_container_that_keeps_dying_evicts_its_tenant(rig, model):
    model.script("<a>", lambda request: bash(f"touch begun{request.turn}; sleep 120"))
    job = await rig.submit(contract("a", max_retries=0))

    for turn in range(5):
        await until(wrote(rig, f"begun{turn}"))
        assert rig.backend.lose(job) == 1

    assert "container died 5 times in a row" in (await rig.engine.wait(job)).tenants["a"].last_error


@pytest.mark.fast
async def test_an_outage_of_the_backend_is_waited_out_and_costs_no_retry(rig, model):
    model.script("<a>", [bash("touch begun; sleep 120"), claim("done")])
    job = await rig.submit(contract("a", max_retries=0))
    await until(wrote(rig, "begun"))

    rig.backend.is_down = True
    rig.backend.lose(job)
    await rig.event(job, "waiting")
    rig.backend.is_down = False

    assert (await rig.engine.wait(job)).status == "complete"
    assert rig.files(job) == {"begun": ""}


async def test_cancelling_ends_the_containers_and_keeps_the_work(rig, model):
    model.script("<a>", [bash("touch begun; sleep 120"), claim("done")])
    job = await rig.submit(contract("a"))
    await until(wrote(rig, "begun"))

    await rig.engine.cancel(job)

    result = rig.engine.result(job)
    assert (result.status, result.reason_code, result.tenants["a"].status) == ("cancelled",) * 3
    assert rig.files(job, "a") == {"begun": ""}
    await until(lambda: not containers_of(job))
    assert (await rig.resume(job)).status == "complete"
    assert rig.files(job) == {"begun": ""}


async def test_a_low_disk_stops_a_job_resumably(rig, model):
    model.script("<a>", [claim("done")])
    await rig.open(min_free_disk="1PiB")

    result = await rig.run(contract("a"))

    assert (result.status, result.reason_code, model.requests) == ("failed", "engine", [])
    assert "min_free_disk" in result.reason
    await rig.open(min_free_disk="1MiB")
    assert (await rig.resume(result.id)).status == "complete"


@pytest.mark.fast
async def test_a_state_folder_has_one_engine_and_a_newer_one_is_refused(rig):
    engine = await rig.open()

    with pytest.raises(Unavailable, match="another daemon"):
        async with Engine.open(engine.settings):
            pass
    await rig.close()
    journal = sqlite3.connect(rig.state_dir / "journal.sqlite")
    journal.execute("PRAGMA user_version = 999")
    journal.close()
    with pytest.raises(Unavailable, match="format 999"):
        await rig.open()
