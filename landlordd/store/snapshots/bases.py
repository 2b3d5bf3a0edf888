"""Finds the files that a merge compares both of its sides with.

Where histories cross there are several newest common ancestors, and the base is a merge of those, as in git. That
merge needs bases of its own, and so on down, which in a large plan makes for very many. So the base is first worked
out path by path from the commits that changed each path, and only what that cannot decide is merged git's way.
"""

import io
from collections import defaultdict
from contextlib import suppress

from landlordd.spec.paths import FILE, LINK
from landlordd.spec.text import digest
from landlordd.store.snapshots.history import CommitGraph
from landlordd.store.snapshots.lines import MAX_TEXT_BYTES, is_text
from landlordd.store.snapshots.objects import EMPTY, Objects, TreeNode
from landlordd.store.snapshots.renames import Renames
from landlordd.store.snapshots.text_merge import merge_text
from landlordd.store.snapshots.threeway import EDIT_DELETE, NEW_IN_RENAMED_FOLDER, TEXT, ThreeWay, aside_suffix
from landlordd.store.snapshots.trees import Change, Clash, Item, TreeBuilder, compare

_DISPUTED = b"\0The common ancestors disagree on this file."

Ancestors = tuple[str, ...]


class _NeedsFullMerge(Exception):
    """This exception says that the base cannot be worked out path by path."""


