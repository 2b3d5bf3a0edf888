"""Applies one side's changes to the files merged so far. The work follows the size of the change."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from landlordd.spec.paths import LINK, folders_of
from landlordd.store.snapshots.lines import MAX_TEXT_BYTES, is_text
from landlordd.store.snapshots.objects import Objects, TreeNode
from landlordd.store.snapshots.renames import Renames, UnclearRename
from landlordd.store.snapshots.text_merge import merge_text
from landlordd.store.snapshots.trees import Change, Clash, Item, TreeBuilder, compare

TEXT = "text"
BINARY = "binary"
MODE = "mode"
LINKS = "link"
EDIT_DELETE = "edit against delete"
RENAME_DELETE = "rename against delete"
RENAME_RENAME = "rename against rename"
FILE_FOLDER = "file against folder"
UNCLEAR_RENAME = "rename to an unclear name"
NEW_IN_RENAMED_FOLDER = "new file in a renamed folder"


class Dispute(NamedTuple):
    """A Dispute is a conflict as one step of a merge finds it, before it is known which inputs caused it."""

    path: str
    kind: str
    base: Item | None
    other_paths: tuple[str, ...] = ()
    """These are the other paths at which the sides keep the file. A name that ends in a slash is a folder."""


class ThreeWay:
    """A ThreeWay merges one tree into a draft, given their common base.

    In a dispute, whatever loses least stands: the edit, the folder, both new names, else our side.
    """

    def __init__(
        self, objects: Objects, draft: TreeBuilder, base: TreeNode, theirs: TreeNode, label: str, deleted: set[Item]
    ) -> None:
        """`deleted` gathers files that both sides deleted, so that later steps need not search the draft for them."""
        self._objects = objects
        self._draft = draft
        self._base = base
        self._theirs = theirs
        self._label = label
        self._deleted = deleted
        self._undo: dict[str, Item | None] = {}
        self.changes = list(compare(objects, base.oid, theirs.oid))
        self.disputes: list[Dispute] = []

    @cached_property
    def _base_files(self) -> TreeBuilder:
        return TreeBuilder(self._objects, self._base)

    @cached_property
    def _our_changes(self) -> list[Change]:
        return list(compare(self._objects, self._base.oid, self._draft.save().oid))

    @cached_property
    def _our_renames(self) -> Renames:
        return Renames(self._objects, self._our_changes)

    @cached_property
    def _their_renames(self) -> Renames:
        return Renames(self._objects, self.changes)

    def apply(self) -> None:
        pending = {change.path: change for change in self.changes}
        self._check_renamed_folders()
        moved = self._follow_renames(pending)
        results = {path: self._merge(change, self._draft.get(path)) for path, change in pending.items()}
        self._write(results | moved)

    def undo(self) -> None:
        self._write(dict(self._undo))

    def _write(self, results: Mapping[str, Item | None]) -> None:
        # Removals come first, since they may make way for a folder or a file of the same name.
        for path in results:
            self._remove(path)
        for item in filter(None, results.values()):
            try:
                self._draft.put(item)
            except Clash as clash:
                self.disputes.append(Dispute(clash.path, FILE_FOLDER, None))
                if clash.path != item.path:
                    self._remove(clash.path)
                    self._draft.put(item)

    def _remove(self, path: str) -> None:
        self._undo.setdefault(path, self._draft.get(path))
        self._draft.remove(path)

    def _check_renamed_folders(self) -> None:
        """Dispute each file that one side added to a folder which the other emptied by moving files out of it."""
        added_to = {folder for path, old, _ in self.changes if not old for folder in folders_of(path)}
        if gone := {
            folder for folder in added_to if not self._draft.folder(folder) and self._base_files.folder(folder)
        }:
            self._dispute_additions(self.changes, _moved_out_of(gone, self._our_changes, self._our_renames))
        deleted_from = {folder for path, _, new in self.changes if not new for folder in folders_of(path)}
        if not deleted_from:
            return
        theirs = TreeBuilder(self._objects, self._theirs)
        if gone := {folder for folder in deleted_from if not theirs.folder(folder) and self._draft.folder(folder)}:
            added = [
                Change(path, None, self._draft.get(path))
                for folder in sorted(gone)
                if gone.isdisjoint(folders_of(folder))
                for path in self._draft.paths_in(folder)
                if not self._base_files.get(path)
            ]
            gone &= {folder for change in added for folder in folders_of(change.path)}
            if gone:
                self._dispute_additions(added, _moved_out_of(gone, self.changes, self._their_renames))

    def _dispute_additions(self, changes: list[Change], renamed_folders: set[str]) -> None:
        for path, old, _ in changes:
            if not old and (folders := renamed_folders.intersection(folders_of(path))):
                self.disputes.append(Dispute(path, NEW_IN_RENAMED_FOLDER, None, (f"{max(folders)}/",)))

    def _follow_renames(self, pending: dict[str, Change]) -> dict[str, Item | None]:
        """Settle the files that both sides changed and one of them moved, taking them out of `pending`."""
        contested = [
            (old, ours, theirs)
            for path, old, theirs in pending.values()
            if old and (ours := self._draft.get(path)) != old and not (ours and theirs)
        ]
        results: dict[str, Item | None] = {}
        for old, ours, theirs in contested:
            try:
                ours = ours or (None if old in self._deleted else self._our_renames.new_file(old))
                theirs = theirs or self._their_renames.new_file(old)
            except UnclearRename:
                self.disputes.append(Dispute(old.path, UNCLEAR_RENAME, old))
                continue
            if not ours and not theirs:
                self._deleted.add(old)
            targets = tuple(dict.fromkeys(i.path for i in (ours, theirs) if i and i.path != old.path))
            if not targets:
                continue
            if not ours or not theirs or len(targets) > 1:
                kind = RENAME_RENAME if ours and theirs else RENAME_DELETE
                self.disputes.append(Dispute(old.path, kind, old, targets))
            elif ours.path == theirs.path or not (targets[0] in pending and self._draft.get(targets[0])):
                del pending[old.path]
                pending.pop(targets[0], None)
                results[old.path] = None
                results[targets[0]] = self._merge_files(targets[0], old, ours, theirs)
        return results

    def _merge(self, change: Change, ours: Item | None) -> Item | None:
        path, base, theirs = change
        if ours in (base, theirs):
            return theirs
        if ours and theirs:
            return self._merge_files(path, base, ours, theirs)
        self.disputes.append(Dispute(path, EDIT_DELETE, base))
        return ours or theirs

    def _merge_files(self, path: str, base: Item | None, ours: Item, theirs: Item) -> Item:
        base = None if base and base.path.endswith(aside_suffix(base)) else base
        kind, merged = self._merge_contents(base, ours, theirs)
        mode = theirs.mode if base and base.mode == ours.mode else ours.mode
        if (ours.mode == LINK) != (theirs.mode == LINK):
            kind, merged, mode = LINKS, ours, ours.mode
        elif ours.mode != theirs.mode and not (base and base.mode in (ours.mode, theirs.mode)):
            kind = kind or MODE
        if kind:
            self.disputes.append(Dispute(path, kind, base, (base.path,) if base else ()))
        return Item(path, mode, merged.oid, merged.size)

    def _merge_contents(self, base: Item | None, ours: Item, theirs: Item) -> tuple[str | None, Item]:
        if ours.oid == theirs.oid or (base and base.oid == theirs.oid):
            return None, ours
        if base and base.oid == ours.oid:
            return None, theirs
        if LINK in (ours.mode, theirs.mode):
            return LINKS, ours
        if any(item and item.size > MAX_TEXT_BYTES for item in (base, ours, theirs)):
            return BINARY, ours
        texts = [self._objects.blob(item.oid) if item else b"" for item in (base, ours, theirs)]
        if not all(map(is_text, texts)):
            return BINARY, ours
        text, clean = merge_text(texts[0], texts[1], texts[2], self._label)
        return None if clean else TEXT, ours._replace(oid=self._objects.add_blob(text), size=len(text))


def aside_suffix(item: Item) -> str:
    """This ends the name of a version that common ancestors dispute. It shows a rename, but is no base for edits."""
    return f"~{item.oid}"


def _moved_out_of(folders: set[str], changes: list[Change], renames: Renames) -> set[str]:
    """Return those of the folders that held a file which may have been renamed."""
    found: set[str] = set()
    for path, old, new in changes:
        if old and not new and (around := folders.intersection(folders_of(path)) - found):
            found |= around if renames.may_have_moved(old) else set()
    return found
