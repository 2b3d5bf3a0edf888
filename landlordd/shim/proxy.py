"""The container's one way out: a loopback port whose connections are relayed to the host, unread."""

from __future__ import annotations

import contextlib
import socket

from landlordd.shim import frames
from landlordd.shim.loop import WRITABLE, Task, Wakeup
from landlordd.shim.streams import Closed, HostLink, ShimStream


class ProxyPort:
    """This listener on loopback relays each connection to the host."""

    def __init__(self, link: HostLink, port: int) -> None:
        self._link = link
        self._loop = link.loop
        self._last_stream = 0
        self._connections = 0
        self._one_ended = Wakeup()
        self.listen("127.0.0.1", port)

    def listen(self, host: str, port: int, request: bytes = b"", mark: bytes = b"") -> int:
        """Return the port. `request` opens a tunnel for clients that know of no proxy, and `mark` goes in each OPEN."""
        listener = socket.socket()
        listener.bind((host, port))
        listener.listen(1024)
        listener.setblocking(False)
        Task(self._loop, self._accept(listener, request, mark))
        return int(listener.getsockname()[1])

    async def _accept(self, listener: socket.socket, request: bytes, mark: bytes) -> None:
        while True:
            await self._loop.ready(listener.fileno())
            # Past the cap, connections wait in the backlog.
            while self._connections >= frames.MAX_CONNECTIONS:
                await self._one_ended
            with contextlib.suppress(OSError):
                client = listener.accept()[0]
                client.setblocking(False)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                Task(self._loop, self._relay(client, client.dup(), request, mark))

    async def _relay(self, incoming: socket.socket, outgoing: socket.socket, request: bytes, mark: bytes) -> None:
        """Outlives the stream, so that an answer is delivered even if the host closes right after it."""
        self._connections += 1
        self._last_stream = number = self._last_stream + 2
        self._link.send(frames.OPEN, number, mark)
        stream = self._link.serve(number, lambda stream: self._forward(incoming, stream, request))
        try:
            await self._deliver(stream, outgoing, await _after_answer(stream) if request else b"")
            await stream.wait_closed()
        except (OSError, Closed):
            self._link.drop(number)
        incoming.close()
        outgoing.close()
        self._connections -= 1
        self._one_ended.fire()

    async def _forward(self, client: socket.socket, stream: ShimStream, request: bytes) -> None:
        await stream.write(request)
        while True:
            await self._loop.ready(client.fileno())
            with contextlib.suppress(BlockingIOError):
                data = client.recv(frames.CHUNK)
                if not data:
                    break
                await stream.write(data)
        stream.end()
        await stream.wait_closed()

    async def _deliver(self, stream: ShimStream, client: socket.socket, data: bytes) -> None:
        while data := data or await stream.read():
            while data:
                try:
                    data = data[client.send(data) :]
                except BlockingIOError:
                    await self._loop.ready(client.fileno(), WRITABLE)
        client.shutdown(socket.SHUT_WR)


async def _after_answer(stream: ShimStream) -> bytes:
    """Drop the proxy's answer to CONNECT, unless it is a refusal, which an HTTP client can show."""
    received = b""
    while b"\r\n\r\n" not in received and (data := await stream.read()):
        received += data
    return received.partition(b"\r\n\r\n")[2] if received.startswith(b"HTTP/1.1 200") else received
