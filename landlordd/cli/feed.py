"""A job's events and results, fetched by threads, so that a view can move and take keys while none come."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from landlordd.client import Client
from landlordd.spec.errors import LandlordError
from landlordd.spec.events import Event
from landlordd.spec.result import JobResult

_TICK = 0.05
_MAX_HELD = 2000
_SHORTEST_PAUSE = 0.5
_LONGEST_PAUSE = 5.0
_PAUSE_PER_SECOND_TAKEN = 10
"""A large result is asked for less often, so that watching costs the daemon little."""

Arrivals = queue.Queue[Event | JobResult | Exception | None]
"""None follows the last event."""


def feed(client: Client, job: str, *, hold: bool) -> Iterator[tuple[list[Event], JobResult | None]]:
    """Every tick until the job ends: the next events, from the job's first on, and perhaps a newer result."""
    arrivals, is_over = Arrivals(_MAX_HELD), threading.Event()
    events = client.events(job, follow=True, hold=hold)
    threading.Thread(target=_read_events, args=[events, arrivals], daemon=True).start()
    threading.Thread(target=_poll_results, args=[client, job, arrivals, is_over], daemon=True).start()
    try:
        while True:
            if not arrivals.full():
                time.sleep(_TICK)
            batch = [arrivals.get() for _ in range(arrivals.qsize())]
            results = [each for each in batch if isinstance(each, JobResult)]
            yield [each for each in batch if isinstance(each, Event)], results[-1] if results else None
            for each in batch:
                if isinstance(each, Exception):
                    raise each
                if each is None:
                    return
    finally:
        is_over.set()


def _read_events(events: Iterator[Event], arrivals: Arrivals) -> None:
    try:
        for event in events:
            arrivals.put(event)
    except Exception as error:
        arrivals.put(error)
    arrivals.put(None)


def _poll_results(client: Client, job: str, arrivals: Arrivals, is_over: threading.Event) -> None:
    pause = _SHORTEST_PAUSE
    while not is_over.wait(pause):
        began = time.monotonic()
        # The reader of events meets the same trouble, and knows what to do about it.
        with suppress(LandlordError):
            arrivals.put(client.status(job))
        pause = min(max((time.monotonic() - began) * _PAUSE_PER_SECOND_TAKEN, _SHORTEST_PAUSE), _LONGEST_PAUSE)
