"""Lines up two texts by the histogram diff, which git merges with and libgit2 does not offer.

Where lines repeat, there are many ways to line texts up, and the choice decides whether two edits conflict and where
each lands. So every tie here is broken as git breaks it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from landlordd.store.snapshots.lines import Hunk, myers_diff
from landlordd.store.snapshots.threads import stop_if_cancelled

_MAX_REPEATS = 64
"""Git uses Myers' diff for a stretch in which every common line is more frequent than this."""
_STEPS_PER_FILE = 3_000_000
_STEPS_PER_LINE = 20

Lines = Sequence[bytes]


class _Match(NamedTuple):
    """A Match is a run of lines that both texts have."""

    old_start: int
    new_start: int
    length: int


class _TooCostly(Exception):
    """This exception says that lining the texts up would take time out of proportion to their length."""


def histogram_diff(old: Lines, new: Lines) -> list[Hunk]:
    """Return what changed, in order.

    If that is too costly to find, everything did, which conflicts with any other edit.
    """
    try:
        matches = sorted(_Matcher(old, new).matches())
    except _TooCostly:
        return [Hunk(range(len(old)), range(len(new)))]
    hunks = list(_between(matches, Hunk(range(len(old)), range(len(new)))))
    removed = _slide(old, [hunk.old for hunk in hunks if hunk.old], _by_place([hunk.new for hunk in hunks]))
    added = _slide(new, [hunk.new for hunk in hunks if hunk.new], removed)
    hunks, lost, gained = [], 0, 0
    for place in sorted(removed | added):
        old_start, new_start = place + lost, place + gained
        lost, gained = lost + removed.get(place, 0), gained + added.get(place, 0)
        hunks.append(Hunk(range(old_start, place + lost), range(new_start, place + gained)))
    return hunks


class _Matcher:
    """A Matcher finds the run around the rarest common line, then does the same before and after that run."""

    def __init__(self, old: Lines, new: Lines) -> None:
        self._old, self._new = old, new
        self._steps_left = _STEPS_PER_FILE + _STEPS_PER_LINE * (len(old) + len(new))

    def matches(self) -> Iterator[_Match]:
        waiting = [Hunk(range(len(self._old)), range(len(self._new)))]
        while waiting:
            stretch = waiting.pop()
            if not (stretch.old and stretch.new):
                continue
            self._spend(len(stretch.old) + len(stretch.new))
            places: dict[bytes, list[int]] = {}
            for number in stretch.old:
                places.setdefault(self._old[number], []).append(number)
            if (plain := self._plain_matches(stretch, places)) is not None:
                yield from plain
            elif best := self._best_match(stretch, places):
                yield best
                waiting += _between([best], stretch)
            else:
                yield from self._myers_matches(stretch)

    def _spend(self, steps: int) -> None:
        stop_if_cancelled()
        self._steps_left -= steps
        if self._steps_left < 0:
            raise _TooCostly

    def _plain_matches(self, stretch: Hunk, places: dict[bytes, list[int]]) -> list[_Match] | None:
        """All matches in one pass, if no common line repeats or has moved, so that there is nothing to choose."""
        starts: list[tuple[int, int]] = []
        lengths: list[int] = []
        last_old = last_new = -2
        for number in stretch.new:
            if found := places.get(self._new[number]):
                if len(found) > 1 or found[0] <= last_old:
                    return None
                if found[0] == last_old + 1 and number == last_new + 1:
                    lengths[-1] += 1
                else:
                    starts.append((found[0], number))
                    lengths.append(1)
                last_old, last_new = found[0], number
        return [_Match(*start, length) for start, length in zip(starts, lengths, strict=True)]

    def _best_match(self, stretch: Hunk, places: dict[bytes, list[int]]) -> _Match | None:
        """A run wins over the best so far if it is longer or has a rarer line. None if all lines are too frequent."""
        best, fewest = _Match(0, 0, 1), _MAX_REPEATS + 1
        resume = 0
        for number in stretch.new:
            if number < resume or len(found := places.get(self._new[number], ())) > fewest:
                continue
            covered = 0
            for place in found:
                if place < covered:
                    continue
                match = self._extend(place, number, stretch)
                covered, resume = match.old_start + match.length, max(resume, match.new_start + match.length)
                repeats = min(len(places[line]) for line in self._old[match.old_start : covered])
                if match.length > best.length or repeats < fewest:
                    best, fewest = match, repeats
        return best if fewest <= _MAX_REPEATS else None

    def _extend(self, old_at: int, new_at: int, stretch: Hunk) -> _Match:
        old, new, shift = self._old, self._new, new_at - old_at
        first, last = max(stretch.old.start, stretch.new.start - shift), min(stretch.old.stop, stretch.new.stop - shift)
        start, stop = old_at, old_at + 1
        while start > first and old[start - 1] == new[start - 1 + shift]:
            start -= 1
        while stop < last and old[stop] == new[stop + shift]:
            stop += 1
        self._spend(stop - start)
        return _Match(start, start + shift, stop - start)

    def _myers_matches(self, stretch: Hunk) -> Iterator[_Match]:
        old_start, new_start = stretch.old.start, stretch.new.start
        old, new = self._old[old_start : stretch.old.stop], self._new[new_start : stretch.new.stop]
        old_at = new_at = 0
        for hunk in myers_diff(b"".join(old), b"".join(new)):
            if hunk.old.start > old_at:
                yield _Match(old_start + old_at, new_start + new_at, hunk.old.start - old_at)
            old_at, new_at = hunk.old.stop, hunk.new.stop
        if old_at < len(old):
            yield _Match(old_start + old_at, new_start + new_at, len(old) - old_at)


def _between(matches: list[_Match], stretch: Hunk) -> Iterator[Hunk]:
    """The parts of a stretch that the matches leave."""
    old_at, new_at = stretch.old.start, stretch.new.start
    for old_start, new_start, length in [*matches, _Match(stretch.old.stop, stretch.new.stop, 0)]:
        if old_at < old_start or new_at < new_start:
            yield Hunk(range(old_at, old_start), range(new_at, new_start))
        old_at, new_at = old_start + length, new_start + length


def _by_place(runs: list[range]) -> dict[int, int]:
    """Return the length of each run of changed lines, by its place: the number of unchanged lines before it."""
    lengths, changed = {}, 0
    for run in filter(None, runs):
        lengths[run.start - changed] = len(run)
        changed += len(run)
    return lengths


def _slide(lines: Lines, runs: list[range], opposite: dict[int, int]) -> dict[int, int]:
    """Move runs of changed lines through equal lines, and return them as `_by_place` does.

    Runs that meet are joined. Each ends at the last place where it faces a run of the other text, else at the last.
    """
    waiting, changed = runs[::-1], 0
    done: list[range] = []
    while waiting:
        run = waiting.pop()
        start, stop, length = run.start, run.stop, 0
        while length != stop - start:
            length = stop - start
            while start and lines[start - 1] == lines[stop - 1]:
                start, stop = start - 1, stop - 1
                if done and done[-1].stop == start:
                    changed -= len(done[-1])
                    start = done.pop().start
            facing = start if start - changed in opposite else None
            while stop < len(lines) and lines[start] == lines[stop]:
                start, stop = start + 1, stop + 1
                if waiting and waiting[-1].start == stop:
                    stop = waiting.pop().stop
                if start - changed in opposite:
                    facing = start
        start = start if facing is None else facing
        done.append(range(start, start + length))
        changed += length
    return _by_place(done)
