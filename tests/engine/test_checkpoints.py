"""Claims, their rejection, eviction and retries."""

import pytest

from landlordd.engine.tenant.claims import tool_names
from landlordd.spec.contract import Checkpoint
from landlordd.testing import bash, call, claim, output, say, write
from tests.support.engines import contract

pytestmark = pytest.mark.fast

COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


async def test_a_tenant_passes_its_checkpoints_in_order_and_then_owes_its_output(rig, model):
    model.script(
        "<a>",
        [
            claim("second") + output({"count": 1}),
            write("a.txt", "A") + claim("first", {"count": "3"}),
            claim("first", {"count": 3}) + claim("first", {"count": 4}) + claim("second"),
            output({"count": 7}) + bash("touch too-late"),
        ],
    )

    result = await rig.run(contract("a", {"name": "first", "schema": COUNT}, "second", output_schema=COUNT))

    assert result.status == "complete"
    assert result.artifacts == {"a": {"first": {"count": 3}, "second": {}}}
    assert result.tenants["a"].output == {"count": 7}
    assert rig.files(result.id) == {"a.txt": "A"}
    early, mistyped, twice = (request.results for request in model.requests[1:])
    assert [(each.is_error, "out of order" in each.text) for each in early] == [(True, True)] * 2
    assert "count" in mistyped[1].text
    assert "'3'" in mistyped[1].text.replace('"', "'")
    assert [each.is_error for each in twice] == [False, True, False]
    events = rig.events(result.id)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["type"] for event in events if event["type"] not in ("tool_called", "progress")] == [
        *("job_submitted", "plan_ready", "tenant_started"),
        *["checkpoint_failed"] * 3,
        *("checkpoint_passed", "checkpoint_failed", "checkpoint_passed", "tenant_complete", "job_complete"),
    ]
    assert result.cost.steps == 4
    assert round(result.cost.dollars, 6) == round(model.dollars(), 6)


async def test_empty_and_false_answers_are_real_and_json_in_a_string_is_decoded(rig, model):
    cases = {
        "array": ({"type": "array"}, [], []),
        "zero": ({"anyOf": [{"type": "integer"}, {"type": "string"}]}, 0, 0),
        "false": ({"$ref": "#/$defs/flag", "$defs": {"flag": {"type": "boolean"}}}, False, False),
        "null": ({"type": "null"}, None, None),
        "decoded": ({"type": "array"}, "[1, 2]", [1, 2]),
        "kept": ({"type": ["array", "string"]}, "[1, 2]", "[1, 2]"),
    }
    model.script("<a>", [*(claim(name, sent) for name, (_, sent, _) in cases.items()), output(False)])
    points = [{"name": name, "schema": schema} for name, (schema, _, _) in cases.items()]

    result = await rig.run(contract("a", *points, output_schema={"type": "boolean"}))

    assert result.artifacts == {"a": {name: stored for name, (_, _, stored) in cases.items()}}
    assert result.tenants["a"].output is False


async def test_the_third_rejection_evicts_and_the_retry_has_the_reason_the_files_and_what_passed(rig, model):
    wrong = claim("second", {"count": "many"})
    model.script(
        "<a>",
        [bash("echo kept > a.txt; touch /tmp/gone") + claim("first"), wrong, wrong, wrong],
        [bash("cat a.txt; ls /tmp/gone"), claim("second", {"count": 1})],
    )

    result = await rig.run(contract("a", "first", {"name": "second", "schema": COUNT}, max_retries=1))

    assert (result.status, result.tenants["a"].attempts, result.tenants["a"].last_error) == ("complete", 2, None)
    opening, after = model.requests[4:]
    assert len(opening.messages) == 1
    assert "second was rejected 3 times" in opening.first_message
    assert "many" in opening.first_message
    assert "emit_checkpoint__first: already passed" in opening.first_message
    assert "kept" in after.results[0].text
    assert "No such file" in after.results[0].text
    assert len(rig.events(result.id, "checkpoint_passed")) == 2


async def test_prose_is_never_success(rig, model):
    model.script("<a>", [say("All done."), say("Really, all done.")])

    result = await rig.run(contract("a", max_retries=0))

    assert (result.status, result.reason_code, result.tenants["a"].status) == ("partial", "escalated", "escalated")
    assert len(model.requests) == 2
    assert "emit_checkpoint__done" in model.requests[1].last_message
    assert [event["type"] for event in rig.events(result.id)][-3:] == [
        "tenant_evicted",
        "tenant_escalated",
        "job_complete",
    ]


async def test_a_tenant_that_owes_nothing_is_complete_when_it_ends_its_turn(rig, model):
    model.script("Write a haiku", [write("haiku.txt", "old pond"), say("Written.")])

    result = await rig.run(goal="Write a haiku", how={"mode": "single"})

    assert (result.status, result.tenants["main"].output) == ("complete", "Written.")
    assert rig.files(result.id) == {"haiku.txt": "old pond"}


async def test_max_steps_and_max_dollars_end_an_attempt(rig, model):
    def busy(request):
        return call("no_such_tool", turn=request.turn).usage(output_tokens=2000)

    model.script("", busy)

    result = await rig.run(
        contract("steps", max_steps=3, max_retries=1), contract("dollars", max_dollars=0.2, max_retries=0)
    )

    assert len(model.requests_for("<steps>")) == 6
    assert "max_steps of 3" in result.tenants["steps"].last_error
    assert "max_dollars of $0.2" in result.tenants["dollars"].last_error
    assert 0.1 < result.tenants["dollars"].dollars <= 0.2


def test_tool_names_are_legal_and_unique():
    names = ["tests pass", "tests_pass", "tests/pass", "ü" * 100, "ö" * 100]

    tools = tool_names([Checkpoint(name=name) for name in names])

    assert tools[:3] == [f"emit_checkpoint__tests_pass{suffix}" for suffix in ("_2", "", "_3")]
    assert len(set(tools)) == 5
    assert all(len(tool) <= 64 and tool.isascii() for tool in tools)
