"""What is known of a model from its id alone: its entry in genai-prices, its limits, and the options that it takes.

Limits and options follow from the family and the version, so a release that no table lists yet is treated like the
newest one that is known. `landlordd.model.registry` adds what the settings and the providers say.
"""

import functools
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

EFFORTS = ("low", "medium", "high", "xhigh", "max")

# A minor version has one or two digits, which tells it from a date. OpenRouter writes it after a dot.
_CLAUDE = re.compile(r"claude-(?:([a-z]+)-)?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")
_OPENAI = re.compile(r"(?:^|/)(?:gpt-(\d{1,2})(?:\.(\d{1,2}))?|o\d)(?!\d)")


@dataclass(frozen=True)
class ContextWindow:
    """A ContextWindow is how many tokens a model can read, and how many it can write, in one call."""

    context: int
    output: int


@dataclass(frozen=True)
class Capabilities:
    """Capabilities are the limits of one model and the options that it takes."""

    window: ContextWindow
    efforts: tuple[str, ...] = ()
    """These are the levels of effort that it takes."""
    thinks: bool = False
    """It takes adaptive thinking on the Messages API, or reasoning options on OpenAI's."""
    takes_images: bool = True
    """This is assumed until the settings, a listing or a refusal says otherwise."""

    def nearest_effort(self, effort: str | None) -> str | None:
        """Return the highest level that the model takes up to `effort`, else its lowest, or None if it takes none."""
        taken = [level for level in EFFORTS if level in self.efforts]
        if effort is None or not taken:
            return None
        return next((level for level in reversed(taken) if EFFORTS.index(level) <= EFFORTS.index(effort)), taken[0])


def claude_version(model_id: str) -> tuple[int, int] | None:
    found = _CLAUDE.search(model_id)
    return (int(found[2]), int(found[3] or 0)) if found else None


def is_openai_model(model_id: str) -> bool:
    """Say whether this is one of the models that only OpenAI and its resellers serve."""
    return bool(_OPENAI.search(model_id))


def look_up(model_id: str, base_url: str | None = None) -> "ModelInfo | None":
    """Find the entry of the vendor at `base_url`, or else of the one that the id's form points to.

    The first call takes some tenths of a second.
    """
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    vendor = next((each.id for each in snapshot.providers if base_url and re.match(each.api_pattern, base_url)), None)
    if vendor is None:
        # A Bedrock ARN ends in the id, and so do the names that gateways give.
        model_id = model_id.rpartition("/")[2]
        cloud = "aws" if "anthropic." in model_id else "google" if "@" in model_id else "anthropic"
        vendor = "openai" if is_openai_model(model_id) else cloud
    try:
        return snapshot.find_provider_model(model_id, None, vendor, None)[1]
    except LookupError:
        return None


@functools.lru_cache(maxsize=256)
def capabilities_of(model_id: str) -> Capabilities:
    """Errs on the small side where a figure is not known: asking for too much is a 400."""
    listed = look_up(model_id)
    context = listed.context_window if listed else None
    if version := claude_version(model_id):
        return _of_claude(model_id, version, context)
    if found := _OPENAI.search(model_id):
        return _of_openai(model_id, (int(found[1]), int(found[2] or 0)) if found[1] else None, context)
    efforts = EFFORTS[:3] if "gpt-oss" in model_id else ()
    return Capabilities(ContextWindow(context or 200_000, 32_000), efforts, thinks=bool(efforts))


def window_of(model_id: str) -> ContextWindow:
    return capabilities_of(model_id).window


def _of_claude(model_id: str, version: tuple[int, int], context: int | None) -> Capabilities:
    if version >= (4, 6):
        efforts = tuple(level for level in EFFORTS if level != "xhigh" or version >= (4, 7))
        output = 64_000 if "sonnet-4" in model_id else 128_000
        return Capabilities(ContextWindow(context or 1_000_000, output), efforts, thinks=True)
    output = 4096 if version < (4, 0) else 64_000 if "sonnet" in model_id or version == (4, 5) else 32_000
    takes_effort = "opus" in model_id and version == (4, 5)
    return Capabilities(ContextWindow(context or 200_000, output), EFFORTS[:3] if takes_effort else ())


def _of_openai(model_id: str, version: tuple[int, int] | None, context: int | None) -> Capabilities:
    """The o-series has no version."""
    if version is None:
        return Capabilities(ContextWindow(context or 200_000, 64_000), EFFORTS[:3], thinks=True)
    if version < (5, 0) or "-chat" in model_id:
        return Capabilities(ContextWindow(context or 128_000, 32_768 if version == (4, 1) else 16_384))
    levels = 5 if version >= (5, 6) else 4 if version >= (5, 2) else 3
    return Capabilities(ContextWindow(context or 400_000, 128_000), EFFORTS[:levels], thinks=True)
