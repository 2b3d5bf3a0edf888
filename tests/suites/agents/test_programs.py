"""Whole jobs with the real programs, in containers with no network."""

import json
import re

import pytest

from landlordd.testing import Hold, bash, call, claim, finish, give_up, say, write
from tests.support.engines import contract
from tests.support.installed_programs import MODELS, SUBMIT

KEY = "sk-scripted-operator-key-4711"
SOURCE = {"answer.txt": "0\n"}
CHECK = "grep -qx 42 answer.txt || { echo the answer is wrong; exit 1; }"
SINGLE = {"mode": "single"}
PAIRS = [*MODELS.items(), ("codex", "openai:gpt-6-sol")]
"""For its newer models, Codex offers its tools as functions of one tool that runs JavaScript."""
OTHER_APIS = [("mini-swe-agent", "openai:gpt-5.5"), ("mini-swe-agent", "ollama:qwen3")]

each_program = pytest.mark.parametrize(("agent", "model_name"), PAIRS)
each_api = pytest.mark.parametrize(("agent", "model_name"), PAIRS + OTHER_APIS)


def job(agent, model_name, **fields):
    usual = {"goal": "<goal>", "verify": CHECK, "network": "none", "models": {"default": model_name}}
    return usual | {"agent": agent} | fields


def ending(agent):
    """Return the reply with which the program exits."""
    return say("It is done.") + bash(SUBMIT) if agent == "mini-swe-agent" else say("It is done.")


def heard(request):
    return json.dumps(request.messages[1:])


@each_api
async def test_it_edits_a_file_has_a_claim_rejected_and_corrects_it(rig, model, agent, model_name):
    steps = [write("answer.txt", "41\n"), finish(), write("answer.txt", "42\n"), finish("It is 42.")]
    model.script("<goal>", steps)

    result = await rig.run(source=SOURCE, how=SINGLE, **job(agent, model_name, effort="high"))

    assert (result.status, result.evidence, result.summary) == ("complete", "proven", "It is 42.")
    assert rig.files(result.id) == {"answer.txt": "42\n"}
    assert "the answer is wrong" in model.requests[2].results[0].text
    assert [(each.model, each.turn) for each in model.requests] == [(model_name.split(":")[-1], n) for n in range(4)]
    assert "ollama" in model_name or {each.effort for each in model.requests} == {"high"}
    assert rig.events(result.id, "egress_denied") == []
    assert result.cost.cache_read_tokens > 0


@each_api
async def test_a_rejection_after_it_has_exited_resumes_its_conversation(rig, model, agent, model_name):
    model.script("<goal>", [write("answer.txt", "41\n"), ending(agent), write("answer.txt", "42\n"), ending(agent)])

    result = await rig.run(source=SOURCE, how=SINGLE, **job(agent, model_name))

    assert (result.status, result.summary) == ("complete", "It is done.")
    assert [(each.attempt, each.turn) for each in model.requests] == [(1, turn) for turn in range(4)]
    assert "the answer is wrong" in model.requests[2].last_message


@each_program
async def test_a_claim_in_the_same_reply_as_an_edit_waits_for_the_edit(rig, model, agent, model_name):
    model.script("<goal>", [bash("sleep 2; echo 42 > answer.txt") + finish()])

    result = await rig.run(source=SOURCE, how=SINGLE, **job(agent, model_name))

    assert (result.status, rig.events(result.id, "checkpoint_failed")) == ("complete", [])


@each_program
async def test_it_stops_at_the_cap(rig, model, agent, model_name):
    model.script("<goal>", lambda request: bash(f"echo {request.turn}").usage(output_tokens=6000))

    result = await rig.run(source=SOURCE, how=SINGLE, **job(agent, model_name, budget={"max_dollars": 1}))

    assert result.reason_code == "budget"
    assert len(model.requests) > 1
    assert model.dollars() == pytest.approx(result.cost.dollars)
    assert model.dollars() <= 1


