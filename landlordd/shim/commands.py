"""Runs a shell command, and keeps the head and tail of what it writes."""

from __future__ import annotations

import json
import os

from landlordd.shim import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from landlordd.shim.loop import Loop
    from landlordd.shim.main import Shim
    from landlordd.shim.processes import Child
    from landlordd.shim.streams import Stream

# The command comes in a file. As an argument its size would be capped, and `pkill -f` would match its shell.
_SHELL = ["bash", "-c", "IFS= read -rd '' -u 3 BASH_EXECUTION_STRING; exec 3<&-; eval \"$BASH_EXECUTION_STRING\""]
_MAX_PIPE_BYTES = 1024 * 1024


class Output:
    """Drains a pipe for as long as anybody writes to it, so that background processes outlive their shell."""

    def __init__(self, loop: Loop, limit: int) -> None:
        self._loop = loop
        self._half = limit // 2
        self._head = self._tail = b""
        self._total = 0
        self._open = True
        self._fd, self.write_end = os.pipe()
        os.set_blocking(self._fd, False)
        loop.watch(self._fd, self._read)

    def take(self) -> tuple[bytes, int, bytes]:
        """Head, bytes dropped and tail. What comes later is thrown away."""
        for _ in range(_MAX_PIPE_BYTES // frames.CHUNK):
            if not (self._open and self._read()):
                break
        taken = self._head, self._total - len(self._head) - len(self._tail), self._tail
        self._half, self._head, self._tail = 0, b"", b""
        return taken

    def _read(self) -> bool:
        try:
            data = os.read(self._fd, frames.CHUNK)
        except BlockingIOError:
            return False
        if not data:
            self._open = False
            self._loop.unwatch(self._fd)
            os.close(self._fd)
        elif self._half:
            room = self._half - len(self._head)
            self._total += len(data)
            self._head += data[:room]
            self._tail = (self._tail + data[room:])[-self._half :]
        return bool(data)


async def run(shim: Shim, stream: Stream, *, command: str, timeout: float, max_output: int) -> None:
    """Answers with a line of JSON, then the head and the tail."""
    made_room = shim.gauges.is_crowded()
    if made_room:
        await shim.processes.kill_largest_family()
    status, timed_out, output = await supervise(shim, lambda fd: _start_shell(shim, command, fd), timeout, max_output)
    head, dropped, tail = output.take()
    ending = {
        "status": status,
        "timed_out": timed_out,
        "head": len(head),
        "dropped": dropped,
        "made_room": made_room,
        "oom_kills": shim.gauges.oom_kills.rise(),
        "refused_forks": shim.gauges.refused_forks.rise(),
        "throttled_periods": shim.gauges.throttled_periods.rise(),
    }
    await stream.write(b"%b\n%b%b" % (json.dumps(ending).encode(), head, tail))


async def supervise(
    shim: Shim, start: Callable[[int], Child], timeout: float, max_output: int
) -> tuple[int, bool, Output]:
    """Wait for the child that `start` makes to write to a descriptor. A timeout or cancel kills its family."""
    output = Output(shim.loop, max_output)
    try:
        child = start(output.write_end)
    finally:
        os.close(output.write_end)
    try:
        await shim.loop.wait(child.exited, timeout)
    finally:
        timed_out = child.status is None
        if timed_out:
            shim.processes.kill_family(child.mark)
    while child.status is None:
        await child.exited
    return child.status, timed_out, output


def _start_shell(shim: Shim, command: str, output: int) -> Child:
    with open(os.memfd_create("command"), "w+b") as script, open(os.devnull, "rb") as nothing:
        script.write(command.encode())
        script.seek(0)
        return shim.processes.spawn(_SHELL, shim.env, {0: nothing.fileno(), 1: output, 2: output, 3: script.fileno()})
