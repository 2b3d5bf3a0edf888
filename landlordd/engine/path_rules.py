"""`protect`, `protect_existing` and `only`: which changes a tenant may not make."""

from collections.abc import Iterable, Sequence

from landlordd.agent.prompts.claims import forbidden_changes
from landlordd.spec.patterns import matcher
from landlordd.spec.text import scrub

_MAX_TRIED = 20


def violation(
    paths: Iterable[str],
    protect: Iterable[Sequence[str]],
    only: Sequence[str],
    existing: Iterable[str] = (),
    protect_existing: Sequence[str] = (),
) -> str | None:
    """Say why these changed paths cannot be accepted, if so. `existing` are those of them that the job began with."""
    names = [scrub(path) for path in paths]
    protected = dict.fromkeys(name for patterns in protect for name in matching(names, patterns))
    protected |= dict.fromkeys(matching([scrub(path) for path in existing], protect_existing))
    inside = set(matching(names, only) if only else names)
    outside = [name for name in names if name not in inside and name not in protected]
    return forbidden_changes(protected, outside, only) if protected or outside else None


def unmatched(patterns: Iterable[str], paths: Iterable[str]) -> list[str]:
    """Return the patterns that name a place where there is nothing. A bare name may be meant for a new file."""
    placed = [pattern for pattern in dict.fromkeys(patterns) if "/" in pattern.rstrip("/") and pattern[0] != "!"]
    placed = [pattern for pattern in placed if not pattern.startswith("**/")][:_MAX_TRIED]
    names = [scrub(path) for path in paths] if placed else []
    return [pattern for pattern in placed if names and not matching(names, [pattern])]


def matching(names: list[str], patterns: Sequence[str]) -> list[str]:
    return list(filter(matcher(patterns), names)) if patterns else []
