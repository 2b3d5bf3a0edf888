"""Decides how long a model's callers wait after a transient failure, who goes first, and when it is an outage.

When a wait is over, the caller that has waited longest goes alone, as a probe. The rest follow when it has its reply,
or has not failed for a moment. So an overloaded API is paid for one prompt in each round and not for all, and small
prompts cannot use up a rate limit that a large one is waiting for.
"""

import asyncio
import bisect
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from landlordd.model.errors import Outage, Transient

FIRST_WAIT = 0.5
GROWTH = 1.5
MAX_WAIT = 30.0
MAX_RETRY_AFTER = 300.0
"""A longer `retry-after` is cut to this: asking again costs nothing, and a wrong header would cost hours."""
MIN_PROBE_SECONDS = 1.0
MAX_FIRST_IN_LINE = 120.0
"""Rate limits refill within a minute, so a call that has had the model to itself for this long may never fit."""
OUTAGE_AFTER = 30 * 60.0


@dataclass(eq=False)
class Waiter:
    """A waiter is one model call, over all its tries."""

    since: float = math.inf
    """This is when it first failed or had to wait."""
    place: float = math.inf
    """Waiters leave the line in the order of this time."""
    first_probe: float = math.inf
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Backoff:
    """A Backoff is the exponential wait that all callers of one model share, since its limits hit them all alike."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._until = -math.inf
        self._step = FIRST_WAIT
        self._last_error = ""
        self._line: list[Waiter] = []
        self._needs_probe = False
        self._probe: Waiter | None = None
        self._probe_until = -math.inf

    @property
    def remaining(self) -> float:
        """Seconds until the first call may go."""
        return max(0.0, self._until - self._clock())

    @property
    def is_clear(self) -> bool:
        """Say whether a new call would go at once."""
        now = self._clock()
        return not self._line and now >= self._probe_until and (not self._needs_probe or self._is_forgotten(now))

    async def wait(self, waiter: Waiter) -> None:
        """Return when it is this call's turn. Raises Outage."""
        if self.is_clear:
            return
        now = self._clock()
        waiter.since, waiter.place = min(waiter.since, now), min(waiter.place, now)
        bisect.insort(self._line, waiter, key=lambda each: each.place)
        try:
            while (seconds := self._seconds_to_wait(waiter)) > 0:
                waiter.woken.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(seconds, self._seconds_to_outage(waiter))):
                        await waiter.woken.wait()
        finally:
            self._line.remove(waiter)
            self._wake_first()
        if self._needs_probe:
            now = self._clock()
            self._needs_probe, self._probe = False, waiter
            self._probe_until = now + max(MIN_PROBE_SECONDS, self._step)
            waiter.first_probe = min(waiter.first_probe, now)

    def failed(self, error: Transient, waiter: Waiter) -> float:
        """Return the seconds until the first call may go. Raises Outage."""
        now = self._clock()
        self._last_error = str(error)
        waiter.since, waiter.place = min(waiter.since, now), min(waiter.place, now)
        self._seconds_to_outage(waiter)
        # Any other failure may be this request's own, and then it would hold up the line for ever.
        if not error.is_rate_limit or now - waiter.first_probe > MAX_FIRST_IN_LINE:
            waiter.place = now
        if self._is_forgotten(now):
            self._step = FIRST_WAIT
        # A call that fails during a wait was sent before it, so it is the same failure and not a new one.
        if now >= self._until:
            self._until = now + self._step
            self._step = min(self._step * GROWTH, MAX_WAIT)
        self._until = max(self._until, now + min(error.retry_after or 0, MAX_RETRY_AFTER))
        self._needs_probe = True
        self._end_probe()
        return self._until - now

    def succeeded(self, waiter: Waiter) -> None:
        """A wait that has begun runs on: this call was sent before it."""
        self._step = FIRST_WAIT
        if waiter is self._probe:
            self._end_probe()

    def _is_forgotten(self, now: float) -> bool:
        return now - self._until > 2 * MAX_WAIT

    def _seconds_to_wait(self, waiter: Waiter) -> float:
        return max(self._until, self._probe_until) - self._clock() if waiter is self._line[0] else math.inf

    def _seconds_to_outage(self, waiter: Waiter) -> float:
        """Raises Outage if there are none left."""
        seconds = waiter.since + OUTAGE_AFTER - self._clock()
        if seconds <= 0:
            raise Outage(f"no model call has worked for {OUTAGE_AFTER / 60:.0f} minutes; the last: {self._last_error}")
        return seconds

    def _end_probe(self) -> None:
        self._probe, self._probe_until = None, -math.inf
        self._wake_first()

    def _wake_first(self) -> None:
        if self._line:
            self._line[0].woken.set()
