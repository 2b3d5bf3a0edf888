"""Sends a snapshot into a work dir."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pygit2

from landlordd.sandbox.files.history import add_history
from landlordd.sandbox.files.setup import Setup, after_changes, baseline_key
from landlordd.sandbox.files.tree_stream import CannotSave, open_tree_stream
from landlordd.sandbox.protocol import Sandbox, SandboxLost
from landlordd.shim.trees import wire
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.objects import EMPTY, SIGNATURE, encode_commit, encode_tree, object_id
from landlordd.store.snapshots.repository import Item, Repository
from landlordd.store.snapshots.trees import compare_folders


async def fill(
    sandbox: Sandbox,
    snapshots: Snapshots,
    start: str,
    *,
    files: str | None = None,
    staged: bool = False,
    setup: Setup | None = None,
) -> None:
    """Replace all of /workspace and $HOME. Git's HEAD holds `start`, and so do the files unless given.

    With `staged`, git's index holds those files too, as after `git add --all`.
    """
    history = await snapshots.reading(GitDir.of, start)
    arguments = {
        "key": baseline_key(start, setup),
        "refs": history.refs,
        "with_setup": setup is not None,
        "staged": staged,
    }
    pieces = partial(_pieces, history=history, start=start, files=files or start, setup=setup)
    await send_files(sandbox, snapshots, "trees.fill.fill", arguments, setup, pieces, with_history=True)


async def send_files(
    sandbox: Sandbox,
    snapshots: Snapshots,
    service: str,
    arguments: dict[str, Any],
    setup: Setup | None,
    pieces: Callable[[Repository], Iterator[bytes]],
    *,
    with_history: bool,
) -> None:
    """Send `pieces` to one of the shim's services that fill a work dir. Raises SandboxLost if it gives up."""
    arguments = arguments | {"backdate": setup is None or setup.knows_source}
    try:
        async with open_tree_stream(sandbox, service, arguments) as stream:
            await stream.send(snapshots.stream(pieces))
            await stream.finish()
        if with_history:
            await add_history(sandbox, snapshots)
    except CannotSave as error:
        raise SandboxLost(f"the work dir could not be filled: {error}") from None


@dataclass
class GitDir:
    """A GitDir is what the throwaway .git holds besides the files: one commit, on top of `base` and `history`.

    The source's tag names that commit whatever it holds, so that a build gets the version that setup got.
    """

    refs: dict[str, str] = field(default_factory=dict)
    objects: dict[str, tuple[str, bytes]] = field(default_factory=dict)
    base_files: list[Item] = field(default_factory=list)
    known_tree: str = EMPTY.oid

    @classmethod
    def of(cls, snapshots: Repository, start: str, *, has_trees: bool = False) -> "GitDir":
        """With `has_trees`, the work dir gets the trees of `start` from elsewhere."""
        history = cls(known_tree=snapshots.tree_id(start) if has_trees else EMPTY.oid)
        parents, earlier = [], snapshots.history
        if base := snapshots.ref("base"):
            parents = [history._add_commit(snapshots, base, [earlier.fork] if earlier and earlier.fork else [], "Base")]
            history.base_files = [change.old for change in snapshots.changed(base, start) if change.old]
        below = [earlier.head, *parents] if earlier else parents
        head = history.refs["refs/heads/main"] = history._add_commit(snapshots, start, below, "Starting files")
        if _is_tag(tag := snapshots.meta.get("tag")):
            text = f"object {head}\ntype commit\ntag {tag}\ntagger {SIGNATURE}\n\n{tag}\n"
            history.refs[f"refs/tags/{tag}"] = history._add("tag", text.encode())
        if parents:
            history.refs["refs/tags/base"] = parents[0]
        return history

    def _add(self, kind: str, content: bytes) -> str:
        oid = object_id(kind, content)
        self.objects[oid] = kind, content
        return oid

    def _add_commit(self, snapshots: Repository, commit: str, parents: list[str], message: str) -> str:
        tree = snapshots.tree_id(commit)
        differing = (new for _, new in compare_folders(snapshots.objects, self.known_tree, tree) if new != EMPTY.oid)
        for oid in [tree] if tree == EMPTY.oid else differing:
            if oid not in self.objects:
                self.objects[oid] = "tree", encode_tree(snapshots.objects.tree(oid))
        return self._add("commit", encode_commit(tree, parents, message))

    def rows(self) -> Iterator[bytes]:
        extras = [(kind, oid, len(content)) for oid, (kind, content) in self.objects.items()]
        return wire.encode_rows(extras + [("blob", item.oid, item.size) for item in self.base_files])

    def contents(self, snapshots: Repository) -> Iterator[bytes]:
        yield from (content for _, content in self.objects.values())
        for item in self.base_files:
            yield from snapshots.objects.pieces(item.oid, item.size)


def _is_tag(tag: object) -> bool:
    return isinstance(tag, str) and tag.isprintable() and pygit2.reference_is_valid_name(f"refs/tags/{tag}")


def _pieces(snapshots: Repository, history: GitDir, start: str, files: str, setup: Setup | None) -> Iterator[bytes]:
    changes = snapshots.changed(start, files)
    overrides = [change.new for change in changes if change.new]
    originals = setup.originals(snapshots.entries(start)) if setup and setup.knows_source else {}
    yield from history.rows()
    yield from wire.encode_rows(snapshots.entries(start))
    yield from wire.encode_rows(overrides)
    yield from wire.encode_rows(change.path for change in changes)
    yield from wire.encode_rows(setup.made if setup else [])
    yield from wire.encode_rows(setup.not_ignored if setup else [])
    yield from wire.encode_rows(after_changes(originals, changes))
    yield from history.contents(snapshots)
    for items in (snapshots.entries(start), overrides):
        for item in items:
            yield from snapshots.objects.pieces(item.oid, item.size)
    if setup:
        yield from setup.archive()
