"""`orchestrate` and its kin, as a program calls them."""

import asyncio
import json
import subprocess
import sys

import pytest

from landlordd import (
    BUILT_IN_AGENT_TYPES,
    AgentType,
    BadInput,
    Budget,
    Checkpoint,
    Contract,
    LandlordError,
    NoPlan,
    Unavailable,
    decompose,
    orchestrate,
    resolve_order,
    run_tenant,
    standard_tools,
)
from landlordd.testing import Hold, bash, claim, offered, output, plan, refuse, say, verdict, write
from tests.support.engines import contract, until


async def test_a_goal_becomes_files_and_nothing_else_is_left(home, model, tmp_path):
    model.script(offered("emit_plan"), [plan(contract("shout", {"name": "done", "verify": "test -s out"}))])
    model.script("<shout>", [bash("tr a-z A-Z < in > out") + claim("done", {"n": 1})])
    source, events = home.source({"in": "quiet\n"}), []

    async def on_event(event):
        await asyncio.sleep(0.01)
        events.append(event)

    result = await orchestrate(
        "Shout", source=source, out=str(tmp_path / "out"), budget=Budget(max_dollars=2), on_event=on_event
    )

    assert (result.status, result.max_dollars, result.tenants["shout"].attempts) == ("complete", 2, 1)
    assert result.artifacts == {"shout": {"done": {"n": 1}}}
    assert result.cost.dollars == pytest.approx(model.dollars())
    assert [event.seq for event in events] == list(range(1, result.last_seq + 1))
    assert (events[0].type, events[-1].type, events[-1].status) == ("job_submitted", "job_complete", "complete")
    assert str(events[-1]) == f"{events[-1].time} job_complete status='complete' evidence='proven'"
    assert (tmp_path / "out/out").read_text() == "QUIET\n"
    assert [path.name for path in source.iterdir()] == ["in"]
    assert (home.litter(), home.containers(result.id)) == ([], [])


@pytest.mark.e2e
async def test_calls_run_at_once_in_one_program_and_in_another_beside_a_daemon(home, model, shared_daemon, monkeypatch):
    monkeypatch.setenv("LANDLORD_STATE_DIR", str(shared_daemon.state_dir))
    hold = Hold()
    model.script("Say ", lambda request: say(request.first_message.split()[1]).held(hold))
    code = "import asyncio, landlordd; print(asyncio.run(landlordd.orchestrate('Say three', plan=False)).status)"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as other:
        calls = asyncio.gather(*(run_tenant({"role": "a", "objective": f"Say {word}"}) for word in ("one", "two")))
        try:
            await hold.reached(3)
        finally:
            hold.release()

        assert [result.output for result in await calls] == ["one", "two"]
        assert other.communicate()[0] == b"complete\n"


async def test_a_call_that_is_cancelled_again_and_again_leaves_nothing(home, model, tmp_path):
    model.script("<a>", [bash("mkdir -p shut/in && chmod 0 shut && touch begun && sleep 300")])
    events = []
    call = asyncio.create_task(orchestrate(contracts=[contract("a")], on_event=events.append, out=tmp_path / "out"))
    await until(lambda: any(home.state_dir.glob("library/*/work/*/*/workspace/begun")))
    assert home.containers(events[0].job)
    others = asyncio.all_tasks()

    while not call.done():
        call.cancel()
        await asyncio.sleep(0.002)

    assert call.cancelled()
    assert (home.litter(), home.containers(events[0].job)) == ([], [])
    assert not (tmp_path / "out").exists()
    assert others & asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.parametrize("seconds", [0, 0.02, 0.1, 0.3])
async def test_a_call_may_be_cancelled_while_it_starts(home, model, seconds):
    model.script("<a>", [say("Late.").held(Hold())])
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(seconds):
            await orchestrate([contract("a")], source=home.source({"a": "a"}))
    assert home.litter() == []


