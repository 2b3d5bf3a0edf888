"""Runs the server's blocking calls, apart from the thread pool that jobs use.

Each kind of call has threads of its own. So busy jobs delay no request, and a call that is slow to answer, such as a
look-up in a remote user database, delays only calls of its own kind.
"""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Threads:
    """This is a small thread pool for one kind of blocking call. Its threads start when they are first needed."""

    def __init__(self, name: str, count: int = 1) -> None:
        self._pool = ThreadPoolExecutor(count, name)

    async def run(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, contextvars.copy_context().run, call)


USER_DATABASE = Threads("users", 8)
STATE_FOLDER = Threads("state-folder")
"""It has one thread, so its calls run in the order in which they were made."""
OPERATOR_FILES = Threads("operator-files", 2)
CREDENTIALS = Threads("credentials")
