"""Outside agent programs as tenants: shell one-liners, and a small agent that uses the gateway and the MCP server."""

import shlex
import shutil

import pytest

from landlordd.agent.programs import BUILT_IN_PROGRAMS, Program
from landlordd.agent.tools import mcp_server
from landlordd.engine.tenant.outside.answers import SUMMARY_CHARS, claim_input, end_of
from landlordd.spec.base import Invalid
from landlordd.testing import Hold, bash, call, claim, finish, give_up, offered, plan, refuse, say, verdict, write
from tests.support.engines import contract, statuses, until
from tests.support.programs import FORGETFUL, SMALL
from tests.support.workflows import script, workflows  # noqa: F401

pytestmark = [pytest.mark.fast, pytest.mark.slow]

MADE = {"name": "done", "verify": "test -e made"}


def run_by(program, **more):
    """These are the fields of a job whose agent is this command, or this agent type."""
    return {
        "agent": "mine",
        "agent_types": {"mine": {"command": program} if isinstance(program, str) else program, **more},
    }


async def transcript(rig, job, role):
    return [line async for batch in rig.engine.transcript(job, role) for line in batch]


@pytest.fixture
def openai_only(monkeypatch):
    monkeypatch.setitem(BUILT_IN_PROGRAMS, "picky", Program("picky", "touch made", apis=["openai-responses"]))


async def test_a_goal_is_done_by_a_command_that_only_exits(rig, model):
    command = "(head -1 $LANDLORD_PROMPT_FILE; echo $LANDLORD_MODEL) > made; touch $LANDLORD_STATE_DIR/x; echo Did it."

    result = await rig.run(goal="Make it", verify="test -e made", models={"default": "haiku"}, **run_by(command))

    assert (statuses(result), result.evidence, result.summary) == ({"main": "complete"}, "proven", "Did it.")
    assert (rig.files(result.id), model.requests) == ({"made": "Make it\nclaude-haiku-5-5\n"}, [])


async def test_a_command_runs_again_with_the_task_and_the_reason(rig):
    command = 'grep -q "test -e made. failed" "$LANDLORD_PROMPT_FILE" && head -1 "$LANDLORD_PROMPT_FILE" > made; true'

    result = await rig.run(contract("a", "first", MADE), **run_by(command))

    assert (result.status, result.tenants["a"].attempts, rig.files(result.id)) == ("complete", 1, {"made": "<a>\n"})
    assert [event["checkpoint"] for event in rig.events(result.id, "checkpoint_passed")] == ["first", "done"]


async def test_a_command_that_fails_is_evicted_with_the_end_of_its_output(rig):
    result = await rig.run(contract("a", max_retries=1), **run_by("echo run >> runs; echo no licence >&2; exit 3"))

    assert (result.status, rig.files(result.id, "a")) == ("partial", {"runs": "run\nrun\n"})
    assert "mine failed: no licence [exit status 3]" in result.reason


async def test_a_shell_reaches_the_tools_with_a_command(rig):
    command = """landlord-tool nothing || landlord-tool give_up '{"reason": "Which one?"}'; touch late"""

    result = await rig.run(contract("a"), **run_by(command))

    assert (result.cause, result.reason, rig.files(result.id, "a")) == ("gave_up", "Which one?", {})


async def test_the_tool_command_reads_a_here_document_and_explains_a_refusal(rig):
    too_large = """printf '{"reason": "%01100000d"}' 0 | landlord-tool give_up -"""
    command = f"""{too_large} > said; landlord-tool give_up - <<'END'\n{{"reason": "It's\nunclear."}}\nEND"""

    result = await rig.run(contract("a"), **run_by(command))

    assert result.reason == "It's\nunclear."
    assert rig.files(result.id, "a")["said"].endswith("a call of a tool may take 1 MiB\n")


async def test_a_prompt_may_be_longer_than_a_commands_arguments(rig):
    result = await rig.run(goal="It's long. " * 30_000, **run_by('grep -o "s long" "$LANDLORD_PROMPT_FILE" | wc -l'))

    assert result.summary == "30000"


async def test_json_at_the_end_of_the_output_is_the_data_of_a_claim(rig):
    schema = {"type": "object", "required": ["n"]}
    command = """grep -q rejected "$LANDLORD_PROMPT_FILE" && printf 'Counted.\\n{\\n"n": 2}'; true"""

    result = await rig.run({"role": "a", "prompt": "Count", "output_schema": schema}, **run_by(command))

    assert (result.tenants["a"].output, len(rig.events(result.id, "checkpoint_failed"))) == ({"n": 2}, 1)


