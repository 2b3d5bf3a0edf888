"""Answers the free calls of the scripted model, which list its models."""

from collections.abc import Mapping
from typing import Any

Models = Mapping[str, Mapping[str, Any]] | None


def has_model(models: Models, model: str) -> bool:
    return models is None or model in models


def entry(models: Models, model: str) -> dict[str, Any]:
    """One entry has the fields of both Anthropic's listing and OpenAI's."""
    return {"id": model, "type": "model", "object": "model", "owned_by": "scripted", **(models or {}).get(model, {})}


def listing(models: Models) -> dict[str, Any]:
    """A server that takes any id lists `*`, as LiteLLM does."""
    entries = [entry(models, model) for model in (["*"] if models is None else models)]
    return {"object": "list", "data": entries, "has_more": False}
