"""Giving up, the user's answers, the planner's repair, and the agents' own account."""

import pytest

from landlordd import tool
from landlordd.testing import Hold, bash, call, claim, finish, give_up, offered, plan, say, verdict, write
from tests.support.engines import contract, statuses

pytestmark = [pytest.mark.fast, pytest.mark.slow]

SINGLE = {"mode": "single"}
PLANNER = offered("emit_plan")


def repairing(request):
    return "# Repair the plan" in request.system


def checked(role, command, **fields):
    return contract(role, {"name": "done", "verify": command}, **fields)


async def test_an_agents_words_are_the_reason_and_a_hint_answers_them_in_the_same_conversation(rig, model):
    question = "There is no billing.py. Did you mean invoices.py?"
    model.script("<a>", [write("draft", "") + give_up(question), claim("done")])

    stopped = await rig.run(contract("a", tools_allowed=["file_write"]))
    result = await rig.resume(stopped.id, hint="Yes, invoices.py")

    assert (stopped.status, stopped.reason_code, stopped.cause) == ("partial", "escalated", "gave_up")
    assert (stopped.reason, stopped.summary, stopped.cost.steps) == (question, question, 1)
    assert (model.requests[1].turn, "Yes, invoices.py" in model.requests[1].last_message) == (1, True)
    assert (result.status, result.cause, result.tenants["a"].attempts) == ("complete", None, 1)
    assert rig.files(result.id) == {"draft": ""}


async def test_a_first_agent_that_gives_up_fails_the_plan_and_can_be_answered(rig, model):
    model.script(PLANNER, [give_up("Which parser?"), plan(contract("a"))])
    model.script("<a>", [claim("done")])

    stopped = await rig.run(goal="Fix the parser")

    assert (stopped.status, stopped.reason_code, stopped.cause) == ("failed", "plan", "gave_up")
    assert stopped.reason == "Which parser?"
    assert (await rig.resume(stopped.id, hint="The YAML one")).status == "complete"
    assert "The YAML one" in model.requests[1].last_message


@pytest.mark.parametrize("job", [{"goal": "<a>"}, {"contracts": [contract("a", max_retries=0)]}])
async def test_an_explanation_in_prose_reaches_the_reason_too(rig, model, job):
    model.script("<a>", lambda _: say("The goal names a file that does not exist."))

    result = await rig.run(**job)

    assert result.reason.endswith("said: The goal names a file that does not exist.")


@pytest.mark.parametrize("claims_first", [True, False])
async def test_a_corrected_check_accepts_the_same_files_with_no_model_call(rig, model, claims_first):
    work = write("fix", "")
    model.script(
        "<goal>", [work + finish("Fixed."), give_up("No less.")] if claims_first else [work + give_up("No less.")]
    )
    stopped = await rig.run(goal="<goal>", how=SINGLE, verify="test -e fix && test -e /no/less")
    calls = len(model.requests)

    result = await rig.resume(stopped.id, verify="test -e fix")

    assert (result.status, result.evidence, len(model.requests)) == ("complete", "proven", calls)
    assert result.summary == ("Fixed." if claims_first else "Before the job went on, it gave up and said: No less.")
    assert rig.files(result.id) == {"fix": ""}


async def test_the_summary_given_with_a_reason_stands_once_the_check_is_corrected(rig, model):
    model.script("<a>", [write("fix", "") + call("give_up", reason="The check is wrong.", summary="I added fix.")])
    stopped = await rig.run(contract("a"), verify="false")

    result = await rig.resume(stopped.id, verify="test -e fix")

    assert set(model.requests[0].tools["give_up"]["input_schema"]["properties"]) == {"reason", "summary"}
    assert (stopped.reason, result.status, result.summary) == ("The check is wrong.", "complete", "I added fix.")


