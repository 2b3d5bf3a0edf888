"""Jobs that are cancelled when their client goes.

A killed client sends nothing, so its job is tied to an open connection. A file for each such job carries
the tie over a restart of the daemon, after which the client has a short while to come back.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from landlordd.engine.engine import Engine
from landlordd.server.threads import STATE_FOLDER
from landlordd.spec.errors import NotFound

_RECONNECT_TIMEOUT = 15


class DisconnectWatcher:
    """This cancels each job that was submitted with `cancel_on_exit` once no client holds it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # The name is part of the stored format.
        self._folder = engine.settings.state_dir / "leashes"
        self._deadlines: dict[str, asyncio.Timeout] = {}
        self._watchers: set[asyncio.Task[None]] = set()

    async def restore(self) -> None:
        await STATE_FOLDER.run(lambda: self._folder.mkdir(exist_ok=True))
        for job in await STATE_FOLDER.run(lambda: os.listdir(self._folder)):
            if job in self._engine.active_jobs():
                await self.attach(job)
            else:
                await STATE_FOLDER.run((self._folder / job).unlink)

    async def attach(self, job: str) -> None:
        await STATE_FOLDER.run((self._folder / job).touch)
        watcher = asyncio.create_task(self._watch(job))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)

    @contextmanager
    def held(self, job: str) -> Iterator[None]:
        """Does nothing to a job that was submitted without `cancel_on_exit`."""
        self._cancel_at(job, None)
        try:
            yield
        finally:
            self._cancel_at(job, asyncio.get_running_loop().time())

    async def aclose(self) -> None:
        """Call before dropping the connections: that the daemon leaves is no fault of the clients."""
        for watcher in self._watchers:
            watcher.cancel()
        await asyncio.gather(*self._watchers, return_exceptions=True)

    def _cancel_at(self, job: str, when: float | None) -> None:
        deadline = self._deadlines.get(job)
        if deadline and not deadline.expired():
            deadline.reschedule(when)

    async def _watch(self, job: str) -> None:
        try:
            async with asyncio.timeout(_RECONNECT_TIMEOUT) as self._deadlines[job]:
                await self._engine.wait(job)
        except TimeoutError:
            with suppress(NotFound):
                await self._engine.cancel(job)
        except NotFound:
            pass  # It was removed as soon as it had ended.
        finally:
            self._deadlines.pop(job, None)
        await STATE_FOLDER.run(lambda: (self._folder / job).unlink(missing_ok=True))