@pytest.mark.parametrize(
    ("schema", "words", "earlier", "given"),
    [
        ({"type": "object"}, 'So:\n```json\n{"a": [\n{}]}\n```\n', None, {"a": [{}]}),
        ({"type": "object"}, "[1]", {"old": 1}, {"old": 1}),
        ({"type": "object"}, "[" * 9000, None, {}),
        ({"type": "integer"}, "It is\n0", None, {"result": 0}),
        ({"type": "number"}, "NaN", None, {"result": "NaN"}),
        ({"type": "string"}, "It is\n12", None, {"result": "It is\n12"}),
    ],
    ids=["fenced", "earlier", "deep", "zero", "nan", "text"],
)
def test_the_data_of_a_claim_is_read_from_last_words(schema, words, earlier, given):
    assert claim_input(schema, words, earlier) == given


def test_a_summary_begins_with_a_whole_line():
    assert end_of("x" * SUMMARY_CHARS + "\nThe end.\n") == "The end."


async def test_what_a_command_leaves_running_changes_nothing_that_is_delivered(rig):
    command = "(while :; do echo x >> count; sleep 0.01; done) >/dev/null & until test -s count; do sleep 0.01; done"
    check = {"name": "done", "verify": "sleep 0.2; echo lines=$(wc -l < count)"}

    result = await rig.run(contract("a", check), **run_by(command))

    checked = "".join(line.text for line in await transcript(rig, result.id, "checks"))
    assert f"lines={len(rig.files(result.id)['count'].split())}\n" in checked


async def test_a_silent_command_is_evicted_at_the_command_timeout(rig):
    job = run_by("echo waiting; sleep 600") | {"limits": {"command_timeout": 0.5}}

    result = await rig.run(contract("a", max_retries=0), **job)

    assert "did not exit within its command_timeout of 0.5 s" in result.reason


async def test_a_program_whose_own_command_hangs_is_resumed_and_told_so(rig, model):
    model.script(
        "<a>", lambda request: claim("done") if "more than 3 seconds" in request.last_message else bash("sleep 600")
    )

    result = await rig.run(contract("a"), **run_by(SMALL), limits={"command_timeout": 3})

    assert (result.status, result.tenants["a"].attempts) == ("complete", 1)


async def test_a_rejection_resumes_the_programs_own_conversation_and_all_of_it_is_in_the_log(rig, model):
    model.script("<a>", [say("Done."), bash("touch made; echo touched"), claim("done", {"summary": "Made it."})])

    result = await rig.run(contract("a", MADE), **run_by(SMALL))

    assert (result.status, result.summary, result.cost.steps) == ("complete", "Made it.", 3)
    assert model.requests[1].last_message.startswith("Your work was rejected")
    lines = [(line.kind, line.tool) for line in await transcript(rig, result.id, "a") if line.kind != "thinking"]
    done = [("call", "emit_checkpoint__done"), ("result", "emit_checkpoint__done")]
    first, second = [("prompt", None), ("text", None), ("result", "mine")], [("call", "bash"), ("result", "bash")]
    assert lines == [*first, *done, ("note", None), *second, *done]


@pytest.mark.parametrize("program", [SMALL, FORGETFUL], ids=["resumed", "run again"])
async def test_a_message_from_the_user_is_heard_before_the_next_model_call(rig, model, program):
    hold = Hold()
    model.script(
        "<a>",
        lambda request: claim("done") if "Use tabs" in request.last_message else bash("echo once >> n").held(hold),
    )
    job = await rig.submit(contract("a"), **run_by(program))
    await hold.reached()

    rig.engine.tell(job, "a", "Use tabs")
    hold.release()
    result = await rig.engine.wait(job)

    assert (result.status, rig.files(job)) == ("complete", {"n": "once\n"})
    assert [request.turn for request in model.requests] == [0, int(program is SMALL)]
    assert [line.tool for line in await transcript(rig, job, "a") if line.kind == "result"].count("bash") == 1


