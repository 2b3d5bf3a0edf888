"""Answers what a model's name stands for: its provider, its id there, its price and its limits.

The settings override the provider's listing, which overrides the tables. What providers have told the daemon is kept
in a file, so that a job that is resumed needs no listing.
"""

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from landlordd.model.catalog import (
    Capabilities,
    ContextWindow,
    capabilities_of,
    claude_version,
    is_openai_model,
    look_up,
)
from landlordd.model.endpoints import OPENAI_URL, Endpoint, main_endpoint, named_endpoints
from landlordd.model.errors import ModelError
from landlordd.model.listing import ListedModel
from landlordd.model.prices import REGIONAL_SURCHARGE, Pricing, listed_pricing, no_price
from landlordd.model.protocol import Model
from landlordd.model.transport import in_thread
from landlordd.spec.errors import BadInput
from landlordd.spec.providers import ModelLimits, provider_prefix
from landlordd.spec.settings import Price, Settings
from landlordd.spec.text import digest, one_line, some_of

LISTING_TIMEOUT = 5
LISTING_LIFETIME = 10
"""A workflow validates each of its agents, and they share a listing for this many seconds."""
UNKNOWN_CONTEXT = 128_000
OLLAMA_CONTEXT = 32_768
"""Ollama lists no window, and cuts a prompt that is too long without saying so."""

# From 4.7 on, a model has the same id everywhere, apart from Bedrock's prefix.
_RELEASE_DATES = {"claude-haiku-4-5": "20251001", "claude-sonnet-4-5": "20250929", "claude-opus-4-5": "20251101"}


class _Learned(BaseModel):
    """This is what providers have told the daemon. A key holds a digest of the provider's address."""

    answered: set[str] = set()
    listings: dict[str, ListedModel] = {}
    us_only: set[str] = set()


