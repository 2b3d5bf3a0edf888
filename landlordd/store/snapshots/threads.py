"""Runs blocking work on files in a thread of its own.

A shared pool would let one job's long work keep every other job waiting. A thread that ends with its work costs
about a tenth of a millisecond, and an idle job holds none. Callers limit how many they start at once.
"""

import asyncio
import tempfile
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import IO, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_BATCH_BYTES = 2**20
_current = threading.local()


class WorkAbandoned(Exception):
    """This exception ends blocking work that nobody waits for any longer."""


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """A cancellation is passed on only once the thread has ended, so the caller may then close what it used."""
    outcome: Future[T] = Future()
    cancelled = threading.Event()

    def run() -> None:
        _current.cancelled = cancelled
        try:
            outcome.set_result(work(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    ended = asyncio.wrap_future(outcome)
    threading.Thread(target=run, name="landlord-files").start()
    cancellation = None
    while not ended.done():
        try:
            await asyncio.wait([ended])
        except asyncio.CancelledError as error:
            cancellation = error
            cancelled.set()
    if cancellation:
        raise cancellation from ended.exception()
    return ended.result()


def stop_if_cancelled() -> None:
    """Raises WorkAbandoned if the task that started this thread was cancelled. Long work calls it often."""
    cancelled = getattr(_current, "cancelled", None)
    if cancelled and cancelled.is_set():
        raise WorkAbandoned


@asynccontextmanager
async def exit_in_thread() -> AsyncIterator[ExitStack]:
    """Yield an ExitStack that unwinds in a thread, since closing or deleting a file can wait for the disk."""
    stack = ExitStack()
    try:
        yield stack
    finally:
        await in_thread(stack.close)


@asynccontextmanager
async def spool_in(folder: Path) -> AsyncIterator[IO[bytes]]:
    """Yield a temporary file, for use in threads, that reaches the disk only once it grows large."""
    async with exit_in_thread() as stack:
        yield stack.enter_context(tempfile.SpooledTemporaryFile(_BATCH_BYTES, dir=str(folder)))  # noqa: SIM115


async def write_in_thread(chunks: AsyncIterable[bytes], write: Callable[[bytes], object]) -> None:
    """Pass all the chunks to a blocking `write`, in batches. A slow sender holds no thread."""
    batch = bytearray()
    async for chunk in chunks:
        batch += chunk
        if len(batch) >= _BATCH_BYTES:
            await in_thread(write, bytes(batch))
            batch.clear()
    if batch:
        await in_thread(write, bytes(batch))
