"""Which snapshots descend from which."""

from collections.abc import Container, Iterable

from landlordd.store.snapshots.repository import Repository


def ancestry(
    snapshots: Repository, commits: Iterable[str], *, stop: Container[str] = (), generation: int = 0
) -> set[str]:
    """The commits and their ancestors, going no further than one in `stop` or as old as `generation`."""
    found = set(commits)
    waiting = list(found)
    while waiting:
        oid = waiting.pop()
        if oid not in stop and (commit := snapshots.objects.commit(oid)).generation > generation:
            waiting.extend(parent for parent in commit.parents if parent not in found)
            found.update(commit.parents)
    return found


def is_ancestor(snapshots: Repository, older: str, newer: str) -> bool:
    """A commit counts as its own ancestor."""
    return older in ancestry(snapshots, [newer], generation=snapshots.objects.commit(older).generation)


def heads(snapshots: Repository, commits: Iterable[str]) -> list[str]:
    """In their order, once each, those that are no ancestor of another."""
    known = {oid: snapshots.objects.commit(oid) for oid in commits}
    oldest = min((commit.generation for commit in known.values()), default=0)
    parents = (parent for commit in known.values() for parent in commit.parents)
    covered = ancestry(snapshots, parents, generation=oldest)
    return [oid for oid in known if oid not in covered]


def not_merged(snapshots: Repository, commits: list[str], into: str) -> set[str]:
    """Those of the commits that are neither `into` nor an ancestor of it."""
    oldest = min((snapshots.objects.commit(oid).generation for oid in commits), default=0)
    return set(commits) - ancestry(snapshots, [into], generation=oldest)


def edits_in(snapshots: Repository, commits: list[str]) -> set[str]:
    """Those of the commits and their ancestors that have exactly one parent."""
    return {oid for oid in ancestry(snapshots, commits) if len(snapshots.objects.commit(oid).parents) == 1}