class ModelRegistry:
    """The registry knows every model that a job can name. Its first look-up of a price or limit blocks briefly."""

    def __init__(self, settings: Settings, api_key: str | None = None, file: Path | None = None) -> None:
        self.main = main_endpoint(settings, api_key)
        self.providers = named_endpoints(settings)
        self._settings = settings
        self._file = file
        self._learned = _Learned()
        self._pricings: dict[str, Pricing] = {}
        self._capabilities: dict[str, Capabilities] = {}
        self._listing_faults: dict[str, str] = {}
        self._refreshes: dict[str, tuple[float, asyncio.Task[None]]] = {}
        if file:
            with suppress(OSError, ValidationError):  # All of it can be learned again.
                self._learned = _Learned.model_validate_json(file.read_bytes())

    def locate(self, name: str) -> tuple[Endpoint, str]:
        """Return the provider of a model, and the id that it knows the model by."""
        if endpoint := self.providers.get(provider_prefix(name) or ""):
            return endpoint, name.partition(":")[2]
        return self.main, _cloud_id(self.main.cloud, name)

    def pricing(self, name: str) -> Pricing:
        """Raises BadInput for a model with no price, since its spend could not be capped."""
        if name not in self._pricings:
            self._pricings[name] = self._find_pricing(name)
        return self._pricings[name]

    def capabilities(self, name: str) -> Capabilities:
        if name not in self._capabilities:
            self._capabilities[name] = self._find_capabilities(name)
        return self._capabilities[name]

    async def refresh(self, model: Model, name: str) -> None:
        """Ask for the listing of a model that the tables lack. A failure is left for the first paid call to report."""
        now = time.monotonic()
        self._refreshes = {
            each: (began, task)
            for each, (began, task) in self._refreshes.items()
            if now - began < LISTING_LIFETIME or not task.done()
        }
        if name not in self._refreshes:
            self._refreshes[name] = now, asyncio.create_task(self._refresh(model, name))
        await asyncio.shield(self._refreshes[name][1])

    def _record_listing(self, name: str, listing: ListedModel) -> None:
        key = _key(*self.locate(name))
        if self._learned.listings.get(key, ListedModel()) != listing:
            self._learned.listings[key] = listing
            self._pricings.pop(name, None)
            self._capabilities.pop(name, None)
            self._save()

    def has_answered(self, endpoint: Endpoint) -> bool:
        """A vendor's own address is known to be right."""
        return endpoint.base_url in (None, OPENAI_URL) or _key(endpoint) in self._learned.answered

    def record_answer(self, endpoint: Endpoint) -> None:
        if not self.has_answered(endpoint):
            self._learned.answered.add(_key(endpoint))
            self._save()

    def record_region(self, endpoint: Endpoint, model_id: str, region: str) -> None:
        """A workspace can keep inference in the US, which costs more and shows only in its replies."""
        key = _key(endpoint, model_id)
        if region and not endpoint.cloud and (region == "us") != (key in self._learned.us_only):
            self._learned.us_only ^= {key}
            self._save()

    async def _refresh(self, model: Model, name: str) -> None:
        endpoint, model_id = self.locate(name)
        is_vendors_own = bool(claude_version(model_id)) or is_openai_model(model_id)
        if is_vendors_own and await in_thread(listed_pricing, model_id, endpoint.base_url) is not None:
            return
        if endpoint.is_main and name not in self._settings.prices:
            return  # Anthropic lists no prices, so the model will be refused.
        self._listing_faults.pop(name, None)
        try:
            if listing := await model.describe(name, LISTING_TIMEOUT):
                self._record_listing(name, listing)
        except ModelError as error:
            self._listing_faults[name] = endpoint.explain(error)

    def _listing(self, name: str) -> ListedModel:
        return self._learned.listings.get(_key(*self.locate(name)), ListedModel())

    def _find_pricing(self, name: str) -> Pricing:
        endpoint, model_id = self.locate(name)
        if not model_id.strip():
            raise BadInput(f'"{name}" names a provider but no model: write {name}ID')
        given = self._settings.prices.get(name) or (self._settings.prices.get(model_id) if endpoint.is_main else None)
        if price := given or (Price(input=0, output=0) if endpoint.is_free else self._listing(name).price):
            return Pricing.of(price)
        pricing = listed_pricing(model_id, None if endpoint.cloud else endpoint.base_url)
        # The tables know a model by the end of its name, which says nothing of a provider that is not configured.
        if pricing is None or (endpoint.is_main and provider_prefix(name)):
            raise self._unpriced(name, endpoint)
        if endpoint.cloud == "vertex":
            is_regional = os.environ.get("CLOUD_ML_REGION") != "global" and (claude_version(name) or (0, 0)) >= (4, 5)
            return replace(pricing, surcharge=lambda: REGIONAL_SURCHARGE if is_regional else 1)
        key = _key(endpoint, model_id)
        return replace(pricing, surcharge=lambda: REGIONAL_SURCHARGE if key in self._learned.us_only else 1)

    def _unpriced(self, name: str, endpoint: Endpoint) -> BadInput:
        if fault := self._listing_faults.get(name):
            return BadInput(f'the model "{one_line(name)}" has no known price, and {fault}')
        if not endpoint.is_main:
            return BadInput(f"{no_price(name)}, or set free = true under [providers.{endpoint.name}]")
        if prefix := provider_prefix(name):
            return BadInput(
                f'the model "{one_line(name)}" has an unknown provider and no known price: '
                f"name one of {some_of(self.providers)}, or add [providers.{prefix}] to the daemon's settings"
            )
        return no_price(name)

    def _find_capabilities(self, name: str) -> Capabilities:
        endpoint, model_id = self.locate(name)
        known, listing = capabilities_of(model_id), self._listing(name)
        limits = self._settings.model_limits.get(name, ModelLimits())
        context, output = known.window.context, limits.max_output_tokens or listing.output or known.window.output
        if not (endpoint.is_main or claude_version(model_id) or is_openai_model(model_id)):
            listed = look_up(model_id, endpoint.base_url)
            unknown = OLLAMA_CONTEXT if endpoint.name == "ollama" else UNKNOWN_CONTEXT
            context = (listed.context_window if listed else None) or unknown
        context = limits.context_window or listing.context or context
        if not claude_version(model_id):
            # Other servers refuse a request whose prompt and max_tokens together exceed the window.
            output = min(output, context // 2 if limits.max_output_tokens else context // 3)
            context -= 0 if endpoint.is_main else output
        efforts = next(each for each in (limits.efforts, listing.efforts, known.efforts) if each is not None)
        images = next(each for each in (limits.images, listing.images, True) if each is not None)
        return Capabilities(ContextWindow(context, output), tuple(efforts), known.thinks, images)

    def _save(self) -> None:
        """The file is small, and changes only when something new is learned."""
        if self._file:
            with suppress(OSError):
                partial = self._file.with_suffix(".partial")
                partial.write_text(self._learned.model_dump_json())
                partial.replace(self._file)


def _key(endpoint: Endpoint, model_id: str = "") -> str:
    return f"{endpoint.name} {digest(endpoint.base_url)} {model_id}".strip()


def _cloud_id(cloud: str | None, model: str) -> str:
    """Translate one of Anthropic's own ids. An id in the cloud's form stays as it is."""
    if cloud is None or not model.startswith("claude-") or "@" in model:
        return model
    family = next((name for name, date in _RELEASE_DATES.items() if model in (name, f"{name}-{date}")), None)
    if cloud == "vertex":
        return f"{family}@{_RELEASE_DATES[family]}" if family else model
    if family:
        return f"global.anthropic.{family}-{_RELEASE_DATES[family]}-v1:0"
    return f"global.anthropic.{model}" + ("-v1" if model == "claude-opus-4-6" else "")
