"""Whole jobs on other providers than Anthropic's, and on several at once."""

import json
import os
import socket

import pytest

from landlordd.model import router
from landlordd.server.model_checks import check_credentials, check_models
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.settings import Price
from landlordd.testing import (
    Hold,
    account_error,
    bad_json,
    call,
    claim,
    http_error,
    offered,
    plan,
    say,
    think,
    verdict,
    web_page,
    write,
)
from tests.support.engines import contract
from tests.support.models import APIS, OPUS, provider

pytestmark = [pytest.mark.fast, pytest.mark.slow]

PRICES = {"local:m": Price(input=10, output=50)}
KEY = "the-local-key-canary"


@pytest.fixture
def local(rig, model, monkeypatch):
    """Opens an engine that has the provider `local`, and no credentials for Anthropic."""
    variables = {"LOCAL_KEY": KEY, "ANTHROPIC_API_KEY": "", "HOME": str(rig.folder), "PATH": os.environ["PATH"]}
    monkeypatch.setattr("os.environ", model.env | variables)

    async def local(api="openai-chat", **fields):
        return await rig.open(providers={"local": provider(model, api, key_env="LOCAL_KEY", **fields)}, prices=PRICES)

    return local


@pytest.mark.parametrize("api", APIS)
async def test_a_job_on_one_provider_needs_no_other_and_survives_a_restart(rig, model, local, api):
    hold = Hold()
    part = contract("a", {"name": "done", "description": "Written", "judge": True})
    model.script(offered("emit_plan"), [plan(part | {"model": "opus"}), plan(part | {"model": "fast"})])
    model.script(offered("emit_verdict"), [verdict(True)])
    model.script("<a>", [bad_json(), think("Hm") + write("a.txt", "a"), claim("done").held(hold)])
    await local(api)
    job = await rig.submit(goal="Write it", models={"default": "local:m"})
    await hold.reached()
    await rig.close()
    hold.release()

    result = await (await local(api)).wait(job)

    assert (result.status, rig.files(job)) == ("complete", {"a.txt": "a"})
    assert {(request.api, request.model, request.key) for request in model.requests} == {(api, "m", KEY)}
    assert "provider that this job does not use" in model.requests[1].results[0].text
    lost = model.requests_for("<a>")[2]
    model.requests.remove(lost)
    assert result.cost.dollars == pytest.approx(model.dollars(PRICES), abs=1e-6)


async def test_one_job_mixes_providers_by_tier(rig, model):
    model.script("", [claim("done")])
    models = {"default": "sonnet", "fast": "ollama:qwen3:8b", "deep": "openai:gpt-5.5"}

    result = await rig.run(*(contract(tier, model=tier, tools_allowed=[]) for tier in models), models=models)

    assert result.status == "complete"
    assert {request.api: request.model for request in model.requests} == dict(
        zip(APIS, ["claude-sonnet-5-5", "qwen3:8b", "gpt-5.5"], strict=True)
    )
    assert result.cost.dollars == pytest.approx(model.dollars({"qwen3:8b": Price(input=0, output=0)}), abs=1e-6)


@pytest.mark.parametrize("api", APIS[1:])
async def test_a_listed_window_brings_compaction_and_uncounted_calls_reach_the_cap(rig, model, local, api):
    model.models = {"m": {"max_model_len": 12_000}}

    def work(request):
        is_summing = "summar" in request.last_message.lower() and request.turn
        return (say("So far") if is_summing else say("x" * 4000) + call("nothing", n=len(model.requests))).uncounted()

    model.script("", work)
    await local(api)

    result = await rig.run(contract("a", tools_allowed=[]), models={"default": "local:m"}, budget={"max_dollars": 1.2})

    assert result.reason_code == "budget"
    assert model.dollars(PRICES) <= result.cost.dollars <= 1.2
    assert max(request.prompt.tokens + request.max_tokens for request in model.requests) <= 12_000
    assert any("So far" in request.first_message for request in model.requests)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (web_page(), "correct providers.local.base_url"),
        (http_error(401, f"Incorrect API key provided: {KEY}"), "LOCAL_KEY"),
        (account_error("disabled"), "is disabled"),
    ],
)
async def test_a_fault_of_the_provider_fails_the_job_unpaid_with_the_cure(rig, model, local, fault, words):
    model.script("", [fault])
    await local()

    result = await rig.run(contract("a", model="local:m", tools_allowed=[]))

    assert (result.status, result.reason_code, len(model.requests)) == ("failed", "model", 1)
    assert (result.cost.dollars, result.cost.unconfirmed_dollars) == (0, 0)
    assert words in result.reason
    assert KEY not in json.dumps(rig.events(result.id))


