"""Answers which snapshots descend from which. Nothing here recurses, since a history may be very deep."""

from collections.abc import Iterable, Iterator

from landlordd.store.snapshots.objects import Objects


def ancestry(objects: Objects, commits: Iterable[str]) -> set[str]:
    """The commits and their ancestors."""
    found = set(commits)
    waiting = list(found)
    while waiting:
        parents = objects.commit(waiting.pop()).parents
        waiting.extend(parent for parent in parents if parent not in found)
        found.update(parents)
    return found


class CommitGraph:
    """A CommitGraph numbers commits, parents first, so that a set of them is the bits of one integer.

    A merge then finds its common ancestors with one `&`, where a walk would cost the whole history each time.
    """

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._commits: list[str] = []
        self._numbers: dict[str, int] = {}
        self._ancestors: dict[str, int] = {}

    def ancestors(self, *commits: str) -> int:
        """Return the set of these commits and their ancestors."""
        found = 0
        for commit in commits:
            if commit not in self._numbers:
                self._add(commit)
            found |= self._ancestors[commit]
        return found

    def _add(self, commit: str) -> None:
        waiting = [commit]
        while waiting:
            parents = self._objects.commit(waiting[-1]).parents
            if unknown := [parent for parent in parents if parent not in self._numbers]:
                waiting += unknown
            elif (oid := waiting.pop()) not in self._numbers:
                self._ancestors[oid] = self.ancestors(*parents) | 1 << len(self._commits)
                self._numbers[oid] = len(self._commits)
                self._commits.append(oid)

    def bit(self, commit: str) -> int:
        """Return the set of this commit alone. It is empty if the commit is in no set that `ancestors` has returned."""
        return 1 << self._numbers[commit] if commit in self._numbers else 0

    def members(self, commits: int) -> Iterator[str]:
        """The commits of a set, parents first."""
        digits = f"{commits:b}"
        position = len(digits)
        while (position := digits.rfind("1", 0, position)) >= 0:
            yield self._commits[len(digits) - 1 - position]

    def newest(self, commits: int) -> tuple[str, ...]:
        """Return those of a set that are no ancestor of another in it, sorted by id."""
        found = []
        while commits:
            found.append(self._commits[commits.bit_length() - 1])
            commits &= ~self._ancestors[found[-1]]
        return tuple(sorted(found))

    def heads(self, commits: Iterable[str]) -> list[str]:
        """In their order, once each, those that are no ancestor of another."""
        unique = list(dict.fromkeys(commits))
        newest = set(self.newest(self.ancestors(*unique)))
        return [commit for commit in unique if commit in newest]