@pytest.mark.parametrize("program", [SMALL, FORGETFUL], ids=["resumed", "run again"])
async def test_only_a_new_conversation_is_told_again_of_a_rejection_that_was_answered(rig, model, program):
    hold = Hold()
    replies = iter([claim("done"), bash("touch made").held(hold), claim("done")])
    model.script("<a>", lambda request: next(replies))
    job = await rig.submit(contract("a", MADE), **run_by(program))
    await hold.reached()

    rig.engine.tell(job, "a", "Use tabs")
    hold.release()

    assert (await rig.engine.wait(job)).status == "complete"
    assert ("Your work was rejected" in model.requests[2].last_message) == (program is FORGETFUL)


async def test_a_message_is_given_again_if_the_program_was_ended_before_its_model_heard_it(rig, model):
    hold = Hold()
    model.script("<a>", lambda request: claim("done") if model.requests else bash("true").held(hold))
    die_once = "test -e died || { touch died; sleep 600; }"
    job = await rig.submit(
        contract("a"), **run_by(SMALL | {"resume_command": f"{die_once}; {SMALL['resume_command']}"})
    )
    await hold.reached()

    rig.engine.tell(job, "a", "Use tabs")
    hold.release()
    await until(lambda: list(rig.state_dir.glob("work/*/t1/workspace/died")))
    rig.backend.lose(job, "t1")

    assert (await rig.engine.wait(job)).status == "complete"
    assert model.requests[1].last_message.count("Use tabs") == 1


@pytest.mark.parametrize("program", [SMALL, FORGETFUL], ids=["resumed", "run again"])
async def test_the_users_answer_comes_with_the_question(rig, model, program):
    model.script("<a>", lambda request: claim("done") if model.requests else give_up("Which database?"))
    stopped = await rig.run(contract("a"), **run_by(program))

    result = await rig.resume(stopped.id, hint="SQLite")

    told = model.requests[1].last_message
    assert (result.status, "> Which database?" in told, "SQLite" in told) == ("complete", True, True)


async def test_a_resumed_program_is_told_which_of_the_claims_made_for_it_have_passed(rig, model):
    model.script("<a>", [say("Done."), bash("touch made") + claim("done")])

    await rig.run(contract("a", "first", MADE), **run_by(SMALL))

    assert "These claims have passed: first. Next is emit_checkpoint__done." in model.requests[1].last_message


@pytest.mark.parametrize(("kept", "status"), [(1000, 1), (SUMMARY_CHARS, 0)], ids=["reason", "summary"])
async def test_the_end_of_the_output_does_not_begin_within_a_secret(rig, kept, status):
    job = run_by(f"printf $TOKEN%0{kept - 9}d; exit {status}") | {"env": {"TOKEN": "tok-4f9a27c1"}}

    result = await rig.run(contract("a", max_retries=0), **job, how={"secret_env": ["TOKEN"]})

    assert "[hidden]000" in (result.reason or result.summary)
    assert "9a27c1" not in result.model_dump_json()


async def test_max_steps_evicts_and_the_next_attempt_has_the_findings(rig, model):
    model.script("<a>", lambda request: claim("done") if "attempt 2" in request.first_message else bash("ls -l"))

    result = await rig.run(contract("a", max_steps=2), **run_by(SMALL))

    assert (result.status, result.tenants["a"].attempts, len(model.requests)) == ("complete", 2, 3)
    assert "max_steps of 2" in model.requests[2].first_message
    assert "- bash ls -l" in model.requests[2].first_message


async def test_calls_of_tools_that_cost_nothing_are_limited_too(rig):
    result = await rig.run(
        contract("a", max_steps=1, max_retries=0), **run_by("while :; do landlord-tool give_up; done")
    )

    assert "called Landlord's tools 10 times" in result.reason


async def test_the_cap_stops_the_job_and_a_resume_goes_on_in_the_same_conversation(rig, model):
    model.script("<a>", [bash("echo once >> made"), claim("done")])

    stopped = await rig.run(contract("a", MADE), **run_by(SMALL), budget={"max_steps": 1})
    result = await rig.resume(stopped.id, budget={"max_steps": 2})

    assert (stopped.reason_code, result.status, rig.files(result.id)) == ("budget", "complete", {"made": "once\n"})


