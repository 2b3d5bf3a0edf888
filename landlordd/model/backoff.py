"""Decides how long to wait after a transient failure, and when to call it an outage."""

import asyncio
import random
import time
from collections.abc import Callable

from landlordd.model.errors import Outage, Transient

FIRST_WAIT = 0.5
GROWTH = 1.5
MAX_WAIT = 30.0
MAX_RETRY_AFTER = 300.0
"""A longer `retry-after` is cut to this: asking again costs nothing, and a wrong header would cost hours."""
OUTAGE_AFTER = 30 * 60.0


class Backoff:
    """A Backoff is one exponential wait that all callers share, since rate limits and overload hit them all alike."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._until = float("-inf")
        self._step = FIRST_WAIT

    @property
    def remaining(self) -> float:
        """Seconds until calls may go."""
        return max(0.0, self._until - self._clock())

    async def wait(self) -> None:
        """Callers leave one by one, so that a failure of the first holds back the rest."""
        while left := self.remaining:  # noqa: ASYNC110 (each sleep is to a known time)
            await asyncio.sleep(left + random.uniform(0, self._step / 4))

    def failed(self, error: Transient, since: float) -> float:
        """Returns the seconds to wait. `since` is when this caller's failures began. Raises Outage."""
        now = self._clock()
        if now - since >= OUTAGE_AFTER:
            raise Outage(f"no model call has worked for {OUTAGE_AFTER / 60:.0f} minutes; the last: {error}")
        if now - self._until > 2 * MAX_WAIT:
            self._step = FIRST_WAIT
        # A call that fails during a wait was sent before it, so it is the same failure and not a new one.
        if now >= self._until:
            self._until = now + self._step
            self._step = min(self._step * GROWTH, MAX_WAIT)
        self._until = max(self._until, now + min(error.retry_after or 0, MAX_RETRY_AFTER))
        return self._until - now

    def succeeded(self) -> None:
        """A wait that has begun runs on: this call was sent before it."""
        self._step = FIRST_WAIT
