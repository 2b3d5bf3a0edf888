"""Keeps a job's containers running: one that is lost is replaced, and an engine that is down is waited for."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import NoReturn, Self, TypeVar

import structlog

from landlordd.engine.containers.command_log import CommandLog
from landlordd.engine.containers.environment import Container, Contents, Environment
from landlordd.engine.containers.network import Network
from landlordd.engine.containers.toolchains import Toolchain
from landlordd.engine.stopping import StopSignal, until_cancelled
from landlordd.sandbox.egress.proxy import Proxy
from landlordd.sandbox.files import JobLayers, LayerCache, Setup
from landlordd.sandbox.protocol import WAIT_NOTICE_SECONDS, Backend, Egress, HostDiskLow, Sandbox, SandboxLost
from landlordd.spec.errors import Unavailable
from landlordd.spec.event_types import JobWarning, Waiting
from landlordd.spec.network import Policy
from landlordd.spec.settings import Settings
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.spec.text import redact
from landlordd.store.journal.journal import Journal
from landlordd.store.snapshots import Snapshots

BACKEND_TIMEOUT = 30 * 60
"""Seconds that a job waits for the container engine to come back."""
MAX_LOSSES = 5
"""Containers that may die in a row, on a healthy engine, before the work in them is blamed."""
_START_DELAY = 0.03
_DISCARD_PAUSES = (0.5, 1, 2, 4, 8, 0)

T = TypeVar("T")
_giving_way: ContextVar["ManagedContainer | None"] = ContextVar("giving_way", default=None)

log = structlog.get_logger()


class KeepsDying(Exception):
    """The engine is healthy, and yet no container on this work dir stays up."""


class Containers:
    """This is one run's access to the backend: it describes the job's containers, and deletes their work dirs."""

    def __init__(
        self,
        backend: Backend,
        settings: Settings,
        journal: Journal,
        snapshots: Snapshots,
        stop: StopSignal,
        layers: LayerCache,
    ) -> None:
        self.backend = backend
        self.journal = journal
        self.snapshots = snapshots
        self.stop = stop
        self.command_log = CommandLog(journal)
        self.image = ""
        self.toolchains: tuple[Toolchain, ...] = ()
        self.setup: Setup | None = None
        self.cleanup = asyncio.TaskGroup()
        """Work that nobody waits for, but that is done before the run ends."""
        self._settings = settings
        self._layers = JobLayers(layers, journal.owner, journal.job)
        self._backend_is_down = False

    @property
    def environment(self) -> Environment:
        """This follows the job's fields, which an edited plan can change."""
        journal = self.journal
        usual = Environment.of(journal.state.job, self.backend, self.snapshots, journal.job, self.image, self.setup)
        return replace(usual, toolchains=self.toolchains, layers=self._layers)

    @property
    def software(self) -> str:
        """This names the image and the toolchains, for the keys of results that depend on them."""
        return " ".join([self.image, *sorted(map(str, self.toolchains))])

    def network(
        self, role: str | None = None, policy: Policy | None = None, *, has_credentials: bool = True
    ) -> Network:
        return Network(self._settings, self.journal, role, policy, has_credentials=has_credentials)

    def no_network(self) -> Proxy:
        """Return a proxy that refuses every host, whatever the user allows, and reports nothing."""
        return Proxy(self._settings, lambda: "none", lambda _: None, job=self.journal.job)

    def has_files(self, name: str) -> bool:
        return self.backend.has_files(self.journal.job, name)

    def discard_soon(self, name: str) -> None:
        self.cleanup.create_task(self.discard(name))

    async def discard(self, name: str | None = None) -> None:
        """Delete a work dir, or all of the job's. One that will not go fails no job: `gc` takes it later."""
        for pause in _DISCARD_PAUSES:
            try:
                await self.backend.discard(self.journal.job, name)
            except (Unavailable, OSError) as error:
                log.warning("a work dir could not be deleted", job=self.journal.job, error=str(error))
                await asyncio.sleep(pause)
            else:
                return

    async def fail_setup(self, reason: str) -> NoReturn:
        """Stop the job for a fault in its environment. The values of `setup_env` are hidden in the reason."""
        secrets = self.journal.state.job.setup_env.values()
        await self.stop.now(JobStatus.FAILED, ReasonCode.SETUP, redact(reason, secrets))

    async def wait_for_backend(self) -> bool:
        """Return once the container engine answers, and say whether it had to be waited for."""
        began, pause = time.monotonic(), 0.0
        while True:
            try:
                await self.backend.check()
            except Unavailable as error:
                if time.monotonic() - began > BACKEND_TIMEOUT:
                    await self.stop.now(JobStatus.FAILED, ReasonCode.ENGINE, str(error))
                if not self._backend_is_down:
                    self._backend_is_down = True
                    self.journal.emit(Waiting(reason=str(error), seconds=BACKEND_TIMEOUT))
                await asyncio.sleep(pause := min(pause + 0.5, 5))
            else:
                self._backend_is_down = False
                return pause > 0