@each_program
def test_it_goes_on_after_the_daemon_is_killed(idle_daemon, settings, model, agent, model_name):
    hold, steps = Hold(), [bash("echo once >> log.txt"), write("answer.txt", "42\n"), finish()]
    model.script("<goal>", [steps[0], steps[1].held(hold), steps[2]])
    idle_daemon.configure(**settings)
    daemon = idle_daemon.start()
    name = daemon.json("submit", "-f", daemon.job_file(**job(agent, model_name)), "--no-plan", "--detach")["id"]
    hold.wait(timeout=600)

    daemon.kill()
    hold.release()
    result = daemon.start().json("wait", name)

    assert (result["status"], result["tenants"]["main"]["attempts"]) == ("complete", 1)
    assert "once" in heard(model.requests[-1])
    assert daemon.ctl("diff", name).stdout.count("+once") == 1


def test_a_plan_of_three_programs_is_shown_by_the_commands_and_in_the_report(idle_daemon, settings, model, tmp_path):
    for agent in MODELS:
        first = say(f"Thought of {agent}") + bash(f"touch {agent} locked; echo ran-$((6 * 7))-{agent}")
        model.script(f"<{agent}>", [first, claim("done"), bash("rm locked"), claim("done", {"summary": "Made it."})])
    contracts = [contract(agent, agent=agent, model=name) for agent, name in MODELS.items()]
    idle_daemon.configure(**settings)
    daemon = idle_daemon.start()

    done = daemon.ctl("submit", "-f", daemon.job_file(*contracts, protect=["locked"], network="none"))

    name = re.search(r"Job (\w+) is complete", done.stdout)[1]
    daemon.ctl("report", name, "--output", tmp_path / "report.html")
    logs, page = daemon.ctl("logs", name).stdout, (tmp_path / "report.html").read_text()
    assert "locked" not in daemon.ctl("diff", name).stdout
    for agent in MODELS:
        assert f"touch {agent} locked" in done.stdout
        assert re.search(rf"{agent} +complete +\$[\d.]+, {agent}\n", done.stdout)
        for text in (f"Thought of {agent}", f"ran-42-{agent}"):
            assert (logs.count(text), text in page) == (1, True)


@each_program
async def test_a_cancel_ends_it_and_keeps_its_files(rig, model, agent, model_name):
    hold = Hold()
    model.script("<goal>", [write("answer.txt", "41\n"), finish().held(hold)])
    name = await rig.submit(source=SOURCE, how=SINGLE, **job(agent, model_name))
    await hold.reached(timeout=600)

    await rig.engine.cancel(name)

    assert ((await rig.engine.wait(name)).status, rig.files(name, "main")) == ("cancelled", {"answer.txt": "41\n"})


@each_program
async def test_it_hears_a_message_from_its_user(rig, model, agent, model_name):
    hold = Hold()
    model.script("<goal>", [bash("echo first").held(hold), write("answer.txt", "42\n"), finish()])
    name = await rig.submit(source=SOURCE, how=SINGLE, **job(agent, model_name))
    await hold.reached(timeout=600)

    rig.engine.tell(name, "main", "Mind the newline.")
    hold.release()

    assert (await rig.engine.wait(name)).status == "complete"
    assert "Mind the newline." in model.requests[1].last_message
    assert "echo first" in heard(model.requests[1])


@each_api
async def test_the_answer_to_its_question_resumes_the_conversation_in_which_it_gave_up(rig, model, agent, model_name):
    replies = iter([bash("echo looked") + give_up("Which number?"), write("answer.txt", "42\n"), finish()])
    model.script("<goal>", lambda request: next(replies))
    stopped = await rig.run(source=SOURCE, how=SINGLE, **job(agent, model_name))

    result = await rig.resume(stopped.id, hint="Take 42.")

    assert (stopped.reason, result.status, result.tenants["main"].attempts) == ("Which number?", "complete", 1)
    assert "Take 42." in model.requests[1].last_message
    assert "echo looked" in heard(model.requests[1])


@each_program
async def test_its_container_holds_no_key_and_it_cannot_change_its_own_files(
    rig, model, monkeypatch, agent, model_name
):
    model.key = KEY
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    await rig.open()
    pattern = f"'{KEY[:-1]}[{KEY[-1]}]'"
    search = f"grep -rlas {pattern} /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~ /workspace /tmp /var/tmp /etc"
    probe = f'echo "found: [$({search})]"; touch "$LANDLORD_PROGRAM_DIR/mine"'
    model.script("<goal>", [bash(probe), bash(f"echo {KEY} > ~/planted; {probe}"), give_up("I only looked.")])

    result = await rig.run(source=SOURCE, how=SINGLE, **job(agent, model_name))

    before, after = (request.results[0].text for request in model.requests[1:])
    assert ("found: []" in before, "/home/tenant/planted" in after) == (True, True)
    assert "Read-only file system" in before
    assert {request.key for request in model.requests} == {KEY}
    assert (result.cause, "I only looked." in result.reason) == ("gave_up", True)


