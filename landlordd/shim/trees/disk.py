"""Reads and writes files in a work dir that its tenant may have left in any state."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import zlib

from landlordd.shim.trees.ignore import OWN_FOLDER
from landlordd.shim.trees.wire import read_pieces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, Iterator

OLD_TIMES = (946684800, 946684800)
"""A source file has these times unless it has changed since `setup` ran, so that a build redoes only what changed."""
READABLE = stat.S_IRUSR | stat.S_IXUSR
_MAX_BASELINE_BYTES = 128 * 1024 * 1024


def git_mode(found: os.stat_result) -> int:
    """Returns 0 for what git cannot hold, such as a FIFO."""
    if stat.S_ISREG(found.st_mode):
        return 0o100755 if found.st_mode & stat.S_IXUSR else 0o100644
    return stat.S_IFLNK if stat.S_ISLNK(found.st_mode) else 0


def allow(path: str, found: os.stat_result, bits: int) -> None:
    """The tenant's files are ours too, so no mode can keep us out."""
    if found.st_mode & bits != bits:
        os.chmod(path, stat.S_IMODE(found.st_mode) | bits)


def unlock_top() -> None:
    """With mode 000, not even "." can be looked up in /workspace."""
    allow(os.getcwd(), os.stat(os.getcwd()), READABLE)


def list_folder(path: str, found: os.stat_result) -> list[os.DirEntry[str]]:
    allow(path, found, READABLE)
    return list(os.scandir(path))


def content(path: str, found: os.stat_result) -> Iterator[bytes]:
    """Yield a file's bytes, or a link's target."""
    if stat.S_ISLNK(found.st_mode):
        yield os.fsencode(os.readlink(path))
        return
    allow(path, found, stat.S_IRUSR)
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        yield from read_pieces(file, found.st_size)


def blob_id(path: str, found: os.stat_result) -> str:
    digest = hashlib.sha1(b"blob %d\0" % found.st_size)
    for piece in content(path, found):
        digest.update(piece)
    return digest.hexdigest()


def create(path: str, mode: int, pieces: Iterable[bytes], *, is_old: bool = False) -> os.stat_result:
    """Make a new file or link."""
    if stat.S_ISLNK(mode):
        os.symlink(b"".join(pieces), path)
        if is_old:
            os.utime(path, OLD_TIMES, follow_symlinks=False)
        return os.lstat(path)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(mode))
    try:
        write_all(descriptor, pieces)
        if is_old:
            os.utime(descriptor, OLD_TIMES)
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def write_all(descriptor: int, pieces: Iterable[bytes]) -> None:
    for piece in pieces:
        while piece:
            piece = piece[os.write(descriptor, piece) :]


def backdate_folders(folders: set[str], newer: Iterable[str]) -> None:
    """A build may depend on a folder too. Those that hold one of the `newer` paths stay new."""
    for folder in folders - folders_of(newer):
        os.utime(folder, OLD_TIMES)


def date_link_targets(newer: Iterable[str]) -> None:
    """Build tools follow links. So the source's files that one of the `newer` links leads to must be new as well."""
    top, seen = f"{os.getcwd()}/", set()
    waiting = list(filter(os.path.islink, newer))
    while waiting:
        path = os.path.realpath(waiting.pop())
        if path in seen or path == f"{top}.git" or not f"{path}/".startswith(top):
            continue
        seen.add(path)
        with contextlib.suppress(OSError):  # A link may lead nowhere.
            found = os.stat(path)
            if found.st_mtime == OLD_TIMES[1]:
                os.utime(path)
            if stat.S_ISDIR(found.st_mode):
                waiting += (entry.path for entry in os.scandir(path))


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def clear(folder: str) -> None:
    """Delete all that it holds. Folders move up before they are emptied, so that no depth is too great."""
    allow(folder, os.stat(folder), stat.S_IRWXU)
    waiting = [(entry.path, entry.is_dir(follow_symlinks=False)) for entry in os.scandir(folder)]
    while waiting:
        path, is_folder = waiting.pop()
        if not is_folder:
            os.unlink(path)
            continue
        os.chmod(path, stat.S_IRWXU)
        for entry in list(os.scandir(path)):
            if entry.is_dir(follow_symlinks=False):
                moved = f"{folder}/{os.urandom(8).hex()}"
                os.chmod(entry.path, stat.S_IRWXU)
                os.rename(entry.path, moved)
                waiting.append((moved, True))
            else:
                os.unlink(entry.path)
        os.rmdir(path)


def folders_of(paths: Iterable[str]) -> set[str]:
    folders = set()
    for path in {path.rpartition("/")[0] for path in paths}:
        while path and path not in folders:
            folders.add(path)
            path = path.rpartition("/")[0]
    return folders


def signature(found: os.stat_result) -> int:
    """Any write changes it, since no tenant can set a file's ctime."""
    return hash((found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns))


class Baseline:
    """A baseline is what the work dir was filled with. The copy on disk only saves time: the host can resend it."""

    def __init__(self, key: str, tracked: dict[str, str], made: list[str]) -> None:
        self.key = key
        self.tracked = tracked
        """This maps each path to what `describe` gives."""
        self.made = made
        """Setup made these paths."""
        self.signatures: dict[str, int] = {}
        """These are the signatures of the tracked files as they were written."""
        self.filled_at = 0
        """This is by the file system's coarse clock. A write in that same tick could leave a signature as it was."""

    @staticmethod
    def describe(mode: int, oid: str) -> str:
        return f"{mode:o} {oid}"

    def save(self, home: str) -> None:
        data = json.dumps(vars(self), separators=(",", ":")).encode()
        with open(f"{home}/{OWN_FOLDER}", "wb") as file:
            file.write(b"%08x%b" % (zlib.crc32(data), data))

    @classmethod
    def load(cls, home: str, key: str) -> Baseline | None:
        path = f"{home}/{OWN_FOLDER}"
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
            found = os.lstat(path)
            data = b"".join(content(path, found)) if found.st_size <= _MAX_BASELINE_BYTES else b""
            if int(data[:8], 16) == zlib.crc32(data[8:]):
                baseline = cls("", {}, [])
                vars(baseline).update(json.loads(data[8:]))
                return baseline if baseline.key == key else None
        return None
