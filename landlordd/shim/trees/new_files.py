"""Lists the files that a snapshot would add to those which the work dir was filled with."""

from __future__ import annotations

import contextlib
import os
import time

from landlordd.shim.trees import wire
from landlordd.shim.trees.capture import load_baseline, read_written
from landlordd.shim.trees.disk import READABLE, Baseline
from landlordd.shim.trees.ignore import OWN_FOLDER
from landlordd.shim.trees.scan import Scan, _Folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

_MAX_NEW_FILES = 20_000
_CLOCK_TICK_NS = 20_000_000
_scanned: dict[str, int] = {}
"""This holds the ctime of each folder at the last scan. No file can be added without changing one."""


def find(
    reader: BinaryIO,
    writer: BinaryIO,
    *,
    home: str,
    key: str,
    max_depth: int,
    asked_at: int,
    filled_at: int | None = None,
) -> None:
    """On layers only the written folders are noted. The first write to any other changes the ctime of one of those."""
    _scanned.clear()
    if filled_at is None:
        baseline = load_baseline(reader, writer, home, key)
        if not baseline.signatures:  # None was saved, so the host has sent it.
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{home}/{OWN_FOLDER}")
            baseline.save(home)
        began = time.time_ns()
        scan = _FolderScan(baseline, max_depth)
    else:
        began, written = asked_at, wire.read_rows(reader)
        baseline, only = read_written(reader, writer, written, unlock=False)
        scan = _FolderScan(baseline, max_depth, only)
        for folder in (".", *written):
            with contextlib.suppress(OSError):  # The folder that holds it is noted.
                scan.folders[folder] = os.lstat(folder).st_ctime_ns
    # A second change within one tick of the file system's clock would leave the ctime as it is.
    if max(scan.folders.values(), default=began) < began - _CLOCK_TICK_NS:
        _scanned.update(scan.folders)
    writer.writelines(wire.encode_rows(sorted(scan.candidates.keys() - baseline.tracked.keys())))


def is_as_scanned() -> bool:
    """Say whether no file can have been added since the last scan."""
    try:
        return bool(_scanned) and all(os.lstat(folder).st_ctime_ns == then for folder, then in list(_scanned.items()))
    except OSError:
        return False


class _FolderScan(Scan):
    """This scan notes the folders that it enters. It changes no mode to get in, since the tenant is still at work."""

    def __init__(self, baseline: Baseline, max_depth: int, only: list[str] | None = None) -> None:
        self.folders: dict[str, int] = {}
        super().__init__(baseline, len(baseline.tracked) + _MAX_NEW_FILES, max_depth, only)

    def _visit(self, folder: _Folder, found: os.stat_result) -> None:
        self.folders[folder.path or "."] = found.st_ctime_ns
        if found.st_mode & READABLE == READABLE:
            super()._visit(folder, found)

    def _sample(self, folder: str, found: os.stat_result, limit: int) -> None:
        """What is left out is of no interest here."""
