"""Keeps a conversation in the API's prompt cache while its tenant waits for a slow command or check.

The cache drops a prompt five minutes after the start of the last request that used it, and the next step would then
pay to write all of it again. Sending the last request again, for one token of output, costs only a read.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from types import TracebackType
from typing import Self

from landlordd.engine.budget.ledger import CallEstimate
from landlordd.engine.budget.model_call import ModelCaller
from landlordd.model.messages import Request, Usage
from landlordd.model.prices import Pricing

CACHE_SECONDS = 300.0
REFRESH_AFTER = 270.0
MAX_REFRESHES = 12
"""A tenant that has waited for about an hour is unlikely to be back soon."""
_SECONDS_TO_FINISH = 10


def refreshes_worth_making(pricing: Pricing, usage: Usage) -> int:
    """Together they may cost half of what they would save, since the tenant may never take another step."""
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    read = Usage(usage.input_tokens, cache_read_tokens=cached)
    saving = pricing.cost(Usage(usage.input_tokens, cache_write_tokens=cached)) - pricing.cost(read)
    price = pricing.cost(replace(read, output_tokens=1))
    return min(MAX_REFRESHES, int(saving / 2 / price)) if saving > 0 and price > 0 else 0


class CacheWarmer:
    """A warmer refreshes the cached prompt of one attempt, between one reply and the next request."""

    def __init__(self, caller: ModelCaller) -> None:
        self._caller = caller
        self._pays_for_writes = False
        """An API that reports no writes caches by itself, and for a time that it does not promise."""
        self._timer: asyncio.TimerHandle | None = None
        self._refresh: asyncio.Task[None] | None = None
        self._prompt: tuple[CallEstimate, Request] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: object, _: TracebackType | None) -> None:
        """A refresh in flight gets time to land, or all that was reserved for it would stay unconfirmed."""
        self.stop()
        if self._refresh:
            if kind is asyncio.CancelledError:
                self._refresh.cancel()
                await asyncio.wait([self._refresh])
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._refresh, _SECONDS_TO_FINISH)

    def keep_warm(self, estimate: CallEstimate, request: Request, usage: Usage, sent: float) -> None:
        """Look after the prompt of a request that has had its reply. `sent` is by the event loop's clock."""
        self.stop()
        self._pays_for_writes |= usage.cache_write_tokens > 0
        if self._pays_for_writes:
            self._prompt = estimate, request
            self._schedule(sent, refreshes_worth_making(estimate.pricing, usage))

    def stop(self) -> None:
        """Begin no further refresh."""
        self._prompt = None
        if self._timer:
            self._timer.cancel()

    def _schedule(self, last_used: float, times: int) -> None:
        # A timer and not a task, since nearly every one is cancelled within seconds.
        if times:
            self._timer = asyncio.get_running_loop().call_at(last_used + REFRESH_AFTER, self._begin, last_used, times)

    def _begin(self, last_used: float, times: int) -> None:
        is_cached = asyncio.get_running_loop().time() < last_used + CACHE_SECONDS
        if self._prompt and is_cached and (self._refresh is None or self._refresh.done()):
            self._refresh = asyncio.create_task(self._send(self._prompt, times))

    async def _send(self, prompt: tuple[CallEstimate, Request], times: int) -> None:
        estimate, request = prompt
        sent = asyncio.get_running_loop().time()
        usage = await self._caller.call_if_spare(
            replace(estimate, max_tokens=1, min_tokens=1, is_step=False), replace(request, max_tokens=1)
        )
        # After a miss the API evidently keeps prompts for less time than is thought here.
        if usage and usage.cache_read_tokens > usage.cache_write_tokens and self._prompt is prompt:
            self._schedule(sent, times - 1)
