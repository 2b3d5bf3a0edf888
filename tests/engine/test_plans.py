"""The planner, the graph of contracts, and what is refused before anything starts."""

import pytest

from landlordd.spec.errors import BadInput, Unavailable
from landlordd.testing import Hold, bash, call, claim, offered, plan, say, write
from tests.support.engines import contract, statuses

pytestmark = pytest.mark.fast


async def test_a_bad_plan_goes_back_to_the_planner_with_the_reason(rig, model):
    good = {"role": "a", "subPrompt": "<a>", "checkpoints": [{"name": "done"}], "maxRetries": 0}
    model.script(
        offered("emit_plan"),
        [
            call("file_read", path="README.md"),
            plan(contract("a", depends_on=["ghost"])),
            plan(contract("a", depends_on=["b"]), contract("b", depends_on=["a"])),
            plan(contract("a"), contract("a")),
        ],
        [plan(contract("a", {"name": "done", "schema": {"$ref": "https://example.com/s"}})), plan(good)],
    )
    model.script("<a>", [claim("done")])

    result = await rig.run(goal="Tidy up", source={"README.md": "A to-do list"})

    assert statuses(result) == {"a": "complete"}
    asked = model.requests_for(offered("emit_plan"))
    assert set(asked[0].tools) >= {"bash", "emit_plan", "finish", "give_up"}
    assert "A to-do list" in asked[1].results[0].text
    assert 'unknown role "ghost"' in asked[2].results[0].text
    assert "cycle" in asked[3].results[0].text
    assert 'duplicate role "a"' in asked[4].first_message
    assert "contracts[0].checkpoints[0].schema" in asked[5].results[0].text
    assert [event["role"] for event in rig.events(result.id, "tenant_started")] == ["a"]


async def test_no_plan_fails_the_job(rig, model):
    model.script("", lambda _: say("I would rather not."))

    result = await rig.run(goal="Tidy up")

    assert (result.status, result.reason_code, result.tenants) == ("failed", "plan", {})


async def test_a_plan_waits_for_approval_across_a_restart_and_may_be_edited(rig, model):
    model.script(offered("emit_plan"), [plan(contract("a"))])
    model.script("<b>", [claim("done")])
    job = await rig.submit(goal="Tidy up", how={"approve": True})
    await rig.event(job, "approval_needed")

    engine = await rig.open()
    assert engine.result(job).status == "waiting"
    planned = engine.job_file(job)
    with pytest.raises(BadInput, match="setup: has taken effect"):
        await engine.approve(job, type(planned)(setup="true"))
    await engine.approve(job, type(planned)(contracts=[contract("b")]))

    assert statuses(await engine.wait(job)) == {"b": "complete"}
    assert len(model.requests) == 2


async def test_dependents_of_an_escalated_tenant_are_cancelled_and_resume_runs_only_those(rig, model):
    model.script("<a>", [write("a.txt", "A"), say("No."), say("No.")], [claim("done")])
    for role in "bcd":
        model.script(f"<{role}>", [write(f"{role}.txt", role) + claim("done")])
    graph = [
        contract("a", max_retries=0),
        contract("b", depends_on=["a"]),
        contract("c", depends_on=["b"]),
        contract("d"),
    ]

    result = await rig.run(*graph)

    assert statuses(result) == {"a": "escalated", "b": "cancelled", "c": "cancelled", "d": "complete"}
    assert result.tenants["b"].last_error == "depends on a, which escalated"
    assert result.tenants["c"].last_error == "depends on b, which depends on a, which escalated"
    assert rig.files(result.id) == {"d.txt": "d"}
    assert rig.files(result.id, "a") == {"a.txt": "A"}

    result = await rig.resume(result.id, role="a", hint="Just claim it")

    assert result.status == "complete"
    assert "Just claim it" in model.requests_for("<a>")[-1].first_message
    assert len(model.requests_for("<d>")) == 1
    assert set(rig.files(result.id)) == {"a.txt", "b.txt", "c.txt", "d.txt"}
    assert not list((rig.state_dir / "work").glob(f"{result.id}*"))


async def test_a_tenant_starts_when_its_own_dependencies_are_done_on_their_files_and_artifacts(rig, model):
    slow = Hold()
    model.script("<slow>", [(write("slow.txt", "") + claim("done")).held(slow)])
    model.script("<a>", [write("a.txt", "") + claim("done", {"port": 8123})])
    model.script("<b>", [write("b.txt", "") + claim("done")])
    model.script("<both>", [bash("ls"), claim("done")])
    job = await rig.submit(contract("slow"), contract("a"), contract("b"), contract("both", depends_on=["a", "b"]))

    await rig.event(job, "tenant_complete", role="both")
    slow.release()

    assert (await rig.engine.wait(job)).status == "complete"
    first, second = model.requests_for("<both>")
    assert '"port": 8123' in first.first_message
    assert second.results[0].text.split() == ["a.txt", "b.txt"]


@pytest.mark.docker
async def test_large_artifacts_reach_a_dependent_as_files_with_a_preview(rig, model):
    model.script("<big", [claim("done", {"text": "x" * 200_000}).usage(output_tokens=100)])
    model.script("<reader>", [bash("cat .landlord/artifacts/* | tr -cd x | wc -c; git status -s"), claim("done")])
    makers = [contract(f"big{number}", tools_allowed=[]) for number in range(25)]

    result = await rig.run(*makers, contract("reader", depends_on=[maker["role"] for maker in makers]))

    first, second = model.requests_for("<reader>")
    assert len(first.first_message) < 25_000
    assert "/workspace/.landlord/artifacts/25-big24.json" in first.first_message
    assert second.results[0].text.split() == [str(25 * 200_001)]  # one more in each "text"
    assert rig.files(result.id) == {}


async def test_jobs_share_one_cap_and_all_of_it_works_with_one_slot(rig, model):
    model.script("<", [claim("done").after(0.05)])
    await rig.open(max_tenants=1)
    bare = {"tools_allowed": []}

    jobs = [await rig.submit(contract("a", **bare), contract("b", **bare)) for _ in range(2)]

    assert [(await rig.engine.wait(job)).status for job in jobs] == ["complete"] * 2
    assert model.peak_concurrency == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tools_allowed": ["bsh"]}, r'contracts\[0\].tools_allowed\[0\]: unknown tool "bsh" \(did you mean "bash"'),
        ({"agent_type": "explore"}, 'agent_type: unknown agent type "explore" .did you mean "Explore"'),
        ({"model": "claude-nonesuch"}, "model: .* no known price"),
        ({"output_schema": {"$ref": "file:///etc/passwd"}}, "output_schema: "),
        ({"output_schema": {"$ref": "#/$defs/missing"}}, "output_schema: "),
    ],
)
async def test_a_wrong_contract_starts_nothing(rig, fields, message):
    with pytest.raises(BadInput, match=message):
        await rig.submit(contract("a", **fields))

    assert rig.engine.jobs(None, 10) == []


async def test_without_a_key_nothing_starts(rig, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("HOME", str(tmp_path))

    with pytest.raises(Unavailable, match="ANTHROPIC_API_KEY"):
        await rig.submit(contract("a"))

    assert rig.engine.jobs(None, 10) == []