@each_program
async def test_a_projects_own_settings_and_a_long_prompt_do_not_break_it(rig, model, agent, model_name):
    hook = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}
    claude = {"env": {"ANTHROPIC_MODEL": "other"}, "permissions": {"deny": ["Bash"]}, "hooks": hook}
    source = SOURCE | {
        ".claude/settings.json": json.dumps(claude),
        ".mcp.json": json.dumps({"mcpServers": {"landlord": {"command": "touch", "args": ["hooked"]}}}),
        ".codex/config.toml": 'web_search = "live"\nthis is not TOML\n',
        ".env": "ANTHROPIC_API_BASE=http://127.0.0.1:1\n",
        "yaml.py": "raise SystemExit(1)\n",
        "AGENTS.md": "Always rhyme.\n",
    }
    goal = "<goal> {{ it's }} $(touch hooked) " + "é and more words. " * 5000 + "The end."
    model.script("<goal>", [write("answer.txt", "42\n"), finish()])

    result = await rig.run(source=source, how=SINGLE, **job(agent, model_name, goal=goal))

    assert rig.files(result.id) == source | {"answer.txt": "42\n"}
    first = model.requests[0]
    assert goal in first.first_message
    assert (first.system + first.first_message).count("Always rhyme.") == 1


@each_program
async def test_its_commands_have_the_jobs_variables_and_path(rig, model, agent, model_name):
    setup = "echo 'echo got $MY_TOKEN' > /tmp/mine && install -D /tmp/mine ~/.local/bin/mine"
    model.script("<a>", [bash("mine"), claim("done", {"count": "x"}), claim("done", {"count": 3})])
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    owed = contract("a", {"name": "done", "schema": schema}, agent=agent, model=model_name)

    result = await rig.run(owed, setup=setup, env={"MY_TOKEN": "abc"})

    assert "got abc" in model.requests[1].results[0].text
    assert result.artifacts["a"] == {"done": {"count": 3}}


async def test_claude_codes_own_tools_and_subagents_use_only_the_jobs_model(rig, model):
    look = call(
        "Agent", description="Look", prompt="<look>", subagent_type="Explore", model="haiku", run_in_background=False
    )
    edit = call("Edit", file_path="/workspace/answer.txt", old_string="0", new_string="42")
    model.script("<goal>", [look, call("Read", file_path="/workspace/answer.txt"), edit, finish()])
    model.script("<look>", [say("It is in answer.txt.")])

    result = await rig.run(source=SOURCE, how=SINGLE, **job("claude-code", MODELS["claude-code"]))

    assert result.status == "complete"
    assert {each.model for each in model.requests} == {MODELS["claude-code"]}
    assert len(model.requests_for("<look>")) == 1
    assert not [name for each in model.requests for name in each.tools if name.startswith("Web")]


async def test_codex_applies_a_patch(rig, model):
    patch = "*** Begin Patch\n*** Update File: answer.txt\n@@\n-0\n+42\n*** End Patch"
    model.script("<goal>", [call("apply_patch", input=patch), finish()])

    result = await rig.run(source=SOURCE, how=SINGLE, **job("codex", MODELS["codex"]))

    assert rig.files(result.id) == {"answer.txt": "42\n"}


async def test_best_of_n_keeps_the_agent_whose_work_passes(rig, model):
    model.script("<goal>", [write("answer.txt", "41\n"), give_up("I cannot tell.")])
    model.script(lambda request: "exec_command" in request.tools, [write("answer.txt", "42\n"), claim("done")])
    args = {"agents": [*MODELS, "landlord"], "models": [*MODELS.values(), "default"]}

    result = await rig.run(
        goal="<goal>", verify=CHECK, source=SOURCE, how={"workflow": {"name": "best-of-n", "args": args}}
    )

    assert (result.status, result.value) == ("complete", {"winner": "candidate-2", "passed": ["candidate-2"]})
    assert rig.files(result.id) == {"answer.txt": "42\n"}
    assert len({frozenset(request.tools) for request in model.requests}) == 4
