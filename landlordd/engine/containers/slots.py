"""The cap on tenants that run at once, shared fairly: first between users, then between a user's jobs."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

Holder = tuple[int, str]
"""A holder is a user and a job."""


class Slots:
    """These are all the slots of one engine."""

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

    def request(self, holder: Holder) -> asyncio.Future[None]:
        """Join the line. The future is done once the holder has a slot; cancelling it leaves the line."""
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(holder, deque()).append(granted)
        self._grant()
        return granted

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


class JobSlots:
    """These are the slots of one job. They also tell whether the job is queued: it waits for one, and holds none."""

    def __init__(self, slots: Slots, owner: int, job: str) -> None:
        self._slots = slots
        self._holder = owner, job
        self._held = self._waiting = 0
        self._taken = 0
        """This is how many of the engine's slots the job has. That is one fewer than `_held` while one is shared."""
        self._sharers = 0
        self.changed = asyncio.Event()
        """This is set whenever `is_queued` changes."""

    @property
    def is_queued(self) -> bool:
        return self._waiting > 0 and not self._held

    @asynccontextmanager
    async def hold(self) -> AsyncIterator["Slot"]:
        slot = Slot(self)
        try:
            await slot.take()
            yield slot
        finally:
            slot.give_up()

    @asynccontextmanager
    async def hold_shared(self) -> AsyncIterator[None]:
        """Hold a slot that one other holder of this job may use at the same time, so that neither waits."""
        await self.take()
        self._sharers += 1
        try:
            yield
        finally:
            self._sharers -= 1
            self.give_up()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count the block as waiting, as for a slot, another job's setup or the user's approval."""
        self._count(waiting=1)
        try:
            yield
        finally:
            self._count(waiting=-1)

    async def take(self) -> None:
        if self._sharers and self._held == self._sharers == self._taken:
            self._count(held=1)
            return
        granted = self._slots.request(self._holder)
        if not granted.done():
            try:
                with self.waiting():
                    await granted
            except asyncio.CancelledError:
                if not granted.cancelled():
                    self._slots.give_up(self._holder)
                raise
        self._taken += 1
        self._count(held=1)

    def give_up(self) -> None:
        self._count(held=-1)
        while self._taken > max(self._held - self._sharers, self._sharers):
            self._taken -= 1
            self._slots.give_up(self._holder)

    def _count(self, *, held: int = 0, waiting: int = 0) -> None:
        was_queued = self.is_queued
        self._held += held
        self._waiting += waiting
        if self.is_queued != was_queued:
            self.changed.set()


class Slot:
    """A slot is the right to run one tenant or check. Its holder can give it up for a while, and take another."""

    def __init__(self, slots: JobSlots) -> None:
        self._slots = slots
        self._held = False

    async def take(self) -> None:
        await self._slots.take()
        self._held = True

    def give_up(self) -> None:
        if self._held:
            self._held = False
            self._slots.give_up()
