"""The shim's end of the streams that share its stdin and stdout."""

from __future__ import annotations

import os

from landlordd.shim import frames
from landlordd.shim.loop import Loop, Task, Wakeup

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Awaitable, Callable


class ServiceError(Exception):
    """A service cannot do what was asked. The message goes to the host."""


class Closed(Exception):
    """The host has dropped the stream."""


class ShimStream:
    """This is the shim's end of one flow-controlled stream."""

    def __init__(self, link: HostLink, number: int) -> None:
        self._link = link
        self._number = number
        self._unread: list[bytes] = []
        self._owed = 0
        self._credit = frames.WINDOW
        self._host_ended = False
        self._ended = False
        self._closed = False
        self._changed = Wakeup()

    async def read(self) -> bytes:
        """Return the next bytes, or b"" at the end."""
        while not self._unread:
            if self._host_ended:
                return b""
            await self._wait()
        data = b"".join(self._unread)
        self._unread.clear()
        self._owed += len(data)
        if self._owed >= frames.WINDOW // 4:
            self._send(frames.CREDIT, frames.AMOUNT.pack(self._owed))
            self._owed = 0
        return data

    async def write(self, data: bytes) -> None:
        sent = 0
        while sent < len(data):
            while self._closed or not self._credit:
                await self._wait()
            piece = data[sent : sent + min(self._credit, frames.CHUNK)]
            self._send(frames.DATA, piece)
            self._credit -= len(piece)
            sent += len(piece)
            if self._link.is_busy:
                await self._link.loop.sleep()

    def write_now(self, data: bytes) -> None:
        """Write at most one chunk without waiting. The caller keeps all that it writes this way within the window."""
        if data:
            self._send(frames.DATA, data)
            self._credit -= len(data)

    def end(self) -> None:
        if not self._ended:
            self._send(frames.END)
        self._ended = True

    def close(self, reason: str = "") -> None:
        """What has arrived can still be read."""
        self._send(frames.CLOSE, reason[:2000].encode(errors="replace"))
        self._closed = True
        self._link.forget(self._number)
        self._changed.fire()

    async def wait_closed(self) -> None:
        while not self._closed:
            await self._changed

    def receive(self, kind: int, payload: bytes) -> None:
        if kind == frames.DATA:
            self._unread.append(payload)
        elif kind == frames.CREDIT:
            self._credit += frames.AMOUNT.unpack(payload)[0]
        elif kind == frames.END:
            self._host_ended = True
        self._changed.fire()

    async def _wait(self) -> None:
        if self._closed:
            raise Closed
        await self._changed

    def _send(self, kind: int, payload: bytes = b"") -> None:
        if not self._closed:
            self._link.send(kind, self._number, payload)


class HostLink:
    """The link carries all streams to the host. Writes block, which is safe since the host never stops reading."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self._outbox = bytearray()
        self._streams: dict[int, ShimStream] = {}
        self._tasks: dict[int, Task] = {}

    @property
    def is_busy(self) -> bool:
        """Say whether a writer should let the others have a turn."""
        return len(self._outbox) >= frames.CHUNK

    def send(self, kind: int, number: int, payload: bytes = b"") -> None:
        self._outbox += frames.encode(kind, number, payload)

    def flush(self) -> None:
        while self._outbox:
            del self._outbox[: os.write(1, self._outbox)]

    def serve(self, number: int, service: Callable[[ShimStream], Awaitable[None]]) -> ShimStream:
        """Run `service` on a new stream, which is closed however the service ends."""
        stream = self._streams[number] = ShimStream(self, number)
        task = Task(self.loop, _serve(stream, service))
        if number in self._streams:
            self._tasks[number] = task
        return stream

    def receive(self, kind: int, number: int, payload: bytes) -> None:
        if kind == frames.CLOSE:
            self.drop(number)
        elif number in self._streams:
            self._streams[number].receive(kind, payload)

    def drop(self, number: int) -> None:
        if number in self._tasks:
            self._tasks[number].cancel()

    def forget(self, number: int) -> None:
        self._streams.pop(number, None)
        self._tasks.pop(number, None)


async def _serve(stream: ShimStream, service: Callable[[ShimStream], Awaitable[None]]) -> None:
    try:
        await service(stream)
        stream.end()
    except Exception as error:
        stream.close(str(error) if isinstance(error, (ServiceError, OSError)) else repr(error))
    finally:
        stream.close()
