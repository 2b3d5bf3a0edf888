"""Sends a work dir that lies on a layer only what differs from that layer, and sends a new layer its files."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from landlordd.sandbox.files.filling import GitDir, send_files
from landlordd.sandbox.files.setup import Originals, Setup, after_changes
from landlordd.sandbox.protocol import Sandbox
from landlordd.sandbox.workdirs import WorkDir
from landlordd.shim.trees import wire
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.objects import EMPTY, Objects, encode_tree
from landlordd.store.snapshots.repository import Repository
from landlordd.store.snapshots.trees import compare, compare_folders, walk

_RECORD = "layer.json"
_TREES = "trees.sqlite"


@dataclass(frozen=True)
class Layer:
    """A layer is a source with its .git and a setup's output, ready to be mounted.

    It keeps its trees, so that any job can tell how its own files differ. It has no commit or ref: those are a job's.
    """

    folder: Path
    tree: str
    originals: Originals
    history: str | None = None
    """This names the commits of a job's `history`, if it holds them. No other layer lies on such a one."""
    inode: int = 0
    """A copy of the state folder has other inodes, and may have lost the attributes that overlayfs relies on."""

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """Return None for one that is not whole, or is a copy."""
        try:
            layer = cls(folder, **json.loads((folder / _RECORD).read_bytes()))
            return layer if layer.inode == folder.stat().st_ino and WorkDir(folder).is_whole() else None
        except (OSError, ValueError, TypeError):
            return None

    @property
    def stack(self) -> list[Path]:
        """This is its folder, and then those of the layers beneath it."""
        return [self.folder, *(below.root for below in WorkDir(self.folder).layers())]

    def trees(self) -> closing[Objects]:
        return closing(Objects(None, [folder / _TREES for folder in self.stack]))

    def save(self, repository: Repository, folder: Path, parent: "Layer | None") -> None:
        """Write its record, and the trees that its parent lacks, in the folder that will become its own."""
        packs = [below / _TREES for below in parent.stack] if parent else []
        with closing(Objects(folder / _TREES, packs, is_draft=True)) as trees:
            old = parent.tree if parent else EMPTY.oid
            for _, new in compare_folders(repository.objects, old, self.tree, old_store=trees):
                trees.add_tree(repository.objects.tree(new))
        record = asdict(self) | {"inode": folder.stat().st_ino}
        del record["folder"]
        (folder / _RECORD).write_text(json.dumps(record))


def originals_of(repository: Repository, tree: str, setup: Setup | None, parent: Layer | None) -> Originals:
    """With no setup there is nothing to be newer than, and the whole tree counts as old."""
    if not (setup and setup.knows_source):
        return {}
    if parent is None:
        return setup.originals(walk(repository.objects, tree))
    with parent.trees() as trees:
        return after_changes(parent.originals, compare(repository.objects, parent.tree, tree, old_store=trees))


async def fill_layer(
    sandbox: Sandbox, snapshots: Snapshots, layer: Layer, setup: Setup | None, parent: Layer | None
) -> None:
    """Give a work dir that is empty, or lies on `parent`, the files of a new layer."""

    def pieces(repository: Repository) -> Iterator[bytes]:
        if parent is None:
            yield from wire.encode_rows(setup.not_ignored if setup else [])
        yield from wire.encode_rows(layer.originals)
        yield from _commit_edits(repository, parent, layer.tree)
        yield wire.encode(None)
        if setup and parent is None:
            yield from setup.archive()

    service = "update" if parent else "create"
    arguments: dict[str, Any] = {"refs": {}} if parent else {"with_setup": setup is not None}
    await send_files(
        sandbox, snapshots, f"trees.layered.{service}", arguments, setup, pieces, with_history=layer.history is not None
    )


async def fill_on_layer(
    sandbox: Sandbox,
    snapshots: Snapshots,
    start: str,
    *,
    layer: Layer,
    files: str | None = None,
    staged: bool = False,
    setup: Setup | None = None,
) -> None:
    """As `fill`, for a work dir that has just been put on this layer."""
    history = await snapshots.reading(GitDir.of, start, has_trees=True)

    def pieces(repository: Repository) -> Iterator[bytes]:
        head, tree = repository.tree_id(start), repository.tree_id(files or start)
        originals = originals_of(repository, head, setup, layer)
        yield from wire.encode_rows(after_changes(originals, compare(repository.objects, head, tree)))
        yield from _commit_edits(repository, layer, head)
        yield from _file_edits(repository.objects, repository.objects, head, tree, in_git=staged)
        yield wire.encode(None)
        yield from history.rows()
        yield from history.contents(repository)

    await send_files(
        sandbox,
        snapshots,
        "trees.layered.update",
        {"refs": history.refs},
        setup,
        pieces,
        with_history=not layer.history,
    )


def _commit_edits(repository: Repository, layer: Layer | None, tree: str) -> Iterator[bytes]:
    """Change the files, the index and the objects, so that no trace of the layer's own version can be read."""
    objects, old = repository.objects, layer.tree if layer else EMPTY.oid
    if old == tree:
        return
    with layer.trees() if layer else closing(Objects(None)) as trees:
        yield from _file_edits(objects, trees, old, tree, in_git=True)
        for change in compare(objects, old, tree, old_store=trees) if layer else ():
            if change.old:
                yield wire.encode(["release", change.old.oid])
        for before, after in compare_folders(objects, old, tree, old_store=trees):
            if before != EMPTY.oid:
                yield wire.encode(["release", before])
            if after != EMPTY.oid:
                content = encode_tree(objects.tree(after))
                yield wire.encode(["add_tree", after, len(content)]) + content


def _file_edits(objects: Objects, old_store: Objects, old: str, new: str, *, in_git: bool) -> Iterator[bytes]:
    # Removals come first: a folder may turn into a link, through which a later one would reach other files.
    for change in compare(objects, old, new, old_store=old_store) if old != EMPTY.oid else ():
        if change.new is None:
            yield wire.encode(["remove", change.path, in_git])
    for change in compare(objects, old, new, old_store=old_store):
        if item := change.new:
            yield wire.encode(["write", *item, in_git])
            yield from objects.pieces(item.oid, item.size)
