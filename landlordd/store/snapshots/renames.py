"""Finds which deleted files live on under a new name, by git's measure of similarity.

Where git would choose between candidates by their order, or the search would cost too much, the answer is that the
new name is unclear. That becomes a conflict, so an edit never lands in a file that git would not put it in.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from posixpath import basename
from typing import TypeVar

from landlordd.spec.paths import LINK
from landlordd.store.snapshots.objects import Objects
from landlordd.store.snapshots.threads import stop_if_cancelled
from landlordd.store.snapshots.trees import Change, Item

K = TypeVar("K")

MIN_SIMILARITY = 0.5
SAME_NAME_SIMILARITY = 0.75
"""From here on, git takes a file of the same name without looking for a more similar one."""
MAX_PAIRS = 1_000_000
MAX_FILE_BYTES = 4 * 2**20
MAX_COMPARED_BYTES = 32 * 2**20
_SPAN = re.compile(rb"[^\n]{0,63}\n|[^\n]{1,64}")


class UnclearRename(Exception):
    """This exception says that a file may have been renamed, but that its new name is not certain."""


class Renames:
    """A Renames object tells what became of the files that one side of a merge deleted."""

    def __init__(self, objects: Objects, changes: Iterable[Change]) -> None:
        self._objects = objects
        self._exact: dict[Item, Item] = {}
        self._unclear: set[Item] = set()
        self._olds: list[Item] = []
        self._news: list[Item] = []
        self._spans: dict[str, dict[int, int]] = {}
        self._pairs_left, self._bytes_left = MAX_PAIRS, MAX_COMPARED_BYTES
        changes = list(changes)
        # Empty files are all alike, which says nothing of where one came from.
        gone = _grouped((old for _, old, new in changes if old and old.size and not new), _content)
        come = _grouped((new for _, old, new in changes if new and new.size and not old), _content)
        for content in gone | come:
            self._pair_equal(gone[content], come[content])
        self._old_names, self._new_names = _grouped(self._olds, _name), _grouped(self._news, _name)

    def _pair_equal(self, olds: list[Item], news: list[Item]) -> None:
        """Pair files of the same content, and keep those that may be left over for the search by similarity."""
        named = _grouped(olds, _name)
        if len(olds) == len(news) == 1:
            self._exact[olds[0]] = news[0]
        elif all(len(named[name]) == count == 1 for name, count in Counter(map(_name, news)).items()):
            self._exact |= {named[_name(new)][0]: new for new in news}
            self._olds += (old for old in olds if old not in self._exact)
        else:
            self._unclear.update(olds + news if olds else ())
            self._olds += olds if len(olds) > len(news) else ()
            self._news += news if len(news) > len(olds) else ()

    def new_file(self, old: Item) -> Item | None:
        """Return the file that `old` became, or None if it was simply deleted. Raises UnclearRename."""
        if old in self._exact or not old.size:
            return self._exact.get(old)
        if old in self._unclear:
            raise UnclearRename
        same_name = self._new_names[_name(old)]
        namesakes = [new for score, new in self._like(old, same_name) if score >= SAME_NAME_SIMILARITY]
        if namesakes and len(self._old_names[_name(old)]) == len(same_name) == 1:
            new = namesakes[0]
        elif candidates := self._like(old, self._news):
            new = _best(candidates)
            rivals = self._like(new, self._olds)
            namesakes += (each for score, each in rivals if score >= SAME_NAME_SIMILARITY and _name(each) == _name(new))
            if _best(rivals) != old or (namesakes and _name(old) != _name(new)):
                raise UnclearRename
        else:
            return None
        if new in self._unclear:
            raise UnclearRename
        return new

    def may_have_moved(self, old: Item) -> bool:
        try:
            return self.new_file(old) is not None
        except UnclearRename:
            return True

    def _like(self, item: Item, others: list[Item]) -> list[tuple[float, Item]]:
        stop_if_cancelled()
        self._pairs_left -= len(others)
        if self._pairs_left < 0:
            raise UnclearRename
        return [(score, other) for other in others if (score := self._similarity(item, other)) >= MIN_SIMILARITY]

    def _similarity(self, one: Item, other: Item) -> float:
        """Return the share of the larger file's bytes that lie in lines which both files have."""
        smaller, larger = sorted((one.size, other.size))
        if LINK in (one.mode, other.mode) or smaller < larger * MIN_SIMILARITY:
            return 0
        ours, theirs = self._spans_of(one), self._spans_of(other)
        return sum(min(ours[span], theirs[span]) for span in ours.keys() & theirs.keys()) / larger

    def _spans_of(self, item: Item) -> dict[int, int]:
        """Return how many bytes each distinct line takes up in all. Git cuts long lines into spans of 64 bytes."""
        if item.oid not in self._spans:
            if item.size > min(self._bytes_left, MAX_FILE_BYTES):
                raise UnclearRename
            self._bytes_left -= item.size
            content = self._objects.blob(item.oid)
            if b"\0" not in content[:8000]:
                content = content.replace(b"\r\n", b"\n")
            counts = Counter(found[0] for found in _SPAN.finditer(content))
            self._spans[item.oid] = {hash(span): len(span) * count for span, count in counts.items()}
        return self._spans[item.oid]


def _best(scored: list[tuple[float, Item]]) -> Item:
    top = max(score for score, _ in scored)
    best, *tied = (item for score, item in scored if score == top)
    if tied:
        raise UnclearRename
    return best


def _grouped(items: Iterable[Item], key: Callable[[Item], K]) -> defaultdict[K, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _content(item: Item) -> tuple[str, bool]:
    return item.oid, item.mode == LINK


def _name(item: Item) -> str:
    return basename(item.path)