class MergeBases:
    """A MergeBases object computes and remembers the bases of one store's merges. Use it within a transaction."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self.graph = CommitGraph(objects)
        self._indexed = 0
        self._roots = 0
        self._changes: dict[str, dict[str, Change]] = {}
        self._changed_by: defaultdict[str, int] = defaultdict(int)
        self._line_sums: dict[str, int] = {}

    def base(self, held: int, commit: str) -> TreeNode:
        """Return the base for merging `commit` into files whose history is the set `held`."""
        wanted = self.graph.newest(held & self.graph.ancestors(commit))
        waiting, tried = [wanted], set()
        while not (base := self._known(wanted)):
            ancestors = waiting.pop()
            if self._known(ancestors):
                continue
            if ancestors in tried:
                self._objects.set_record(_key(ancestors), self._by_merging(ancestors))
                continue
            tried.add(ancestors)
            try:
                self._objects.set_record(_key(ancestors), self._by_path(ancestors))
            except (_NeedsFullMerge, Clash):
                waiting += [ancestors, *self._inner_bases(ancestors)]
        return base

    def _known(self, ancestors: Ancestors) -> TreeNode | None:
        if len(ancestors) < 2:
            return self._root(ancestors[0]) if ancestors else EMPTY
        return self._objects.record(_key(ancestors), TreeNode._make)

    def _root(self, commit: str) -> TreeNode:
        return self._objects.commit(commit).root

    def _inner_bases(self, ancestors: Ancestors) -> list[Ancestors]:
        """The common ancestors of each but the first with all those before it."""
        held, found = 0, []
        for history in map(self.graph.ancestors, ancestors):
            found.append(self.graph.newest(held & history))
            held |= history
        return found[1:]

    def _by_merging(self, ancestors: Ancestors) -> TreeNode:
        """No side wins a conflict here, or a later disagreement about how to settle it would go unseen."""
        objects = self._objects
        draft = TreeBuilder(objects, self._root(ancestors[0]))
        disputed: set[str] = set()
        for commit, inner in zip(ancestors[1:], self._inner_bases(ancestors), strict=True):
            base = self._known(inner)
            assert base, "`base` computes the inner bases first"
            sides = TreeBuilder(objects, draft.save()), TreeBuilder(objects, self._root(commit))
            step = ThreeWay(objects, draft, base, self._root(commit), "a common ancestor", set())
            step.apply()
            disputed.update(dispute.path for dispute in step.disputes)
            for dispute in step.disputes:
                if dispute.kind == EDIT_DELETE and dispute.base and draft.get(dispute.path):
                    draft.put(dispute.base)
                elif dispute.kind not in (TEXT, NEW_IN_RENAMED_FOLDER):
                    for path in dict.fromkeys((dispute.path, *dispute.other_paths)):
                        self._set_aside(draft, path, sides)
        if len(ancestors) > 2:  # a later ancestor may have hidden a conflict that another order would keep
            for path in disputed:
                self._set_aside(draft, path, ())
        return draft.save()

    def _set_aside(self, draft: TreeBuilder, path: str, sides: tuple[TreeBuilder, ...]) -> None:
        """Put at `path` a file that no side has. The sides' versions get other names, so a rename is still seen."""
        if draft.get(path):
            draft.put(Item(path, FILE, self._objects.add_blob(_DISPUTED), len(_DISPUTED)))
        for item in filter(None, (side.get(path) for side in sides)):
            with suppress(Clash):
                draft.put(item._replace(path=path + aside_suffix(item)))

    def _by_path(self, ancestors: Ancestors) -> TreeNode:
        graph = self.graph
        history = graph.ancestors(*ancestors)
        self._index(history)
        if (history & self._roots).bit_count() > 1:
            raise _NeedsFullMerge
        first = max(ancestors, key=lambda commit: graph.ancestors(commit).bit_count())
        paths = self._paths_changed_in(history & ~graph.ancestors(first))
        files = [self._file(path, self._changed_by[path] & history) for path in paths]
        draft = TreeBuilder(self._objects, self._root(first))
        for path in paths:
            draft.remove(path)
        for item in filter(None, files):
            draft.put(item)
        return draft.save()

    def _paths_changed_in(self, commits: int) -> list[str]:
        return list(dict.fromkeys(path for commit in self.graph.members(commits) for path in self._changes[commit]))

    def _index(self, history: int) -> None:
        """Note what each commit changed. A merge changed a path unless it just took the one latest version."""
        graph = self.graph
        for commit in graph.members(history & ~self._indexed):
            root, parents = self._objects.commit(commit)
            found = compare(self._objects, self._root(parents[0]).oid, root.oid) if parents else ()
            changes = {change.path: change for change in found}
            if len(parents) > 1:
                files, before = TreeBuilder(self._objects, root), graph.ancestors(*parents)
                changes = {
                    path: Change(path, None, files.get(path))
                    for path in (*changes, *self._paths_changed_in(before & ~graph.ancestors(parents[0])))
                    if self._versions(path, graph.newest(self._changed_by[path] & before)) != {files.get(path)}
                }
            self._changes[commit] = changes
            for path in changes:
                self._changed_by[path] |= graph.bit(commit)
            self._roots |= 0 if parents else graph.bit(commit)
            self._indexed |= graph.bit(commit)

    def _versions(self, path: str, commits: Ancestors) -> set[Item | None]:
        return {self._changes[commit][path].new for commit in commits}

    def _file(self, path: str, changers: int) -> Item | None:
        """Return the file that results from all the commits in the set `changers`."""
        latest = self.graph.newest(changers)
        version, *others = self._versions(path, latest)
        if others:
            return self._replay(path, changers, latest)
        if not version and len(latest) > 1 and any(self._may_have_renamed(commit, path) for commit in latest):
            raise _NeedsFullMerge
        if not version and any(len(self._objects.commit(commit).parents) > 1 for commit in latest):
            raise _NeedsFullMerge  # A merge that deletes a file may have settled a conflict that another one kept.
        return version

    def _may_have_renamed(self, commit: str, path: str) -> bool:
        changes = self._changes[commit]
        old = changes[path].old
        return not old or Renames(self._objects, changes.values()).may_have_moved(old)

    def _replay(self, path: str, changers: int, latest: Ancestors) -> Item:
        """Apply to one version of a text file the edits that it lacks.

        That equals a merge if every version is simply the sum of its edits, and every edit applies whole.
        """
        seen = {commit: self.graph.ancestors(commit) & changers for commit in latest}
        best = max(latest, key=lambda commit: seen[commit].bit_count())
        item = self._changes[best][path].new
        if not item or any(not each or each.mode != item.mode for each in self._versions(path, latest)):
            raise _NeedsFullMerge
        for commit in latest:
            gained = self._net_lines(self._edits(path, seen[commit] & ~seen[best]))
            lost = self._net_lines(self._edits(path, seen[best] & ~seen[commit]))
            if self._net_lines([Change(path, item, self._changes[commit][path].new)]) != gained - lost:
                raise _NeedsFullMerge
        text, edits = self._text(item), self._edits(path, changers & ~seen[best])
        for _, old, new in edits:
            text, clean = merge_text(self._text(old), text, self._text(new), "")
            if not (clean and old and new and old.mode == new.mode):
                raise _NeedsFullMerge
        result = item._replace(oid=self._objects.add_blob(text), size=len(text))
        if self._net_lines([Change(path, item, result)]) != self._net_lines(edits):
            raise _NeedsFullMerge
        return result

    def _edits(self, path: str, commits: int) -> list[Change]:
        """Return what those of the commits that are not merges did to the path, oldest first."""
        members = self.graph.members(commits)
        return [self._changes[commit][path] for commit in members if len(self._objects.commit(commit).parents) == 1]

    def _net_lines(self, changes: list[Change]) -> int:
        """Return a number that stands for the lines that these changes add and remove in all."""
        return sum(self._line_sum(new) - self._line_sum(old) for _, old, new in changes)

    def _line_sum(self, item: Item | None) -> int:
        if item and item.oid not in self._line_sums:
            self._line_sums[item.oid] = sum(hash(line) for line in io.BytesIO(self._text(item)))
        return self._line_sums[item.oid] if item else 0

    def _text(self, item: Item | None) -> bytes:
        if not item:
            return b""
        if item.mode == LINK or item.size > MAX_TEXT_BYTES or not is_text(content := self._objects.blob(item.oid)):
            raise _NeedsFullMerge
        return content


def _key(ancestors: Ancestors) -> str:
    return f"base {digest(ancestors)}"
