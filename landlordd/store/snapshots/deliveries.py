"""Snapshots on their way to a client, in the format of `spec.filestream` and in flat memory."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from landlordd.spec.filestream import DELETED, END_MARK, file_start, heading
from landlordd.spec.origin import ChangesHeading
from landlordd.store.snapshots.repository import Item, Repository


def files(snapshots: Repository, commit: str) -> Iterator[bytes]:
    yield heading({})
    yield from _tree(snapshots, snapshots.entries(commit))


def changes(snapshots: Repository, about: ChangesHeading, source: str, *commits: str) -> Iterator[bytes]:
    """Yield all of `source`, then how each of the commits differs from the one before it."""
    yield heading(about.model_dump() | {"origin": snapshots.meta.get("origin")})
    yield from _tree(snapshots, snapshots.entries(source))
    for old, new in pairwise([source, *commits]):
        changed = snapshots.changed(old, new)
        yield from (file_start(change.path, DELETED, 0) for change in changed if not change.new)
        yield from _tree(snapshots, (change.new for change in changed if change.new))


def _tree(snapshots: Repository, items: Iterable[Item]) -> Iterator[bytes]:
    for item in items:
        yield file_start(item.path, item.mode, item.size)
        yield from snapshots.objects.pieces(item.oid, item.size)
    yield END_MARK
