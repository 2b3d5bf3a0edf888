"""Works out what a call costs. The operator's prices override those of genai-prices."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from landlordd.model.catalog import look_up
from landlordd.model.messages import Usage
from landlordd.spec.errors import BadInput
from landlordd.spec.settings import Price
from landlordd.spec.text import one_line

MILLION = 1_000_000
REGIONAL_SURCHARGE = 1.1
"""Claude costs this much more where inference is kept to one region."""

# genai-prices lacks these. Input and output are from Anthropic's page on each model. A cache read is taken to cost a
# tenth of the input, the most that it does for any current Claude model, so that the cap holds.
_NEWER_MODELS = {
    "claude-opus-5-6": Price(input=4, output=20, cache_read=0.4),
    "claude-sonnet-5-6": Price(input=2, output=10, cache_read=0.2),
}


@dataclass(frozen=True)
class Rates:
    """Rates are the dollars that a million tokens of each kind cost."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    @classmethod
    def of(cls, price: Price) -> "Rates":
        read = price.input if price.cache_read is None else price.cache_read
        write = price.input * 1.25 if price.cache_write is None else price.cache_write
        return cls(price.input, price.output, read, write)


@dataclass(frozen=True)
class Pricing:
    """A Pricing is the rates of one model, which may rise with the size of the prompt."""

    tiers: Mapping[int, Rates]
    """Rates are listed by the smallest prompt, in tokens, to which they apply. The first is 0."""
    surcharge: Callable[[], float] = field(default=lambda: 1, compare=False)
    """This gives a factor on all rates. It is read at each use, since a reply can be the first to tell of it."""

    @classmethod
    def of(cls, price: Price) -> "Pricing":
        return cls({0: Rates.of(price)})

    def cost(self, usage: Usage) -> float:
        rates = self._tiers_reached(usage.prompt_tokens)[-1]
        return (
            (
                usage.input_tokens * rates.input
                + usage.output_tokens * rates.output
                + usage.cache_read_tokens * rates.cache_read
                + usage.cache_write_tokens * rates.cache_write
            )
            * self.surcharge()
            / MILLION
        )

    def worst_rates(self, prompt_tokens: int) -> tuple[float, float]:
        """The most dollars that a prompt token and an output token cost, for any prompt up to this size."""
        reached = self._tiers_reached(prompt_tokens)
        prompt = max(max(rates.input, rates.cache_read, rates.cache_write) for rates in reached)
        output = max(rates.output for rates in reached)
        return prompt * self.surcharge() / MILLION, output * self.surcharge() / MILLION

    def _tiers_reached(self, prompt_tokens: int) -> list[Rates]:
        return [rates for least, rates in self.tiers.items() if prompt_tokens >= least]


class Prices:
    """Prices is the table of each model's pricing, with the operator's overrides."""

    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._by_model = {model: Pricing.of(price) for model, price in overrides.items()}

    def of(self, model_id: str) -> Pricing:
        """Raises BadInput for a model with no price, since its spend could not be capped."""
        if model_id not in self._by_model:
            if (pricing := listed_pricing(model_id)) is None:
                raise no_price(model_id)
            self._by_model[model_id] = pricing
        return self._by_model[model_id]


def no_price(model: str) -> BadInput:
    return BadInput(
        f'the model "{one_line(model)}" has no known price: check the id, '
        "or give its price under `prices` in the daemon's settings"
    )


def listed_pricing(model_id: str, base_url: str | None = None) -> Pricing | None:
    """Return the list price of the vendor at `base_url`, or else of the model's maker."""
    model = look_up(model_id, base_url)
    listed = model.get_prices(datetime.now(UTC)) if model else None
    if listed is None or listed.input_mtok is None or listed.output_mtok is None:
        return _newer_pricing(model_id)
    steps = {name: _price_by_tier(getattr(listed, f"{name}_mtok")) for name in Price.model_fields}
    tiers: dict[int, Rates] = {}
    current: dict[str, float] = {}
    for least in sorted(set().union(*steps.values())):
        current |= {name: prices[least] for name, prices in steps.items() if least in prices}
        tiers[least] = Rates.of(Price(**current))
    return Pricing(tiers)


def _newer_pricing(model_id: str) -> Pricing | None:
    found = re.search(r"(global\.)?(anthropic\.)?(claude-[a-z]+-\d+-\d+)(?:-v\d+(?::\d+)?|[@-]\d{8})?$", model_id)
    if found is None or found[3] not in _NEWER_MODELS:
        return None
    factor = REGIONAL_SURCHARGE if found[2] and not found[1] else 1
    return Pricing.of(Price(**{name: rate * factor for name, rate in _NEWER_MODELS[found[3]].given().items()}))


def _price_by_tier(price: Any) -> dict[int, float]:
    """Return one listed price, by the smallest prompt to which it applies. A tier begins above its `start`."""
    if price is None:
        return {}
    tiers = {tier.start + 1: float(tier.price) for tier in getattr(price, "tiers", ())}
    return {0: float(getattr(price, "base", price))} | tiers
