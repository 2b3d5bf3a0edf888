"""Tells the host how the work dir differs from what it was filled with."""

from __future__ import annotations

import stat

from landlordd.shim.trees import disk, wire
from landlordd.shim.trees.disk import Baseline
from landlordd.shim.trees.scan import Scan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO, Iterator


def capture(
    reader: BinaryIO, writer: BinaryIO, *, home: str, key: str, limits: dict[str, int], filled_at: int | None = None
) -> None:
    """Lists the changes and what was left out, and sends the contents that the host then asks for.

    `filled_at` is given for a work dir on layers, where the host says which paths to look at.
    """
    disk.unlock_top()
    if filled_at is None:
        baseline, only = load_baseline(reader, writer, home, key), None
    else:
        baseline, only = read_written(reader, writer, wire.read_rows(reader), unlock=True)
        baseline.filled_at = filled_at
    scan = Scan(baseline, limits["files"], limits["depth"], only)
    sizes = [found.st_size for found in scan.candidates.values()]
    # The host will refuse these by their sizes, and hashing a huge sparse file would take hours.
    is_over_limits = len(sizes) > limits["files"] or sum(sizes) > limits["bytes"]
    changes = [(path, 0, "", 0) for path in scan.missing]
    for path, found in scan.candidates.items():
        mode = disk.git_mode(found)
        oid = "" if is_over_limits or found.st_size > limits["file_bytes"] else disk.blob_id(path, found)
        if baseline.tracked.get(path) != Baseline.describe(mode, oid):
            changes.append((path, mode, oid, found.st_size))
    writer.writelines(wire.encode_rows(changes))
    writer.write(wire.encode(sorted(scan.left_out)))
    writer.flush()
    for path in wire.read_rows(reader):
        writer.writelines(disk.content(path, scan.candidates[path]))


def read_written(reader: BinaryIO, writer: BinaryIO, folders: list[str], *, unlock: bool) -> tuple[Baseline, list[str]]:
    """Tell the host the inodes of these folders. It answers with the paths to look at, and their baseline."""
    writer.writelines(wire.encode_rows(_inodes(folders, unlock)))
    writer.flush()
    only = wire.read_rows(reader)
    return _read_baseline(reader, ""), only


def _inodes(folders: list[str], unlock: bool) -> Iterator[int]:
    """Each folder comes after the one that holds it. What is no longer a folder, or stays locked, gets 0."""
    real = {""}
    for path in folders:
        found = disk.status_of(path) if path.rpartition("/")[0] in real else None
        if found and stat.S_ISDIR(found.st_mode) and (unlock or found.st_mode & disk.READABLE == disk.READABLE):
            disk.allow(path, found, disk.READABLE)
            real.add(path)
            yield found.st_ino
        else:
            yield 0


def load_baseline(reader: BinaryIO, writer: BinaryIO, home: str, key: str) -> Baseline:
    """Tells the host whether it must send the baseline again."""
    baseline = Baseline.load(home, key)
    writer.write(wire.encode(baseline is None))
    if baseline:
        return baseline
    writer.flush()
    return _read_baseline(reader, key)


def _read_baseline(reader: BinaryIO, key: str) -> Baseline:
    tracked = {path: Baseline.describe(mode, oid) for path, mode, oid, _ in wire.read_rows(reader)}
    return Baseline(key, tracked, wire.read_rows(reader))
