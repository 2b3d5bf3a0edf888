"""Runs the sandbox's blocking work off the event loop, and off asyncio's default thread pool.

A tenant decides how long a name lookup, a walk of its files or the conversion of a page takes, and no thread can be
cancelled. In a pool that all jobs share, one job could therefore make every other wait.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar
from weakref import WeakValueDictionary

P = ParamSpec("P")
T = TypeVar("T")


class JobThreads:
    """This is a set of thread pools for one kind of work, with a separate pool for each job that has such work."""

    def __init__(self, name: str, max_per_job: int) -> None:
        self._name = name
        self._max_per_job = max_per_job
        self._pools: WeakValueDictionary[str, ThreadPoolExecutor] = WeakValueDictionary()

    async def run(self, job: str, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """A cancelled call is dropped if it has not begun. Otherwise it counts against the job until it returns."""
        pool = self._pools.get(job)
        if pool is None:
            pool = self._pools[job] = ThreadPoolExecutor(self._max_per_job, self._name)
        future = pool.submit(function, *args, **kwargs)
        # Only its calls keep a pool alive, so its threads end when the job has no more for them to do.
        future.add_done_callback(lambda _: pool)
        return await asyncio.wrap_future(future)


async def in_own_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a call on a new thread. Use this only where the calls are few, such as one for each container."""
    pool = ThreadPoolExecutor(1, "sandbox")
    future = pool.submit(function, *args, **kwargs)
    pool.shutdown(wait=False)
    return await asyncio.wrap_future(future)
