"""The baseline, the comparison without the change, and `require`."""

from contextlib import asynccontextmanager

import pytest

from landlordd.engine.containers.checks import Checks
from landlordd.spec.commands import first_program, programs_of
from landlordd.spec.errors import BadInput
from landlordd.testing import Hold, bash, call, claim, finish, give_up, offered, plan, say, verdict, write
from tests.support.engines import contract, statuses, until

pytestmark = [pytest.mark.fast, pytest.mark.slow]

SINGLE = {"mode": "single"}
RUN_TESTS = 'for each in tests/*; do sh "$each" || exit 1; done'
PROJECT = {"answer": "41\n", "tests/old": "test -e answer\n"}
FIX = write("answer", "42\n")
REAL_TEST = write("tests/new", "grep 42 answer\n")
EMPTY_TEST = write("tests/new", "true\n")


async def run_main(rig, model, *replies, **job):
    model.script("<goal>", list(replies))
    return await rig.run(goal="<goal>", how=SINGLE, **{"source": PROJECT, "verify": RUN_TESTS} | job)


def everything_told(request):
    return request.system + str(request.messages)


@pytest.mark.parametrize(
    ("work", "job", "evidence", "before"),
    [
        (FIX + REAL_TEST, {}, "proven", ["failed"]),
        (FIX + EMPTY_TEST, {}, "checked", ["passed"]),
        (FIX, {}, "checked", ["passed"]),
        (FIX, {"verify": "true"}, "checked", ["passed"]),
        (FIX, {"verify": "grep 42 answer"}, "proven", ["failed"]),
        (FIX, {"verify": "grep 42 answer", "tests": ["answer"]}, "checked", ["passed"]),
        (write("check.sh", "true"), {"verify": "sh check.sh", "source": {"check.sh": "false"}}, "checked", ["passed"]),
        (FIX, {"verify": None}, "unchecked", []),
        (bash("true"), {}, "unchanged", ["passed"]),
    ],
)
async def test_evidence_says_what_the_checks_do_without_the_change(rig, model, work, job, evidence, before):
    result = await run_main(rig, model, work + finish("I did it."), **job)

    assert (result.status, result.evidence, result.summary) == ("complete", evidence, "I did it.")
    assert [check.before for check in result.checks] == before
    assert rig.engine.jobs(None, 1)[0].evidence == evidence


async def test_a_red_suite_that_changes_to_tests_alone_turn_green_is_not_proven(rig, model):
    source = PROJECT | {"tests/red": "grep 42 answer\n"}

    result = await run_main(rig, model, write("tests/red", "true\n") + write("notes", "") + finish(), source=source)

    assert result.evidence == "checked"
    assert "the changes to tests alone make it pass" in result.warnings[0]


async def test_the_baseline_runs_beside_the_first_call_in_one_slot_and_is_cached(rig, model):
    hold = Hold()
    await rig.open(max_tenants=1)
    model.script("<goal>", [bash("true").held(hold), FIX + finish()])
    job = {"goal": "<goal>", "how": SINGLE, "source": PROJECT, "verify": r"printf '\033[31mred\033[0m'; grep 42 answer"}

    first = await rig.submit(**job)
    await hold.reached()
    event = await rig.event(first, "baseline_finished")
    hold.release()
    await rig.engine.wait(first)
    told = everything_told(model.requests[-1])
    second = await rig.run(**job)

    assert (event["passed"], event["cached"], event["output"]) == (False, False, "red\n[exit status 1]")
    assert told.count("already fails on the starting files") == 1
    assert [event["cached"] for event in rig.events(second.id, "baseline_finished")] == [True]
    assert "already fails" in model.requests[2].system
    assert (second.evidence, second.baseline.passed, rig.engine.services.slots.taken) == ("proven", False, 0)


async def test_a_slow_baseline_does_not_hold_up_the_first_tenant(rig, model):
    await rig.open(max_tenants=1)
    hold = Hold()
    model.script("<a>", [claim("done").held(hold)])

    job = await rig.submit(contract("a"), verify="sleep 600")
    await hold.reached()

    assert (rig.engine.services.slots.taken, rig.engine.result(job).baseline) == (1, None)
    await rig.engine.cancel(job)
    assert rig.engine.services.slots.taken == 0


async def test_a_mistyped_check_fails_before_any_call_and_can_be_corrected(rig, model):
    result = await run_main(rig, model, FIX + finish(), verify="pytset -q")

    assert (result.status, result.reason_code, model.requests) == ("failed", "setup", [])
    assert '"pytset"' in result.reason
    assert (await rig.resume(result.id, verify="grep 42 answer")).evidence == "proven"