@pytest.mark.parametrize("state", ["kept", "deleted", "damaged"])
async def test_a_restart_goes_on_with_the_same_files_and_with_the_conversation_if_that_survives(rig, model, state):
    hold = Hold()
    model.script("<a>", lambda request: claim("done").held(hold) if model.requests else bash("echo once >> made"))
    job = await rig.submit(contract("a", MADE), **run_by(SMALL))
    await hold.reached()

    await rig.close()
    [saved] = rig.state_dir.glob("work/*/t1/home/tenant/.landlord/state/messages.json")
    if state == "deleted":
        shutil.rmtree(saved.parent)
    elif state == "damaged":
        saved.write_text("[{")
    hold.release()
    await rig.open()
    result = await rig.engine.wait(job)

    last = model.requests[-1]
    assert (result.status, result.tenants["a"].attempts, rig.files(job)) == ("complete", 1, {"made": "once\n"})
    assert (last.turn, "- bash echo once >> made" in last.first_message) == (
        (1, False) if state == "kept" else (0, True)
    )
    assert "Your container was replaced" in last.last_message


async def test_where_files_do_not_outlive_a_container_they_are_saved_before_each_model_call(rig, model):
    rig.backend.keeps_files, hold = False, Hold()
    model.script("<a>", lambda request: claim("done").held(hold) if model.requests else bash("echo once >> made"))
    job = await rig.submit(contract("a", MADE), **run_by(FORGETFUL))
    await hold.reached()

    assert rig.files(job, "a") == {"made": "once\n"}
    rig.backend.lose(job, "t1")
    await until(lambda: len(model.requests) == 3)
    hold.release()
    result = await rig.engine.wait(job)

    assert (result.status, result.tenants["a"].attempts, rig.files(job)) == ("complete", 1, {"made": "once\n"})


async def test_a_refusal_is_not_taken_for_finished_work_and_moves_to_the_fallback_model(rig, model):
    model.script("Do it", lambda request: finish("Did it.") if "haiku" in request.model else refuse())

    result = await rig.run(goal="Do it", models={"fallback": "haiku"}, **run_by(SMALL))

    assert (result.summary, result.tenants["main"].attempts) == ("Did it.", 2)


async def test_a_fallback_model_that_the_program_cannot_use_is_passed_over(rig, model, monkeypatch):
    monkeypatch.setitem(BUILT_IN_PROGRAMS, "picky", Program("picky", SMALL["command"], apis=["anthropic"]))
    model.script("Do it", lambda request: finish("Did it.") if model.requests else refuse())

    result = await rig.run(goal="Do it", models={"fallback": "openai:gpt-5.5"}, agent="picky")

    assert (result.summary, result.tenants["main"].attempts) == ("Did it.", 2)


async def test_a_resume_with_another_agent_begins_a_new_attempt_on_the_same_files(rig, model):
    model.script("<a>", [claim("done")])
    stopped = await rig.run(contract("a", MADE), **run_by("""touch made; landlord-tool give_up '{"reason": "No."}'"""))

    result = await rig.resume(stopped.id, job={"agent": "landlord"})

    assert (result.status, result.tenants["a"].attempts, rig.files(result.id)) == ("complete", 2, {"made": ""})


async def test_the_program_may_plan_and_the_judge_and_the_integrator_are_landlords_own(rig, model):
    judged = {"name": "done", "description": "It is there.", "judge": True}
    for role in "ab":
        model.script(f"<{role}>", [bash(f"echo {role} > same") + claim("done")])
    model.script(offered("emit_plan"), [plan(contract("a", judged), contract("b"))])
    model.script(offered("emit_verdict"), [verdict(True)])
    model.script(offered("emit_checkpoint__integrated"), [write("same", "both\n") + claim("integrated")])

    result = await rig.run(goal="Split it", **run_by(SMALL))

    assert (result.status, rig.files(result.id)) == ("complete", {"same": "both\n"})
    by_program = [request.first_message.split("\n")[0] for request in model.requests if not request.system]
    assert sorted(by_program) == ["<a>", "<b>", "Split it"]


async def test_a_plan_may_name_only_the_agents_that_the_job_does(rig, model, openai_only):
    model.script(offered("emit_plan"), [plan(contract("a", agent="picky")), plan(contract("a", MADE, agent="mine"))])

    result = await rig.run(goal="Split it", agent_types={"mine": {"command": "touch made"}})

    assert "is an agent that this job does not use" in model.requests[1].results[0].text
    assert (result.status, len(model.requests)) == ("complete", 2)


