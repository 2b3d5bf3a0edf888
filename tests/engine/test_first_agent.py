"""The first agent, which does a small job itself or plans it, and what agents are told at the start."""

import re

import pytest

from landlordd.spec.job import Job
from landlordd.testing import Hold, bash, call, claim, finish, give_up, offered, plan, say, write
from tests.support.engines import contract, statuses

pytestmark = [pytest.mark.fast, pytest.mark.slow]

FIRST = offered("emit_plan")
FIX = write("answer", "42\n")
PROJECT = {"goal": "Fix it", "source": {"answer": "41\n", "docs/index": ""}, "verify": "grep 42 answer"}
INSTALL = 'echo "got ${#TOKEN}" > ~/installed'


def planned_with(setup, check="true"):
    return call("emit_plan", setup=setup, contracts=[contract("a", {"name": "done", "verify": check})])


async def test_a_small_job_takes_one_conversation_whose_work_is_main(rig, model):
    model.script(FIRST, [finish("Nothing to do."), FIX + finish("It is 42 now.")])

    result = await rig.run(**PROJECT, models={"default": "claude-haiku-5-5"})

    assert (statuses(result), result.evidence, result.summary) == ({"main": "complete"}, "proven", "It is 42 now.")
    assert [(request.model, request.turn) for request in model.requests] == [("claude-haiku-5-5", n) for n in (0, 1)]
    assert "`grep 42 answer` failed" in model.requests[1].results[0].text
    assert rig.files(result.id)["answer"] == "42\n"


async def test_a_question_is_answered_in_the_summary_on_the_planners_model_if_one_is_given(rig, model):
    model.script(FIRST, [say("Let me think."), finish("It holds 41.")])

    result = await rig.run(**PROJECT | {"verify": None}, models={"planner": "claude-haiku-5-5"})

    assert "finish or emit_plan" in model.requests[1].last_message
    assert (result.evidence, result.summary, model.requests[0].model) == (
        "unchanged",
        "It holds 41.",
        "claude-haiku-5-5",
    )


async def test_a_first_agent_that_has_worked_is_main_even_if_it_only_ends_its_turn(rig, model):
    model.script(FIRST, [FIX, say("Fixed.")])

    result = await rig.run(**PROJECT)

    assert (result.evidence, result.tenants["main"].output, len(model.reminders)) == ("proven", "Fixed.", 1)


async def test_main_can_be_told_and_goes_on_after_a_restart(rig, model):
    hold = Hold()
    model.script(FIRST, [FIX, bash("true").held(hold), finish()])
    job = await rig.submit(**PROJECT)
    await hold.reached()

    rig.engine.tell(job, "main", "Keep it short")
    await rig.open()
    hold.release()
    result = await rig.engine.wait(job)

    assert (statuses(result), result.evidence) == ({"main": "complete"}, "proven")
    assert "Keep it short" in str(model.requests[-1].messages)


async def test_a_plan_drops_the_first_agents_edits_and_may_name_a_tenant_main(rig, model):
    model.script(FIRST, [bash("touch scratch") + finish(), plan(contract("main"))])
    model.script("<main>", [FIX + claim("done")])

    result = await rig.run(**PROJECT)

    assert (statuses(result), set(rig.files(result.id))) == ({"main": "complete"}, {"answer", "docs/index"})
    assert [event["planned"] for event in rig.events(result.id, "tenant_cancelled")] == [True]


async def test_a_corrected_check_accepts_the_work_of_a_first_agent_that_gave_up(rig, model):
    model.script(FIRST, [FIX + give_up("The check needs less.")])
    stopped = await rig.run(**PROJECT | {"verify": "test -e /no/less"})

    result = await rig.resume(stopped.id, verify="grep 42 answer")

    assert (stopped.status, stopped.reason_code, stopped.cause) == ("failed", "plan", "gave_up")
    assert (result.status, result.evidence, len(model.requests)) == ("complete", "proven", 1)


async def test_contracts_given_at_a_resume_replace_the_first_agents_work(rig, model):
    model.script(FIRST, [write("draft", "") + finish(), give_up("Too large.")])
    model.script("<a>", [FIX + claim("done")])
    stopped = await rig.run(**PROJECT)

    result = await rig.resume(stopped.id, job={"contracts": [contract("a")]})

    assert (statuses(result), "draft" in rig.files(result.id)) == ({"a": "complete"}, False)


