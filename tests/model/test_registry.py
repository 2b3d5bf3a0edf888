"""What the name of a model stands for: its provider, its price and its limits."""

from contextlib import aclosing

import pytest

from landlordd.agent.prompts import translation
from landlordd.model.catalog import ContextWindow
from landlordd.model.messages import Usage
from landlordd.model.registry import ModelRegistry
from landlordd.model.router import Router
from landlordd.spec.base import Invalid, parse
from landlordd.spec.errors import BadInput
from landlordd.spec.fingerprints import fingerprints, would_lose_a_key
from landlordd.spec.job import Job
from landlordd.spec.settings import Settings
from tests.support.models import OPUS, provider

pytestmark = pytest.mark.fast

LOCAL = {"api": "openai-chat", "base_url": "http://model.invalid/v1"}


def dollars_per_million(registry, name):
    return pytest.approx([registry.pricing(name).cost(usage) * 1000 for usage in (Usage(1000), Usage(0, 1000))])


@pytest.mark.parametrize(
    ("settings", "region", "name", "rates"),
    [
        ({}, "", "claude-opus-5-6", [4, 20]),
        ({}, "", "claude-sonnet-5-6", [2, 10]),
        ({}, "", "openai:gpt-5", [1.25, 10]),
        ({}, "", "ollama:qwen3:8b", [0, 0]),
        ({"provider": "bedrock"}, "", OPUS, [4, 20]),
        ({"provider": "bedrock"}, "", "us.anthropic.claude-opus-5-6", [4.4, 22]),
        ({"provider": "vertex"}, "global", OPUS, [4, 20]),
        ({"provider": "vertex"}, "us-east5", OPUS, [4.4, 22]),
        ({"providers": {"local": LOCAL | {"free": True}}}, "", "local:m", [0, 0]),
        ({"providers": {"local": LOCAL}, "prices": {"local:m": {"input": 1, "output": 2}}}, "", "local:m", [1, 2]),
    ],
)
def test_prices(monkeypatch, settings, region, name, rates):
    monkeypatch.setenv("CLOUD_ML_REGION", region)
    assert rates == dollars_per_million(ModelRegistry(Settings(**settings)), name)


@pytest.mark.parametrize(
    ("name", "words"),
    [("locl:m", r"unknown provider.*openai, ollama, local"), ("local:m", "free = true"), ("ollama:", "no model")],
)
def test_a_name_that_cannot_be_priced_gives_the_cure(name, words):
    with pytest.raises(BadInput, match=words):
        ModelRegistry(Settings(providers={"local": LOCAL})).pricing(name)


def test_the_next_release_of_a_model_needs_only_its_price():
    registry = ModelRegistry(Settings(prices={"claude-opus-6": {"input": 1, "output": 2}}))
    assert registry.capabilities("claude-opus-6").window == ContextWindow(1_000_000, 128_000)


async def test_a_listing_gives_prices_and_limits_that_outlast_a_restart_and_yield_to_the_settings(model, tmp_path):
    entry = {"context_length": 30_000, "pricing": {"prompt": "0.000001", "completion": "0.000003"}}
    model.models = {"a/b": entry | {"architecture": {"input_modalities": ["text"]}}}
    settings, file = Settings(providers={"hub": provider(model, "openai-chat")}), tmp_path / "models.json"
    registry = ModelRegistry(settings, file=file)
    async with aclosing(Router(settings, registry, translation)) as router:
        for name in ("hub:a/b", "hub:a/c"):
            await registry.refresh(router, name)
    with pytest.raises(BadInput, match=r'has no model "a/c" \(it lists a/b\)'):
        registry.pricing("hub:a/c")

    restarted = ModelRegistry(settings, file=file)
    assert dollars_per_million(restarted, "hub:a/b") == [1, 3]
    assert restarted.capabilities("hub:a/b").window == ContextWindow(20_000, 10_000)
    assert not restarted.capabilities("hub:a/b").takes_images
    limited = Settings(**settings.given(), model_limits={"hub:a/b": {"context_window": 9000}})
    assert ModelRegistry(limited, file=file).capabilities("hub:a/b").window == ContextWindow(6000, 3000)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"models": {"default": "sonnet", "fast": "opus"}}, ["claude-sonnet-5-5", OPUS, OPUS]),
        ({"models": {"default": "local:m"}}, ["local:m"] * 3),
        ({"models": {"default": "local:m", "planner": "haiku"}}, ["local:m", "claude-haiku-5-5", "local:m"]),
        ({"models": {"fast": "local:m"}}, [OPUS, OPUS, "local:m"]),
        ({"contracts": [{"role": "a", "prompt": "x", "model": "local:m"}]}, ["local:m"] * 3),
        ({"models": {"default": "us.anthropic.x-v1:0"}}, ["us.anthropic.x-v1:0", OPUS, "claude-haiku-5-5"]),
    ],
)
def test_tiers(fields, expected):
    assert [*map(Job(**fields).model_id, ("default", "planner", "fast"))] == expected


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"api": "openai-chat"}, "base_url: is required"),
        (LOCAL | {"base_url": "localhost:8080"}, "http://"),
        (LOCAL | {"base_url": "http://me:sk-secret1@model.invalid"}, "key_env"),
        (LOCAL | {"key_env": "sk-secret1"}, "not the key itself"),
        (LOCAL | {"api_key": "sk-secret1"}, "key_env"),
    ],
)
def test_a_wrong_provider_is_refused_and_no_key_is_quoted(fields, words):
    with pytest.raises(Invalid, match=words) as caught:
        parse(Settings, {"providers": {"local": fields}})
    assert "secret1" not in str(caught.value)


@pytest.mark.parametrize(
    "variable", ["MY_PASS", "OPENAI_BASE_URL", "OLLAMA_HOST", "ANTHROPIC_WORKSPACE_ID", "AWS_REGION", "HTTPS_PROXY"]
)
def test_a_change_to_any_variable_of_a_provider_shows(monkeypatch, tmp_path, variable):
    (config := tmp_path / "config.toml").write_text('provider = "bedrock"\n[providers.openai]\nkey_env = "MY_PASS"')
    monkeypatch.setenv("LANDLORD_CONFIG", str(config))
    before = fingerprints("salt")
    monkeypatch.setenv(variable, "changed")
    after = fingerprints("salt")
    assert {name for name in after if after[name] != before.get(name)} == {variable}
    monkeypatch.delenv(variable)
    assert would_lose_a_key(after) == (variable == "MY_PASS")