class ManagedContainer:
    """A managed container keeps a container ready on one work dir, and replaces it when it is lost.

    Calls may raise KeepsDying, ProtocolBroken or DiskLimitBroken. Other trouble is waited out or stops the job.
    """

    def __init__(
        self,
        containers: Containers,
        name: str,
        egress: Egress,
        contents: Callable[[], Contents | None],
        *,
        environment: Environment | None = None,
        on_ready: Callable[[Container], None] = lambda container: None,
        throwaway: bool = False,
        trim: bool = False,
        role: str | None = None,
    ) -> None:
        """`contents` is asked before each new container. A throwaway work dir is never used by two of them."""
        self._containers = containers
        self._environment = environment or containers.environment
        self._name = name
        self._egress = egress
        self._contents = contents
        self._on_ready = on_ready
        self._throwaway = throwaway
        self._trim = trim
        self._role = role
        self._holder: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Container | Exception] | None = None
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
            self._containers.discard_soon(self._name)

    def start_soon(self) -> None:
        """Start while the first model call is in flight, and not before: starting takes the CPU that sending needs."""
        self._delayed = asyncio.get_running_loop().call_later(_START_DELAY, self._start)

    def _start(self) -> asyncio.Future[Container | Exception]:
        if self._ready is None:
            self._ready = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._ready))
        return self._ready

    async def _hold(self, ready: asyncio.Future[Container | Exception]) -> None:
        environment, name = self._environment, self._name
        try:
            if self._throwaway and self._containers.has_files(name):
                await environment.backend.discard(environment.folder, name)
            async with environment.open(
                name, self._egress, self._contents(), trim=self._trim, on_wait=self._on_wait
            ) as container:
                self._trim = False
                self._on_ready(container)
                ready.set_result(container)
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
        self._containers.journal.emit(Waiting(reason=reason, seconds=WAIT_NOTICE_SECONDS, role=self._role))
        if (other := _giving_way.get()) and (holder := other._let_go()):
            other.replaced = True
            self._containers.cleanup.create_task(asyncio.wait([holder]))

    @property
    def latest(self) -> Sandbox | None:
        """This is the sandbox that was last handed out, even if it has failed since."""
        container = self._ready.result() if self._ready and self._ready.done() else None
        return container.sandbox if isinstance(container, Container) else None

    @property
    def live(self) -> Sandbox | None:
        """This is the sandbox, if one is ready now."""
        return self.latest if self.latest and not self.latest.failure else None

    async def ready(self) -> Container:
        while True:
            ready = self._start()
            container = ready.result() if ready.done() else await asyncio.shield(ready)
            if isinstance(container, Exception):
                await self.recover(container)
            elif container.sandbox.failure:
                self.replaced = True
                await self.recover(container.sandbox.failure)
            else:
                return container

    async def repeat(self, act: Callable[[Container], Awaitable[T]]) -> T:
        """Do something that may safely be done again, in as many containers as it takes."""
        while True:
            container = await self.ready()
            try:
                result = await act(container)
            except (SandboxLost, HostDiskLow) as error:
                self.replaced = True
                await self.recover(error)
            else:
                self.worked()
                return result

    async def trim(self) -> None:
        """Have the next container drop the bulk of the work dir."""
        await self.close()
        self._trim = True

    def worked(self) -> None:
        self._losses = 0

    async def recover(self, error: Exception) -> None:
        """Return when another container is worth trying."""
        containers, stop = self._containers, self._containers.stop
        await self.close()
        if isinstance(error, HostDiskLow):
            await stop.now(JobStatus.FAILED, ReasonCode.ENGINE, str(error), disk_is_low=True)
        if not isinstance(error, SandboxLost | Unavailable):
            raise error
        self.last_loss = str(error)
        if isinstance(error, SandboxLost) and not containers.backend.keeps_files:
            containers.journal.emit(JobWarning(text=f"a container was lost: {error}", role=self._role))
        await stop.if_disk_is_low()
        if await containers.wait_for_backend():
            return
        self._losses += 1
        if self._losses < MAX_LOSSES:
            await asyncio.sleep(0.2 * (self._losses - 1))
        elif isinstance(error, Unavailable):
            await stop.now(JobStatus.FAILED, ReasonCode.ENGINE, str(error))
        else:
            raise KeepsDying(f"its container died {self._losses} times in a row: {error}")