async def test_an_address_that_has_never_answered_is_not_waited_for(rig, local, monkeypatch):
    monkeypatch.setattr(router, "FIRST_CONTACT_TIMEOUT", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        engine = await local(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        result = await rig.run(contract("a", model="local:m", tools_allowed=[]))
        with pytest.raises(Unavailable, match=r"^local:m: cannot connect.*correct providers\.local\.base_url$"):
            await check_models(engine)
    assert (result.reason_code, result.cost.dollars, result.cost.unconfirmed_dollars) == ("model", 0, 0)
    assert "providers.local.base_url" in result.reason


async def test_a_missing_key_or_an_unknown_provider_starts_nothing(rig, model, local):
    engine = await rig.open(providers={"local": provider(model, "openai-chat", key_env="UNSET_KEY")}, prices=PRICES)
    with pytest.raises(Unavailable, match="set UNSET_KEY"):
        await rig.submit(contract("a", model="local:m"))
    with pytest.raises(Unavailable, match="set UNSET_KEY"):
        await check_models(engine)
    for name in ("locl:m", "hub:openai/gpt-5", "hub:anthropic/claude-opus-4-7", "hub:claude-opus-5-6"):
        with pytest.raises(BadInput, match="unknown provider"):
            await rig.submit(contract("a", model=name))
    assert not model.requests


async def test_a_job_whose_agent_types_name_another_provider_calls_no_claude_model(rig, model, local):
    await local()
    model.script("<a>", [claim("done")])
    model.script(offered("emit_verdict"), [verdict(True)])
    judged = contract("a", {"name": "done", "description": "It is done.", "judge": True}, agent_type="own")

    result = await rig.run(judged, agent_types={"own": {"model": "local:m"}})

    assert (result.status, [request.model for request in model.requests]) == ("complete", ["m", "m"])


async def test_a_script_that_a_model_writes_cannot_name_another_provider(rig, model):
    body = 'async def run(wf):\n    return await wf.agent("<helper>", model=wf.args)'
    calls = [call("workflow", script=body, args=name) for name in ("openai:gpt-5", "haiku")]
    model.script("<a>", [*calls, claim("done")])
    model.script("<helper>", [say("Helped")])

    await rig.run(contract("a", agent_type="orchestrator"))

    refused, allowed = (request.results[0].text for request in model.requests_for("<a>")[1:])
    assert ("a provider that this job does not use" in refused, allowed) == (True, "Helped")
    assert {request.api for request in model.requests} == {"anthropic"}


async def test_a_token_that_a_gateway_quotes_is_hidden_like_a_key(rig, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    model.key = "another"

    result = await rig.run(contract("a"))

    assert "provided: [the key]" in result.reason
    assert KEY not in json.dumps(rig.events(result.id))


async def test_doctor_does_not_blame_a_server_for_having_no_listing(rig, model):
    def at(path):
        return {"local": provider(model, "openai-chat") | {"base_url": model.url + path}}

    found = await check_models(await rig.open(providers=at("/other/v1")))
    assert "not tried, as there is no free call (if its jobs fail, correct providers.local.base_url)" in found
    with pytest.raises(Unavailable, match="ends in /v1"):
        await check_models(await rig.open(providers=at("")))


async def test_doctor_tries_each_key_and_model_for_free(rig, model, local):
    engine = await local()
    assert "must name a model of local" in await check_credentials(engine)
    assert "local:m, openai: answered" in await check_models(engine)
    model.key, model.models = KEY, {"n": {}}
    with pytest.raises(Unavailable, match=r'local:m: .* no model "m" \(it lists n\).*; openai: .*OPENAI_API_KEY'):
        await check_models(engine)
    assert not model.requests


async def test_inference_in_the_us_alone_costs_a_tenth_more(rig, model):
    model.script("", [claim("done").in_region("us")])
    result = await rig.run(contract("a", model=OPUS, tools_allowed=[]))
    assert result.cost.dollars == pytest.approx(1.1 * model.dollars(), abs=1e-6)
