"""Writes the throwaway .git of a work dir without running git: objects, an index and a few refs."""

from __future__ import annotations

import hashlib
import itertools
import os
import struct
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO, Iterable, Iterator, Mapping

_KINDS = {"commit": 1, "tree": 2, "blob": 3, "tag": 4}
_STORED_BLOCK = 0xFFFF
_BLOCK_HEADER = struct.Struct("<BHH")
_MAX_HELD = 96 * 1024
_WORD = 0xFFFFFFFF
_INDEX_ENTRY = struct.Struct(">10I20sH")
_INDEX_HEADER_BYTES = 12
_CONFIG = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n[gc]\n\tauto = 0\n"
# The files are stored as they are on disk, so git must convert nothing when it compares them.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
START_PACK = ".git/objects/pack/pack-start"


def create(git: str, exclude: str) -> None:
    for folder in ("", "hooks", "info", "objects", "objects/pack", "refs"):
        os.mkdir(f"{git}/{folder}")
    for name, text in {
        "HEAD": "ref: refs/heads/main\n",
        "config": _CONFIG,
        "info/attributes": _ATTRIBUTES,
        "info/exclude": exclude,
    }.items():
        _write(f"{git}/{name}", text)


def write_refs(git: str, refs: Mapping[str, str]) -> None:
    _write(f"{git}/packed-refs", "".join(f"{oid} {ref}\n" for ref, oid in refs.items()))


def _write(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(os.fsencode(text))


class Pack:
    """This is a writer of one git pack.

    Objects are left uncompressed: a work dir is short-lived, and filling it must be quick.
    """

    def __init__(self, file: BinaryIO, count: int) -> None:
        self._file = file
        self._digest = hashlib.sha1()
        self._offsets: dict[str, int] = {}
        self._written = 0
        self._held = bytearray(b"PACK" + struct.pack(">II", 2, count))

    def _flush(self) -> None:
        self._digest.update(self._held)
        self._file.write(self._held)
        self._written += len(self._held)
        self._held.clear()

    def add(self, kind: str, oid: str, size: int, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Passes the pieces on. The object is in the pack once they have all been taken."""
        if oid in self._offsets:
            yield from pieces
            return
        held = self._held
        self._offsets[oid] = self._written + len(held)
        held += _object_header(_KINDS[kind], size) + b"\x78\x01"
        checksum = 1
        for piece in pieces:
            checksum = zlib.adler32(piece, checksum)
            for start in range(0, len(piece), _STORED_BLOCK):
                block = piece[start : start + _STORED_BLOCK]
                held += _BLOCK_HEADER.pack(0, len(block), len(block) ^ 0xFFFF)
                held += block
            if len(held) >= _MAX_HELD:
                self._flush()
            yield piece
        held += b"\1\0\0\xff\xff" + checksum.to_bytes(4, "big")

    def finish(self) -> bytes:
        """Returns the pack's index, in version 1 of the format, which needs no checksum per object."""
        self._flush()
        trailer = self._digest.digest()
        self._file.write(trailer)
        counts = [0] * 256
        entries = []
        for oid, offset in sorted(self._offsets.items()):
            raw = bytes.fromhex(oid)
            counts[raw[0]] += 1
            entries.append(offset.to_bytes(4, "big") + raw)
        return _sealed(b"".join((struct.pack(">256I", *itertools.accumulate(counts)), *entries, trailer)))


def _object_header(kind: int, size: int) -> bytes:
    header = bytearray([kind << 4 | size & 15])
    size >>= 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header)


def index_entry(path: bytes, mode: int, oid: str, stat: os.stat_result | None) -> bytes:
    """With `stat`, git takes the file for unchanged without reading it."""
    if stat:
        times = (*divmod(stat.st_ctime_ns, 10**9), *divmod(stat.st_mtime_ns, 10**9))
        fields = (*times, 0, stat.st_ino & _WORD, mode, stat.st_uid, stat.st_gid, stat.st_size)
    else:
        fields = (0, 0, 0, 0, 0, 0, mode, 0, 0, 0)
    entry = _INDEX_ENTRY.pack(*fields, bytes.fromhex(oid), len(path)) + path
    return entry + bytes(8 - len(entry) % 8)


def index(entries: list[bytes]) -> bytes:
    entries.sort(key=lambda entry: entry[_INDEX_ENTRY.size :])
    return _sealed(b"".join((b"DIRC", struct.pack(">II", 2, len(entries)), *entries)))


def edited_index(old: bytes, edits: Mapping[bytes, bytes]) -> bytes:
    """Return an index of ours with the entries of these paths replaced. An empty entry removes its path."""
    size, starts, offset = _INDEX_ENTRY.size, [], _INDEX_HEADER_BYTES
    count = int.from_bytes(old[8:_INDEX_HEADER_BYTES], "big")
    for _ in range(count):
        starts.append(offset)
        offset += (size + 8 + (old[offset + size - 2] << 8 | old[offset + size - 1])) & ~7
    starts.append(offset)

    def path_at(number: int) -> bytes:
        return old[starts[number] + size : starts[number + 1]].rstrip(b"\0")

    parts, copied, total = [], 0, count
    for path in sorted(edits):
        low, high = copied, count
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if path_at(middle) < path else (low, middle)
        is_there = low < count and path_at(low) == path
        parts += [old[starts[copied] : starts[low]], edits[path]]
        copied = low + is_there
        total += bool(edits[path]) - is_there
    return _sealed(b"".join((b"DIRC", struct.pack(">II", 2, total), *parts, old[starts[copied] : offset])))


def _sealed(data: bytes) -> bytes:
    return data + hashlib.sha1(data).digest()
