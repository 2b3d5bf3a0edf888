"""The cap on tenants that run at once, shared fairly: first between users, then between a user's jobs."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

Holder = tuple[int, str]
"""A user and a job."""


class Slots:
    def __init__(self, size: int) -> None:
        self.size = size
        self._by_user: Counter[int] = Counter()
        self._by_job: Counter[Holder] = Counter()
        self._waiting: dict[Holder, deque[asyncio.Future[None]]] = {}

    @property
    def taken(self) -> int:
        return self._by_user.total()

    @property
    def waiting(self) -> int:
        return sum(not granted.cancelled() for line in self._waiting.values() for granted in line)

    def resize(self, size: int) -> None:
        self.size = size
        self._grant()

    @asynccontextmanager
    async def hold(self, holder: Holder) -> AsyncIterator["Slot"]:
        slot = Slot(self, holder)
        try:
            await slot.take()
            yield slot
        finally:
            slot.give_up()

    async def take(self, holder: Holder) -> None:
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(holder, deque()).append(granted)
        self._grant()
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.give_up(holder)
            raise

    def give_up(self, holder: Holder) -> None:
        self._by_user -= Counter([holder[0]])
        self._by_job -= Counter([holder])
        self._grant()

    def _grant(self) -> None:
        while self._waiting and self.taken < self.size:
            holder = min(self._waiting, key=lambda each: (self._by_user[each[0]], self._by_job[each]))
            granted = self._waiting[holder].popleft()
            if not self._waiting[holder]:
                del self._waiting[holder]
            if not granted.cancelled():
                self._by_user[holder[0]] += 1
                self._by_job[holder] += 1
                self._send_back(holder)
                granted.set_result(None)

    def _send_back(self, served: Holder) -> None:
        """Ties go to the first in line, so the user who was served goes last, and that job last of all."""
        for holder in sorted(self._waiting, key=lambda each: (each[0] == served[0], each == served)):
            self._waiting[holder] = self._waiting.pop(holder)


class Slot:
    def __init__(self, slots: Slots, holder: Holder) -> None:
        self._slots = slots
        self._holder = holder
        self._held = False

    async def take(self) -> None:
        await self._slots.take(self._holder)
        self._held = True

    def give_up(self) -> None:
        if self._held:
            self._held = False
            self._slots.give_up(self._holder)
