"""Every stop reason and API error, long conversations and loops."""

import json
from itertools import count, pairwise

import pytest

from landlordd.testing import (
    Answer,
    account_error,
    bad_json,
    bash,
    call,
    claim,
    cut_stream,
    ended_stream,
    http_error,
    refuse,
    say,
    silent_stream,
    stream_error,
    think,
    write,
)
from tests.support.engines import contract

pytestmark = [pytest.mark.fast, pytest.mark.slow]

TOO_LONG = http_error(400, "prompt is too long: 1200000 tokens > 1000000 maximum")


def bare(role="a", **fields):
    """A tenant with no tools, and so no container."""
    return contract(role, tools_allowed=[], **fields)


def size(request):
    return len(json.dumps([request.system, list(request.tools.values()), request.messages]))


def all_differ(requests):
    return len({json.dumps(request.messages) for request in requests}) == len(requests)


async def test_a_call_that_was_cut_short_is_not_run_and_is_asked_for_with_more_room(rig, model):
    cut = write("half.txt", "half").stop("max_tokens").once()
    unenforced = write("unenforced.txt", "").stop("schema_enforcement_failed").once()
    model.script("<a>", [cut, unenforced, write("whole.txt", "whole") + claim("done")])

    result = await rig.run(contract("a"))

    assert rig.files(result.id) == {"whole.txt": "whole"}
    assert [request.max_tokens for request in model.requests] == [64_000, 128_000, 128_000]
    assert (result.cost.steps, result.tenants["a"].attempts) == (3, 1)


@pytest.mark.parametrize("blank", [Answer(), say(" "), think("Hm."), say("Paused").stop("pause_turn")])
async def test_a_reply_that_says_nothing_leaves_the_history_valid(rig, model, blank):
    model.thinking = False
    model.script("<a>", [blank, claim("done")])

    assert (await rig.run(bare(max_retries=0))).status == "complete"


async def test_a_refused_request_is_never_sent_again(rig, model):
    model.script("<a>", lambda _: refuse("cyber"))

    result = await rig.run(bare(max_retries=2))

    assert "refused (cyber)" in result.tenants["a"].last_error
    assert len(model.requests) == 3
    assert all_differ(model.requests)


async def test_a_rejected_request_is_never_sent_again_and_costs_no_retry(rig, model):
    model.script("<once>", [call("look", at="the manual"), http_error(400, "odd block"), say("")], [claim("done")])
    model.script("<always>", lambda _: http_error(400, "odd parameter"))

    result = await rig.run(bare("once", max_retries=0), bare("always"))

    assert (result.tenants["once"].status, result.tenants["once"].attempts) == ("complete", 1)
    assert "the manual" in model.requests_for("<once>")[-1].first_message
    assert "odd parameter" in result.tenants["always"].last_error
    assert len(model.requests_for("<always>")) == 3
    assert all_differ(model.requests)


async def test_tenants_share_one_back_off_and_use_no_retry(rig, model):
    model.script("<", [http_error(529), claim("done")])
    roles = [f"t{number}" for number in range(8)]
    for role in roles:
        model.script(f"<{role}>", [http_error(429, retry_after=1), claim("done")])

    result = await rig.run(*(bare(role, max_retries=0) for role in roles))

    assert (result.status, result.cost.steps, result.cost.unconfirmed_dollars) == ("complete", 8, 0)
    waits = rig.events(result.id, "waiting")
    assert waits
    assert all(wait["seconds"] > 0 for wait in waits)
    refused = [request.arrived for request in model.requests if request.status == 429]
    assert min(request.arrived for request in model.requests if request.status == 200) >= refused[0] + 1


@pytest.mark.slow
async def test_a_broken_stream_is_dropped_asked_for_again_and_stays_reserved(rig, model):
    partial = claim("done", {"from": "a broken stream"})
    faults = [partial + cut_stream(), partial + ended_stream(), silent_stream()]
    model.script("<a>", [*faults, claim("done")])
    await rig.open(model_timeout=2)

    result = await rig.run(bare(max_retries=0))

    assert result.artifacts == {"a": {"done": {}}}
    assert result.cost.steps == 1
    assert result.cost.dollars <= model.dollars() <= result.cost.dollars + result.cost.unconfirmed_dollars
    assert result.cost.unconfirmed_dollars > 3 * 16_000 * 20e-6


@pytest.mark.parametrize(
    "denial", [http_error(401), http_error(402), http_error(429, code="enforced_spend_limit_reached")]
)
async def test_a_refused_key_or_a_spend_limit_ends_the_job_at_once_and_resumably(rig, model, denial):
    model.script("<a>", [claim("first"), denial, claim("second")])

    result = await rig.run(contract("a", "first", "second", tools_allowed=[]))

    assert (result.status, result.reason_code, result.tenants["a"].status) == ("failed", "model", "cancelled")
    result = await rig.resume(result.id)
    assert (result.status, result.tenants["a"].attempts, len(model.requests)) == ("complete", 1, 3)


@pytest.mark.parametrize(("kind", "cure"), [("workspace", "ANTHROPIC_WORKSPACE_ID"), ("disabled", "another account")])
async def test_a_fault_of_the_account_fails_the_job_with_the_cure(rig, model, kind, cure):
    model.script("<a>", [account_error(kind)])

    result = await rig.run(bare())

    assert (result.status, result.reason_code, len(model.requests)) == ("failed", "model", 1)
    assert cure in result.reason