async def test_a_missing_program_that_a_new_setup_could_install_only_warns(rig, model):
    result = await run_main(rig, model, give_up("No."), verify="pytset", setup="true", network=["pkg.example.com"])

    assert result.cause == "gave_up"
    assert '"pytset"' in result.warnings[0]


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("pytest -q | jq . && cd x; make 2>&1", ["pytest", "jq", "make"]),
        ("CI=1 npm test", ["npm"]),
        ("grep 'a | b' c", ["grep"]),
        ("./run.sh && tool", []),
        ("PATH=bin tool", []),
        ("X=$(a b) tool", []),
        ("pip install tool && tool", ["pip"]),
        (". venv/bin/activate && tool", []),
        ("tool || other", []),
        ("check() { true; }; check", []),
        ("for f in *; do tool $f; done", []),
        ("python3 - <<END\nimport x\nEND", ["python3"]),
        ("echo 'unclosed", []),
    ],
)
def test_only_words_that_must_be_programs_are_looked_for(command, programs):
    assert programs_of(command) == programs
    assert first_program(command) == next(iter(programs), None)


async def test_work_that_falls_short_of_require_goes_back_to_its_author(rig, model):
    result = await run_main(
        rig, model, finish(), FIX + finish(), REAL_TEST + finish(), require="proven", protect_existing=["tests/**"]
    )

    assert "no file has changed" in model.requests[1].results[0].text
    assert "Add a test" in model.requests[2].results[1].text
    assert (result.status, result.evidence, list(result.tenants)) == ("complete", "proven", ["main"])


async def test_a_job_cannot_end_complete_below_require_and_still_delivers_the_work(rig, model):
    model.script("<a>", lambda _: FIX + claim("done"))

    result = await rig.run(contract("a", max_retries=0), source=PROJECT, verify=RUN_TESTS, require="proven")

    assert (result.status, result.reason_code, result.cause) == ("partial", "escalated", "unproven")
    assert (result.evidence, rig.files(result.id)["answer"]) == (None, "42\n")


async def test_with_several_authors_an_integrator_supplies_the_proof(rig, model):
    model.script("<a>", [FIX + claim("done", {"summary": "Now it is 42."})])
    model.script("<b>", [write("other", "") + claim("done")])
    model.script(offered("emit_checkpoint__integrated"), [REAL_TEST + claim("integrated")])

    result = await rig.run(contract("a"), contract("b"), source=PROJECT, verify=RUN_TESTS, require="proven")

    assert result.evidence == "proven"
    assert all(text in model.requests[-1].system for text in ("Now it is 42.", "+42"))


async def test_an_integrator_is_told_of_the_baseline_and_of_the_failing_output(rig, model):
    model.script(offered("emit_checkpoint__integrated"), [FIX + claim("integrated")])
    for role in "ab":
        model.script(f"<{role}>", [write(role, "") + claim("done")])

    await rig.run(contract("a"), contract("b"), source=PROJECT, verify="echo got $(cat answer); grep 42 answer")

    assert "already fails on the starting files" in model.requests[-1].system
    assert "got 41" in model.requests[-1].first_message


async def test_a_judge_sees_the_goal_the_task_the_diff_and_the_evidence(rig, model):
    model.script(offered("emit_verdict"), [verdict(True)])
    model.script("<a>", [FIX + claim("done")])
    judged = contract("a", {"name": "done", "verify": "grep 42 answer", "judge": True})

    await rig.run(judged, goal="The whole goal", source=PROJECT)

    told = everything_told(model.requests[-1])
    assert all(text in told for text in ("The whole goal", "<a>", "+42", "passes, and fails without the change"))


async def test_a_planned_check_that_cannot_fail_proves_nothing(rig, model):
    model.script(offered("emit_plan"), [plan(contract("a", {"name": "done", "verify": "true"}))])
    model.script("<a>", [FIX + claim("done")])

    assert (await rig.run(goal="Goal", source=PROJECT)).evidence == "checked"


@pytest.mark.parametrize("roles", ["a", "ab"])
async def test_a_check_that_was_replaced_is_not_in_the_result(rig, model, roles):
    model.script(offered("emit_checkpoint__integrated"), [give_up("There is no less.")])
    for role in roles:
        model.script(f"<{role}>", [write(role, "") + claim("done"), give_up("There is no less.")])
    stopped = await rig.run(*map(contract, roles), verify="test -e /no/less")

    result = await rig.resume(stopped.id, verify="test -e a")

    assert (result.evidence, result.cost.steps) == ("proven", stopped.cost.steps)
    assert [check.command for check in result.checks] == ["test -e a"]


async def test_a_failure_under_conditions_that_were_corrected_is_no_proof(rig, model):
    # Without the change it fails at once, so that this outcome is stored before the check itself fails.
    verify = 'test "$READY" || { test ! -e notes || sleep 0.5; false; }'
    work = write("notes", "") + EMPTY_TEST + finish()
    stopped = await run_main(rig, model, work, give_up("READY is not set."), verify=verify)

    assert (await rig.resume(stopped.id, job={"env": {"READY": "1"}})).evidence == "checked"


async def test_require_with_no_check_is_refused(rig):
    with pytest.raises(BadInput, match="require: needs a check"):
        await rig.submit(contract("a"), require="checked")


async def test_protect_existing_lets_files_be_added_and_nothing_else(rig, model):
    gut, restore = write("tests/old", "true\n"), bash("git checkout -- tests/old")

    result = await run_main(rig, model, FIX + REAL_TEST + gut + finish(), restore + finish(), protect_existing="tests/")

    assert "deleted: tests/old." in model.requests[1].results[-1].text
    assert result.evidence == "proven"


