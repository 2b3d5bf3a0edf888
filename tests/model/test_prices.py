import genai_prices
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landlordd.model.catalog import ContextWindow, window_of
from landlordd.model.messages import Usage
from landlordd.model.prices import Prices
from landlordd.spec.errors import BadInput
from landlordd.spec.settings import Price

pytestmark = pytest.mark.fast

MODELS = {
    "claude-opus-5-5": "anthropic",
    "claude-haiku-5-5": "anthropic",
    "claude-opus-4-6": "anthropic",
    "claude-haiku-4-5-20251001": "anthropic",
    "us.anthropic.claude-haiku-5-5": "aws",
    "global.anthropic.claude-opus-5-5": "aws",
    "claude-haiku-4-5@20251001": "google",
}
counts = st.integers(0, 120_000)


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(list(MODELS)), st.builds(Usage, counts, counts, counts, counts), counts)
def test_a_cost_is_that_of_genai_prices_and_within_its_bound(model, usage, slack):
    theirs = genai_prices.Usage(**vars(usage) | {"input_tokens": usage.prompt_tokens})
    pricing = Prices({}).of(model)
    expected = genai_prices.calc_price(theirs, model, provider_id=MODELS[model]).total_price
    assert pricing.cost(usage) == pytest.approx(float(expected))
    per_prompt, per_output = pricing.worst_rates(usage.prompt_tokens + slack)
    assert pricing.cost(usage) <= per_prompt * usage.prompt_tokens + per_output * usage.output_tokens + 1e-12


def test_a_dearer_tier_begins_just_above_its_threshold():
    pricing = Prices({}).of("claude-haiku-5-5")
    assert pricing.cost(Usage(100_000)) == pytest.approx(0.01)
    assert pricing.cost(Usage(100_001)) == pytest.approx(0.0500005)
    assert pricing.worst_rates(100_000) == pytest.approx((0.125e-6, 0.5e-6))


def test_the_operators_price_goes_over_the_listed_one():
    pricing = Prices({"claude-opus-5-5": Price(input=8, output=1)}).of("claude-opus-5-5")
    assert pricing.cost(Usage(10**6, 10**6, 10**6, 10**6)) == 8 + 1 + 8 + 10


def test_the_bound_holds_where_a_cache_write_is_the_cheaper():
    pricing = Prices({"own": Price(input=8, output=1, cache_write=0)}).of("own")
    assert pricing.worst_rates(10) == (8e-6, 1e-6)


@pytest.mark.parametrize("model", ["no-such-model", "fast", ""])
def test_a_model_with_no_price_is_refused(model):
    with pytest.raises(BadInput, match="under `prices`"):
        Prices({}).of(model)


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("claude-opus-5-5", ContextWindow(1_000_000, 128_000)),
        ("claude-haiku-4-5", ContextWindow(200_000, 64_000)),
        ("eu.anthropic.claude-opus-5-5", ContextWindow(1_000_000, 128_000)),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-5-5", ContextWindow(10**6, 128_000)),
        ("claude-haiku-4-5@20251001", ContextWindow(200_000, 64_000)),
        ("no-such-model", ContextWindow(200_000, 32_000)),
    ],
)
def test_windows(model, window):
    assert window_of(model) == window
