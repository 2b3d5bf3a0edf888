"""Finds which deleted files live on under a new name."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from posixpath import basename

from landlordd.spec.paths import LINK
from landlordd.store.snapshots.objects import Objects
from landlordd.store.snapshots.trees import Change, Item

MIN_LIKENESS = 0.5
MAX_PAIRS = 250_000
MAX_COMPARED_BYTES = 32 * 2**20

Pairs = Iterator[tuple[Item, Item]]


def find_renames(objects: Objects, changes: Iterable[Change]) -> dict[str, Item]:
    """The new file for each old path. One that is missed becomes a conflict, so no edit is lost."""
    # Empty files are all alike, which says nothing of where one came from.
    changes = [change for change in changes if all(item.size for item in (change.old, change.new) if item)]
    gone = {change.path: change.old for change in changes if change.old and not change.new}
    come = {change.path: change.new for change in changes if change.new and not change.old}
    renames: dict[str, Item] = {}

    def take(pairs: Pairs) -> None:
        for old, new in pairs:
            if old.path in gone and new.path in come:
                del gone[old.path], come[new.path]
                renames[old.path] = new

    take(_equal([*gone.values()], [*come.values()], lambda item: (item.oid, basename(item.path))))
    take(_equal([*gone.values()], [*come.values()], lambda item: item.oid))
    take(_alike(objects, [*gone.values()], [*come.values()]))
    return renames


def _equal(olds: list[Item], news: list[Item], key: Callable[[Item], Hashable]) -> Pairs:
    waiting: defaultdict[Hashable, list[Item]] = defaultdict(list)
    for new in reversed(news):
        waiting[key(new)].append(new)
    return ((old, waiting[key(old)].pop()) for old in olds if waiting[key(old)])


def _alike(objects: Objects, olds: list[Item], news: list[Item]) -> Pairs:
    """Pairs that share most of their lines, the most alike first."""
    pairs: Pairs = itertools.product(olds, news)
    if len(olds) * len(news) > MAX_PAIRS:
        pairs = _equal(olds, news, lambda item: basename(item.path))
    lines: dict[str, frozenset[int]] = {}
    budget = MAX_COMPARED_BYTES
    scored = []
    for old, new in pairs:
        if LINK in (old.mode, new.mode):
            continue
        for item in (old, new):
            if item.oid not in lines and item.size <= budget:
                budget -= item.size
                lines[item.oid] = frozenset(map(hash, objects.blob(item.oid).splitlines()))
        if (before := lines.get(old.oid)) and (after := lines.get(new.oid)):
            likeness = len(before & after) / max(len(before), len(after))
            if likeness >= MIN_LIKENESS:
                scored.append((-likeness, basename(old.path) != basename(new.path), old, new))
    return ((old, new) for _, _, old, new in sorted(scored))
