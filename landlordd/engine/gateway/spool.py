"""Keeps the long strings of a stream of events out of memory, from the provider's connection to the client's.

The last events of the Responses API each repeat the whole reply. The SDK and the collector are given those events with
a mark in the place of most of each long string, and the client gets that text back from a temporary file.
"""

import os
import re
import secrets
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import IO

MAX_STRING_BYTES = 256 * 1024
_PIECE_BYTES = 64 * 1024
_INSIDE_STRING = re.compile(rb'(?:[^"\\\n]++|\\[^\n])*+')
"""A line break ends a string too, so a stray quote in a comment cannot take in the events after it."""


class Spool:
    """A spool serves one call. It never decodes the text that it sets aside, which stays as the provider escaped it."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._size = 0
        self._mark = b"[not kept in the log: %b " % secrets.token_hex(8).encode()

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # On a full disk, it tries its last write again.
                self._file.close()

    async def shortened(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Give a stream of JSON lines with each long string cut short. Raises OSError."""
        string: _String | None = None
        backslash = b""
        async for chunk in chunks:
            data, backslash, at, ready = backslash + chunk, b"", 0, []
            while at < len(data):
                if string is None:
                    quote = data.find(b'"', at)
                    end, string = (len(data), None) if quote < 0 else (quote + 1, _String())
                    ready.append(data[at:end])
                else:
                    end = _INSIDE_STRING.match(data, at).end()  # type: ignore[union-attr]  # It matches any text.
                    self._add(string, data[at:end])
                    if data[end : end + 2] in (b"", b"\\"):
                        backslash = data[end:]
                        break
                    ready += [self._ended(string), data[end : end + 1]]
                    end, string = end + 1, None
                at = end
            yield b"".join(ready)

    def _add(self, string: "_String", text: bytes) -> None:
        if string.offset is None:
            string.start += text
            if len(string.start) <= MAX_STRING_BYTES:
                return
            # A space is never a part of an escape or of another character.
            cut = string.start.rfind(b" ", 0, _PIECE_BYTES) + 1
            string.offset, text = self._size, bytes(string.start[cut:])
            del string.start[cut:]
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115  `close` closes it.
        self._file.write(text)
        self._file.flush()
        self._size += len(text)

    def _ended(self, string: "_String") -> bytes:
        mark = b"" if string.offset is None else b"%b%d-%d]" % (self._mark, string.offset, self._size)
        return bytes(string.start) + mark

    def restored(self, data: bytes) -> Iterator[bytes]:
        """Give JSON that was written from shortened events in pieces, with the whole of each string."""
        if not self._file:
            yield data
            return
        first, *marked = data.split(self._mark)
        yield first
        for part in marked:
            span, _, rest = part.partition(b"]")
            start, end = map(int, span.split(b"-"))
            for offset in range(start, end, _PIECE_BYTES):
                yield os.pread(self._file.fileno(), min(_PIECE_BYTES, end - offset), offset)
            yield rest


class _String:
    """This is a string whose closing quote has not come yet."""

    def __init__(self) -> None:
        self.start = bytearray()
        self.offset: int | None = None
        """Once it is long, the rest of it begins here in the file."""
