"""Compares and merges the contents of single files with libgit2.

It is handed bytes and never a repository on disk, so no configuration, attribute or driver has a say.
"""

import re
import tempfile

import pygit2
from pygit2.enums import DiffOption, FileMode, ObjectType

MAX_TEXT_BYTES = 16 * 2**20
_BODY = re.compile(rb"^(?:@@ |GIT binary patch$)", re.MULTILINE)


def is_text(content: bytes) -> bool:
    return len(content) <= MAX_TEXT_BYTES and b"\0" not in content


def hunks(old: bytes, new: bytes, *, binary: bool) -> bytes:
    """What follows a file's header in a patch."""
    flag = DiffOption.FORCE_BINARY | DiffOption.SHOW_BINARY if binary else DiffOption.FORCE_TEXT
    patch = pygit2.Patch.create_from(old, new, flag=flag).data
    body = _BODY.search(patch)
    return patch[body.start() :] if body else b""


def count_lines(old: bytes, new: bytes) -> tuple[int, int]:
    """Insertions and deletions."""
    return pygit2.Patch.create_from(old, new, flag=DiffOption.FORCE_TEXT, context_lines=0).line_stats[1:]


def merge_text(base: bytes, ours: bytes, theirs: bytes, label: str) -> tuple[bytes, bool]:
    """The merged text, and whether it is free of conflicts. `label` names their side in the markers."""
    earlier = f"before {label}"
    with tempfile.TemporaryDirectory(prefix="landlord-merge-") as scratch:
        odb = pygit2.Odb()
        odb.add_backend(pygit2.OdbBackendLoose(scratch, 1, False), 1)
        repository = pygit2.Repository()
        repository.set_odb(odb)
        # pygit2 decodes the result as UTF-8. By way of Latin-1, any bytes come back as they went in.
        sides = [
            pygit2.IndexEntry(name, odb.write(ObjectType.BLOB, text.decode("latin-1").encode()), FileMode.BLOB)
            for name, text in ((earlier, base), (earlier, ours), (label, theirs))
        ]
        merged = repository.merge_file_from_index(sides[0], sides[1], sides[2])
    return merged.contents.encode("latin-1"), merged.automergeable
