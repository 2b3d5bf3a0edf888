"""Looks for exact texts in changed files, in flat memory."""

from collections.abc import Sequence

from landlordd.store.snapshots.repository import Repository


def find_texts(snapshots: Repository, old: str, new: str, texts: Sequence[str]) -> dict[str, set[str]]:
    """Return each path that `new` adds or changes, with those of the texts that its name or content holds, if any."""
    wanted = {text.encode(): text for text in texts}
    overlap = max(map(len, wanted))
    found = {}
    for item in filter(None, (change.new for change in snapshots.changed(old, new))):
        held, window = {text for text in texts if text in item.path}, b""
        for piece in snapshots.objects.pieces(item.oid, item.size):
            window = window[-overlap:] + piece
            held.update(text for encoded, text in wanted.items() if encoded in window)
        if held:
            found[item.path] = held
    return found
