"""One job's files. A snapshot is named by its commit id."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import IO, Any, NamedTuple

from landlordd.spec.errors import BadInput
from landlordd.spec.filestream import DELETED, read_starts
from landlordd.spec.origin import History
from landlordd.spec.paths import LINK, Listing, Tally, check_content, show_path
from landlordd.store.snapshots.bases import MergeBases
from landlordd.store.snapshots.history import ancestry
from landlordd.store.snapshots.objects import EMPTY, EMPTY_COMMIT, DamagedStore, Objects, TreeNode
from landlordd.store.snapshots.packs import pack_path, packs_in, sync
from landlordd.store.snapshots.trees import Change, Clash, Item, TreeBuilder, compare, walk

__all__ = ["Change", "FileEntry", "Item", "Repository"]


class FileEntry(NamedTuple):
    """A FileEntry is a file or link that is about to be stored."""

    path: str
    mode: int
    """This is one of `spec.paths.MODES`."""
    content: bytes
    """The content of a link is its target."""


class Repository:
    """A Repository is the blocking interface to one job's snapshots. Other packages use `Snapshots`.

    Every method is safe in any thread, and what one has returned survives a power cut.
    """

    def __init__(self, path: Path, *, has_source: bool = False, is_draft: bool = False) -> None:
        """A draft writes the folder's next pack in place of its own file. The caller syncs that once it is closed."""
        self.path = path
        packs = packs_in(path)
        self.file = file = pack_path(path, len(packs)) if is_draft else path / "objects.sqlite"
        if has_source and not file.exists():
            raise DamagedStore(file, "the file is missing")
        if not path.is_dir():
            path.mkdir(parents=True, exist_ok=True)
            sync(path.parent)
        self.objects = Objects(file, packs, is_draft=is_draft)
        self.bases = MergeBases(self.objects)
        try:
            if has_source and not self.ref("source"):
                raise DamagedStore(file, "the starting files are missing")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.objects.close()

    def empty(self) -> str:
        return EMPTY_COMMIT

    def write(self, entries: Iterable[FileEntry], message: str) -> str:
        """Write a commit with no parent. Raises BadInput or TooLarge, and then has stored nothing."""
        listing = Listing()

        def add(path: str, mode: int, content: bytes) -> Item:
            listing.add(path, len(content))
            check_content(path, mode, content)
            return Item(path, mode, self.objects.add_blob(content), len(content))

        return self._root_commit(starmap(add, entries), message)

    def write_stream(self, file: IO[bytes], message: str, changes_to: TreeNode | None = None) -> str:
        """Do as `write` does, from the next tree of a `spec.filestream`. No large file is ever held whole.

        With `changes_to`, the stream holds only what differs from that tree, and its deletions come first.
        """
        draft = TreeBuilder(self.objects, changes_to or EMPTY)
        with self.objects.transaction():
            for path, mode, size in read_starts(file.read, deletions=changes_to is not None):
                if changes_to and (mode, size) == (DELETED, 0):
                    draft.remove(path)
                    continue
                oid = self.objects.add_from(file, size)
                check_content(path, mode, next(self.objects.pieces(oid, size)) if mode == LINK else b"")
                try:
                    draft.put(Item(path, mode, oid, size))
                except Clash as clash:
                    raise BadInput(f'"{show_path(clash.path)}" would be both a file and a folder') from None
            root = draft.save()
            Tally(root.files, root.size).check()
            return self.objects.add_commit(root, [], message)

    def copy_from(self, other: "Repository", commit: str, message: str = "Starting files") -> str:
        """The same files as a commit with no parent in this store."""
        root = other.objects.commit(commit).root
        with self.objects.transaction():
            self.objects.add_tree_from(other.objects, root.oid)
            return self.objects.add_commit(root, [], message)

    def with_parent(self, commit: str, parent: str, message: str) -> str:
        """The same files as a child of `parent`."""
        with self.objects.transaction():
            return self.objects.add_commit(self.objects.commit(commit).root, [parent], message)

    def inherit(self, old: "Repository", delivered: str, *, with_history: bool = True) -> None:
        """Take what an earlier job delivered as the source, and keep what that job knew of its own source."""
        self.set_ref("source", self.copy_from(old, delivered))
        self.set_ref("origin", self.copy_from(old, old.ref("origin") or old.ref("source") or EMPTY_COMMIT))
        if base := old.ref("base"):
            self.set_ref("base", self.copy_from(old, base))
        if with_history and (history := old.ref("history")):
            self.set_ref("history", self.copy_from(old, history))
        self.set_meta(old.meta)

    def copy_all(self, old: "Repository", *, with_source: bool) -> bool:
        """Copy every snapshot. Without `with_source`, returns False and copies nothing if the sources differ."""
        if not with_source and any(old.ref(name) != self.ref(name) for name in ("source", "base")):
            return False
        self.objects.add_all(old.objects)
        if with_source:
            self.set_meta(old.meta)
            for name in ("source", "origin", "base", "history"):
                if commit := old.ref(name):
                    self.set_ref(name, commit)
        return True

    def _root_commit(self, items: Iterator[Item], message: str) -> str:
        """`items` is drawn within the transaction, so what it stores is rolled back with the rest."""
        draft = TreeBuilder(self.objects)
        with self.objects.transaction():
            for item in items:
                draft.put(item)
            return self.objects.add_commit(draft.save(), [], message)

    def tree_id(self, commit: str) -> str:
        """Equal for two snapshots exactly if their files are."""
        return self.objects.commit(commit).root.oid

    def entries(self, commit: str) -> Iterator[Item]:
        return walk(self.objects, self.tree_id(commit))

    def read(self, oid: str) -> bytes:
        return self.objects.blob(oid)

    def changed(self, old: str, new: str) -> list[Change]:
        return list(compare(self.objects, self.tree_id(old), self.tree_id(new)))

    def cherry_pick(self, old: str, new: str, paths: Collection[str]) -> str:
        """Return `old` with only these paths as they are in `new`. A file that a folder is in the way of is skipped."""
        changes = [change for change in self.changed(old, new) if change.path in paths]
        draft = TreeBuilder(self.objects, self.objects.commit(old).root)
        with self.objects.transaction():
            for change in changes:
                draft.remove(change.path)
            for item in filter(None, (change.new for change in changes)):
                with suppress(Clash):
                    draft.put(item)
            return self.objects.add_commit(draft.save(), [old], "Some changes")

    def not_merged(self, commits: Iterable[str], into: str) -> set[str]:
        """Return those of the commits that are neither `into` nor an ancestor of it."""
        return set(commits) - ancestry(self.objects, [into])

    def edits_in(self, commits: Iterable[str]) -> set[str]:
        """Return those of the commits and their ancestors that have exactly one parent."""
        return {oid for oid in ancestry(self.objects, commits) if len(self.objects.commit(oid).parents) == 1}

    def ref(self, name: str) -> str | None:
        return self.objects.record(f"ref {name}", str)

    def set_ref(self, name: str, commit: str) -> None:
        self.objects.set_record(f"ref {name}", commit)

    @property
    def meta(self) -> dict[str, Any]:
        """Return what the upload said of the source, such as its nearest `tag`."""
        return self.objects.record("meta", dict) or {}

    @property
    def history(self) -> History | None:
        """Return what the upload said of the source's last commits, if this store has them."""
        return History(**self.meta["history"]) if self.ref("history") else None

    def set_meta(self, meta: Mapping[str, Any]) -> None:
        self.objects.set_record("meta", dict(meta))
