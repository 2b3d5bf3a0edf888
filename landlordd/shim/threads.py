"""Runs the services that block, each on a thread, with their stream as a pair of files."""

from __future__ import annotations

import _thread
import io
import os
import sys
from _queue import SimpleQueue

from landlordd.shim import frames
from landlordd.shim.loop import Loop, Task, Wakeup

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Awaitable, BinaryIO, Callable

    from landlordd.shim.streams import ShimStream


class Workers:
    """These are the threads that run blocking services.

    One is kept from the start, so that a snapshot works when the tenant has used every pid.
    """

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._running = 0
        self._posted: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        self._wakeup_read, self._wakeup_write = os.pipe()
        loop.watch(self._wakeup_read, self._run_posted)
        # The loop gives up the interpreter at each system call, and would wait 5 ms to get it back.
        sys.setswitchinterval(0.0005)
        _thread.start_new_thread(self._work_for_ever, ())

    async def serve(self, stream: ShimStream, service: Callable[[BinaryIO, BinaryIO], None]) -> None:
        finished = Wakeup()
        errors: list[Exception] = []

        def finish() -> None:
            self._running -= 1
            finished.fire()

        def job() -> None:
            try:
                with io.BufferedWriter(_StreamFile(self, stream), frames.CHUNK) as writer:
                    service(io.BufferedReader(_StreamFile(self, stream), frames.CHUNK), writer)
            except Exception as error:
                errors.append(error)
            finally:
                self._post(finish)

        self._start(job)
        await finished
        if errors:
            raise errors[0]

    def on_loop(self, call: Callable[[], Awaitable[Any]]) -> Any:
        """From a thread: have the loop await `call()`, and wait for the outcome."""
        outcomes: SimpleQueue[Any] = SimpleQueue()

        async def relay() -> None:
            try:
                outcomes.put(await call())
            except Exception as error:
                outcomes.put(error)

        self._post(lambda: Task(self._loop, relay()))
        outcome = outcomes.get()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _start(self, job: Callable[[], None]) -> None:
        self._running += 1
        if self._running == 1 or not _start_thread(job):
            self._jobs.put(job)

    def _work_for_ever(self) -> None:
        while True:
            self._jobs.get()()

    def _post(self, callback: Callable[[], Any]) -> None:
        self._posted.put(callback)
        os.write(self._wakeup_write, b".")

    def _run_posted(self) -> None:
        for _ in os.read(self._wakeup_read, 256):
            self._posted.get()()


def _start_thread(job: Callable[[], None]) -> bool:
    try:
        _thread.start_new_thread(job, ())
    except RuntimeError:
        return False
    return True


class _StreamFile(io.RawIOBase):
    """This is a stream as a blocking file, for use on a worker thread."""

    def __init__(self, workers: Workers, stream: ShimStream) -> None:
        self._workers = workers
        self._stream = stream
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._rest or memoryview(self._workers.on_loop(self._stream.read))
        count = min(len(data), len(buffer))
        buffer[:count], self._rest = data[:count], data[count:]
        return count

    def write(self, buffer: Any) -> int:
        data = bytes(buffer[: frames.WINDOW])
        self._workers.on_loop(lambda: self._stream.write(data))
        return len(data)
