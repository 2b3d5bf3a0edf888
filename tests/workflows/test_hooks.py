"""What each hook of `wf` does. All with one slot."""

import asyncio

import pytest
from pydantic import BaseModel

from landlordd.shim.wf import Escalated, WorkflowError
from landlordd.spec.contract import Contract
from landlordd.testing import Hold, bash, claim, offered, output, refuse, say, write
from tests.support.engines import contract, statuses
from tests.support.workflows import asked, script, writes

pytestmark = pytest.mark.fast

COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


@pytest.mark.docker
async def test_a_script_drives_agents_and_returns_a_value(workflows, rig, model):
    writes(model, "write", "a.txt", "from the first\n")
    model.script("<read>", [bash("cat a.txt"), lambda request: output({"count": len(request.results[0].text)})])
    body = f"""
        from landlordd import Wf
        assert isinstance(wf, Wf)
        wf.phase("Write")
        first = await wf.agent("<write>", label="step")
        print("between", wf.args["word"])
        second = await wf.agent("<read>", label="step", phase="Read", schema={COUNT}, agent_type="code-reviewer")
        wf.log(await wf.files("*.txt"))
        return [first, second, wf.goal, wf.budget.total, wf.budget.spent + wf.budget.remaining, wf.budget.spent]
    """
    result = await workflows.run(script(body), {"word": "é"}, goal="the goal", source={"old.md": ""}, verify="ls a.txt")

    assert (result.status, result.goal) == ("complete", "the goal")
    assert result.value[:5] == ["write done", {"count": 15}, "the goal", 10, 10]
    assert abs(result.value[5] - model.dollars()) < 1e-9
    assert {role: tenant.phase for role, tenant in result.tenants.items()} == {"step": "Write", "step#2": "Read"}
    assert [event["title"] for event in rig.events(result.id, "phase_started")] == ["Write", "Read"]
    assert [event["phase"] for event in rig.events(result.id, "tenant_started")] == ["Write", "Read"]
    assert workflows.texts(result.id, "log") == ["between é", "['a.txt']"]
    assert rig.files(result.id) == {"a.txt": "from the first\n", "old.md": ""}
    assert [(check.command, check.passed) for check in result.checks] == [("ls a.txt", True)]
    offered_tools = list(model.requests_for("<read>")[0].tools)
    assert offered_tools == ["file_read", "file_search", "bash", "structured_output", "give_up"]
    assert "workflow" not in model.requests_for("<write>")[0].tools


async def test_parallel_keeps_the_order_and_gives_none_for_what_raises(workflows):
    async def flow(wf):
        return await wf.parallel([wf.agent("<a>"), lambda: wf.agent("<b>"), lambda: 1 / 0, lambda: 7])

    result = await workflows.run(flow)
    assert (result.status, result.value) == ("complete", ["a done", "b done", None, 7])
    assert list(result.tenants) == ["agent", "agent#2"]
    assert "item 2 gives None: ZeroDivisionError: division by zero" in result.warnings[0]
    assert "test_hooks.py, line" in result.warnings[0]


