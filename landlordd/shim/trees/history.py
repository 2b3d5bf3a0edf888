"""Adds the source's last commits to the throwaway .git."""

from __future__ import annotations

from landlordd.shim.trees import disk, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO


def add(reader: BinaryIO, writer: BinaryIO, *, home: str, sizes: dict[str, int]) -> None:
    """Reads the content of each file, in order."""
    for path, size in sizes.items():
        disk.create(path, 0o644, wire.read_pieces(reader, size))
