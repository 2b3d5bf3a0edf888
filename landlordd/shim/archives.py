"""Packs a folder as an archive, and unpacks one, for backends that cannot mount a folder of the host."""

from __future__ import annotations

import gzip
import os
import shutil
import tarfile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

_BLOCK = 256 * 1024


def pack(reader: BinaryIO, writer: BinaryIO, *, folder: str) -> None:
    with gzip.GzipFile(fileobj=writer, mode="wb", compresslevel=1) as packed:  # noqa: SIM117
        with tarfile.open(fileobj=packed, mode="w|", bufsize=_BLOCK) as archive:
            archive.add(folder, ".")


def unpack(reader: BinaryIO, writer: BinaryIO, *, folder: str) -> None:
    """Replace the folder. The archive holds the code that this container is about to run, so nothing is filtered."""
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    with gzip.GzipFile(fileobj=reader, mode="rb") as packed:
        with tarfile.open(fileobj=packed, mode="r|") as archive:
            archive.extraction_filter = lambda member, path: member
            archive.extractall(folder)
        packed.read()  # The checksum is at the end.
