"""Carries an allowed connection: a tunnel, or one plain request and its response."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import h11

from landlordd.sandbox.egress.request_parser import RequestHead, end_to_end
from landlordd.sandbox.egress.routes import CHUNK, Route
from landlordd.sandbox.egress.streams import SocketStream, next_event
from landlordd.sandbox.egress.upstream import HostUnreachable
from landlordd.sandbox.protocol import Stream
from landlordd.spec.network import HostRule

CLOSE = (b"Connection", b"close")


@dataclass
class Relay:
    """A relay copies between the tenant's `stream` and the next hop. Each read from either side calls `on_traffic`."""

    head: RequestHead
    route: Route
    stream: Stream
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    on_traffic: Callable[[], None]

    async def run(self) -> None:
        """Raises HostUnreachable only while the tenant has been sent no response."""
        await (self._tunnel() if self.head.path is None else self._exchange(self.head.path))

    async def _tunnel(self) -> None:
        early = await connect_through(self.route, SocketStream(self.reader, self.writer))
        await self.stream.write(b"HTTP/1.1 200 Connection established\r\n\r\n" + early)
        async with asyncio.TaskGroup() as directions:
            directions.create_task(self._copy_out())
            while data := await self._from_host():
                await self.stream.write(data)
            await self.stream.end()

    async def _copy_out(self) -> None:
        try:
            await self._to_host(self.head.parser.trailing_data[0])
            while data := await self._from_tenant():
                await self._to_host(data)
            if self.writer.can_write_eof():
                self.writer.write_eof()
        except OSError:
            pass  # The host has stopped reading. What it had to say may still be on its way.

    async def _exchange(self, path: str) -> None:
        """Both messages are framed anew and the connection then ends, so no second request can ride along."""
        host = h11.Connection(h11.CLIENT)
        self.writer.write(host.send(self._request(path)))
        async with asyncio.TaskGroup() as directions:
            sending = directions.create_task(self._send_body(host))
            response = await self._response(host)
            if self.route.upstream and response.status_code == 407:
                raise HostUnreachable(f"the daemon's own proxy answered 407 for {self.route}")
            headers = [*end_to_end(response.headers.raw_items()), CLOSE]
            await self._reply(h11.Response(status_code=response.status_code, reason=response.reason, headers=headers))
            while isinstance(event := await next_event(host, self._from_host), h11.Data):
                await self._reply(event)
            await self._reply(h11.EndOfMessage())
            sending.cancel()
        await self.stream.end()

    def _request(self, path: str) -> h11.Request:
        authority = str(HostRule(self.route.host, None if self.route.port == 80 else self.route.port))
        headers = [(b"Host", authority.encode()), *self.head.headers, CLOSE]
        if upstream := self.route.upstream:
            path = f"http://{authority}{path}"
            headers += [(name.encode(), value.encode()) for name, value in upstream.headers.items()]
        return h11.Request(method=self.head.method, target=path, headers=headers)

    async def _send_body(self, host: h11.Connection) -> None:
        try:
            while isinstance(event := await next_event(self.head.parser, self._from_tenant), h11.Data):
                await self._to_host(host.send(event))
            await self._to_host(host.send(h11.EndOfMessage()))
        except OSError:
            pass  # A host may answer, and stop reading, before the body has ended.

    async def _response(self, host: h11.Connection) -> h11.Response:
        try:
            while not isinstance(event := await next_event(host, self._from_host), h11.Response):
                if self.head.parser.they_are_waiting_for_100_continue:
                    await self._reply(h11.InformationalResponse(status_code=100, headers=[]))
        except (OSError, h11.RemoteProtocolError):
            raise HostUnreachable(f"no valid HTTP response came for {self.route}") from None
        return event

    async def _reply(self, event: h11.Event) -> None:
        if data := self.head.parser.send(event):
            await self.stream.write(data)

    async def _from_host(self) -> bytes:
        data = await self.reader.read(CHUNK)
        self.on_traffic()
        return data

    async def _from_tenant(self) -> bytes:
        data = await self.stream.read()
        self.on_traffic()
        return data

    async def _to_host(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()


async def connect_through(route: Route, stream: Stream) -> bytes:
    """Ask the daemon's own proxy, if it has one, for a tunnel. Returns what came after its answer."""
    if not route.upstream:
        return b""
    proxy = h11.Connection(h11.CLIENT)
    headers = [("Host", str(route)), *route.upstream.headers.items()]
    try:
        await stream.write(proxy.send(h11.Request(method="CONNECT", target=str(route), headers=headers)))
        while not isinstance(response := await next_event(proxy, stream.read), h11.Response):
            pass
    except (OSError, h11.RemoteProtocolError):
        raise HostUnreachable(f"no valid HTTP response came for {route}") from None
    if not 200 <= response.status_code < 300:
        raise HostUnreachable(f"the daemon's own proxy answered {response.status_code} for {route}")
    return proxy.trailing_data[0]
