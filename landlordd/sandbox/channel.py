"""The host's end of the streams to one shim, over any pipe. shim/frames.py describes the wire.

The shim may lie. A frame that an honest shim would not send at that moment fails the channel, and no
frame makes the host hold more than a stream's window.
"""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol

import structlog

from landlordd.sandbox.protocol import Egress, ProtocolBroken, Refused, SandboxError, SandboxLost
from landlordd.shim import frames
from landlordd.shim.frames import BadFrame
from landlordd.spec.text import defuse, one_line

_MAX_UNSENT_FRAMES = 20_000
_MAX_REASON_BYTES = 2000
_MAX_STDERR_BYTES = 64 * 1024
log = structlog.get_logger()


class Pipe(Protocol):
    """A pipe is the shim's stdin and stdout. Both calls raise SandboxError once they are gone."""

    async def read(self) -> bytes: ...

    async def write(self, data: bytes) -> None: ...


class ShimStderr:
    """This is a capped buffer for the shim's stderr, on which an honest shim writes only as it dies."""

    def __init__(self) -> None:
        self._written = b""

    def add(self, data: bytes) -> None:
        """Raises ProtocolBroken."""
        self._written += data
        if len(self._written) > _MAX_STDERR_BYTES:
            raise ProtocolBroken("the shim flooded its stderr")

    def as_reason(self) -> str | None:
        line = self._written.decode(errors="replace").strip().rpartition("\n")[2]
        return f"the container stopped: {defuse(one_line(line, 400))}" if line else None


class ChannelStream:
    """This is the host's end of one flow-controlled stream in a channel."""

    def __init__(self, channel: "Channel", number: int) -> None:
        self._channel = channel
        self._number = number
        self._unread = bytearray()
        self._receive_window = frames.WINDOW
        """The shim may still send this many bytes."""
        self._credit = frames.WINDOW
        """The host may still send this many bytes."""
        self._shim_ended = False
        self._ended = False
        self._closed_because: str | None = None
        self.changed = asyncio.Event()

    async def read(self) -> bytes:
        self._channel.check()
        while not self._unread:
            if self._shim_ended:
                return b""
            await self._wait()
        data = bytes(self._unread)
        self._unread.clear()
        if (owed := frames.WINDOW - self._receive_window) >= frames.WINDOW // 4:
            self._send(frames.CREDIT, frames.AMOUNT.pack(owed))
            self._receive_window = frames.WINDOW
        return data

    async def write(self, data: bytes) -> None:
        sent = 0
        while sent < len(data):
            while self._closed_because is not None or not self._credit:
                await self._wait()
            piece = data[sent : sent + min(self._credit, frames.CHUNK)]
            self._credit -= len(piece)
            sent += len(piece)
            await self._channel.wait_for_turn()
            self._send(frames.DATA, piece)

    async def end(self) -> None:
        self._channel.check()
        if not self._ended:
            self._send(frames.END)
        self._ended = True

    def close(self) -> None:
        self._send(frames.CLOSE)
        self._closed_because = "the stream is closed"
        self._unread.clear()
        self.changed.set()

    def receive(self, kind: int, payload: bytes) -> None:
        if kind == frames.DATA and 0 < len(payload) <= self._receive_window and not self._shim_ended:
            self._receive_window -= len(payload)
            if self._closed_because is None:
                self._unread += payload
        elif kind == frames.END and not payload and not self._shim_ended:
            self._shim_ended = True
        elif kind == frames.CREDIT and len(payload) == frames.AMOUNT.size:
            (amount,) = frames.AMOUNT.unpack(payload)
            if not 0 < amount <= frames.WINDOW - self._credit:
                raise BadFrame("credit for bytes that were never sent")
            self._credit += amount
        elif kind == frames.CLOSE:
            self._closed_because = payload[:_MAX_REASON_BYTES].decode(errors="replace") or "the stream is closed"
        else:
            raise BadFrame(f"a frame of kind {kind} and {len(payload):,} bytes that its stream did not allow")
        self.changed.set()

    async def _wait(self) -> None:
        self._channel.check()
        if self._closed_because is not None:
            raise Refused(self._closed_because)
        self.changed.clear()
        await self.changed.wait()
        self._channel.check()

    def _send(self, kind: int, payload: bytes = b"") -> None:
        if self._closed_because is None:
            self._channel.send(frames.encode(kind, self._number, payload))