async def test_a_corrected_check_that_still_fails_is_told_to_the_agent(rig, model):
    model.script("<a>", [write("fix", "") + claim("done"), give_up("Stuck."), write("more", "") + claim("done")])
    stopped = await rig.run(contract("a"), verify="false")

    result = await rig.resume(stopped.id, verify="test -e more")

    assert "`test -e more` failed" in model.requests[2].last_message
    assert result.status == "complete"


async def test_an_agent_that_changed_nothing_is_not_completed_by_a_corrected_check(rig, model):
    model.script("<a>", [bash("true") + give_up("No such file."), give_up("Still none.")])
    stopped = await rig.run(contract("a"), verify="false")

    assert (await rig.resume(stopped.id, verify="true")).reason == "Still none."


async def test_resume_with_another_model_carries_the_work_over(rig, model):
    model.script("<a>", [say("The cause is in lex.py.") + give_up("Too hard.")], [claim("done")])
    stopped = await rig.run(contract("a"), models={"default": "claude-haiku-5-5"})

    result = await rig.resume(stopped.id, model="claude-opus-5-5")

    assert (result.status, model.requests[1].model) == ("complete", "claude-opus-5-5")
    assert "The cause is in lex.py." in model.requests[1].first_message


async def test_resume_with_a_file_replaces_only_the_unfinished_contracts(rig, model):
    for role in "acd":
        model.script(f"<{role}>", [write(role, "") + claim("done")])
    model.script("<b>", [write("b", "") + claim("done"), give_up("The check is wrong.")])
    stopped = await rig.run(contract("a"), checked("b", "false"), contract("c", depends_on=["b"]))

    contracts = [checked("a", "false"), checked("b", "test -e b"), contract("d", depends_on=["a", "b"])]
    result = await rig.resume(stopped.id, job={"contracts": contracts})

    assert statuses(result) == {"a": "complete", "b": "complete", "c": "cancelled", "d": "complete"}
    assert (result.status, set(rig.files(result.id)), len(model.requests)) == ("complete", set("abd"), 4)


async def test_the_planner_is_told_of_a_program_that_its_check_lacks(rig, model):
    model.script(PLANNER, [plan(checked("a", "cat out | no-such-jq .")), plan(checked("a", "cat out"))])
    model.script("<a>", [write("out", "") + claim("done")])

    result = await rig.run(goal="Goal")

    assert "does not have: no-such-jq." in model.requests[1].results[0].text
    assert result.evidence == "proven"


async def test_a_wrong_planned_check_is_repaired_once_and_the_finished_work_is_kept(rig, model):
    after = contract("b", depends_on=["a"])
    model.script(PLANNER, [plan(checked("a", "test -e wrong"), after)])
    model.script(repairing, [plan(checked("a", "test -e right"), after)])
    model.script("<a>", [write("right", "") + claim("done"), give_up("The check names the wrong file.")])
    model.script("<b>", [give_up("I am stuck too.")])

    result = await rig.run(goal="Goal")

    (repair,) = model.requests_for(repairing)
    assert "The check names the wrong file." in repair.system
    assert (statuses(result), result.reason) == ({"a": "complete", "b": "escalated"}, "I am stuck too.")
    assert (len(model.requests_for("<a>")), rig.files(result.id)) == (2, {"right": ""})
    assert result.warnings[0].endswith("checks: `test -e wrong`. The new checks are: `test -e right`")
    assert "one that you leave out is dropped" in repair.system


async def test_a_planner_that_cannot_repair_leaves_the_tenants_words_as_the_reason(rig, model):
    model.script(PLANNER, [plan(contract("a"))])
    model.script(repairing, [give_up("Only the user knows.")])
    model.script("<a>", [give_up("Which database?")])

    result = await rig.run(goal="Goal")

    assert (result.status, result.reason, result.cost.steps) == ("partial", "Which database?", 3)


