"""Keeps a reply back until the test lets it go, so that a test needs no sleep to catch a moment."""

import asyncio
import threading
from concurrent.futures import Future


class Hold:
    """Safe to use from any thread or event loop. Once released, it holds nothing more."""

    def __init__(self) -> None:
        self.arrivals = 0
        self._arrived = threading.Condition()
        self._released: Future[None] = Future()
        # A running future cannot be cancelled, as it would be by a waiter whose client went away.
        self._released.set_running_or_notify_cancel()

    def wait(self, count: int = 1, timeout: float = 60) -> None:
        """Block until `count` requests have come to the hold. Raises TimeoutError."""
        with self._arrived:
            if not self._arrived.wait_for(lambda: self.arrivals >= count, timeout):
                raise TimeoutError(f"{self.arrivals} of {count} requests came to the hold in {timeout:g} s")

    async def reached(self, count: int = 1, timeout: float = 60) -> None:
        """`wait`, for async tests."""
        await asyncio.to_thread(self.wait, count, timeout)

    def release(self) -> None:
        with self._arrived:
            if not self._released.done():
                self._released.set_result(None)

    async def stay(self) -> None:
        """The server's side: arrive, and wait to be released."""
        with self._arrived:
            self.arrivals += 1
            self._arrived.notify_all()
        await asyncio.wrap_future(self._released)
