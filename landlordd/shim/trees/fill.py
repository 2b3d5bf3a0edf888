"""Fills a work dir with a snapshot, a throwaway .git and what setup made."""

from __future__ import annotations

import os

from landlordd.shim.trees import disk, git, wire
from landlordd.shim.trees.disk import Baseline
from landlordd.shim.trees.ignore import exclude_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, Callable, Iterable


def fill(
    reader: BinaryIO,
    writer: BinaryIO,
    *,
    home: str,
    key: str,
    refs: dict[str, str],
    with_setup: bool,
    staged: bool,
    backdate: bool,
) -> None:
    """Reads seven lists, then the contents of the first three in order, then setup's archive."""
    extras, tracked, overrides, skipped, made, excluded, changed = (wire.read_rows(reader) for _ in range(7))
    newer = set(changed)

    def create(path: str, mode: int, pieces: Iterable[bytes]) -> os.stat_result:
        return disk.create(path, mode, pieces, is_old=backdate and path not in newer)

    disk.clear(".")
    disk.clear(home)
    skip = set(skipped)
    paths = [row[0] for row in tracked if row[0] not in skip] + [row[0] for row in overrides]
    folders = disk.folders_of(paths)
    for folder in sorted(folders):
        os.mkdir(folder)
    baseline = Baseline(key, {path: Baseline.describe(mode, oid) for path, mode, oid, _ in tracked}, made)
    git.create(".git", exclude_file(excluded))
    git.write_refs(".git", refs)
    count = len({row[1] for row in extras} | {row[2] for row in tracked + (overrides if staged else [])})
    with open(f"{git.START_PACK}.pack", "wb") as file:
        pack = git.Pack(file, count)
        index = _write_start(reader, pack, extras, tracked, skip, baseline, create)
        if staged:
            index = [entry for entry, row in zip(index, tracked) if row[0] not in skip]
        for path, mode, oid, size in overrides:
            pieces = wire.read_pieces(reader, size)
            found = create(path, mode, pack.add("blob", oid, size, pieces) if staged else pieces)
            if staged:
                index.append(git.index_entry(os.fsencode(path), mode, oid, found))
        disk.create(f"{git.START_PACK}.idx", 0o644, [pack.finish()])
    if with_setup:
        from landlordd.shim.trees.setup import unpack

        unpack(reader, set(paths), folders)
    if backdate:
        disk.backdate_folders(folders, newer)
        disk.date_link_targets(newer)
    baseline.filled_at = disk.create(".git/index", 0o644, [git.index(index)]).st_ctime_ns
    baseline.save(home)


def _write_start(
    reader: BinaryIO,
    pack: git.Pack,
    extras: list[Any],
    tracked: list[Any],
    skip: set[str],
    baseline: Baseline,
    create: Callable[[str, int, Iterable[bytes]], os.stat_result],
) -> list[bytes]:
    """Each file arrives once, and goes both to its place and into the pack. Returns git's index entries."""
    index = []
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
            found = create(path, mode, pieces)
            baseline.signatures[path] = disk.signature(found)
        index.append(git.index_entry(os.fsencode(path), mode, oid, found))
    return index
