"""A diff for people to read: by file, as text, and of bounded size."""

from collections.abc import Sequence

from landlordd.spec.paths import EXECUTABLE, FILE, LINK
from landlordd.spec.text import redact, scrub
from landlordd.spec.views import FileDiff, Review
from landlordd.store.snapshots.lines import hunks, is_text
from landlordd.store.snapshots.repository import Change, Repository

MAX_FILES = 500
_MODES = {FILE: "plain file", EXECUTABLE: "executable", LINK: "link"}
_LARGEST_FILE = 2**20
_CHARS_PER_FILE = 200_000
_CHARS_IN_ALL = 3_000_000


def review_of(snapshots: Repository, old: str, new: str, secrets: Sequence[str] = ()) -> Review:
    """Blocks. `secrets` are hidden before anything is cut, so that no half of one is left."""
    changes = snapshots.changed(old, new)
    files, room = [], _CHARS_IN_ALL
    for change in changes[:MAX_FILES]:
        files.append(_file(snapshots, change, min(room, _CHARS_PER_FILE), secrets))
        room -= len(files[-1].hunks)
    return Review(files=files, more=len(changes) - len(files))


def _file(snapshots: Repository, change: Change, room: int, secrets: Sequence[str]) -> FileDiff:
    path, old, new = change
    file = FileDiff(path=scrub(path), kind="added" if not old else "changed" if new else "deleted")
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