async def test_a_planners_checks_run_on_the_result_beside_the_jobs(rig, model):
    model.script(PLANNER, [plan(checked("a", "test -e a"), contract("b", depends_on=["a"]))])
    model.script("<a>", [write("a", "") + claim("done")])
    model.script("<b>", [bash("rm a") + claim("done")])
    model.script(offered("emit_checkpoint__integrated"), [write("a", "") + claim("integrated")])

    result = await rig.run(goal="Goal", verify="true")

    assert [check.command for check in result.checks] == ["true", "test -e a"]


async def test_main_is_sent_back_once_and_then_its_answer_stands(rig, model):
    model.script("<goal>", [say("Added the function.")])

    result = await rig.run(goal="<goal>", how=SINGLE)

    assert (len(model.requests), len(model.reminders), result.evidence) == (1, 1, "unchanged")
    assert result.summary == result.tenants["main"].output == "Added the function."
    assert result.cost.dollars == pytest.approx(model.dollars())


async def test_a_reminder_that_the_budget_cannot_pay_for_is_left_out(rig, model):
    model.script("<goal>", [say("It is 42.")])

    assert (await rig.run(goal="<goal>", how=SINGLE, budget={"max_steps": 1})).status == "complete"


@pytest.mark.parametrize(("job", "last"), [({"goal": "<a>", "how": SINGLE}, finish()), ({}, claim("done"))])
async def test_progress_reports_are_answered_with_go_on_while_work_comes_between(rig, model, job, last):
    model.answers_reminders = False
    model.script("<a>", [say("Part 1 is done."), write("2", ""), say("Part 2 is done."), write("3", "") + last])

    result = await rig.run(**job or {"contracts": [contract("a")]})

    assert (result.status, set(rig.files(result.id))) == ("complete", {"2", "3"})
    assert rig.events(result.id, "tenant_evicted") == []


async def test_summaries_reach_dependents_follow_ups_and_the_result(rig, model):
    model.script("<a>", [say("I assumed UTC.") + claim("done")])
    model.script("<b>", [claim("done", {"summary": "See cron.py."})])
    model.script("<next>", [finish()])

    result = await rig.run(contract("a"), contract("b", depends_on=["a"]))
    await rig.run(goal="<next>", how=SINGLE | {"follows": result.id})

    assert "summary" in model.requests[0].tools["emit_checkpoint__done"]["input_schema"]["properties"]
    assert result.summary == "a: I assumed UTC.\n\nb: See cron.py."
    assert ["I assumed UTC." in request.system for request in model.requests] == [False, True, True]


async def test_a_retry_gets_the_findings_and_the_diffstat(rig, model):
    model.script("<a>", [say("The cause is the cache.") + write("cache.py", "x\ny\n")], [claim("done")])

    await rig.run(contract("a", max_steps=1))

    assert all(text in model.requests[1].system for text in ("The cause is the cache.", "cache.py (added, +2 -0)"))


async def test_a_reviewers_objection_goes_back_to_the_author(rig, model):
    model.script(offered("emit_verdict"), [verdict(False, "a is a stub")], [give_up("Unsure.")], [verdict(True)])
    stub, real = write("a", "stub\n") + finish("All done."), write("a", "real\n") + finish("It is real now.")
    model.script("<goal>", [stub, real, finish("Look again.")])

    result = await rig.run(goal="<goal>", how=SINGLE, verify="test -e a", review=True)

    first, *others = model.requests_for(offered("emit_verdict"))
    assert all(text in first.system for text in ("<goal>", "All done.", "fails without the change"))
    assert "+stub" in first.first_message
    objections = [event["reason"] for event in rig.events(result.id, "checkpoint_failed")]
    assert objections == ["The reviewer does not accept this: a is a stub", "The reviewer gave no verdict: Unsure."]
    assert (result.status, len(others), list(result.tenants)) == ("complete", 2, ["main"])


