"""Calls that a workflow gave up on after a time.

A replay is quick, so it reaches such a call with the workflow's timer set afresh. Were the call started, it might
win this time, and the job would hold the work of both branches. So it is held back until that timer must have
fired, and starts only if the workflow still wants it then.
"""

import asyncio

from landlordd.store.journal.journal import Journal

MARGIN_SECONDS = 5.0


class Timeouts:
    """This holds the calls of one job that timed out."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._seconds = journal.state.timeouts()

    def __contains__(self, call: str) -> bool:
        return call in self._seconds

    def add(self, call: str, seconds: float) -> None:
        """`seconds` is how long the workflow had run. Its timer cannot have been longer."""
        self._journal.state.set_timeout(call, seconds)
        self._seconds[call] = seconds

    async def hold_back(self, call: str) -> None:
        if call in self:
            await asyncio.sleep(self._seconds[call] + MARGIN_SECONDS)
            self._forget(call)

    def clear(self) -> None:
        """Forget them all once a workflow has failed, perhaps of a timeout, so that a resume tries them again."""
        with self._journal.transaction():
            for call in list(self._seconds):
                self._forget(call)

    def _forget(self, call: str) -> None:
        self._journal.state.set_timeout(call, None)
        self._seconds.pop(call, None)
