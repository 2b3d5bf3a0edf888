"""Tells the host how the work dir differs from what it was filled with."""

from __future__ import annotations

import stat

from landlordd.shim.trees import disk, wire
from landlordd.shim.trees.disk import Baseline
from landlordd.shim.trees.scan import Scan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO, Iterator


def capture(reader: BinaryIO, writer: BinaryIO, *, home: str, key: str, limits: dict[str, int]) -> None:
    """Lists the changes and what was left out, and sends the contents that the host then asks for."""
    baseline = load_baseline(reader, writer, home, key)
    _report(reader, writer, baseline, Scan(baseline, limits["files"], limits["depth"]), limits)


def capture_written(reader: BinaryIO, writer: BinaryIO, *, home: str, filled_at: int, limits: dict[str, int]) -> None:
    """As `capture`, on layers. Given the inodes of the folders that it names, the host says which paths to look at."""
    writer.writelines(wire.encode_rows(_inodes(wire.read_rows(reader))))
    writer.flush()
    only = wire.read_rows(reader)
    baseline = _read_baseline(reader, "")
    baseline.filled_at = filled_at
    _report(reader, writer, baseline, Scan(baseline, limits["files"], limits["depth"], only), limits)


def _inodes(folders: list[str]) -> Iterator[int]:
    """Each folder comes after the one that holds it. What is no longer a folder gets 0."""
    disk.enter_top()
    real = {""}
    for path in folders:
        found = disk.status_of(path) if path.rpartition("/")[0] in real else None
        if found and stat.S_ISDIR(found.st_mode):
            disk.allow(path, found, stat.S_IRUSR | stat.S_IXUSR)
            real.add(path)
            yield found.st_ino
        else:
            yield 0


def _report(reader: BinaryIO, writer: BinaryIO, baseline: Baseline, scan: Scan, limits: dict[str, int]) -> None:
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
