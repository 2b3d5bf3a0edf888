"""`protect` and `only`: which changes a tenant may not make."""

import unicodedata
from collections.abc import Iterable, Sequence

from pathspec import GitIgnoreSpec

from landlordd.spec.text import scrub, some_of

_MAX_TRIED = 20


def trespass(paths: Iterable[str], protect: Iterable[Sequence[str]], only: Sequence[str]) -> str | None:
    """Why these changed paths cannot be accepted, if so."""
    names = [scrub(path) for path in paths]
    protected = dict.fromkeys(name for patterns in protect for name in matching(names, patterns))
    inside = set(matching(names, only) if only else names)
    outside = [name for name in names if name not in inside and name not in protected]
    faults = []
    if protected:
        faults.append(f"These protected files were added, changed or deleted: {some_of(protected, 20)}.")
    if outside:
        faults.append(f"You may touch only {some_of(only)}, and these are outside it: {some_of(outside, 20)}.")
    if faults:
        faults.append("Put them back as they were (`git status` and `git checkout -- PATH` help).")
    return " ".join(faults) or None


def unmatched(patterns: Iterable[str], paths: Iterable[str]) -> list[str]:
    """Those that name a place where there is nothing. A bare name may be meant to stop a file from being added."""
    placed = [pattern for pattern in dict.fromkeys(patterns) if "/" in pattern.rstrip("/") and pattern[0] != "!"]
    placed = [pattern for pattern in placed if not pattern.startswith("**/")][:_MAX_TRIED]
    names = [scrub(path) for path in paths] if placed else []
    return [pattern for pattern in placed if names and not matching(names, [pattern])]


def matching(names: list[str], patterns: Sequence[str]) -> list[str]:
    # RE2 takes linear time whatever the pattern. A newline in a name must not end what `**` matches.
    spec = GitIgnoreSpec.from_lines(map(_composed, patterns), backend="re2")
    return [name for name in names if spec.match_file(_composed(name).replace("\n", "\ufffd"))] if patterns else []


def _composed(text: str) -> str:
    """An accented letter has two spellings, and macOS takes them for one."""
    return unicodedata.normalize("NFC", text)
