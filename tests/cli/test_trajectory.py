"""`logs --format atif`. tests/suites/atif gives the same output to Harbor's own models."""

import json

import pytest
from PIL import Image

from landlordd.cli import ctl
from landlordd.engine.views.trajectory import trajectory_of
from landlordd.spec.errors import BadInput, NotFound
from landlordd.testing import claim
from tests.support.engines import contract
from tests.support.trajectories import SECRET, SUMMARY, varied_job

pytestmark = [pytest.mark.fast, pytest.mark.slow]


def outline(steps):
    """Each step is its source, or the kind of boundary that it marks."""
    return [step["extra"].get("context_management", {}).get("type", step["source"]) for step in steps]


def test_a_job_of_several_tenants_and_attempts(jobs, logs, tmp_path):
    result = varied_job(jobs, tmp_path / "source")

    whole, looks, retries = logs(result.id), logs(result.id, "looks"), logs(result.id, "retries")

    steps = whole["steps"]
    assert [step["step_id"] for step in steps] == list(range(1, len(steps) + 1))
    headings = [step["message"] for step, kind in zip(steps, outline(steps), strict=True) if kind == "new_conversation"]
    assert headings[1:] == ["looks, attempt 1", "retries, attempt 1", "retries, attempt 2"]
    assert (whole["session_id"], whole["agent"]["name"], whole["extra"]["status"]) == (
        result.id,
        "landlord",
        "complete",
    )
    assert "bash" in [tool["function"]["name"] for tool in whole["agent"]["tool_definitions"]]
    assert SECRET not in json.dumps(whole)

    before, after = ["system", "user", "agent", "agent", "user", "agent"], ["system", "user", "agent"]
    assert outline(looks["steps"]) == [*before, "compaction", *after]
    assert SUMMARY in looks["steps"][-2]["message"]
    reply = looks["steps"][2]
    assert (reply["message"], reply["reasoning_content"]) == ("Looking.", "The key is [hidden].")
    assert [call["arguments"] for call in reply["tool_calls"]] == [
        {"command": "echo $KEY; false"},
        {"path": "chart.png"},
    ]
    command, picture = reply["observation"]["results"]
    assert [command["source_call_id"], picture["source_call_id"]] == [
        call["tool_call_id"] for call in reply["tool_calls"]
    ]
    assert "[hidden]" in command["content"]
    assert picture["content"][1] == {"type": "text", "text": "[An image of 40 by 30 pixels is left out.]"}
    assert [reply["metrics"][f"{kind}_tokens"] for kind in ("prompt", "completion", "cached")] == [1400, 20, 1000]

    refused = [step for step in retries["steps"] if step["extra"]["attempt"] == 1]
    assert "refusal" in refused[-2]["message"]
    assert (refused[-1]["extra"]["no_reply"], refused[-1]["llm_call_count"]) == (True, 1)

    cost, totals = result.cost, whole["final_metrics"]
    assert sum(step["metrics"]["cost_usd"] for step in steps if "metrics" in step) == pytest.approx(cost.dollars)
    assert totals["total_cost_usd"] == pytest.approx(cost.dollars)
    assert totals["total_prompt_tokens"] == cost.input_tokens + cost.cache_read_tokens + cost.cache_write_tokens
    assert (totals["total_completion_tokens"], totals["total_steps"]) == (cost.output_tokens, len(steps))
    assert looks["final_metrics"]["total_cost_usd"] == pytest.approx(result.tenants["looks"].dollars)


def test_a_file_gets_its_images_beside_it(jobs, logs, tmp_path):
    result = varied_job(jobs, tmp_path / "source")

    written = logs("last", "looks", "-o", tmp_path / "trajectory.json", "--json")

    steps = json.loads((tmp_path / "trajectory.json").read_text())["steps"]
    source = steps[2]["observation"]["results"][1]["content"][1]["source"]
    with Image.open(tmp_path / source["path"]) as image:
        assert (image.size, image.get_format_mimetype()) == ((40, 30), source["media_type"])
    assert written == {"job": result.id, "path": str(tmp_path / "trajectory.json"), "steps": len(steps), "images": 1}
    assert ctl._run(["logs", "--format", "atif", "-o", str(tmp_path / "missing/trajectory.json")]) == 2


def test_a_job_in_which_no_agent_ran_has_its_goal_as_its_one_step(jobs, logs):
    job = jobs.client.submit(f"Use {SECRET}\n\nwell", setup="false", setup_env={"KEY": SECRET}).id
    jobs.client.wait(job)

    trajectory = logs(job)

    assert [(step["source"], step["message"]) for step in trajectory["steps"]] == [("user", "Use [hidden]\n\nwell")]
    assert (trajectory["extra"]["reason_code"], trajectory["final_metrics"]["total_cost_usd"]) == ("setup", 0)
    with pytest.raises(BadInput, match="setup is a log"):
        jobs.client.trajectory(job, "setup")
    with pytest.raises(NotFound, match='unknown tenant "nobody"'):
        jobs.client.trajectory(job, "nobody")


async def test_results_find_their_calls_in_any_order_and_a_stray_one_is_kept(rig, model):
    """An outside agent can run several conversations at once, and send what it likes."""
    model.script("<a>", [claim("done")])
    result = await rig.run(contract("a"))
    journal = rig.engine.journal(result.id)
    (tenant,) = journal.roles()
    for name in ("one", "two"):
        block = {"type": "tool_use", "id": name, "name": "patch", "input": "raw text"}
        journal.append(tenant, 1, "reply", {"content": [block], "tokens": 0})
    for name in ("two", "one", "stray"):
        journal.append(tenant, 1, "result", {"id": name, "tool": "patch", "text": name, "is_error": name == "two"})

    *_, one, two, stray = (await trajectory_of(journal, result, None, link_images=False))["steps"]

    assert one["tool_calls"][0]["arguments"] == {"input": "raw text"}
    assert [step["observation"]["results"] for step in (one, two, stray)] == [
        [{"source_call_id": "one", "content": "one"}],
        [{"source_call_id": "two", "content": "two", "extra": {"is_error": True}}],
        [{"content": "stray"}],
    ]


async def test_an_outside_agents_call_of_our_tools_joins_the_reply_before_it(rig, model):
    model.script("<a>", [claim("done")])
    result = await rig.run(contract("a"))
    journal = rig.engine.journal(result.id)
    (tenant,) = journal.roles()
    journal.append(tenant, 1, "served", {"id": "joined", "tool": "give_up", "input": {}})
    journal.append(tenant, 1, "note", {"text": "Go on.", "kind": "prompt"})
    journal.append(tenant, 1, "served", {"id": "alone", "tool": "give_up", "input": {}})

    *_, reply, _, alone = (await trajectory_of(journal, result, None, link_images=False))["steps"]

    assert [step["tool_calls"][-1]["tool_call_id"] for step in (reply, alone)] == ["joined", "alone"]
    assert (reply["llm_call_count"], alone["llm_call_count"]) == (1, 0)


@pytest.mark.parametrize("flags", ["--format atif -f", "--format atif -n 0", "-o out.json"])
def test_flags_that_do_not_fit_the_format_are_refused(flags, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("LANDLORD_SOCKET", str(tmp_path / "none.sock"))

    assert ctl._run(["logs", *flags.split()]) == 2
    assert "--format atif" in capsys.readouterr().err
