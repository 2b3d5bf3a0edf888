"""How work stops: a daemon shuts down, or one run of a job is halted.

Both stop by cancelling tasks and never by raising, so no script or tool can catch a spent budget and carry on.
"""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NoReturn

from landlordd.spec.result import Cap, Cause
from landlordd.spec.settings import Settings
from landlordd.spec.states import JobStatus, ReasonCode


async def until_cancelled() -> NoReturn:
    while True:
        await asyncio.Event().wait()


class Activity:
    """An activity counts work of one kind that is under way, so that a stop can give it time to finish."""

    def __init__(self) -> None:
        self.count = 0
        self._idle = asyncio.Event()
        self._idle.set()

    @contextmanager
    def during(self) -> Iterator[None]:
        self.count += 1
        self._idle.clear()
        try:
            yield
        finally:
            self.count -= 1
            if not self.count:
                self._idle.set()

    async def let_finish(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.count:
                    await self._idle.wait()


@dataclass
class Shutdown:
    """This is the state of the whole engine's shutdown, which leaves jobs unfinished for the next start."""

    has_begun: bool = False
    model_calls: Activity = field(default_factory=Activity)

    async def hold_if_begun(self) -> None:
        """Begin nothing that the shutdown would cut short."""
        if self.has_begun:
            await until_cancelled()


@dataclass(frozen=True)
class Halt:
    """A halt says why a run ended in any way but `complete`."""

    status: JobStatus
    code: ReasonCode
    reason: str
    disk_is_low: bool = False
    spent_cap: Cap | None = None
    cause: Cause | None = None


class StopSignal:
    """Any part of a run can end it through this signal, and can learn from it that the run is ending."""

    def __init__(self, shutdown: Shutdown, settings: Settings) -> None:
        self.shutdown = shutdown
        self.halt: Halt | None = None
        self.is_over = asyncio.Event()
        """Set when the run's work is done or halted."""
        self.acting = Activity()
        """Tenants that are acting on a reply which has been paid for."""
        self._settings = settings

    @property
    def is_ending(self) -> bool:
        """Say whether tasks are cancelled because the run stops, to be resumed, rather than for good."""
        return bool(self.halt or self.shutdown.has_begun)

    def request(self, halt: Halt) -> None:
        """Have the run's tasks cancelled. The first reason stands."""
        self.halt = self.halt or halt
        self.is_over.set()

    async def now(
        self, status: JobStatus, code: ReasonCode, reason: str, *, disk_is_low: bool = False, cause: Cause | None = None
    ) -> NoReturn:
        """End the run from within. It raises nothing but the cancellation."""
        self.request(Halt(status, code, reason, disk_is_low, cause=cause))
        await until_cancelled()

    async def for_budget(self, cap: Cap, reason: str) -> NoReturn:
        self.request(Halt(JobStatus.PARTIAL, ReasonCode.BUDGET, reason, spent_cap=cap))
        await until_cancelled()

    async def hold_if_ending(self) -> None:
        if self.is_ending:
            await until_cancelled()

    async def if_disk_is_low(self) -> None:
        floor = self._settings.min_free_disk
        if shutil.disk_usage(self._settings.state_dir).free < floor:
            reason = f"the disk of the state folder has less free space than min_free_disk ({floor.human_readable()})"
            await self.now(JobStatus.FAILED, ReasonCode.ENGINE, reason, disk_is_low=True)
