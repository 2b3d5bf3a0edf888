"""Works out what a call costs. The operator's prices override those of genai-prices."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from landlordd.model.catalog import look_up
from landlordd.model.messages import Usage
from landlordd.spec.errors import BadInput
from landlordd.spec.settings import Price
from landlordd.spec.text import one_line

MILLION = 1_000_000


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
    """By the smallest prompt, in tokens, to which they apply. The first is 0."""

    def cost(self, usage: Usage) -> float:
        rates = self._tiers_reached(usage.prompt_tokens)[-1]
        return (
            usage.input_tokens * rates.input
            + usage.output_tokens * rates.output
            + usage.cache_read_tokens * rates.cache_read
            + usage.cache_write_tokens * rates.cache_write
        ) / MILLION

    def worst_rates(self, prompt_tokens: int) -> tuple[float, float]:
        """The most dollars that a prompt token and an output token cost, for any prompt up to this size."""
        reached = self._tiers_reached(prompt_tokens)
        prompt = max(max(rates.input, rates.cache_read, rates.cache_write) for rates in reached)
        return prompt / MILLION, max(rates.output for rates in reached) / MILLION

    def _tiers_reached(self, prompt_tokens: int) -> list[Rates]:
        return [rates for least, rates in self.tiers.items() if prompt_tokens >= least]


class Prices:
    """Prices is the table of each model's pricing, with the operator's overrides."""

    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._by_model = {model: Pricing({0: Rates.of(price)}) for model, price in overrides.items()}

    def of(self, model_id: str) -> Pricing:
        """Raises BadInput for a model with no price, since its spend could not be capped."""
        if model_id not in self._by_model:
            self._by_model[model_id] = _listed_pricing(model_id)
        return self._by_model[model_id]


def _listed_pricing(model_id: str) -> Pricing:
    model = look_up(model_id)
    listed = model.get_prices(datetime.now(UTC)) if model else None
    if listed is None or listed.input_mtok is None or listed.output_mtok is None:
        raise BadInput(
            f'the model "{one_line(model_id)}" has no known price: check the id, '
            "or give its price under `prices` in the daemon's settings"
        )
    steps = {name: _price_by_tier(getattr(listed, f"{name}_mtok")) for name in Price.model_fields}
    tiers: dict[int, Rates] = {}
    current: dict[str, float] = {}
    for least in sorted(set().union(*steps.values())):
        current |= {name: prices[least] for name, prices in steps.items() if least in prices}
        tiers[least] = Rates.of(Price(**current))
    return Pricing(tiers)


def _price_by_tier(price: Any) -> dict[int, float]:
    """One listed price, by the smallest prompt to which it applies. A tier begins above its `start`."""
    if price is None:
        return {}
    tiers = {tier.start + 1: float(tier.price) for tier in getattr(price, "tiers", ())}
    return {0: float(getattr(price, "base", price))} | tiers
