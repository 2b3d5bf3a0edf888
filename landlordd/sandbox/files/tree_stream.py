"""The host's end of a stream to one of the shim's tree services. All that it reads is hostile."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from pydantic import TypeAdapter

from landlordd.sandbox.protocol import HOME, ProtocolBroken, Refused, Sandbox, Stream
from landlordd.shim.trees import wire
from landlordd.spec.text import defuse, one_line

T = TypeVar("T")

DEADLINE_SECONDS = 900
MAX_MESSAGE_BYTES = 8 * 2**20
MAX_LIST_BYTES = 64 * 2**20


class CannotSave(Exception):
    """This exception says that the files cannot be kept as they are. Its message tells whoever made them why."""


class TreeStream:
    """A TreeStream sends file trees to a shim, and reads its messages within limits."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._held = b""

    async def send(self, chunks: AsyncIterator[bytes]) -> None:
        async for chunk in chunks:
            await self._stream.write(chunk)

    async def read_some(self) -> bytes:
        """b"" at the end."""
        held, self._held = self._held, b""
        return held or await self._stream.read()

    async def pieces(self, size: int) -> AsyncIterator[bytes]:
        while size:
            data = await self.read_some()
            if not data:
                raise ProtocolBroken("the shim ended a transfer of files early")
            piece, self._held = data[:size], data[size:]
            size -= len(piece)
            yield piece

    async def message(self, shape: TypeAdapter[T]) -> T:
        return _parse(await self._frame(), shape)

    async def rows(self, shape: TypeAdapter[list[T]], limit: int) -> list[T]:
        rows: list[T] = []
        size = 0
        while batch := _parse(frame := await self._frame(), shape):
            rows += batch
            size += len(frame)
            if len(rows) > limit:
                raise ProtocolBroken("the shim listed more files than it was asked for")
            if size > MAX_LIST_BYTES:
                raise CannotSave("there are too many files with long paths")
        return rows

    async def finish(self) -> None:
        if await self.read_some():
            raise ProtocolBroken("the shim sent more than it was asked for")

    async def _frame(self) -> bytes:
        length = int.from_bytes(b"".join([piece async for piece in self.pieces(wire.LENGTH_BYTES)]))
        if length > MAX_MESSAGE_BYTES:
            raise ProtocolBroken(f"the shim announced a list of {length:,} bytes")
        return b"".join([piece async for piece in self.pieces(length)])


@asynccontextmanager
async def open_tree_stream(sandbox: Sandbox, service: str, arguments: Mapping[str, Any]) -> AsyncIterator[TreeStream]:
    """Raises CannotSave with the shim's words if it gives up."""
    try:
        async with (
            asyncio.timeout(DEADLINE_SECONDS),
            sandbox.open_stream(service, {"home": HOME, **arguments}) as stream,
        ):
            yield TreeStream(stream)
    except TimeoutError:
        raise ProtocolBroken(f"the shim did not finish a transfer of files in {DEADLINE_SECONDS} s") from None
    except Refused as refusal:
        raise CannotSave(defuse(one_line(str(refusal), 600))) from None


def _parse(frame: bytes, shape: TypeAdapter[T]) -> T:
    try:
        # pydantic's own parser refuses the lone surrogates that stand for bytes in a name.
        return shape.validate_python(json.loads(frame))
    except (ValueError, RecursionError):
        raise ProtocolBroken("the shim sent a malformed list of files") from None
