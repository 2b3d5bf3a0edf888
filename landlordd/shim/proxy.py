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
        self._listener = socket.socket()
        self._listener.bind(("127.0.0.1", port))
        self._listener.listen(1024)
        self._listener.setblocking(False)
        self._last_stream = 0
        self._connections = 0
        self._one_ended = Wakeup()
        Task(self._loop, self._accept())

    async def _accept(self) -> None:
        while True:
            # Past the cap, connections wait in the backlog.
            while self._connections >= frames.MAX_CONNECTIONS:
                await self._one_ended
            await self._loop.ready(self._listener.fileno())
            with contextlib.suppress(OSError):
                client = self._listener.accept()[0]
                client.setblocking(False)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                Task(self._loop, self._relay(client, client.dup()))

    async def _relay(self, incoming: socket.socket, outgoing: socket.socket) -> None:
        """Outlives the stream, so that an answer is delivered even if the host closes right after it."""
        self._connections += 1
        self._last_stream = number = self._last_stream + 2
        self._link.send(frames.OPEN, number)
        stream = self._link.serve(number, lambda stream: self._forward(incoming, stream))
        try:
            await self._deliver(stream, outgoing)
            await stream.wait_closed()
        except (OSError, Closed):
            self._link.drop(number)
        incoming.close()
        outgoing.close()
        self._connections -= 1
        self._one_ended.fire()

    async def _forward(self, client: socket.socket, stream: ShimStream) -> None:
        while True:
            await self._loop.ready(client.fileno())
            with contextlib.suppress(BlockingIOError):
                data = client.recv(frames.CHUNK)
                if not data:
                    break
                await stream.write(data)
        stream.end()
        await stream.wait_closed()

    async def _deliver(self, stream: ShimStream, client: socket.socket) -> None:
        while data := await stream.read():
            while data:
                try:
                    data = data[client.send(data) :]
                except BlockingIOError:
                    await self._loop.ready(client.fileno(), WRITABLE)
        client.shutdown(socket.SHUT_WR)
