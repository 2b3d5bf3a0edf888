"""Looks up a model and its context window in genai-prices, whose data comes with the package."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


def look_up(model_id: str) -> "ModelInfo | None":
    """The form of an id tells its provider. The first call takes some tenths of a second."""
    from genai_prices.data_snapshot import get_snapshot

    provider = "aws" if "anthropic." in model_id else "google" if "@" in model_id else "anthropic"
    try:
        # A Bedrock ARN ends in the id.
        return get_snapshot().find_provider_model(model_id.rpartition("/")[2], None, provider, None)[1]
    except LookupError:
        return None


@dataclass(frozen=True)
class ContextWindow:
    """A ContextWindow is how many tokens a model can read, and how many it can write, in one call."""

    context: int
    output: int


@functools.lru_cache(maxsize=256)
def window_of(model_id: str) -> ContextWindow:
    """Errs on the small side where a figure is not known: asking for too much is a 400."""
    model = look_up(model_id)
    if model is None or model.context_window is None:
        return ContextWindow(200_000, 32_000)
    if "claude-3" in model.id:
        return ContextWindow(model.context_window, 4096)
    if "sonnet-4" in model.id or "-4-5" in model.id:
        return ContextWindow(model.context_window, 64_000)
    return ContextWindow(model.context_window, 128_000 if model.context_window >= 1_000_000 else 32_000)
