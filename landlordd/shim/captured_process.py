"""Runs a child process with a timeout, and keeps the head and the tail of its output.

This is apart from processes.py because compiling the largest module sets how much memory an idle shim keeps.
"""

from __future__ import annotations

import os

from landlordd.shim import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from landlordd.shim.loop import Loop
    from landlordd.shim.processes import Child, Processes

_MAX_PIPE_BYTES = 1024 * 1024


class CapturedProcess:
    """This is a child process with a timeout, of whose output the head and the tail are kept.

    Its pipe is drained while anybody writes to it, so background processes outlive their shell.
    """

    def __init__(self, loop: Loop, processes: Processes, start: Callable[[int], Child]) -> None:
        """`start` is given the descriptor to write to."""
        self._loop = loop
        self._processes = processes
        self._half = self._total = 0
        self._head = self._tail = b""
        self._open = True
        self.on_output: Callable[[bytes, int], None] | None = None
        """This is called with each piece of output and its offset, while `finish` waits."""
        self.timed_out = False
        self.tee: Callable[[bytes], None] | None = None
        """This is called with each piece of output, even after `finish`, and with no bytes at the end."""
        self._fd, output = os.pipe()
        os.set_blocking(self._fd, False)
        loop.watch(self._fd, self._read)
        try:
            self.child = start(output)
        finally:
            os.close(output)

    @property
    def has_writers(self) -> bool:
        return self._open

    async def finish(self, timeout: float, max_output: int) -> tuple[bytes, int, bytes]:
        """Return the head, the bytes dropped and the tail. A timeout or a cancel kills the child's whole family."""
        self._half = max(max_output // 2, 1)
        try:
            await self._wait(timeout)
            for _ in range(_MAX_PIPE_BYTES // frames.CHUNK):
                if not (self._open and self._read()):
                    break
            return self._head, self._total - len(self._head) - len(self._tail), self._tail
        finally:
            self._half, self._head, self._tail = 0, b"", b""

    async def _wait(self, timeout: float) -> None:
        try:
            await self._loop.wait(self.child.exited, timeout)
        finally:
            self.timed_out = self.child.status is None
            if self.timed_out:
                self._processes.kill_family(self.child.mark)
        while self.child.status is None:
            await self.child.exited

    def _read(self) -> bool:
        try:
            data = os.read(self._fd, frames.CHUNK)
        except BlockingIOError:
            return False
        if self.tee:
            self.tee(data)
        if not data:
            self._open = False
            self._loop.unwatch(self._fd)
            os.close(self._fd)
        elif self._half:
            if self.on_output:
                self.on_output(data, self._total)
            head_left = self._half - len(self._head)
            self._total += len(data)
            self._head += data[:head_left]
            self._tail = (self._tail + data[head_left:])[-self._half :]
        return bool(data)
