"""Finds the paths at which a work dir on layers can differ from its starting files, from the names in its top layer.

Whatever is written, deleted or renamed leaves a name there. A folder that was replaced, or renamed into another's
place, looks like any other: only root may read the attributes that tell. But through the mount such a folder no
longer has the inode of the one beneath it, and the shim reports that. Only folders are opened, and no link is followed.
"""

import bisect
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from landlordd.sandbox.protocol import TopLayer
from landlordd.spec.paths import folders_of
from landlordd.store.snapshots import Item
from landlordd.store.snapshots.objects import FOLDER, Objects, TreeNode
from landlordd.store.snapshots.trees import walk

MAX_NAMES = 50_000
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _TooManyNames(Exception):
    """So much was written that looking at the whole work dir costs no more."""


@dataclass
class WrittenPaths:
    """These are the names in the top layer that lie in folders of the starting files. Every method blocks."""

    folders: dict[str, int] = field(default_factory=dict)
    """These tracked folders hold something written. Each has the inode to expect, and comes after its parent."""
    _tracked: dict[str, TreeNode | None] = field(default_factory=dict)
    """This has every name, those folders too, with what the starting files hold there."""

    @classmethod
    def list(cls, objects: Objects, tree: str, top: TopLayer) -> Self | None:
        """Returns None if the top layer cannot be listed."""
        written = cls()
        try:
            written._add(objects, tree, "", os.open(top.folder, _OPEN_FOLDER), top.beneath)
        except (OSError, _TooManyNames):
            return None
        return written

    def _add(self, objects: Objects, tree: str, prefix: str, folder: int, beneath: Sequence[Path]) -> None:
        """Closes `folder`."""
        try:
            nodes = objects.tree(tree)
            with os.scandir(folder) as entries:
                for entry in entries:
                    path = prefix + entry.name
                    node = self._tracked[path] = nodes.get(entry.name)
                    if len(self._tracked) > MAX_NAMES:
                        raise _TooManyNames
                    if node and node.mode == FOLDER and (lowers := _real_folders(beneath, entry.name)):
                        try:
                            inner = os.open(entry.name, _OPEN_FOLDER, dir_fd=folder)
                        except OSError:  # It is no folder now, or it is locked. The shim looks at all of it.
                            continue
                        self.folders[path] = next(iter(lowers.values()))
                        self._add(objects, node.oid, f"{path}/", inner, [*lowers])
        finally:
            os.close(folder)

    def to_scan(self, inodes: Sequence[int]) -> Mapping[str, TreeNode | None]:
        """Return the paths that must be looked at in full, given the inodes that `folders` have in the container."""
        in_place = {""}
        for (path, expected), inode in zip(self.folders.items(), inodes, strict=False):
            if inode == expected and path.rpartition("/")[0] in in_place:
                in_place.add(path)
        return {
            path: node
            for path, node in self._tracked.items()
            if path not in in_place and path.rpartition("/")[0] in in_place
        }


def _real_folders(parents: Sequence[Path], name: str) -> dict[Path, int]:
    found = {}
    for parent in parents:
        with suppress(OSError):
            if stat.S_ISDIR((status := (parent / name).lstat()).st_mode):
                found[parent / name] = status.st_ino
    return found


def tracked_at(objects: Objects, paths: Mapping[str, TreeNode | None]) -> Iterator[Item]:
    for path, node in paths.items():
        if node and node.mode == FOLDER:
            yield from walk(objects, node.oid, f"{path}/")
        elif node:
            yield Item(path, node.mode, node.oid, node.size)


def made_around(made: Sequence[str], paths: Mapping[str, object]) -> Iterator[str]:
    """Yield those of setup's sorted paths that are one of these, hold one, or lie beneath one."""
    for path in {*paths, *(folder for inner in paths for folder in folders_of(inner))}:
        yield from made[bisect.bisect_left(made, path) : bisect.bisect_right(made, path)]
    for path in paths:
        # "0" is the character after "/".
        yield from made[bisect.bisect_left(made, f"{path}/") : bisect.bisect_left(made, f"{path}0")]
