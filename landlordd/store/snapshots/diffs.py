"""The difference between two snapshots, as a patch, in figures, and for people to read."""

import io
import re
import zlib
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import Literal

from landlordd.spec.paths import EXECUTABLE, FILE, LINK, encode_path
from landlordd.spec.result import Changes, FileChange
from landlordd.spec.text import redact, scrub
from landlordd.spec.views import FileDiff, Review
from landlordd.store.snapshots.lines import MAX_TEXT_BYTES, count_lines, hunks, is_text
from landlordd.store.snapshots.repository import Change, Item, Repository
from landlordd.store.snapshots.testfiles import touches_tests

MAX_LISTED = 200
# Matching lines up can take quadratic time. Past these sizes they are only counted, so a move goes unseen.
_EXACT_FILE_BYTES = 2**20
_EXACT_TOTAL_BYTES = 32 * 2**20
_KINDS_OF_LINE = 2**17
MAX_REVIEWED = 500
_MODES = {FILE: "plain file", EXECUTABLE: "executable", LINK: "link"}
_LARGEST_FILE = 2**20
_CHARS_PER_FILE = 200_000
_CHARS_IN_ALL = 3_000_000
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')


def patch(snapshots: Repository, old: str, new: str) -> Iterator[bytes]:
    """Yield what `git apply` takes, one file at a time."""
    for path, before, after in snapshots.changed(old, new):
        if before and after and (before.mode == LINK) != (after.mode == LINK):
            yield _file_patch(snapshots, Change(path, before, None))
            before = None
        yield _file_patch(snapshots, Change(path, before, after))


def summarize(snapshots: Repository, old: str, new: str, *, list_all: bool = False) -> Changes:
    summary = Changes()
    budget = _EXACT_TOTAL_BYTES
    for change in snapshots.changed(old, new):
        size = max(item.size for item in (change.old, change.new) if item)
        exact = bool(change.old and change.new) and size <= min(budget, _EXACT_FILE_BYTES)
        budget -= size if exact else 0
        counts = _count(snapshots, change, exact) if size <= MAX_TEXT_BYTES else None
        insertions, deletions = counts or (0, 0)
        summary.files += 1
        summary.insertions += insertions
        summary.deletions += deletions
        path = scrub(change.path)
        if list_all or len(summary.listed) < MAX_LISTED:
            summary.listed.append(
                FileChange(
                    path=path,
                    kind=_kind(change),
                    insertions=insertions,
                    deletions=deletions,
                    binary=not counts,
                )
            )
        if touches_tests(snapshots, change):
            summary.tests_touched.append(path)
    return summary


def review_of(
    snapshots: Repository, old: str, new: str, secrets: Sequence[str] = (), only: Container[str] | None = None
) -> Review:
    """Return a diff of bounded size for people to read.

    `secrets` are hidden before any cut, so no half of one is left.
    """
    changes = [change for change in snapshots.changed(old, new) if only is None or scrub(change.path) in only]
    files, room = [], _CHARS_IN_ALL
    for change in changes[:MAX_REVIEWED]:
        files.append(_reviewed_file(snapshots, change, min(room, _CHARS_PER_FILE), secrets))
        room -= len(files[-1].hunks)
    return Review(files=files, more=len(changes) - len(files))


def _reviewed_file(snapshots: Repository, change: Change, room: int, secrets: Sequence[str]) -> FileDiff:
    path, old, new = change
    file = FileDiff(path=scrub(path), kind=_kind(change))
    if new and (new.mode == LINK or new.mode != (old.mode if old else FILE)):
        file.mode = _MODES[new.mode]
    if any(item and item.size > _LARGEST_FILE for item in (old, new)):
        file.cut = True
        return file
    before, after = (snapshots.read(item.oid) if item else b"" for item in (old, new))
    if not (is_text(before) and is_text(after)):
        file.binary = True
        return file
    text = hunks(before, after, binary=False).decode(errors="replace")
    file.insertions, file.deletions = text.count("\n+"), text.count("\n-")
    text = redact(text, secrets)
    file.cut = len(text) > room
    file.hunks = text[: text.rfind("\n", 0, room) + 1] if file.cut else text
    return file


def _kind(change: Change) -> Literal["added", "changed", "deleted"]:
    return "added" if not change.old else "changed" if change.new else "deleted"


def _content(snapshots: Repository, item: Item | None) -> bytes:
    return snapshots.read(item.oid) if item else b""


def _count(snapshots: Repository, change: Change, exact: bool) -> tuple[int, int] | None:
    """Insertions and deletions, or None for a binary file."""
    old, new = _content(snapshots, change.old), _content(snapshots, change.new)
    if not (is_text(old) and is_text(new)):
        return None
    if not (old and new):
        return _length(new), _length(old)
    if exact:
        return count_lines(old, new)
    before, after = _census(old), _census(new)
    return (after - before).total(), (before - after).total()


def _census(text: bytes) -> Counter[int]:
    """Lines by a short hash, which bounds the memory. Where very many differ, some cancel out."""
    return Counter(zlib.crc32(line) % _KINDS_OF_LINE for line in io.BytesIO(text))


def _length(text: bytes) -> int:
    return text.count(b"\n") + (text[-1:] not in b"\n")


def _file_patch(snapshots: Repository, change: Change) -> bytes:
    path, old, new = change
    a, b = _quote(f"a/{path}"), _quote(f"b/{path}")
    lines = [f"diff --git {a} {b}", *_mode_lines(old, new)]
    body = b""
    if not (old and new and old.oid == new.oid):
        mode = f" {old.mode:o}" if old and new and old.mode == new.mode else ""
        lines.append(f"index {old.oid if old else '0' * 40}..{new.oid if new else '0' * 40}{mode}")
        before, after = _content(snapshots, old), _content(snapshots, new)
        binary = not (is_text(before) and is_text(after))
        body = hunks(before, after, binary=binary)
        if body and not binary:
            end = "\t" if " " in path else ""
            lines += [f"--- {a + end if old else '/dev/null'}", f"+++ {b + end if new else '/dev/null'}"]
    return "".join(f"{line}\n" for line in lines).encode() + body


def _mode_lines(old: Item | None, new: Item | None) -> list[str]:
    if old and new:
        return [f"old mode {old.mode:o}", f"new mode {new.mode:o}"] if old.mode != new.mode else []
    return [f"{word} file mode {item.mode:o}" for word, item in (("deleted", old), ("new", new)) if item]


def _quote(path: str) -> str:
    escaped, count = _NEEDS_ESCAPE.subn(lambda found: b"\\%03o" % found[0][0], encode_path(path))
    return f'"{escaped.decode()}"' if count else path