@pytest.mark.parametrize("how", [{"mode": "plan"}, {"approve": True}])
async def test_one_that_may_only_plan_has_a_shell_but_no_finish_network_or_host_tool(rig, model, how):
    model.script(FIRST, [bash("cat answer"), planned_with(INSTALL)])

    job = await rig.submit(**PROJECT, network="public", how=how)
    await rig.event(job, "plan_ready")

    first, second = model.requests
    assert {"bash", "emit_plan"} <= set(first.tools) - {"finish", "web_fetch"} == set(first.tools)
    assert ("There is no network" in first.first_message, second.results[0].text.strip()) == (True, "41")
    assert (rig.engine.job_file(job).setup, rig.engine.result(job).tenants) == (INSTALL, {})
    assert not [event for event in rig.events(job, "progress") if event["stage"] == "setup"]


async def test_a_plans_setup_can_be_edited_and_runs_once_it_is_approved(rig, model):
    model.script(FIRST, [planned_with("false", "test -e ~/edited")])
    model.script("<a>", [FIX + claim("done")])
    job = await rig.submit(**PROJECT, how={"approve": True})
    await rig.event(job, "approval_needed")

    await rig.open()
    await rig.engine.approve(job, Job(setup="touch ~/edited"))

    assert (await rig.engine.wait(job)).evidence == "proven"


async def test_a_plans_setup_is_tried_first_and_never_gets_the_secrets_even_in_a_follow_up(rig, model):
    model.script(
        FIRST, [planned_with("echo no such package; false"), planned_with(INSTALL, "grep 'got 0' ~/installed")]
    )
    model.script("<a>", [FIX + claim("done")])
    model.script("<follow-up>", [bash("cat ~/installed"), finish()])

    result = await rig.run(**PROJECT, setup_env={"TOKEN": "s3cret-token"})
    await rig.run(goal="<follow-up>", how={"mode": "single", "follows": result.id})

    assert "no such package" in model.requests[1].results[0].text
    assert (result.evidence, model.requests[-1].results[0].text.strip()) == ("proven", "got 0")
    assert not list((rig.state_dir / "setups").rglob("*"))


async def test_a_plan_cannot_replace_the_users_setup(rig, model):
    model.script(FIRST, [planned_with("false", "test -e ~/users")])
    model.script("<a>", [FIX + claim("done")])

    assert (await rig.run(**PROJECT, setup="touch ~/users")).status == "complete"
    assert "setup" not in model.requests[0].tools["emit_plan"]["input_schema"]["properties"]


async def test_tenants_are_told_their_siblings_files_and_interfaces(rig, model):
    for role in "abc":
        model.script(f"<{role}>", [claim("done")])

    await rig.run(
        contract("a", files=["store.py"], interface="def load(path) -> Tasks"),
        contract("b", files=["cli.py"]),
        contract("c", depends_on=["a"]),
    )

    (b,), (c,) = model.requests_for("<b>"), model.requests_for("<c>")
    assert all(text in b.system for text in ("You are b.", "cli.py", "store.py", "def load(path) -> Tasks"))
    assert "a (you build on it)" in c.system


async def test_the_opening_shows_the_top_of_the_tree_the_versions_and_the_limits(rig, model):
    model.script(FIRST, [FIX + finish()])

    await rig.run(**PROJECT, limits={"command_timeout": 77})

    system = model.requests[0].system
    assert ("/workspace holds: answer, docs/\n" in system, "may take 77 seconds" in system) == (True, True)
    assert re.search(r"python3 3\.\d+\.\d+, .*git \d", system)


@pytest.mark.parametrize("verify", ["grep 42 answer", None])
async def test_only_an_agent_with_checks_is_told_that_handing_in_runs_them(rig, model, verify):
    model.script(FIRST, [FIX + finish()])

    await rig.run(**PROJECT | {"verify": verify})

    assert ("# Handing in" in model.requests[0].system) == bool(verify)


async def test_the_user_sees_what_the_first_agent_reads_before_it_is_main(rig, model):
    model.script(FIRST, [call("file_read", path="answer"), FIX + finish("It is 42 now.")])

    result = await rig.run(**PROJECT)

    shown = [event["text"] for event in rig.events(result.id, "progress") if event["stage"] == "plan"]
    assert shown[1:] == ["file_read answer"]
    assert [event["text"] for event in rig.events(result.id, "tool_called")] == ["answer", "It is 42 now."]


async def test_a_first_agent_that_gives_up_at_once_does_not_cost_the_user_the_baseline(rig, model):
    model.script(FIRST, [give_up("No such file.")])

    result = await rig.run(**PROJECT | {"verify": "sleep 0.5; false"})

    assert (result.cause, result.baseline.passed) == ("gave_up", False)
