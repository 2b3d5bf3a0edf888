"""Finds the paths at which a work dir on layers can differ from its starting files, from the names in its top layer.

Whatever is written, deleted or renamed leaves a name there. A folder that was replaced, or renamed into another's
place, looks like any other: only root may read the attributes that tell. But through the mount such a folder no
longer has the inode of the one beneath it, and the shim reports that. Only folders are opened, and no link is followed.
"""

import os
import stat
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from landlordd.sandbox.files.setup import Setup, baseline_key, remind
from landlordd.sandbox.files.tree_stream import TreeStream, open_tree_stream
from landlordd.sandbox.protocol import Sandbox, TopLayer
from landlordd.shim.trees import wire
from landlordd.spec.paths import decode_path
from landlordd.store.snapshots import Item, Snapshots
from landlordd.store.snapshots.objects import FOLDER, Objects, TreeNode
from landlordd.store.snapshots.repository import Repository
from landlordd.store.snapshots.trees import walk

MAX_NAMES = 50_000
_INODES = TypeAdapter(list[int])
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@asynccontextmanager
async def open_scan(
    sandbox: Sandbox,
    snapshots: Snapshots,
    start: str,
    setup: Setup | None,
    service: str,
    arguments: Mapping[str, object],
) -> AsyncIterator[TreeStream]:
    """Start a service that compares the work dir with `start`, and tell it what it needs for that."""
    arguments = {**arguments, "key": baseline_key(start, setup)}
    top, written = sandbox.top_layer, None
    if top and (written := await snapshots.reading(lambda it: WrittenPaths.list(it.objects, it.tree_id(start), top))):
        arguments["filled_at"] = top.made_at
    async with open_tree_stream(sandbox, f"trees.{service}", arguments) as stream:
        if written:
            await _say_where_to_look(stream, snapshots, written, setup)
        else:
            await remind(stream, snapshots, start, setup)
        yield stream


async def _say_where_to_look(
    stream: TreeStream, snapshots: Snapshots, written: "WrittenPaths", setup: Setup | None
) -> None:
    await stream.send(snapshots.stream(lambda _: wire.encode_rows(written.folders)))
    inodes = await stream.rows(_INODES, len(written.folders))

    def pieces(repository: Repository) -> Iterator[bytes]:
        paths = written.to_scan(inodes)
        yield from wire.encode_rows(paths)
        yield from wire.encode_rows(_tracked_at(repository.objects, paths))
        yield from wire.encode_rows(setup.made_around(paths) if setup else [])

    await stream.send(snapshots.stream(pieces))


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
                    name = decode_path(os.fsencode(entry.name))  # The daemon's locale need not be UTF-8.
                    path = prefix + name
                    node = self._tracked[path] = nodes.get(name)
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


def _tracked_at(objects: Objects, paths: Mapping[str, TreeNode | None]) -> Iterator[Item]:
    for path, node in paths.items():
        if node and node.mode == FOLDER:
            yield from walk(objects, node.oid, f"{path}/")
        elif node:
            yield Item(path, node.mode, node.oid, node.size)
