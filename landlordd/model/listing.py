"""Reads what a provider's model listing says of one model. Every server has field names of its own."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pydantic import BaseModel

from landlordd.model.catalog import EFFORTS
from landlordd.model.errors import Denied
from landlordd.spec.settings import Price
from landlordd.spec.text import defuse, one_line, some_of

# In order: Anthropic and LiteLLM, vLLM, OpenRouter, Groq, llama.cpp.
_CONTEXT_FIELDS = ("max_input_tokens", "max_model_len", "context_length", "context_window", "meta.n_ctx")
_OUTPUT_FIELDS = ("max_tokens", "max_output_tokens", "top_provider.max_completion_tokens", "max_completion_tokens")
_OPENROUTER_PRICES = {
    "input": "prompt",
    "output": "completion",
    "cache_read": "input_cache_read",
    "cache_write": "input_cache_write",
}


class ListedModel(BaseModel, frozen=True):
    """This holds what a provider says of one of its models. None stands for what it does not say."""

    context: int | None = None
    output: int | None = None
    efforts: tuple[str, ...] | None = None
    price: Price | None = None
    images: bool | None = None


def find_in_list(page: object, model: str) -> ListedModel | None:
    """Return None if `page` is no list of models. Raises Denied if it lacks this one. With no id, any list will do."""
    entries = page.get("data", ()) if isinstance(page, dict) else page
    if not isinstance(entries, list | None):
        return None
    by_id = {str(entry.get("id")): entry for entry in entries or () if isinstance(entry, dict)}
    # Ollama adds a default tag, OpenRouter takes variants such as ":nitro", and LiteLLM lists patterns.
    base, _, variant = model.rpartition(":")
    spellings = [model, f"{model}:latest", f"models/{model}", *([base] if "/" in base and variant.isalpha() else [])]
    for name in spellings:
        if name in by_id:
            return read_entry(by_id[name])
    if not model or any(fnmatchcase(model, name) for name in by_id if name.count("*") == 1):
        return ListedModel()
    # llama.cpp serves its one model under any name.
    if [entry.get("owned_by") for entry in by_id.values()] == ["llamacpp"]:
        return read_entry(*by_id.values())
    listed = defuse(one_line(some_of(by_id), 400)) or "none"
    raise Denied(f'the model API has no model "{model}" (it lists {listed}): correct the id, or install the model')


def read_entry(entry: Mapping[str, Any]) -> ListedModel:
    return ListedModel(
        context=_first_count(entry, _CONTEXT_FIELDS, least=1024),
        output=_first_count(entry, _OUTPUT_FIELDS, least=16),
        efforts=_efforts(entry),
        price=_price(entry),
        images=_takes_images(entry),
    )


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _first_count(entry: Mapping[str, Any], paths: tuple[str, ...], least: int) -> int | None:
    counts = (_at(entry, path) for path in paths)
    return next((count for count in counts if isinstance(count, int) and least <= count < 2**31), None)


def _efforts(entry: Mapping[str, Any]) -> tuple[str, ...] | None:
    if _at(entry, "capabilities.effort"):
        return tuple(level for level in EFFORTS if _at(entry, f"capabilities.effort.{level}.supported"))
    parameters = entry.get("supported_parameters")
    if isinstance(parameters, list):
        return EFFORTS[:3] if "reasoning" in parameters or "reasoning_effort" in parameters else ()
    return None


def _takes_images(entry: Mapping[str, Any]) -> bool | None:
    if isinstance(kinds := _at(entry, "architecture.input_modalities"), list):
        return "image" in kinds
    supported = _at(entry, "capabilities.image_input.supported")
    return supported if isinstance(supported, bool) else None


def _price(entry: Mapping[str, Any]) -> Price | None:
    """OpenRouter gives dollars for one token, and -1 for a router whose price depends on its choice."""
    listed = {name: _at(entry, f"pricing.{field}") for name, field in _OPENROUTER_PRICES.items()}
    try:
        return Price(**{name: float(price) * 1_000_000 for name, price in listed.items() if price is not None})
    except (ValueError, TypeError):
        return None
