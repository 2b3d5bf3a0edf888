"""Merges any number of snapshots. The same inputs always give the same commit."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from landlordd.spec.paths import folders_of
from landlordd.store.snapshots.lines import MAX_TEXT_BYTES
from landlordd.store.snapshots.objects import EMPTY_COMMIT, TreeNode
from landlordd.store.snapshots.repository import Repository
from landlordd.store.snapshots.threeway import FILE_FOLDER, TEXT, Dispute, ThreeWay
from landlordd.store.snapshots.trees import Item, TreeBuilder, compare

_MARKER = re.compile(rb"^(?:[<>|]{7} [^\r\n]*|[<>=]{7}(?=\r?$))", re.MULTILINE)
_DIVIDER = b"======="

Settlement = tuple[str, tuple[str, ...]]
"""A settlement is a commit that resolves a conflict, with the commits that conflicted."""


@dataclass(frozen=True)
class Conflict:
    """A Conflict is a path that the inputs of a merge changed in ways that do not fit together."""

    path: str
    kind: str
    """This names the kind for a reader: "text", "binary", "edit against delete" and so on."""
    has_markers: bool
    base: Item | None
    sides: list[tuple[str, Item | None]]
    """Each input that touched the path comes with its file: under its new name if renamed, None if it has none."""


@dataclass(frozen=True)
class Merge:
    """A Merge is the result of merging snapshots: a commit, and what did not fit into it."""

    commit: str
    conflicts: list[Conflict]
    involved: list[str]
    """The inputs that touch a conflicting path."""
    left_out: list[str]
    """The inputs that `commit` does not hold."""


def merge(snapshots: Repository, commits: Sequence[str], settlements: Sequence[Settlement] = ()) -> Merge:
    """Return the clean merge of as many as fit, earlier ones first. Ancestors of other inputs drop out."""
    with snapshots.objects.transaction():
        graph = snapshots.bases.graph
        held, applied = graph.ancestors(*commits), []
        for settled, inputs in settlements:
            if all(held & graph.bit(commit) for commit in inputs):
                held |= graph.ancestors(settled)
                applied.append(settled)
        return _merge(snapshots, [*reversed(applied), *commits], keep_conflicts=False)


def with_markers(snapshots: Repository, commits: Sequence[str]) -> Merge:
    """Return a merge of them all, with markers in text conflicts and one side standing in the others."""
    return _merge(snapshots, commits, keep_conflicts=True)


def new_markers(snapshots: Repository, merged: Merge, commit: str) -> list[str]:
    """The paths in `commit`, made from `with_markers`, that hold conflict markers which no input had."""

    def markers(item: Item | None) -> list[bytes]:
        content = snapshots.read(item.oid) if item and item.size <= MAX_TEXT_BYTES else b""
        # One search through a large file would hold the GIL, and so the event loop, for its whole length.
        return [found[0] for line in io.BytesIO(content) if (found := _MARKER.match(line))]

    marked = {conflict.path: conflict for conflict in merged.conflicts if conflict.has_markers}
    changes = snapshots.changed(merged.commit, commit)
    inputs = {
        path: [line for item in {conflict.base, *dict(conflict.sides).values()} for line in markers(item)]
        for path, conflict in marked.items()
    }
    # Known lines count under any path, since a document that shows markers may be moved.
    known = {_DIVIDER}.union(*inputs.values(), *(markers(c.old) for c in changes if c.path not in marked))
    files = TreeBuilder(snapshots.objects, snapshots.objects.commit(commit).root)

    def is_unsettled(path: str) -> bool:
        found = markers(files.get(path))
        # Elsewhere, a lone divider is more likely to underline a heading.
        leftover = path in marked and found.count(_DIVIDER) > inputs[path].count(_DIVIDER)
        return leftover or not known.issuperset(found)

    return sorted(filter(is_unsettled, {*marked, *(change.path for change in changes)}))


def _merge(snapshots: Repository, commits: Sequence[str], *, keep_conflicts: bool) -> Merge:
    with snapshots.objects.transaction():
        tips = snapshots.bases.graph.heads(commits)
        if len(tips) < 2:
            return Merge(tips[0] if tips else EMPTY_COMMIT, [], [], [])
        octopus = _Octopus(snapshots, tips[0])
        left_out = octopus.add_all_that_fit(tips[1:])
        if keep_conflicts:
            octopus.force(left_out)
            left_out = []
        conflicts = octopus.conflicts()
        involved = {commit for conflict in conflicts for commit, _ in conflict.sides}
        return Merge(octopus.commit(), conflicts, [tip for tip in tips if tip in involved], left_out)


class _Octopus:
    """An Octopus merges one commit after another, and writes a single tree at the end."""

    def __init__(self, snapshots: Repository, first: str) -> None:
        self._snapshots = snapshots
        self._objects = snapshots.objects
        self._parents = [first]
        self._held = snapshots.bases.graph.ancestors(first)
        self._draft = TreeBuilder(self._objects, self._objects.commit(first).root)
        self._deleted: set[Item] = set()
        self._disputes: dict[str, tuple[Dispute, TreeNode]] = {}
        self._touched: defaultdict[str, dict[str, Item | None]] = defaultdict(dict)

    def add_all_that_fit(self, commits: list[str]) -> list[str]:
        """Returns the others. One may fit at a later try, once a commit that settles its conflict is in."""
        while True:
            self._disputes.clear()
            left_out = [commit for commit in commits if not self._add(commit, keep_conflicts=False)]
            if left_out == commits:
                return left_out
            commits = left_out

    def force(self, commits: list[str]) -> None:
        self._disputes.clear()
        for commit in commits:
            self._add(commit, keep_conflicts=True)

    def _add(self, commit: str, *, keep_conflicts: bool) -> bool:
        base, theirs = self._snapshots.bases.base(self._held, commit), self._objects.commit(commit).root
        step = ThreeWay(self._objects, self._draft, base, theirs, f"snapshot {commit[:10]}", self._deleted)
        for change in step.changes:
            self._touched[change.path][commit] = change.new
            for folder in folders_of(change.path):
                self._touched[f"{folder}/"][commit] = None
        step.apply()
        for dispute in step.disputes:
            self._note(dispute, base)
        if step.disputes and not keep_conflicts:
            step.undo()
            return False
        self._parents.append(commit)
        self._held |= self._snapshots.bases.graph.ancestors(commit)
        return True

    def _note(self, dispute: Dispute, base: TreeNode) -> None:
        # A conflict that markers do not show must not hide behind one that they do.
        earlier = self._disputes.get(dispute.path)
        if earlier is None or (earlier[0].kind == TEXT and dispute.kind != TEXT):
            self._disputes[dispute.path] = dispute, base

    def commit(self) -> str:
        if len(self._parents) == 1:
            return self._parents[0]
        return self._objects.add_commit(self._draft.save(), self._parents, "Merge")

    def conflicts(self) -> list[Conflict]:
        first = self._parents[0]
        # What the first input changed depends on the base, which each later input chose.
        for base in {base for _, base in self._disputes.values()}:
            for change in compare(self._objects, base.oid, self._snapshots.tree_id(first)):
                self._touched[change.path] = {first: change.new} | self._touched[change.path]
                for folder in folders_of(change.path):
                    self._touched[f"{folder}/"][first] = None
        return [self._conflict(dispute) for _, (dispute, _) in sorted(self._disputes.items())]

    def _conflict(self, dispute: Dispute) -> Conflict:
        paths = [dispute.path, *dispute.other_paths]
        if dispute.kind == FILE_FOLDER:
            paths.append(f"{dispute.path}/")
        sides: dict[str, Item | None] = {}
        for path in paths:
            for commit, item in self._touched[path].items():
                sides[commit] = sides.get(commit) or item
        return Conflict(dispute.path, dispute.kind, dispute.kind == TEXT, dispute.base, list(sides.items()))
