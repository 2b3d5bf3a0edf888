"""Just enough of an event loop. Importing asyncio would double a container's memory and Python's start."""

from __future__ import annotations

import select
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Coroutine, Generator

READABLE = select.POLLIN
WRITABLE = select.POLLOUT


class Cancelled(BaseException):
    """This is raised in a cancelled task where it waits. The task may clean up, but not wait again."""


class Wakeup:
    """A wakeup resumes the tasks that are waiting when it fires. They check for themselves what has changed."""

    def __init__(self) -> None:
        self.waiting: list[Task] = []

    def fire(self) -> None:
        for task in self.waiting:
            task.wake()
        self.waiting.clear()

    def __await__(self) -> Generator[Wakeup, None, None]:
        yield self


class Task:
    """A task runs a coroutine. It starts at once, and runs until it first waits."""

    def __init__(self, loop: Loop, coroutine: Coroutine[Wakeup, None, None]) -> None:
        self._loop = loop
        self._coroutine = coroutine
        self._done = False
        self._step()

    def wake(self) -> None:
        self._loop.soon.append(self._step)

    def cancel(self) -> None:
        """Returns when the task has cleaned up."""
        self._step(Cancelled())

    def _step(self, error: Cancelled | None = None) -> None:
        if self._done:
            return
        try:
            event = self._coroutine.throw(error) if error else self._coroutine.send(None)
        except (StopIteration, Cancelled):
            self._done = True
        else:
            event.waiting.append(self)


class Loop:
    """This is an event loop built on poll."""

    def __init__(self) -> None:
        self.soon: list[Callable[[], Any]] = []
        """These are called in the next turn."""
        self.alarms: dict[Wakeup, float] = {}
        """Each fires once, at its time on the monotonic clock."""
        self._poll = select.poll()
        self._watched: dict[int, Callable[[], Any]] = {}

    def watch(self, fd: int, callback: Callable[[], Any], condition: int = READABLE) -> None:
        """Call back in each turn in which `fd` is ready. A descriptor has one watcher."""
        self._watched[fd] = callback
        self._poll.register(fd, condition)

    def unwatch(self, fd: int) -> None:
        del self._watched[fd]
        self._poll.unregister(fd)

    async def ready(self, fd: int, condition: int = READABLE) -> None:
        event = Wakeup()
        self.watch(fd, event.fire, condition)
        try:
            await event
        finally:
            self.unwatch(fd)

    async def wait(self, event: Wakeup, seconds: float) -> None:
        """Wait until the event fires, but no longer than `seconds`."""
        self.alarms[event] = time.monotonic() + seconds
        try:
            await event
        finally:
            self.alarms.pop(event, None)

    async def sleep(self, seconds: float = 0) -> None:
        await self.wait(Wakeup(), seconds)

    def turn(self) -> None:
        for fd, _ in self._poll.poll(self._milliseconds_to_spare()):
            if fd in self._watched:
                self._watched[fd]()
        now = time.monotonic()
        for event in [event for event, due in self.alarms.items() if due <= now]:
            event.fire()
        callbacks, self.soon = self.soon, []
        for callback in callbacks:
            callback()

    def _milliseconds_to_spare(self) -> float | None:
        if self.soon:
            return 0
        if not self.alarms:
            return None
        return min(max(min(self.alarms.values()) - time.monotonic(), 0), 3600) * 1000
