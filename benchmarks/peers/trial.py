"""The same questions for every kind of sandbox, timed in the process that drives it."""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Protocol


class Box(Protocol):
    container: str | None

    async def true(self) -> None:
        """Runs `true` in bash, and checks its exit status."""

    async def write_and_read(self, text: str) -> str: ...


class Trial:
    """Each method but `hold` and `release` returns the seconds that it took."""

    def __init__(self, opener: Callable[[], AbstractAsyncContextManager[Box]]) -> None:
        self._opener = opener
        self._held = AsyncExitStack()

    async def hold(self) -> str | None:
        """Opens the sandbox for `true` and `files`, and returns its container."""
        self._box = await self._held.enter_async_context(self._opener())
        return self._box.container

    async def release(self) -> None:
        await self._held.aclose()

    async def true(self) -> float:
        started = time.perf_counter()
        await self._box.true()
        return time.perf_counter() - started

    async def files(self, size: int) -> float:
        text = secrets.token_hex(size // 2)
        started = time.perf_counter()
        read = await self._box.write_and_read(text)
        taken = time.perf_counter() - started
        assert read == text
        return taken

    async def ready(self, count: int) -> float:
        """From nothing to the end of a first command in each. Removing them is not timed."""
        async with AsyncExitStack() as running:

            async def one() -> None:
                await (await running.enter_async_context(self._opener())).true()

            started = time.perf_counter()
            async with asyncio.TaskGroup() as tasks:
                for _ in range(count):
                    tasks.create_task(one())
            return time.perf_counter() - started
