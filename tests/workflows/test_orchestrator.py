"""A model writes the script. With one slot, so its tenant must give that up."""

import pytest

from landlordd.testing import Hold, bash, call, claim, refuse, say
from tests.support.engines import contract, statuses
from tests.support.workflows import asked, script, writes

pytestmark = pytest.mark.fast


async def test_the_work_of_its_agents_becomes_the_orchestrators(workflows, rig, model):
    hold = Hold()
    writes(model, "a", "a.txt", "from a\n")
    model.script("<b>", [say("b done").held(hold)])
    run = call("workflow", script=script('return [await wf.agent(f"<{n}>", label=n) for n in wf.args]'), args="ab")
    mistake = call("workflow", script="run(")
    model.script("<boss>", [mistake, run, call("file_read", path="a.txt"), claim("done")])
    model.script("<next>", [bash("cp a.txt next.txt"), claim("done")])
    boss = contract("boss", {"name": "done", "verify": "ls a.txt"}, agent_type="orchestrator")

    job = await rig.submit(boss, contract("next", depends_on=["boss"]))
    await hold.reached()
    await workflows.open()
    hold.release()

    assert statuses(await workflows.wait(job)) == dict.fromkeys(["boss", "next", "a", "b"], "complete")
    first, *later = model.requests_for("<boss>")
    assert list(first.tools) == ["file_read", "file_search", "workflow", "emit_checkpoint__done", "give_up"]
    refused, returned, read = (request.results[0] for request in later)
    assert (refused.is_error, returned.text) == (True, '["a done", "b done"]')
    assert "script.py, line 1: SyntaxError" in refused.text
    assert "from a" in read.text
    assert rig.files(job) == {"a.txt": "from a\n", "next.txt": "from a\n"}
    assert asked(model).count("a") == 1


async def test_an_orchestrator_hears_of_failures_and_cannot_nest_without_end(workflows, model):
    async def again(wf):
        await wf.parallel([wf.agent("<bad>", label="bad", max_retries=0)])
        return await wf.agent("<boss>", agent_type="orchestrator", label="boss")

    model.script("<bad>", [refuse()])
    model.script("<boss>", [call("workflow", name="again"), lambda request: say(request.results[0].text)])
    result = await workflows.run(again)
    assert (result.status, result.reason_code) == ("partial", "escalated")
    assert result.value.splitlines() == [
        "workflows nest at most 3 deep",
        *(f"These agents failed, and their changes were left out: bad#{number}." for number in (4, 3, 2)),
    ]