@pytest.mark.parametrize("pattern", ["app/[id]/page.tsx", "app/[id]/**", r"app/\[id\]/page.tsx"])
async def test_a_protected_path_with_brackets_is_matched_as_written(rig, model, pattern):
    page = "app/[id]/page.tsx"

    result = await run_main(
        rig, model, write(page, "x") + finish(), give_up("No."), source={page: ""}, protect=[pattern], verify=None
    )

    assert "protected" in model.requests[1].results[-1].text
    assert result.warnings == []


async def test_an_integrator_may_break_no_check_that_held_before_it_began(rig, model):
    model.script("<a>", [write("feature", "") + claim("done")])
    model.script("<b>", [write("other", "") + claim("done")])
    remove, fix = bash("rm feature") + claim("integrated"), bash("touch feature allowed") + claim("integrated")
    model.script(offered("emit_checkpoint__integrated"), [remove, fix])

    result = await rig.run(
        contract("a", {"name": "done", "verify": "test -e feature"}),
        contract("b"),
        verify="test ! -e feature -o -e allowed",
    )

    assert "`test -e feature` failed" in model.requests[-1].results[1].text
    assert set(rig.files(result.id)) == {"feature", "other", "allowed"}


async def test_a_lone_author_meets_the_jobs_check_itself_and_its_failure_reads_plainly(rig, model):
    model.script("<a>", lambda _: write("work", "") + claim("done"))

    result = await rig.run(contract("a", max_retries=0), verify="echo two failed; false")

    assert statuses(result) == {"a": "escalated"}
    assert result.reason == "`echo two failed; false` still fails after 1 attempt by a\ntwo failed\n[exit status 1]"
    assert rig.files(result.id) == {"work": ""}


async def test_a_job_that_only_waits_for_a_slot_is_queued(rig, model):
    hold = Hold()
    model.script("<a>", [say("Wait.").held(hold)])
    await rig.open(max_tenants=1)
    first = await rig.submit(contract("a"))
    await hold.reached()

    second = await rig.submit(contract("a"))
    await until(lambda: rig.engine.result(second).queued)

    assert {job.id: job.queued for job in rig.engine.jobs(None, 2)} == {first: False, second: True}


async def test_a_later_job_asks_the_model_without_waiting_for_the_baselines_container(rig, model, monkeypatch):
    model.script("<a>", [claim("done")])
    await rig.run(contract("a"), source={"a": "1"}, verify="git --version")
    asked, open_sandbox = len(model.requests), rig.backend.open

    @asynccontextmanager
    async def open_once_asked(spec):
        await until(lambda: len(model.requests) > asked)
        async with open_sandbox(spec) as sandbox:
            yield sandbox

    monkeypatch.setattr(rig.backend, "open", open_once_asked)
    assert (await rig.run(contract("a"), source={"a": "2"}, verify="git --version")).status == "complete"


async def test_a_failure_before_a_plans_setup_is_no_proof(rig, model):
    verify = "test -e ~/installed || { test ! -e notes || sleep 0.5; false; }"
    work = write("notes", "") + EMPTY_TEST
    model.script(
        offered("emit_plan"), [work + finish(), call("emit_plan", setup="touch ~/installed", contracts=[contract("a")])]
    )
    model.script("<a>", [work + claim("done")])

    assert (await rig.run(goal="Goal", source=PROJECT, verify=verify)).evidence == "checked"


async def test_a_failure_before_a_host_was_allowed_is_no_proof(rig, model, monkeypatch):
    async def run_with_network(self, command, *args, **options):
        """The fake backend has no network, so this stands in for a check that needs a host."""
        return await run(self, "true" if self._journal.state.allowed_hosts() else command, *args, **options)

    hold, run = Hold(), Checks.run
    monkeypatch.setattr(Checks, "run", run_with_network)
    model.script("<a>", [(FIX + claim("done")).held(hold)])
    job = await rig.submit(contract("a"), source=PROJECT, verify="false")
    await rig.event(job, "baseline_finished", passed=False)

    rig.engine.allow(job, "pkg.example.com")
    hold.release()

    assert (await rig.engine.wait(job)).evidence == "checked"


async def test_an_integrators_work_from_an_earlier_run_must_pass_the_corrected_check(rig, model):
    script = 'async def run(wf):\n    await wf.agent("<a>")\n'
    model.script(
        offered("emit_checkpoint__integrated"), [FIX + claim("integrated")], [write("more", "") + claim("integrated")]
    )
    model.script("<a>", [EMPTY_TEST, say("Done.")])
    # The run is still waiting for its baseline when the integrator is done.
    verify = "test -e tests/new || sleep 600; grep 42 answer"
    job = await rig.submit(source=PROJECT, verify=verify, how={"workflow": {"script": script}})
    await rig.event(job, "tenant_complete", role="integrate")
    await rig.engine.cancel(job)

    result = await rig.resume(job, verify="test -e more")

    assert (result.status, [check.command for check in result.checks]) == ("complete", ["test -e more"])
