"""Streams to lay over one another: a socket, a watch on its traffic, and TLS in either role."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import h11

from landlordd.sandbox.egress.routes import CHUNK
from landlordd.sandbox.protocol import Stream


@dataclass
class SocketStream:
    """This is a stream over a connection of the daemon's."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def read(self) -> bytes:
        return await self.reader.read(CHUNK)

    async def write(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    async def end(self) -> None:
        if self.writer.can_write_eof():
            self.writer.write_eof()

    def close(self) -> None:
        self.writer.transport.abort()


@dataclass
class WatchedStream:
    """This stream calls `on_traffic` at each read, and first gives the bytes that were read ahead of it."""

    inner: Stream
    on_traffic: Callable[[], None]
    ahead: bytes = b""

    async def peek(self) -> bytes:
        self.ahead = await self.read()
        return self.ahead

    async def read(self) -> bytes:
        data, self.ahead = self.ahead or await self.inner.read(), b""
        self.on_traffic()
        return data

    async def write(self, data: bytes) -> None:
        await self.inner.write(data)

    async def end(self) -> None:
        await self.inner.end()

    def close(self) -> None:
        self.inner.close()


class TlsStream:
    """This is TLS over any stream. With a `server_name` it is the client. Its calls also raise ssl.SSLError."""

    def __init__(self, inner: Stream, context: ssl.SSLContext, server_name: str | None = None) -> None:
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._writing = asyncio.Lock()

    async def handshake(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._receive()
            else:
                await self._flush()
                return

    async def read(self) -> bytes:
        """Return all that can be decrypted now, since a record holds only 16 KiB."""
        data = bytearray()
        while True:
            try:
                if not (piece := self._tls.read(CHUNK)):
                    return bytes(data)
                data += piece
            except ssl.SSLWantReadError:
                if data:
                    return bytes(data)
                await self._receive()
            except (ssl.SSLZeroReturnError, ssl.SSLEOFError):  # Many peers hang up with no closing alert.
                return bytes(data)

    async def write(self, data: bytes) -> None:
        self._tls.write(data)
        await self._flush()

    async def end(self) -> None:
        with suppress(ssl.SSLError):  # This sends our closing alert, and would then wait for the peer's.
            self._tls.unwrap()
        await self._flush()
        await self._inner.end()

    def close(self) -> None:
        self._inner.close()

    async def _receive(self) -> None:
        await self._flush()
        if data := await self._inner.read():
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    async def _flush(self) -> None:
        if self._outgoing.pending:
            async with self._writing:
                await self._inner.write(self._outgoing.read())


async def next_event(parser: h11.Connection, read: Callable[[], Awaitable[bytes]]) -> object:
    await asyncio.sleep(0)  # One read can hold many thousands of tiny chunks, which would keep the loop to themselves.
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await read())
    return event
