"""Merges two edits of one text by git's rule: changes that overlap or touch conflict, unless they are the same."""

import io
from collections.abc import Iterator

from landlordd.store.snapshots.histogram import Lines, histogram_diff
from landlordd.store.snapshots.lines import Hunk, conflict_markers


def merge_text(base: bytes, ours: bytes, theirs: bytes, label: str) -> tuple[bytes, bool]:
    """Return the merged text, and whether it is free of conflicts. `label` names their side in the markers."""
    known: dict[bytes, bytes] = {}  # Equal lines share one object, which saves memory and compares at once.
    old, *sides = ([known.setdefault(line, line) for line in io.BytesIO(text)] for text in (base, ours, theirs))
    merged, clean, done = io.BytesIO(), True, 0
    for region, changes in _regions([histogram_diff(old, side) for side in sides]):
        first, *others = (_version(sides[side], hunks, region) for side, hunks in sorted(changes.items()))
        merged.writelines(old[done : region.start])
        if others and others[0] != first:
            first, clean = conflict_markers(first, others[0], label), False
        merged.write(first)
        done = region.stop
    merged.writelines(old[done:])
    return merged.getvalue(), clean


def _regions(diffs: list[list[Hunk]]) -> Iterator[tuple[range, dict[int, list[Hunk]]]]:
    """Yield each run of the base's lines that touching hunks cover, with those hunks by the number of their side."""
    hunks = [(side, hunk) for side, diff in enumerate(diffs) for hunk in diff]
    region = range(0)
    changes: dict[int, list[Hunk]] = {}
    for side, hunk in sorted(hunks, key=lambda pair: pair[1].old.start):
        if changes and hunk.old.start > region.stop:
            yield region, changes
            changes = {}
        region = range(region.start, max(region.stop, hunk.old.stop)) if changes else hunk.old
        changes.setdefault(side, []).append(hunk)
    if changes:
        yield region, changes


def _version(lines: Lines, hunks: list[Hunk], region: range) -> bytes:
    """Return what one side has in place of a region of the base."""
    first, last = hunks[0], hunks[-1]
    before, after = first.old.start - region.start, region.stop - last.old.stop
    return b"".join(lines[first.new.start - before : last.new.stop + after])
