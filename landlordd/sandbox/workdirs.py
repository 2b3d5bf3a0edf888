"""A sandbox's folder on the host. The host makes, measures, trims and deletes it, and opens no file in it.

A work dir may lie on a layer, which is a work dir that was kept and is never written again. Its own folders then hold
only what differs, in the form that overlayfs gives it, and a link beside them names the layer.
"""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from landlordd.sandbox.protocol import TopLayer
from landlordd.sandbox.walk import WalkEntry, walk

ENTRY_BYTES = 4096
"""Every file or folder counts for at least this much, so a disk limit also limits their number."""
MAX_ENTRIES = 2_000_000
_MARKS = (stat.S_IFDIR, stat.S_IFCHR)
"""In a top layer, an empty folder can stand for a rename, and a device stands for a deletion."""


@dataclass(frozen=True)
class DiskUsage:
    """This is the size of a work dir, in bytes and in entries."""

    size: int
    entries: int

    def exceeds(self, limit: int) -> bool:
        return self.size > limit or self.entries > MAX_ENTRIES


@dataclass(frozen=True)
class WorkDir:
    """A work dir is the folder on the host that holds one sandbox's /workspace and $HOME."""

    root: Path

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def scratch(self) -> Path:
        return self.root / "scratch"

    @property
    def _first_command(self) -> Path:
        """This is what has not changed since this file was made is the starting files."""
        return self.root / "first-command"

    @property
    def _layer_link(self) -> Path:
        return self.root / "layer"

    @property
    def _trimmed(self) -> Path:
        """Once this exists, the top layer no longer shows every difference."""
        return self.root / "trimmed"

    def layers(self) -> list["WorkDir"]:
        """Return the layers beneath it, uppermost first. The last is missing if somebody has deleted it."""
        try:
            layer = WorkDir(Path(os.path.normpath(self.root / self._layer_link.readlink())))
        except FileNotFoundError:
            return []
        return [layer, *layer.layers()]

    def is_whole(self) -> bool:
        return self.root.is_dir() and all(layer.workspace.is_dir() for layer in self.layers())

    def top_layer(self) -> TopLayer | None:
        layers = self.layers()
        if not layers or self._trimmed.exists():
            return None
        return TopLayer(self.workspace, [layer.workspace for layer in layers], self._layer_link.lstat().st_ctime_ns)

    def start_afresh(self, layer: Path | None, owner: tuple[int, int] | None) -> None:
        """No container may be running. Where no layer was or will be, filling clears the files instead."""
        if layer or self._layer_link.is_symlink():
            for found in walk(self.root):
                _remove(found)
            self.make(owner)
        if layer:
            self._layer_link.symlink_to(os.path.relpath(layer, self.root))

    def make(self, owner: tuple[int, int] | None) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.workspace, self.home, self.scratch):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)  # An earlier tenant may have shut itself out.
            if owner:
                os.chown(folder, *owner)

    def note_command(self) -> None:
        with suppress(OSError):
            self._first_command.touch(exist_ok=False)

    def measure(self, limit: int) -> DiskUsage:
        """Stops counting once past the limit."""
        size = entries = 0
        linked: set[int] = set()
        for found in walk(self.root):
            entries += 1
            if found.status.st_nlink > 1 and not found.is_folder:
                size += ENTRY_BYTES if found.status.st_ino in linked else _cost(found)
                linked.add(found.status.st_ino)
            else:
                size += _cost(found)
            if size > limit or entries > MAX_ENTRIES:
                break
        return DiskUsage(size, entries)

    def trim(self, limit: int) -> None:
        """Drop the bulk, with no container running.

        Files of one size at one depth count as a group, so a flood of empty files weighs as one large file
        does. The heaviest groups go until half of the limit is free again. Starting files go only if they must.
        """
        try:
            start = self._first_command.stat().st_ctime_ns
        except FileNotFoundError:
            start = 0
        marks: Counter[int] = Counter()
        if self.layers():
            self._trimmed.touch()
            for found in walk(self.root):
                marks[stat.S_IFMT(found.status.st_mode)] += _cost(found)
        kept = {kind for kind in _MARKS if 0 < marks[kind] <= limit // 4}
        self._drop_groups(limit, start, kept, folders_stay=False)
        for since in (start, 0):
            if self.measure(limit).exceeds(limit):
                self._drop_groups(limit, since, kept, folders_stay=True)

    def _drop_groups(self, limit: int, since: int, kept: set[int], *, folders_stay: bool) -> None:
        def may_go(found: WalkEntry) -> bool:
            return _is_new(found, since) and stat.S_IFMT(found.status.st_mode) not in kept

        groups: Counter[tuple[int, int]] = Counter()
        fixed = 0
        for found in walk(self.root):
            if not may_go(found):
                fixed += _cost(found)
            elif not found.is_folder:
                groups[_group(found)] += _cost(found)
            elif folders_stay:
                fixed += _cost(found)
        excess = groups.total() - min(limit - fixed, MAX_ENTRIES * ENTRY_BYTES) // 2
        doomed = set(_heaviest(groups, excess))
        for found in walk(self.root):
            if may_go(found) and (found.is_folder or _group(found) in doomed):
                with suppress(OSError):  # A folder that still holds something stays.
                    _remove(found)


def work_dir(base: Path, job: str, name: str) -> WorkDir:
    return WorkDir(job_dir(base, job) / _checked(name))


def job_dir(base: Path, job: str) -> Path:
    return base / _checked(job)


def delete_tree(root: Path) -> None:
    """Nothing may be writing there."""
    with suppress(FileNotFoundError):
        for found in walk(root):
            _remove(found)
        root.rmdir()


def _checked(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise ValueError(f"{name!r} cannot name a work dir")
    return name


def _remove(found: WalkEntry) -> None:
    try:
        found.remove()
    except PermissionError:
        os.fchmod(found.folder, os.fstat(found.folder).st_mode | stat.S_IRWXU)
        found.remove()


def _cost(found: WalkEntry) -> int:
    """A sparse file counts in full: a snapshot would hold all of it."""
    return max(found.status.st_size, found.status.st_blocks * 512, ENTRY_BYTES)


def _heaviest(groups: Counter[tuple[int, int]], excess: int) -> Iterator[tuple[int, int]]:
    for group, size in groups.most_common():
        if excess > 0:
            yield group
            excess -= size


def _group(found: WalkEntry) -> tuple[int, int]:
    return found.depth, found.status.st_size


def _is_new(found: WalkEntry, since: int) -> bool:
    return found.depth > 1 and found.status.st_ctime_ns >= since
