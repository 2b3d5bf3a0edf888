"""How many tokens a model can read and write in one call."""

import functools
from dataclasses import dataclass

from landlordd.model.catalog import look_up


@dataclass(frozen=True)
class ContextWindow:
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