async def test_a_pipeline_has_no_barrier_between_stages(workflows, model):
    await workflows.open(max_tenants=2)
    hold = Hold()
    model.script("<one slow>", [say("late").held(hold)])

    async def flow(wf):
        def last(previous, item, index):
            hold.release()
            return [previous, item, 1 // (2 - index)]

        return await wf.pipeline(
            ["slow", "quick", "bad"],
            lambda previous, *_: wf.agent(f"<one {previous}>"),
            lambda previous, *_: wf.agent(f"<two {previous}>"),
            last,
        )

    result = await workflows.run(flow)
    assert result.value == [["two late done", "slow", 0], ["two one quick done done", "quick", 1], None]


async def test_an_escalation_raises_and_leaves_the_job_partial(workflows, rig, model):
    writes(model, "good", "good.txt", "")
    model.script("<bad>", [write("bad.txt", ""), refuse()])

    async def caught(wf):
        await wf.agent("<good>")
        try:
            await wf.agent("<bad>", label="bad", max_retries=0)
        except Escalated as error:
            return str(error)

    result = await workflows.run(caught)
    assert (result.status, result.reason_code) == ("partial", "escalated")
    assert result.value == result.reason == "bad escalated: the model refused (cyber)"
    assert list(rig.files(result.id)) == ["good.txt"]

    model.script("<bad>", [refuse()])
    result = await workflows.run(script('await wf.agent("<bad>", max_retries=0)'))
    assert (result.status, result.reason_code, result.value) == ("partial", "escalated", None)


async def test_bad_calls_are_refused_by_name_and_start_nothing(workflows):
    async def flow(wf):
        faults = []
        for call in [
            wf.agent(" "),
            wf.agent("<a>", agent_type="explore"),
            wf.agent("<a>", schema={"type": "objekt"}),
            wf.agent("<a>", model="nobody"),
            wf.agent("<a>", max_retries=-1),
            wf.agent({1}),
            wf.tenant({"role": "a", "promt": "<a>"}),
            wf.tenant(contract("a", depends_on=["b"])),
            wf.merge(None),
            wf.merge({"id": "planner"}),
            wf.workflow("migrat"),
            wf.files(changed=True),
        ]:
            try:
                await call
            except WorkflowError as error:
                faults.append(str(error))
        return faults

    result = await workflows.run(flow)
    expected = [
        "wf.agent: prompt: should not be blank",
        'wf.agent: agent_type: unknown agent type "explore" (did you mean "Explore"?)',
        "wf.agent: schema: ",
        "wf.agent: model: ",
        "wf.agent: max_retries: ",
        "what wf.agent was given is not JSON: it holds a set",
        'wf.tenant: contract.promt: unknown key "promt" (did you mean "prompt"?)',
        "wf.tenant: depends_on means nothing here",
        "a result of wf.tenant is needed, not NoneType",
        "wf.merge: this is no result of a wf.tenant in this job",
        'wf.workflow: unknown workflow "migrat" (did you mean "migrate"?)',
        "wf.files: there is nothing to compare with",
    ]
    assert [fault[: len(start)] for fault, start in zip(result.value, expected, strict=True)] == expected
    assert result.tenants == {}


async def test_the_model_of_a_call_goes_over_its_types(workflows, model):
    async def flow(wf):
        await wf.agent("<plain>")
        await wf.agent("<typed>", agent_type="cheap")
        await wf.agent("<own>", agent_type="cheap", model="claude-opus-4-7")

    await workflows.run(flow, agent_types={"cheap": {"model": "fast"}})
    assert [request.model for request in model.requests] == ["claude-opus-5-5", "claude-haiku-5-5", "claude-opus-4-7"]


async def test_a_tenant_merges_nothing_and_hands_on_to_those_after_it(workflows, rig, model):
    model.script("<first>", [write("first.txt", "1\n"), claim("done", {"port": 80})])
    model.script("<second>", [bash("cp first.txt second.txt"), claim("done")])
    model.script("<other>", [write("other.txt", ""), claim("done")])

    async def flow(wf):
        first = await wf.tenant(Contract(**contract("first")))
        second, _ = await wf.parallel([wf.tenant(contract("second"), after=[first]), wf.tenant(contract("other"))])
        before = await wf.files()
        await wf.merge(second)
        return [first.status, first["artifacts"], first.output, first.changes["insertions"], before, await wf.files()]

    result = await workflows.run(flow)
    assert result.value == ["complete", {"done": {"port": 80}}, None, 1, [], ["first.txt", "second.txt"]]
    assert '"port": 80' in model.requests_for("<second>")[0].first_message
    assert result.tenants["second"].depends_on == ["first"]
    assert rig.files(result.id) == {"first.txt": "1\n", "second.txt": "1\n"}


async def test_the_dependents_of_an_escalated_tenant_are_cancelled_until_a_resume(workflows, rig, model):
    model.script("<first>", [refuse()], [claim("done")])
    model.script("<second>", [claim("done")])

    async def flow(wf):
        first = await wf.tenant(contract("first", max_retries=0))
        return [first.status, (await wf.tenant(contract("second"), after=[first])).error]

    result = await workflows.run(flow)
    assert (result.status, result.value) == ("partial", ["escalated", "depends on first, which is escalated"])
    result = await rig.resume(result.id)
    assert (result.status, result.value) == ("complete", ["complete", None])


async def test_conflicts_go_to_an_integrator_which_can_be_resumed(workflows, rig, model):
    writes(model, "left", "both.txt", "left\n")
    writes(model, "right", "both.txt", "right\n")
    writes(model, "later", "later.txt", "")
    integrator = offered("emit_checkpoint__integrated")
    model.script(integrator, [refuse()])

    async def flow(wf):
        return await wf.parallel(wf.agent(f"<{name}>", label=name) for name in ("left", "right", "later"))

    result = await workflows.run(flow)
    assert (result.status, result.value, result.left_out) == ("partial", ["left done", None, "later done"], ["right"])
    assert rig.files(result.id) == {"both.txt": "left\n", "later.txt": ""}

    model.script(integrator, [write("both.txt", "left and right\n"), claim("integrated")])
    result = await rig.resume(result.id, hint="keep both")
    assert (result.status, result.value) == ("complete", ["left done", "right done", "later done"])
    assert statuses(result) == dict.fromkeys(["left", "right", "later", "integrate"], "complete")
    told = model.requests_for(integrator)[-1].first_message
    assert all(text in told for text in ("keep both", "- left: <left>", "- right: <right>"))
    assert rig.files(result.id) == {"both.txt": "left and right\n", "later.txt": ""}


async def test_a_call_that_nobody_waits_for_is_cancelled(workflows, model):
    hold = Hold()
    model.script("<slow>", [say("never").held(hold)])

    async def flow(wf):
        dropped = asyncio.create_task(wf.agent("<slow>", label="dropped"))
        await hold.reached()
        dropped.cancel()
        answer = await wf.agent("<next>", label="next")
        left = asyncio.create_task(wf.agent("<slow>", label="left"))
        await hold.reached(2)
        return [answer, left.done()]

    result = await workflows.run(flow)
    assert (result.status, result.value) == ("complete", ["next done", False])
    assert statuses(result) == {"dropped": "cancelled", "next": "complete", "left": "cancelled"}


async def test_a_cancel_is_never_turned_into_none(workflows, rig, model):
    hold, went_on = Hold(), []
    model.script("<slow>", [say("at last").held(hold)])

    async def flow(wf):
        went_on.append(await wf.parallel([wf.agent("<quick>"), wf.agent("<slow>")]))

    job = await workflows.submit(flow)
    await hold.reached()
    await rig.engine.cancel(job)
    assert (rig.engine.result(job).status, went_on) == ("cancelled", [])

    hold.release()
    assert (await rig.resume(job)).status == "complete"
    assert went_on == [["quick done", "at last"]]
    assert asked(model).count("quick") == 1


@pytest.mark.parametrize(("second_task", "status"), [("<task> one", "complete"), ("<task> two", "partial")])
async def test_a_merge_makes_up_only_for_a_rival(workflows, model, second_task, status):
    model.script("<task>", [refuse()], [claim("done")])

    async def flow(wf):
        await wf.tenant(contract("first", prompt="<task> one", max_retries=0))
        await wf.merge(await wf.tenant(contract("second", prompt=second_task)))

    result = await workflows.run(flow)
    assert (result.status, statuses(result)) == (status, {"first": "escalated", "second": "complete"})


async def test_a_pydantic_class_serves_as_a_schema(workflows, model):
    class Count(BaseModel):
        number: int

    model.script("<count>", [output({"number": "many"}), output({"number": 3})])

    async def flow(wf):
        return await wf.agent("<count>", schema=Count)

    assert (await workflows.run(flow)).value == {"number": 3}


async def test_a_last_print_with_no_newline_is_logged(workflows):
    result = await workflows.run(script('print("one")\nprint("two", end="")'))
    assert workflows.texts(result.id, "log") == ["one", "two"]
