"""Files cross the daemon's socket as a heading, then one or more trees, each closed by an end mark.

    heading   length (4 bytes), JSON
    file      mode (4), length of the path (2), size (8), path, content; mode 0 says that it was deleted
    end mark  14 zero bytes

Numbers are big-endian. Unlike in tar, every length can be checked before anything is read, and a stream that
was cut never looks whole.
"""

import json
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.paths import Listing, check_content, check_path, decode_path, encode_path, show_size

DELETED = 0
MAX_HEADING_BYTES = 8 * 2**20

_LENGTH = struct.Struct(">I")
_FILE = struct.Struct(">IHQ")
END_MARK = bytes(_FILE.size)
_CHUNK = 256 * 1024

Read = Callable[[int], bytes]


class File(NamedTuple):
    """This is one file of a tree, with its mode and content."""

    path: str
    mode: int
    content: bytes


def heading(data: dict[str, Any]) -> bytes:
    text = json.dumps(data).encode()
    return _LENGTH.pack(len(text)) + text


def file_start(path: str, mode: int, size: int) -> bytes:
    """Exactly `size` bytes must follow."""
    raw = encode_path(path)
    return _FILE.pack(mode, len(raw), size) + raw


def in_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Joins small pieces, since each chunk costs a system call or a change of thread."""
    held = bytearray()
    for piece in pieces:
        held += piece
        if len(held) >= _CHUNK:
            yield bytes(held)
            held.clear()
    if held:
        yield bytes(held)


def read_heading(read: Read) -> dict[str, Any]:
    """Raises BadInput."""
    (length,) = _LENGTH.unpack(exactly(read, _LENGTH.size))
    if length > MAX_HEADING_BYTES:
        raise TooLarge(f"the heading of the stream of files is larger than {show_size(MAX_HEADING_BYTES)}")
    try:
        data = json.loads(exactly(read, length))
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        raise BadInput("the heading of the stream of files is not a JSON object")
    return data


def read_tree(read: Read, *, deletions: bool = False) -> Iterator[File]:
    """Yield the files up to the next end mark, under the path rule and its limits. Raises BadInput."""
    for path, mode, size in read_starts(read, deletions=deletions):
        content = exactly(read, size)
        if not (deletions and (mode, size) == (DELETED, 0)):
            check_content(path, mode, content)
        yield File(path, mode, content)


def read_starts(read: Read, *, deletions: bool = False) -> Iterator[tuple[str, int, int]]:
    """Yield each file's path, mode and size. The caller reads and checks the content before it asks for the next."""
    listing = Listing()
    while (start := exactly(read, _FILE.size)) != END_MARK:
        mode, length, size = _FILE.unpack(start)
        path = decode_path(exactly(read, length))
        if deletions and (mode, size) == (DELETED, 0):
            check_path(path)
        else:
            listing.add(path, size)
        yield path, mode, size


def exactly(read: Read, size: int) -> bytes:
    data = read(size) if size else b""
    if len(data) != size:
        raise BadInput("the stream of files was cut short")
    return data
