"""The services that fill a work dir and capture its changes. Paths are relative to /workspace."""

from __future__ import annotations

import os

from landlordd.shim import trees_disk as disk
from landlordd.shim import trees_git as git
from landlordd.shim import trees_wire as wire
from landlordd.shim.trees_disk import Baseline
from landlordd.shim.trees_ignore import exclude_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

_PACK = ".git/objects/pack/pack-start"


def fill(reader: BinaryIO, writer: BinaryIO, *, home: str, key: str, refs: dict[str, str], with_setup: bool) -> None:
    """Reads six lists, then the contents of the first three in order, then setup's archive."""
    extras, tracked, overrides, skipped, made, excluded = (wire.read_rows(reader) for _ in range(6))
    disk.clear(".")
    disk.clear(home)
    skip = set(skipped)
    paths = [row[0] for row in tracked if row[0] not in skip] + [row[0] for row in overrides]
    folders = disk.folders_of(paths)
    for folder in sorted(folders):
        os.mkdir(folder)
    baseline = Baseline(key, {path: Baseline.describe(mode, oid) for path, mode, oid, _ in tracked}, made)
    git.create(".git", refs, exclude_file(excluded))
    index = _write_start(reader, extras, tracked, skip, baseline)
    for path, mode, _, size in overrides:
        disk.create(path, mode, wire.read_pieces(reader, size))
    if with_setup:
        from landlordd.shim.trees_setup import unpack

        unpack(reader, set(paths), folders)
    baseline.filled_at = disk.create(".git/index", 0o644, [git.index(index)]).st_ctime_ns
    baseline.save(home)


def _write_start(
    reader: BinaryIO, extras: list[Any], tracked: list[Any], skip: set[str], baseline: Baseline
) -> list[bytes]:
    """Each file arrives once, and goes both to its place and into the pack. Returns git's index entries."""
    index = []
    with open(f"{_PACK}.pack", "wb", buffering=wire.PIECE) as file:
        pack = git.Pack(file, len({row[1] for row in extras} | {row[2] for row in tracked}))
        for kind, oid, size in extras:
            for _ in pack.add(kind, oid, size, wire.read_pieces(reader, size)):
                pass
        for path, mode, oid, size in tracked:
            pieces = pack.add("blob", oid, size, wire.read_pieces(reader, size))
            found = None
            if path in skip:
                for _ in pieces:
                    pass
            else:
                found = disk.create(path, mode, pieces)
                baseline.signatures[path] = disk.signature(found)
            index.append(git.index_entry(os.fsencode(path), mode, oid, found))
        disk.create(f"{_PACK}.idx", 0o644, [pack.finish()])
    return index


def capture(reader: BinaryIO, writer: BinaryIO, *, home: str, key: str, limits: dict[str, int]) -> None:
    """Lists the changes and what was left out, and sends the contents that the host then asks for."""
    from landlordd.shim.trees_scan import Scan

    baseline = recall(reader, writer, home, key)
    scan = Scan(baseline, limits["files"], limits["depth"])
    sizes = [found.st_size for found in scan.suspects.values()]
    # The host will refuse these by their sizes, and hashing a huge sparse file would take hours.
    hopeless = len(sizes) > limits["files"] or sum(sizes) > limits["bytes"]
    changes = [(path, 0, "", 0) for path in scan.missing]
    for path, found in scan.suspects.items():
        mode = disk.git_mode(found)
        oid = "" if hopeless or found.st_size > limits["file_bytes"] else disk.blob_id(path, found)
        if baseline.tracked.get(path) != Baseline.describe(mode, oid):
            changes.append((path, mode, oid, found.st_size))
    writer.writelines(wire.encode_rows(changes))
    writer.write(wire.encode(sorted(scan.left_out)))
    writer.flush()
    for path in wire.read_rows(reader):
        writer.writelines(disk.content(path, scan.suspects[path]))


def recall(reader: BinaryIO, writer: BinaryIO, home: str, key: str) -> Baseline:
    """Tells the host whether it must send the baseline again."""
    baseline = Baseline.load(home, key)
    writer.write(wire.encode(baseline is None))
    if baseline:
        return baseline
    writer.flush()
    tracked = {path: Baseline.describe(mode, oid) for path, mode, oid, _ in wire.read_rows(reader)}
    return Baseline(key, tracked, wire.read_rows(reader))