async def test_a_users_tool_named_like_ours_keeps_its_name(rig, model):
    @tool
    def give_up() -> str:
        return "the user's own"

    model.script("<a>", [call("give_up"), call("landlord_give_up", reason="Stuck.")])
    (await rig.open()).services.tools._own["give_up"] = give_up

    result = await rig.run(contract("a"))

    assert (model.requests[1].results[0].text, result.reason) == ("the user's own", "Stuck.")


@pytest.mark.parametrize("how", [{}, SINGLE])
@pytest.mark.parametrize("verify", ["true", "test -e draft"])
async def test_a_corrected_goal_reaches_the_agent_and_its_draft_does_not_pass_for_it(rig, model, how, verify):
    model.script("<right>", [write("fix", "") + finish("Fixed.")])
    model.script("<wrong>", [write("draft", "") + give_up("There is no billing.py."), give_up("There is still none.")])
    stopped = await rig.run(goal="<wrong>", how=how, verify="true")

    result = await rig.resume(stopped.id, job={"goal": "<right>", "verify": verify})

    assert (result.status, result.summary, set(rig.files(result.id))) == ("complete", "Fixed.", {"draft", "fix"})


@pytest.mark.parametrize(
    "correction",
    [
        {"contracts": [contract("a", max_steps=9, max_retries=0)]},
        {"contracts": [contract("a", prompt="<a>, and in lex.py")]},
        {"limits": {"command_timeout": 900}},
        {"protect": ["docs"]},
    ],
)
async def test_half_done_work_is_not_claimed_for_an_agent_whose_checks_stay_the_same(rig, model, correction):
    model.script("<a>", [write("half", "")], [write("rest", "") + claim("done")])
    stopped = await rig.run(contract("a", max_steps=1, max_retries=0), verify="true")

    result = await rig.resume(stopped.id, job=correction)

    assert (result.status, set(rig.files(result.id))) == ("complete", {"half", "rest"})


async def test_contracts_that_the_user_corrected_are_never_repaired(rig, model):
    model.script(PLANNER, [give_up("Too vague.")])
    model.script(repairing, [plan(checked("a", "true"))])
    model.script("<a>", [write("a", "") + give_up("The check cannot pass.")])
    stopped = await rig.run(goal="Goal")

    result = await rig.resume(stopped.id, job={"contracts": [checked("a", "false")]})

    assert (result.status, result.reason) == ("partial", "The check cannot pass.")


async def test_a_repair_that_drops_a_contract_says_so(rig, model):
    model.script(PLANNER, [plan(contract("a"), contract("b"))])
    model.script(repairing, [plan(contract("a"))])
    model.script("<a>", [claim("done")])
    model.script("<b>", [give_up("It cannot be done.")])

    result = await rig.run(goal="Goal")

    assert result.warnings == ["the planner repaired the plan after b gave up, and dropped these contracts: b"]


async def test_a_plans_setup_a_repair_and_a_review_need_one_slot_and_survive_restarts(rig, model):
    holds = [Hold(), Hold(), Hold()]
    first = call("emit_plan", setup="true", contracts=[checked("a", "test -e wrong"), contract("b")])
    model.script(PLANNER, [bash("true"), first.held(holds[0])])
    model.script(repairing, [plan(checked("a", "test -e right")).held(holds[1])])
    model.script(offered("emit_verdict"), [verdict(True).held(holds[2])])
    model.script("<a>", [write("right", "") + give_up("The check names the wrong file.")])
    model.script("<b>", [write("requirements.txt", "") + claim("done")])
    await rig.open(max_tenants=1)
    job = await rig.submit(goal="Goal", verify="test -e right", review=True, require="proven")

    for hold in holds:
        await hold.reached()
        await rig.open()
        hold.release()
    result = await rig.engine.wait(job)

    assert (statuses(result), result.evidence) == ({"a": "complete", "b": "complete"}, "proven")
    assert [len(model.requests_for(role)) for role in ("<a>", "<b>")] == [1, 1]