class Channel:
    """A channel multiplexes streams over the pipe to one shim, and fails for good at the first bad frame."""

    def __init__(self, pipe: Pipe, egress: Egress) -> None:
        self._pipe = pipe
        self._egress = egress
        self.gateway: Egress | None = None
        """Unless this is set, a connection to the model gateway breaks the protocol."""
        self.failure: SandboxError | None = None
        self.failed = asyncio.Event()
        self._ready = asyncio.Event()
        self._streams: dict[int, ChannelStream] = {}
        """A stream stays here until the shim's CLOSE."""
        self._connections: dict[int, asyncio.Task[None]] = {}
        self._numbers = itertools.count(1, 2)
        self._last_connection = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._outbox: list[bytes] = []
        self._outbox_bytes = 0
        self._filled = asyncio.Event()
        self._emptied = asyncio.Event()
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.own(self._read_frames())
        self.own(self._write_frames())
        try:
            yield
        finally:
            self.fail(SandboxLost("the sandbox is closed"))
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def wait_ready(self) -> None:
        await self._ready.wait()
        self.check()

    def open(self, service: str, arguments: Mapping[str, Any]) -> ChannelStream:
        self.check()
        request = json.dumps([service, dict(arguments)]).encode()
        if len(request) > frames.MAX_REQUEST:
            raise Refused(f"the request is over {frames.MAX_REQUEST >> 20} MiB")
        number = next(self._numbers)
        stream = self._streams[number] = ChannelStream(self, number)
        self.send(frames.encode(frames.OPEN, number, request))
        return stream

    def check(self) -> None:
        if self.failure:
            raise self.failure.with_traceback(None)

    def fail(self, error: SandboxError) -> SandboxError:
        """Close the channel for good, and return the first reason that it was given."""
        if self.failure is None:
            self.failure = error
            changes = [stream.changed for stream in self._streams.values()]
            for event in (self.failed, self._ready, self._emptied, *changes):
                event.set()
            for task in self._tasks:
                task.cancel()
        return self.failure

    def send(self, data: bytes) -> None:
        if len(self._outbox) >= _MAX_UNSENT_FRAMES:
            self.fail(ProtocolBroken("the shim has stopped reading"))
        if self.failure is None:
            self._outbox.append(data)
            self._outbox_bytes += len(data)
            self._filled.set()

    async def wait_for_turn(self) -> None:
        """Bulk data queues here, so that little of it ever stands between a request and the pipe."""
        async with self._turn:
            while self._outbox_bytes >= frames.CHUNK and self.failure is None:
                self._emptied.clear()
                await self._emptied.wait()
        self.check()

    def own(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task that is cancelled when the channel ends."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _write_frames(self) -> None:
        try:
            while await self._filled.wait():
                data = b"".join(self._outbox)
                self._outbox.clear()
                self._outbox_bytes = 0
                self._filled.clear()
                self._emptied.set()
                await self._pipe.write(data)
        except SandboxError as error:
            # The reader is about to learn more of the cause.
            await asyncio.sleep(15)
            self.fail(error)

    async def _read_frames(self) -> None:
        reader = frames.FrameReader(frames.CHUNK)
        try:
            while self.failure is None:
                for frame in reader.feed(await self._pipe.read()):
                    self._receive(*frame)
                await asyncio.sleep(0)  # A pipe that is always full would keep the loop to itself.
        except BadFrame as error:
            self.fail(ProtocolBroken(f"the shim sent {error}"))
        except SandboxError as error:
            self.fail(error)

    def _receive(self, kind: int, number: int, payload: bytes) -> None:
        if not self._ready.is_set():
            if (kind, number, payload) != (frames.READY, 0, b""):
                raise BadFrame("a frame before it was ready")
            self._ready.set()
        elif number in self._streams:
            self._streams[number].receive(kind, payload)
            if kind == frames.CLOSE:
                del self._streams[number]
                if connection := self._connections.pop(number, None):
                    connection.cancel()
        elif (kind, number, payload) == (frames.OPEN, self._last_connection + 2, b""):
            self._accept(number, self._egress)
        elif (kind, number, payload) == (frames.OPEN, self._last_connection + 2, frames.GATEWAY) and self.gateway:
            self._accept(number, self.gateway)
        else:
            raise BadFrame("a frame that nobody asked for")

    def _accept(self, number: int, server: Egress) -> None:
        if len(self._connections) >= frames.MAX_CONNECTIONS:
            raise BadFrame(f"more than {frames.MAX_CONNECTIONS} connections at once")
        self._last_connection = number
        stream = self._streams[number] = ChannelStream(self, number)
        self._connections[number] = self.own(self._serve(stream, server))

    async def _serve(self, stream: ChannelStream, server: Egress) -> None:
        try:
            with suppress(SandboxError, Refused):
                await server.serve(stream)
        except Exception:
            log.exception("proxy connection failed")
        finally:
            stream.close()
