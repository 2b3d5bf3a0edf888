"""No finished call is paid for again: after a restart, a lost container, escalations or an edit."""

import asyncio

import aiodocker
import pytest

from landlordd.engine.workflows import timeouts
from landlordd.spec.errors import BadInput
from landlordd.testing import Hold, claim, offered, refuse, say, write
from tests.support.engines import contract, statuses
from tests.support.workflows import asked, script, writes

pytestmark = [pytest.mark.fast, pytest.mark.slow]


async def test_a_pipeline_is_replayed_in_the_order_in_which_it_finished(workflows, rig, model):
    await workflows.open(max_tenants=3)
    holds = {item: Hold() for item in ("a", "b", "c", "last")}
    for item, hold in holds.items():
        model.script(f"<{item}>", [say(item).held(hold)])

    async def flow(wf):
        order = []

        def second(previous, item, index):
            order.append(previous)
            wf.log(f"{item} is through")
            return wf.agent(f"<after {''.join(order)}>", label=item)

        results = await wf.pipeline("abc", lambda item, *_: wf.agent(f"<{item}>"), second)
        await wf.agent(f"<last> having spent {wf.budget.spent}")
        return results

    job = await workflows.submit(flow)
    for item in "cab":
        holds[item].release()
        await rig.event(job, "tenant_complete", role=item)
    await holds["last"].reached()
    await workflows.open(max_tenants=1)
    holds["last"].release()

    result = await workflows.wait(job)
    assert (result.status, result.value) == ("complete", ["after ca done", "after cab done", "after c done"])
    assert sorted(asked(model)) == ["a", "after c", "after ca", "after cab", "b", "c", "last", "last"]
    assert len(result.tenants) == 7
    assert workflows.texts(job, "log") == ["c is through", "a is through", "b is through"]


async def test_only_the_escalated_call_runs_on_a_resume(workflows, rig, model):
    model.script("<2>", [refuse()], [write("2.txt", ""), say("2 fixed")])

    async def five(wf):
        return await wf.parallel(wf.agent(f"<{number}>", max_retries=0) for number in range(1, 6))

    async def flow(wf):
        return [await wf.workflow("five"), await wf.agent("<then>")]

    workflows.define(five)
    result = await workflows.run(flow)
    assert (result.status, result.value) == ("partial", [["1 done", None, "3 done", "4 done", "5 done"], "then done"])
    assert result.tenants["agent#2"].status == "escalated"

    model.requests.clear()
    result = await rig.resume(result.id)
    assert (result.status, result.value[0][1], asked(model)) == ("complete", "2 fixed", ["2"])
    assert list(rig.files(result.id)) == ["2.txt"]


async def test_a_restart_does_not_forget_an_escalation_in_a_finished_workflow(workflows, model):
    hold = Hold()
    model.script("<bad>", [refuse()])
    model.script("<last>", [say("end").held(hold)])

    async def inner(wf):
        return await wf.parallel([wf.agent("<bad>", max_retries=0)])

    async def flow(wf):
        return [await wf.workflow("inner"), await wf.agent("<last>")]

    workflows.define(inner)
    job = await workflows.submit(flow)
    await hold.reached()
    await workflows.open()
    hold.release()
    result = await workflows.wait(job)
    assert (result.status, result.value, asked(model).count("bad")) == ("partial", [[None], "end"], 1)


@pytest.mark.docker
async def test_a_lost_script_container_is_replaced_while_its_calls_go_on(workflows, rig, model):
    hold = Hold()
    model.script("<slow>", [say("slow done").held(hold)])
    job = await workflows.submit(script('wf.log("once")\nreturn [await wf.agent("<a>"), await wf.agent("<slow>")]'))
    await hold.reached()

    async with aiodocker.Docker() as docker:
        listed = await docker.containers.list()
        (container,) = [each for each in listed if any(f"/{job}/script-" in m["Source"] for m in each["Mounts"])]
        await container.kill()
    hold.release()

    result = await workflows.wait(job)
    assert (result.status, result.value) == ("complete", ["a done", "slow done"])
    assert (asked(model), workflows.texts(job, "log")) == (["a", "slow"], ["once"])


async def test_an_edited_workflow_reuses_what_the_edit_cannot_have_changed(workflows, rig, model):
    for tag in ("base", "old", "new", "beside", "top"):
        writes(model, tag, f"{tag}.txt", tag)

    def version(middle):
        async def flow(wf):
            first = await wf.agent(f"<{wf.args}>", label="first", max_retries=len(middle or ""))
            await wf.parallel([wf.agent("<" + middle + ">", label="middle"), wf.agent("<beside>", label="beside")])
            return [first, await wf.agent("<top>", label="top")]

        return flow

    first = await workflows.run(version("old"), "base", source={"given.txt": ""})
    model.requests.clear()
    broken = await workflows.run(version(None), resume_from=first.id)
    assert (broken.status, asked(model)) == ("failed", [])

    edited = await workflows.run(version("new"), resume_from=broken.id)
    assert (edited.status, edited.value, asked(model)) == ("complete", ["base done", "top done"], ["new", "top"])
    assert sorted(rig.files(edited.id)) == ["base.txt", "beside.txt", "given.txt", "new.txt", "top.txt"]
    reused = [event["role"] for event in rig.events(edited.id, "tenant_complete") if event.get("reused")]
    assert reused == ["first", "beside"]

    model.requests.clear()
    same = await workflows.run(version("new"), resume_from=edited.id, source={"given.txt": ""})
    assert (same.status, same.cost.steps, rig.files(same.id)) == ("complete", 0, rig.files(edited.id))


