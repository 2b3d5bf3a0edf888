"""Workflows, as a program defines and runs them."""

import asyncio
import os
from pathlib import Path

import pytest

from landlordd import (
    BadInput,
    Budget,
    Contract,
    define_workflow,
    orchestrate,
    run_workflow,
    run_workflow_script,
    workflow_tool,
)
from landlordd.testing import call, output, say, write
from tests.support.engines import until


async def test_a_function_runs_here_with_the_callers_tools_types_and_named_workflows(home, model, tmp_path):
    model.script("Price", [call("price", item="tea"), lambda request: output([int(request.results[0].text)])])
    model.script("Note", [write("note", "kept"), say("Noted.")])

    def price(item: str):
        return len(item)

    @define_workflow("pricing for tests")
    async def pricing(wf):
        return await wf.agent(f"Price {wf.args}", agent_type="clerk", schema={"type": "array"})

    async def shop(wf):
        await wf.merge(await wf.tenant(Contract(role="note", objective="Note it")))
        return os.getpid(), wf.budget.total, await wf.workflow(pricing.name, wf.args[0])

    result = await run_workflow(
        shop,
        args=(Path("tea"),),
        tools=[price],
        agent_types={"clerk": {"tools": ["price"], "system_prompt": "You price."}},
        models={"default": "claude-opus-4-7"},
        budget=Budget(max_dollars=3),
        settings={"max_tenants": 1},
        out=tmp_path / "out",
    )

    assert (result.status, result.value) == ("complete", [os.getpid(), 3, [3]])
    clerk = model.requests_for("Price tea")[0]
    assert (clerk.model, list(clerk.tools)) == ("claude-opus-4-7", ["price", "structured_output", "give_up"])
    assert clerk.system.startswith("You price.")
    assert (tmp_path / "out/note").read_text() == "kept"


async def test_every_spelling_defines_a_workflow_and_a_bare_function_hides_none(home):
    async def echo_for_tests(wf):
        return wf.args

    defined = [
        define_workflow(echo_for_tests),
        define_workflow()(echo_for_tests),
        define_workflow(echo_for_tests, name="echo a"),
        define_workflow("echo b", echo_for_tests),
        define_workflow(name="echo c", run=echo_for_tests),
        define_workflow(name="echo d", description="Echoes.")(echo_for_tests),
    ]

    async def echo_for_tests(wf):
        return [await defined[0](wf), *[await wf.workflow(each.name, each.name) for each in defined[1:]]]

    result = await run_workflow(echo_for_tests, 7)

    assert result.value == [7, "echo_for_tests", "echo a", "echo b", "echo c", "echo d"]


async def test_a_script_runs_elsewhere_and_its_fault_names_its_file(home, tmp_path):
    (path := tmp_path / "faulty.py").write_text("import os\nasync def run(wf):\n    raise KeyError(os.getpid())\n")

    result = await run_workflow_script(str(path))

    assert (result.status, result.reason_code) == ("failed", "script")
    assert '"faulty.py", line 3' in result.reason
    assert f"KeyError: {os.getpid()}\n" not in result.reason


async def test_cancelling_the_call_cancels_the_function(home):
    steps = []

    async def endless(wf):
        try:
            steps.append("begun")
            await asyncio.Event().wait()
        finally:
            steps.append("ended")

    running = asyncio.create_task(run_workflow(endless))
    await until(lambda: steps)
    running.cancel()
    await asyncio.wait([running])

    assert (running.cancelled(), steps, home.litter()) == (True, ["begun", "ended"], [])


async def test_the_workflow_tool_can_be_given_to_default_agents(home, model):
    async def answer(wf):
        return 42

    define_workflow("answer for tests", answer)
    model.script("Ask", [call("workflow", name="answer for tests"), lambda request: say(request.results[0].text)])

    result = await orchestrate("Ask", plan=False, tools=[workflow_tool()])

    assert result.tenants["main"].output == "42"


@pytest.mark.parametrize(
    ("run", "what", "complaint"),
    [
        (run_workflow, "reveiw", 'did you mean "review"'),
        (run_workflow, 7, "async def run"),
        (run_workflow_script, "none.py", "cannot read the script"),
        (run_workflow_script, "async def run(wf:\n", "SyntaxError"),
    ],
)
async def test_what_is_no_workflow_is_refused(home, run, what, complaint):
    with pytest.raises(BadInput, match=complaint):
        await run(what)
