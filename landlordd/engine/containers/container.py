"""Keeps a container ready on one work dir, and replaces it when it is lost."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Self, TypeVar

from landlordd.engine.job.run import Run
from landlordd.engine.services import until_cancelled
from landlordd.sandbox.protocol import WAIT_NOTICE_SECONDS, HostDiskLow, Sandbox, SandboxLost, SandboxSpec
from landlordd.spec.errors import Unavailable
from landlordd.spec.events import EventType
from landlordd.spec.states import JobStatus, ReasonCode

MAX_LOSSES = 5
_HEAD_START = 0.03
"""Containers that may die in a row, on a healthy engine, before the work in them is blamed."""

T = TypeVar("T")
_giving_way: ContextVar["ManagedContainer | None"] = ContextVar("giving_way", default=None)


class KeepsDying(Exception):
    """The engine is healthy, and yet no container on this work dir stays up."""


class ManagedContainer:
    """Calls may raise KeepsDying, ProtocolBroken or DiskLimitBroken. Other trouble is waited out or stops the job."""

    def __init__(
        self,
        run: Run,
        spec: SandboxSpec,
        furnish: Callable[[Sandbox], Awaitable[None]],
        *,
        throwaway: bool = False,
        role: str | None = None,
    ) -> None:
        """`furnish` readies each new container. A throwaway work dir is never used by two of them."""
        self._run = run
        self._spec = replace(spec, on_wait=self._on_wait)
        self._whose = {"role": role} if role else {}
        self._furnish = furnish
        self._throwaway = throwaway
        self._holder: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Sandbox | Exception] | None = None
        self._delayed: asyncio.TimerHandle | None = None
        self._losses = 0
        self.replaced = False
        """Set when a container has been lost; whoever tells the model clears it."""
        self.last_loss: str | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
        if self._throwaway:
            self._run.chores.create_task(self._run.discard(self._spec.name))

    def begin_soon(self) -> None:
        """While the first model call is in flight, and not before: starting takes the CPU that sending it needs."""
        self._delayed = asyncio.get_running_loop().call_later(_HEAD_START, self.begin)

    def begin(self) -> asyncio.Future[Sandbox | Exception]:
        """Start the container, if it is not started, without waiting for it."""
        if self._ready is None:
            self._ready = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._ready))
        return self._ready

    async def _hold(self, ready: asyncio.Future[Sandbox | Exception]) -> None:
        backend = self._run.services.backend
        try:
            if self._throwaway and backend.has_files(self._spec.job, self._spec.name):
                await backend.discard(self._spec.job, self._spec.name)
            async with backend.open(self._spec) as sandbox:
                self._spec = replace(self._spec, trim=False)
                await self._furnish(sandbox)
                ready.set_result(sandbox)
                await until_cancelled()
        except Exception as error:
            if not ready.done():
                ready.set_result(error)

    async def close(self) -> None:
        if holder := self._let_go():
            await asyncio.wait([holder])

    def _let_go(self) -> asyncio.Task[None] | None:
        if self._delayed:
            self._delayed.cancel()
        holder, self._holder, self._ready = self._holder, None, None
        if holder:
            holder.cancel()
        return holder

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Give this container up if one that is started within the block has to wait.

        Tenants that fill a cluster, each waiting for its check, would otherwise wait for ever.
        """
        token = _giving_way.set(self)
        try:
            yield
        finally:
            _giving_way.reset(token)

    def _on_wait(self, reason: str) -> None:
        self._run.journal.emit(EventType.WAITING, reason=reason, seconds=WAIT_NOTICE_SECONDS, **self._whose)
        if (other := _giving_way.get()) and (holder := other._let_go()):
            other.replaced = True
            self._run.chores.create_task(asyncio.wait([holder]))

    @property
    def latest(self) -> Sandbox | None:
        """The container that was last handed out, even if it has failed since."""
        sandbox = self._ready.result() if self._ready and self._ready.done() else None
        return None if isinstance(sandbox, Exception) else sandbox

    @property
    def live(self) -> Sandbox | None:
        """The container, if one is ready now."""
        return self.latest if self.latest and not self.latest.failure else None

    async def sandbox(self) -> Sandbox:
        while True:
            ready = self.begin()
            sandbox = ready.result() if ready.done() else await asyncio.shield(ready)
            if isinstance(sandbox, Exception):
                await self.recover(sandbox)
            elif sandbox.failure:
                self.replaced = True
                await self.recover(sandbox.failure)
            else:
                return sandbox

    async def repeat(self, act: Callable[[Sandbox], Awaitable[T]]) -> T:
        """Do something that may safely be done again, in as many containers as it takes."""
        while True:
            sandbox = await self.sandbox()
            try:
                result = await act(sandbox)
            except (SandboxLost, HostDiskLow) as error:
                self.replaced = True
                await self.recover(error)
            else:
                self.worked()
                return result

    async def trim(self) -> None:
        """Have the next container drop the bulk of the work dir."""
        await self.close()
        self._spec = replace(self._spec, trim=True)

    def worked(self) -> None:
        self._losses = 0

    async def recover(self, error: Exception) -> None:
        """Returns when another container is worth trying."""
        await self.close()
        if isinstance(error, HostDiskLow):
            await self._run.stop(JobStatus.FAILED, ReasonCode.ENGINE, str(error))
        if not isinstance(error, SandboxLost | Unavailable):
            raise error
        self.last_loss = str(error)
        if isinstance(error, SandboxLost) and not self._run.services.backend.keeps_files:
            self._run.journal.emit(EventType.WARNING, text=f"a container was lost: {error}", **self._whose)
        await self._run.stop_if_disk_is_low()
        if await self._run.wait_for_engine():
            return
        self._losses += 1
        if self._losses < MAX_LOSSES:
            await asyncio.sleep(0.2 * (self._losses - 1))
        elif isinstance(error, Unavailable):
            await self._run.stop(JobStatus.FAILED, ReasonCode.ENGINE, str(error))
        else:
            raise KeepsDying(f"its container died {self._losses} times in a row: {error}")