async def test_what_a_killed_program_left_is_cleared_by_the_next_call(home):
    (home.state_dir / "library/call-old/work").mkdir(parents=True)
    with pytest.raises(BadInput, match="needs a goal"):
        await orchestrate()
    assert home.litter() == []


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"budgt": {}}, 'did you mean "budget"'),
        ({"budget": {"maxDollars": -1}}, "budget.max_dollars"),
        ({"budget": Budget(max_dollars=6)}, "ceiling of 5"),
        ({"contracts": [contract("a", tools_denied=["db_qery"])]}, "unknown tool"),
        ({"source": "/no/such/folder"}, "not a folder"),
        ({"out": __file__}, "not a folder"),
        ({"ref": "main"}, "add source="),
        ({"on_event": []}, "should be a function"),
        ({"tools": print}, "should be a list"),
        ({"tools": ["bash"]}, "should be a function or a tool"),
        ({"settings": {"max_tenant": 1}}, 'did you mean "max_tenants"'),
    ],
)
async def test_bad_input_is_refused_before_anything_is_spent(home, model, keywords, complaint):
    home.config.write_text("ceilings.budget.max_dollars = 5")
    with pytest.raises(BadInput, match=complaint):
        await orchestrate("A goal", **keywords)
    assert (model.requests, home.litter()) == ([], [])


async def test_a_state_folder_that_cannot_be_used_is_named(home):
    with pytest.raises(Unavailable, match="LANDLORD_STATE_DIR"):
        await orchestrate("A goal", settings={"state_dir": home.config / "state"})


async def test_neither_a_broken_callback_nor_a_taken_folder_loses_the_work(home, model, tmp_path):
    model.script("<a>", [write("paid", "for") + claim("done")])
    out = tmp_path / "out"

    def on_event(event):
        (out / "taken").mkdir(parents=True)

    with pytest.raises(LandlordError, match=r"not empty.*files are in .*rescued"):
        await orchestrate(contracts=[contract("a")], out=out, on_event=on_event)

    assert [path.read_text() for path in home.state_dir.glob("rescued-*/paid")] == ["for"]


async def test_decompose_only_plans(home, model):
    model.script("Two parts", [plan(contract("b", dependsOn=["a"]), contract("a"))])
    model.script("No way", [refuse()])

    contracts = await decompose("Two parts", models={"planner": "fast"}, api_key="mine")

    assert [each.role for each in resolve_order(contracts)] == ["a", "b"]
    assert [(request.model, request.key) for request in model.requests] == [("claude-haiku-5-5", "mine")]
    with pytest.raises(NoPlan, match="refused") as refusal:
        await decompose("No way")
    assert refusal.value.result.reason_code == "plan"


def test_an_order_needs_no_engine():
    with pytest.raises(BadInput, match="cycle"):
        resolve_order([contract("a", depends_on="b"), Contract(role="b", objective="B", depends_on=["a"])])


async def test_a_schema_adds_its_tool_to_the_types_own_and_types_are_merged_in_layers(home, model, monkeypatch):
    operators = {"Explore": {"model": "careful", "system_prompt": "The operator's."}}
    monkeypatch.setenv("LANDLORD_AGENT_TYPES", json.dumps(operators))
    model.script("Count", [claim("looked") + output([1, 2])])
    counting = Contract(
        role="count",
        objective="Count",
        agent_type="Explore",
        depends_on=["elsewhere"],
        checkpoints=[Checkpoint(name="looked", schema={"type": "object"})],
        output_schema={"type": "array"},
    )

    result = await run_tenant(
        counting,
        agent_types={"Explore": AgentType(system_prompt="The caller's.")},
        models={"careful": "claude-opus-4-7", "default": "claude-sonnet-5-5"},
        tools=standard_tools(),
    )

    (request,) = model.requests
    assert (result.status, result.output, result.artifacts) == ("complete", [1, 2], {"count": {"looked": {}}})
    assert (request.model, request.system.splitlines()[0]) == ("claude-opus-4-7", "The caller's.")
    offline_tools = [name for name in BUILT_IN_AGENT_TYPES["Explore"].tools if name != "web_fetch"]
    assert [*request.tools] == [*offline_tools, "emit_checkpoint__looked", "structured_output", "give_up"]


async def test_the_terms_of_a_verdict_are_keywords_and_the_result_has_the_verdict(home, model):
    model.script(offered("emit_verdict"), [verdict(True)])
    model.script("<a>", [write("new", "") + claim("done", {"summary": "It is new."})])
    terms = {"require": "proven", "review": True, "protect_existing": ["*"], "tests": ["qa/**"]}

    result = await run_tenant(contract("a"), verify="test -e new", **terms)

    assert (result.evidence, result.summary, len(model.requests)) == ("proven", "It is new.", 2)
