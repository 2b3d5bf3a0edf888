"""Calls that a workflow gave up on after a time.

A replay is quick, so it reaches such a call with the workflow's timer set afresh. Were the call started, it might
win this time, and the job would hold the work of both branches. So it is held back until that timer must have
fired, and starts only if the workflow still wants it then.
"""

import asyncio

from landlordd.store.journal.journal import Journal

MARGIN_SECONDS = 5.0


class Timeouts:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._seconds: dict[str, float] = dict(filter(None, journal.recall_all("timeout:")))

    def __contains__(self, call: str) -> bool:
        return call in self._seconds

    def add(self, call: str, seconds: float) -> None:
        """`seconds` is how long the workflow had run. Its timer cannot have been longer."""
        self._journal.remember(f"timeout:{call}", [call, seconds])
        self._seconds[call] = seconds

    async def hold_back(self, call: str) -> None:
        if call in self:
            await asyncio.sleep(self._seconds[call] + MARGIN_SECONDS)
            self._forget(call)

    def clear(self) -> None:
        """For a workflow that has failed, perhaps of a timeout: a resume is to give those calls another chance."""
        with self._journal.transaction():
            for call in list(self._seconds):
                self._forget(call)

    def _forget(self, call: str) -> None:
        self._journal.remember(f"timeout:{call}", None)
        self._seconds.pop(call, None)
