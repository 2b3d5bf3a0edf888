"""Keeps every prompt seen as one tree of blocks.

The requests of a conversation repeat each other, so each block is checked, counted, hashed and kept
only once. A node stands for the prefix that ends in it: what a signature covers and the cache holds.
"""

import base64
import hashlib
import io
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from landlordd.model.messages import Block, Usage

CHARACTERS_PER_TOKEN = 4
CACHE_SECONDS = 300.0
_PIXELS_PER_TOKEN = 750
_LOOK_BACK = 20
_MIN_CACHED = {"haiku-4-5": 4096, "opus-4-7": 2048}


def tokens_in(text: str) -> int:
    return -(-len(text) // CHARACTERS_PER_TOKEN)


def _tokens_of(block: Block, written: str) -> int:
    """An image is billed by its pixels."""
    inner = block["content"] if isinstance(block.get("content"), list) else [block]
    images = [each["source"].get("data", "") for each in inner if each.get("type") == "image"]
    return tokens_in(written) + sum(_pixels(data) // _PIXELS_PER_TOKEN - tokens_in(data) for data in images)


def _pixels(data: str) -> int:
    from PIL import Image

    try:
        return math.prod(Image.open(io.BytesIO(base64.b64decode(data))).size)
    except OSError:
        return 0


@dataclass(eq=False, repr=False, slots=True)
class Prefix:
    """A prefix is a node in the tree of prompts. It stands for all the blocks from the root to its own."""

    place: str = ""
    """This says where the last block stands: `tools`, `system`, `user` or `assistant`."""
    block: Block = field(default_factory=dict)
    parent: "Prefix | None" = None
    tokens: int = 0
    digest: str = ""
    cached_until: dict[str, float] = field(default_factory=dict)
    """This says, by model, when the prompt cache drops it."""
    _longer: dict[object, list["Prefix"]] = field(default_factory=dict)

    def then(self, place: str, block: Block, check: Callable[["Prefix", str, Block], None]) -> "Prefix":
        """Return this prefix with one more block. `check` sees the block only if it is new here."""
        hint = block.get("id") or block.get("tool_use_id") or block.get("text") or block.get("signature")
        similar = self._longer.setdefault((place, hint), [])
        for known in similar:
            if known.block == block:
                return known
        check(self, place, block)
        written = json.dumps(block, sort_keys=True, ensure_ascii=False)
        digest = _hash(self.digest, place, written)
        similar.append(Prefix(place, block, self, self.tokens + _tokens_of(block, written), digest))
        return similar[-1]

    def path(self) -> list["Prefix"]:
        """Return all the prefixes that lead to this one, shortest first, without the empty one."""
        steps, step = [], self
        while step.parent:
            steps.append(step)
            step = step.parent
        return steps[::-1]

    def sign(self, thinking: str) -> str:
        """Return the signature of a thinking block in the reply to this prompt."""
        return _hash(self.digest, "signature", thinking)


def _hash(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()


def use_cache(model: str, prompt: Prefix, marks: Sequence[Prefix], now: float, seconds: float) -> Usage:
    """Split the prompt's tokens as the prompt cache would. What is read or marked stays cached for `seconds`."""
    hits = [hit for mark in marks if (hit := _cached_near(model, mark, now))]
    least = next((tokens for name, tokens in _MIN_CACHED.items() if name in model), 512)
    kept = hits + [mark for mark in marks if mark.tokens >= least]
    for prefix in kept:
        prefix.cached_until[model] = now + seconds
    read, cached = (max((prefix.tokens for prefix in each), default=0) for each in (hits, kept))
    return Usage(prompt.tokens - cached, cache_read_tokens=read, cache_write_tokens=cached - read)


def _cached_near(model: str, prefix: Prefix, now: float) -> Prefix | None:
    for _ in range(_LOOK_BACK):
        if prefix.cached_until.get(model, now) > now:
            return prefix
        prefix = prefix.parent or prefix
    return None
