"""Encodes file trees on a stream, for both ends.

A message is a length and that much JSON. A list goes as messages of a few rows each, and then an empty one.
Contents follow as raw bytes, with their sizes told beforehand.
"""

from __future__ import annotations

import itertools
import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, Iterable, Iterator

LENGTH_BYTES = 4
PIECE = 256 * 1024
_ROWS = 200


def encode(message: Any) -> bytes:
    data = json.dumps(message, separators=(",", ":")).encode()
    return len(data).to_bytes(LENGTH_BYTES, "big") + data


def encode_rows(rows: Iterable[Any]) -> Iterator[bytes]:
    remaining = iter(rows)
    while True:
        batch = list(itertools.islice(remaining, _ROWS))
        yield encode(batch)
        if not batch:
            return


def read(reader: BinaryIO) -> Any:
    length = int.from_bytes(b"".join(read_pieces(reader, LENGTH_BYTES)), "big")
    return json.loads(b"".join(read_pieces(reader, length)))


def read_rows(reader: BinaryIO) -> list[Any]:
    return [row for batch in iter(lambda: read(reader), []) for row in batch]


def read_pieces(reader: BinaryIO, size: int) -> Iterator[bytes]:
    while size:
        piece = reader.read(min(size, PIECE))
        if not piece:
            raise EOFError("the data ended early")
        size -= len(piece)
        yield piece