async def test_a_settled_conflict_is_reused_with_its_calls(workflows, rig, model):
    writes(model, "left", "both.txt", "left\n")
    model.script("<right>", [write("both.txt", "right\n"), claim("done")])
    hold = Hold()
    settle = [write("both.txt", "both\n"), claim("integrated").held(hold)]
    model.script(offered("emit_checkpoint__integrated"), settle)

    async def flow(wf):
        _, right = await asyncio.gather(wf.agent("<left>"), wf.tenant(contract("right")))
        await wf.merge(right)
        return await wf.agent("<then>")

    job = await workflows.submit(flow)
    await hold.reached()
    await workflows.open()
    hold.release()
    assert statuses(await workflows.wait(job)) == dict.fromkeys(["agent", "right", "integrate", "agent#2"], "complete")

    again = await workflows.run(flow, resume_from=job)
    assert (again.status, again.cost.steps, rig.files(again.id)) == ("complete", 0, {"both.txt": "both\n"})


async def test_nothing_is_reused_on_other_files_or_under_a_new_fence(workflows, model):
    async def flow(wf):
        return await wf.agent("<a>")

    first = await workflows.run(flow, source={"a": "1"})
    for change, why in [({"source": {"a": "2"}}, "starting files are not the same"), ({"protect": ["a"]}, "protect")]:
        result = await workflows.run(flow, resume_from=first.id, **change)
        assert (result.status, result.cost.steps) == ("complete", 1)
        assert why in result.warnings[0]


async def test_only_a_workflow_that_has_ended_can_be_resumed_from(workflows, rig):
    async def flow(wf):
        await asyncio.Event().wait()

    with pytest.raises(BadInput, match="is still running"):
        await workflows.submit(flow, resume_from=await workflows.submit(flow))
    with pytest.raises(BadInput, match="ran no workflow"):
        await workflows.submit(flow, resume_from=await rig.submit(contract("a"), how={"approve": True}))


def impatient(*, catches):
    """Its first execution gives up on <slow> once the model has been asked, and each later one after a moment."""
    hold = Hold()

    async def flow(wf):
        call = asyncio.create_task(wf.agent("<slow>", label="slow"))
        await hold.reached()
        try:
            return await asyncio.wait_for(call, flow.patience)
        except TimeoutError:
            if not catches:
                raise
            return [await wf.agent("<fallback>", label="fallback"), await wf.agent("<last>", label="last")]

    flow.patience = 0.05
    return flow, hold


@pytest.mark.parametrize("how", ["restart", "resume"])
async def test_a_call_that_timed_out_is_not_started_again(workflows, rig, model, how):
    (flow, slow), last = impatient(catches=True), Hold()
    model.script("<slow>", [write("slow.txt", "").held(slow), say("slow done")])
    model.script("<last>", [say("last done").held(last)])
    writes(model, "fallback", "fallback.txt", "")
    job = await workflows.submit(flow)
    await last.reached()
    slow.release()
    flow.patience = 2

    if how == "restart":
        await workflows.open()
    else:
        await rig.engine.cancel(job)
    last.release()
    result = await (workflows.wait(job) if how == "restart" else rig.resume(job))

    assert (result.status, result.value) == ("complete", ["fallback done", "last done"])
    assert statuses(result) == {"slow": "cancelled", "fallback": "complete", "last": "complete"}
    assert (list(rig.files(job)), asked(model).count("slow")) == (["fallback.txt"], 1)


async def test_a_timeout_that_failed_the_workflow_gets_another_chance(workflows, rig, model, monkeypatch):
    monkeypatch.setattr(timeouts, "MARGIN_SECONDS", 3600)
    flow, slow = impatient(catches=False)
    model.script("<slow>", [say("slow done").held(slow)])
    result = await workflows.run(flow)
    assert result.status == "failed"

    slow.release()
    flow.patience = 60
    assert (await rig.resume(result.id)).value == "slow done"


async def test_a_call_that_timed_out_starts_if_it_is_still_wanted(workflows, rig, model, monkeypatch):
    monkeypatch.setattr(timeouts, "MARGIN_SECONDS", 0)
    (flow, slow), fallback = impatient(catches=True), Hold()
    model.script("<slow>", [say("slow done").held(slow)])
    model.script("<fallback>", [say("never").held(fallback)])
    job = await workflows.submit(flow)
    await fallback.reached()
    slow.release()
    flow.patience = None
    await workflows.open()
    assert (await workflows.wait(job)).value == "slow done"


async def test_reuse_under_other_settings_is_warned_of(workflows):
    async def flow(wf):
        return await wf.agent("<a>")

    first = await workflows.run(flow, env={"MODE": "one"})
    assert (await workflows.run(flow, resume_from=first.id)).warnings == []
    result = await workflows.run(flow, resume_from=first.id, env={"MODE": "two"}, models={"default": "fast"})
    assert result.cost.steps == 0
    assert "with that job's env, models" in result.warnings[0]
