"""The tenant's container, as a custom tool sees it."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from landlordd.sandbox import protocol
from landlordd.sandbox.protocol import Completed

MAX_READ_BYTES = 16 * 2**20

T = TypeVar("T")


class Sandbox:
    """A sandbox is the tenant's container, as an async tool function is given it.

    Paths are relative to /workspace and stay inside it. What comes out was written by a model: trust none of it.
    A call that cannot be done, as on a missing file, raises `Refused`.
    """

    def __init__(self, container: protocol.Sandbox, command_timeout: float) -> None:
        self._container = container
        self._command_timeout = command_timeout

    async def run(self, command: str, *, timeout: float | None = None) -> Completed:
        """Run a fresh bash in /workspace. Any exit status is a result."""
        return await self._container.run(command, timeout=timeout or self._command_timeout)

    async def read_bytes(self, path: str, *, max_bytes: int = MAX_READ_BYTES) -> bytes:
        return await self._container.read_bytes(path, max_bytes=max_bytes)

    async def read_text(self, path: str) -> str:
        """Return the whole file. Bytes that are not UTF-8 are replaced."""
        return (await self.read_bytes(path)).decode(errors="replace")

    async def write_bytes(self, path: str, data: bytes) -> None:
        """Makes parent folders."""
        await self._container.write_bytes(path, data)

    async def write_text(self, path: str, text: str) -> None:
        await self.write_bytes(path, text.encode())


class BlockingSandbox:
    """This is `Sandbox` for a plain function, which runs in a thread. It stops working when the call ends."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_open = True

    def run(self, command: str, *, timeout: float | None = None) -> Completed:
        return self._wait(self._sandbox.run(command, timeout=timeout))

    def read_bytes(self, path: str, *, max_bytes: int = MAX_READ_BYTES) -> bytes:
        return self._wait(self._sandbox.read_bytes(path, max_bytes=max_bytes))

    def read_text(self, path: str) -> str:
        return self._wait(self._sandbox.read_text(path))

    def write_bytes(self, path: str, data: bytes) -> None:
        self._wait(self._sandbox.write_bytes(path, data))

    def write_text(self, path: str, text: str) -> None:
        self._wait(self._sandbox.write_text(path, text))

    def close(self) -> None:
        """A thread cannot be stopped, so one that has timed out must be kept from the tenant's files."""
        self._is_open = False
        for task in self._tasks:
            task.cancel()

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        async def unless_closed() -> T:
            if not self._is_open:
                work.close()
                raise protocol.Refused("the call of this tool has ended, and its sandbox with it")
            task = asyncio.create_task(work)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            return await task

        return asyncio.run_coroutine_threadsafe(unless_closed(), self._loop).result()
