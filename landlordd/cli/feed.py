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
_MOST_HELD = 2000
_LEAST_PAUSE = 0.5
_PAUSE_PER_SECOND_TAKEN = 10
"""A large result is asked for less often, so that watching costs the daemon little."""


def feed(client: Client, job: str, *, hold: bool) -> Iterator[tuple[list[Event], JobResult | None]]:
    """Every tick until the job ends: the events since the last, from the job's first, and perhaps a result."""
    arrivals: queue.Queue[Event | JobResult | Exception | None] = queue.Queue(_MOST_HELD)
    is_over = threading.Event()

    def read_events() -> None:
        try:
            for event in client.events(job, follow=True, hold=hold):
                arrivals.put(event)
        except Exception as error:
            arrivals.put(error)
        arrivals.put(None)

    def poll_results() -> None:
        taken = 0.0
        while not is_over.wait(min(max(_LEAST_PAUSE, taken * _PAUSE_PER_SECOND_TAKEN), 5)):
            began = time.monotonic()
            # The reader of events meets the same trouble, and knows what to do about it.
            with suppress(LandlordError):
                arrivals.put(client.status(job))
            taken = time.monotonic() - began

    for work in (read_events, poll_results):
        threading.Thread(target=work, daemon=True).start()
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
