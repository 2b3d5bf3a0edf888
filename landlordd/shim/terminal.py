"""A shell for a person, on a pseudo-terminal or on pipes. A container runs at most one.

The host writes the shell's input as it is. It reads frames (see frames.py): DATA, numbered with the
descriptor that the shell wrote to, and at last END, numbered with the exit status.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import termios

from landlordd.shim import frames
from landlordd.shim.loop import WRITABLE, Loop, Task, Wakeup

TYPE_CHECKING = False
if TYPE_CHECKING:
    from landlordd.shim.main import Shim
    from landlordd.shim.processes import Child
    from landlordd.shim.streams import ShimStream

# A session's leader gets a controlling terminal, and with it Ctrl-C and job control, by opening one.
_TAKE_TERMINAL = ["bash", "-c", 'exec "$@" <>"$0"']

_terminals: list[int] = []
"""This holds our end of the open terminal, for `resize`."""


async def run(
    shim: Shim, stream: ShimStream, *, command: str | None, term: str | None, rows: int, columns: int
) -> None:
    """With no `term` there is no terminal, and stdout and stderr stay apart."""
    argv = ["bash"] if command is None else ["bash", "-c", "--", command]
    if term is None:
        (stdin, keys), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        env, theirs, outputs = shim.env, {0: stdin, 1: stdout, 2: stderr}, {output: 1, errors: 2}
    else:
        ours, device = os.openpty()
        _terminals.append(ours)
        await resize(shim, stream, rows=rows, columns=columns)
        argv = [*_TAKE_TERMINAL, os.ttyname(device), *argv]
        env, theirs = {**shim.env, "TERM": term}, dict.fromkeys((0, 1, 2), device)
        keys, outputs = os.dup(ours), {os.dup(ours): 1}
    child = shim.processes.spawn(argv, env, theirs)
    for fd in set(theirs.values()):
        os.close(fd)
    for fd in (keys, *outputs):
        os.set_blocking(fd, False)
    helpers = [Task(shim.loop, _feed(shim.loop, stream, keys)), Task(shim.loop, _kill_leftovers_after(shim, child))]
    try:
        await _relay(shim.loop, outputs, stream)
        status = await _status(child)
        await stream.write(frames.encode(frames.END, status))
    finally:
        for helper in helpers:
            helper.cancel()


async def resize(shim: Shim, stream: ShimStream, *, rows: int, columns: int) -> None:
    for terminal in _terminals:
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


async def _status(child: Child) -> int:
    while child.status is None:
        await child.exited
    return child.status


async def _kill_leftovers_after(shim: Shim, child: Child) -> None:
    """What the shell left in the background would keep its output open."""
    await _status(child)
    shim.processes.kill_all()


async def _feed(loop: Loop, stream: ShimStream, fd: int) -> None:
    while data := await stream.read():
        # Input that nobody will read is dropped, so that the host is not left waiting.
        with contextlib.suppress(OSError):
            while data:
                try:
                    data = data[os.write(fd, data) :]
                except BlockingIOError:
                    await loop.ready(fd, WRITABLE)
    os.close(fd)


async def _relay(loop: Loop, outputs: dict[int, int], stream: ShimStream) -> None:
    """Relay until every output has ended. One task writes for all, so that no frame is cut in two."""
    while outputs:
        await _any_readable(loop, list(outputs))
        for fd, number in list(outputs.items()):
            try:
                data = os.read(fd, frames.CHUNK)
            except BlockingIOError:
                continue
            except OSError:  # How a terminal ends.
                data = b""
            if data:
                await stream.write(frames.encode(frames.DATA, number, data))
            else:
                del outputs[fd]


async def _any_readable(loop: Loop, fds: list[int]) -> None:
    readable = Wakeup()
    for fd in fds:
        loop.watch(fd, readable.fire)
    try:
        await readable
    finally:
        for fd in fds:
            loop.unwatch(fd)