async def test_a_script_that_a_model_wrote_may_name_only_the_agents_that_the_job_does(rig, model, openai_only):
    body = script('return await wf.agent("Go", agent="picky")')
    model.script("<a>", [call("workflow", script=body), claim("done")])

    await rig.run(contract("a", agent_type="orchestrator"))

    assert "is an agent that this job does not use" in model.requests[1].results[0].text


async def test_the_jobs_agent_serves_no_contract_that_may_not_have_a_shell(rig, model):
    model.script("<", [claim("done")])
    contracts = [contract("a", agent_type="Explore"), contract("b", tools_denied="bash")]

    result = await rig.run(*contracts, contract("c", agent_type="code-reviewer"), **run_by("touch made; echo Fine."))

    assert (result.status, rig.files(result.id), result.tenants["c"].summary) == ("complete", {}, "Fine.")
    assert sorted(request.first_message[:3] for request in model.requests) == ["<a>", "<b>"]
    assert [result.tenants[role].agent for role in "abc"] == [None, None, "mine"]


@pytest.mark.parametrize(
    ("job", "error"),
    [
        ({"goal": "Go", "agent": "pickey"}, 'agent: unknown agent "pickey" .did you mean "picky"'),
        ({"goal": "Go", "agent": "picky"}, "agent: picky needs the API openai-responses, and claude-opus-5-5 is"),
        ({"contracts": [contract("a", agent="picky")]}, r"contracts\[0\].agent: picky needs"),
        ({"contracts": [contract("a", agent_type="t")], "agent_types": {"t": {"agent": "picky"}}}, "t.agent: picky"),
        ({"contracts": [contract("a", agent="picky", agent_type="Explore")]}, "the tools of a leave out bash"),
    ],
)
async def test_an_agent_that_cannot_work_is_refused_before_anything_starts(rig, openai_only, job, error):
    with pytest.raises(Invalid, match=error):
        await rig.submit(**job)


async def test_best_of_n_takes_agents_in_turn(workflows):  # noqa: F811
    types = {"idle": {"command": "true"}, "busy": {"command": "touch made; echo Made it."}}
    args = {"agents": ["idle", "busy"], "n": 2}

    result = await workflows.run("best-of-n", args, goal="Make it", verify="test -e made", agent_types=types)

    assert (result.status, result.value["winner"]) == ("complete", "candidate-2")
    assert "candidate-2 (busy) is kept" in result.summary


async def test_best_of_n_warns_of_an_agent_that_cannot_use_its_model(workflows, openai_only):  # noqa: F811
    args, types = {"agents": ["picky", "busy"], "n": 2}, {"busy": {"command": "touch made"}}

    result = await workflows.run("best-of-n", args, goal="Make it", verify="test -e made", agent_types=types)

    assert list(result.tenants) == ["candidate-2"]
    assert "picky needs the API openai-responses" in " ".join(result.warnings)


async def test_a_workflows_agent_returns_the_end_of_the_output(workflows):  # noqa: F811
    body = script('return [await wf.agent("Go", agent="mine"), await wf.agent("Go", agent_type="mine", schema=True)]')

    result = await workflows.run(body, agent_types={"mine": {"command": "echo [1]"}})

    assert result.value == ["[1]", [1]]


@pytest.mark.parametrize(
    ("body", "reply"),
    [
        ([], -32600),
        ({"id": {}, "method": "ping"}, -32600),
        ({"id": 1, "method": "server/discover"}, -32601),
        ({"id": 1, "method": "tools/call", "params": [1]}, -32602),
        ({"id": 1, "method": "tools/call", "params": {"name": "finish", "arguments": "x"}}, -32602),
    ],
)
async def test_a_malformed_mcp_message_gets_an_error(body, reply):
    assert (await mcp_server.answer(body, [], None))["error"]["code"] == reply


async def test_the_mcp_librarys_client_can_list_the_tools_and_claim(rig):
    program = (
        "import asyncio, os, mcp\n"
        "async def main():\n"
        "    async with mcp.Client(os.environ['LANDLORD_MCP_URL']) as client:\n"
        "        names = [tool.name for tool in (await client.list_tools()).tools]\n"
        "        await client.call_tool('emit_checkpoint__done', {'summary': ' '.join(names)})\n"
        "asyncio.run(main())"
    )

    result = await rig.run(contract("a", max_retries=0), **run_by(f"python3 -c {shlex.quote(program)}"))

    assert result.summary == "emit_checkpoint__done give_up"