async def test_an_overload_inside_streams_costs_what_was_used_and_no_step(rig, model):
    tries = count()
    model.script("<", lambda _: say("Half a rép") + stream_error() if next(tries) < 17 else claim("done"))
    await rig.open(max_tenants=16)

    result = await rig.run(*(bare(f"t{number}", max_retries=0) for number in range(16)), budget={"max_steps": 16})

    assert (result.status, result.cost.steps, result.cost.unconfirmed_dollars) == ("complete", 16, 0)
    assert result.cost.dollars == pytest.approx(model.dollars())


async def test_one_models_rate_limit_holds_up_no_other(rig, model):
    model.script("<limited>", lambda _: http_error(429, retry_after=300))
    model.script("<other>", [claim("done")])
    await rig.open(max_tenants=2)
    await rig.event(await rig.submit(bare("limited", model="fast")), "waiting")

    result = await rig.run(bare("other"))

    assert (result.status, rig.events(result.id, "waiting")) == ("complete", [])


async def test_a_malformed_call_is_a_paid_step_of_its_tenant_alone(rig, model):
    model.script("<once>", [claim("done", {"kept": False}) + bad_json("ponder"), claim("done")], [refuse()])
    model.script("<always>", lambda _: bad_json())

    result = await rig.run(bare("once", max_retries=0), bare("always", max_steps=3, max_retries=0))

    assert result.artifacts["once"] == {"done": {}}
    assert "ponder: it is not valid JSON" in model.requests_for("<once>")[1].last_message
    assert "max_steps of 3" in result.tenants["always"].last_error
    assert (result.cost.steps, result.cost.dollars) == (5, pytest.approx(model.dollars()))
    assert not rig.events(result.id, "waiting")


@pytest.mark.parametrize(
    "reply",
    [
        call("ponder", text="word " * 1000).uncounted(),
        bad_json("ponder", "word " * 1000).uncounted(),
        call("ponder").needs(10**6).uncounted(),
    ],
    ids=["kept", "malformed", "cut"],
)
async def test_zero_usage_is_estimated_with_one_warning_and_the_cap_holds(rig, model, reply):
    model.script("<a>", lambda request: reply + say(f"Turn {request.turn}."))

    result = await rig.run(bare(max_retries=100), budget={"max_dollars": 0.5})
    assert result.reason_code == "budget"
    assert 0.15 < model.dollars() <= result.cost.dollars <= 0.5

    result = await rig.resume(result.id, budget={"max_dollars": 1.2})
    assert 0.5 < result.cost.dollars <= 1.2
    assert ["no token counts" in warning for warning in result.warnings] == [True]


async def test_near_the_context_limit_a_tenant_sums_up_and_goes_on(rig, model):
    nearly_full = claim("first").usage(input_tokens=170_000)
    model.script("<a>", [nearly_full, say("The key is under the mat.")], [claim("second")])

    result = await rig.run(contract("a", "first", "second", tools_allowed=[], model="claude-haiku-4-5"))

    assert (result.status, result.tenants["a"].attempts, result.cost.steps) == ("complete", 1, 3)
    _, summing, fresh = model.requests
    assert "summary" in summing.last_message
    assert len(fresh.messages) == 1
    assert "The key is under the mat." in fresh.first_message
    assert "emit_checkpoint__first: already passed" in fresh.first_message


@pytest.mark.parametrize("overflow", [TOO_LONG, say("cut").stop("model_context_window_exceeded")])
async def test_each_summing_up_shrinks_a_prompt_that_is_too_long_until_it_fails_clearly(rig, model, overflow):
    model.script("<a>", [bash("seq 5000"), lambda _: overflow], lambda _: overflow)

    result = await rig.run(contract("a"))

    sizes = [size(request) for request in model.requests[1:]]
    assert len(sizes) == 5
    assert all(later < earlier for earlier, later in pairwise(sizes))
    assert "too long" in result.tenants["a"].last_error


async def test_a_loop_is_warned_of_and_then_evicted_but_waiting_that_makes_progress_is_not(rig, model):
    model.script("<loop>", lambda request: say(f"Try {request.turn}.") + bash("ls"))
    model.script("<wait>", [*[bash("echo x >> n; wc -l n")] * 10, claim("done")])

    result = await rig.run(contract("loop", max_retries=0), contract("wait", max_retries=0))

    assert "repeated" in result.tenants["loop"].last_error
    warned = ["Warning" in request.last_message for request in model.requests_for("<loop>")]
    assert warned == [False] * 5 + [True, False, False]
    assert result.tenants["wait"].status == "complete"
    assert not any("Warning" in request.last_message for request in model.requests_for("<wait>"))


@pytest.mark.slow
async def test_a_long_conversation_is_read_from_the_cache_and_stored_once(rig, model):
    model.script("<a>", lambda request: bash(f"seq {request.turn} 300") if request.turn < 49 else claim("done"))

    result = await rig.run(contract("a"))

    cost = result.cost
    assert cost.steps == 50
    assert cost.cache_read_tokens >= 0.9 * (cost.input_tokens + cost.cache_read_tokens + cost.cache_write_tokens)
    stored = rig.engine.services.database.read("SELECT sum(length(data)) FROM entries")[0][0]
    assert stored < 1.5 * size(model.requests[-1])
