"""The one rule for the paths of a source or a snapshot, and the limits on its size.

A path is relative, uses "/", and holds bytes that are not UTF-8 as surrogate escapes.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterator

from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.text import defuse

FILE = 0o100644
EXECUTABLE = 0o100755
LINK = 0o120000
MODES = (FILE, EXECUTABLE, LINK)

MAX_FILES = 200_000
MAX_FOLDERS = 100_000
MAX_BYTES = 2 * 2**30
MAX_FILE_BYTES = 256 * 2**20
MAX_DEPTH = 100
MAX_PATH_BYTES = 2048
MAX_NAME_BYTES = 255
MAX_LINK_BYTES = 4095

# HFS+ skips these characters when it compares names.
_IGNORABLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
# NTFS also splits at a backslash, drops final dots and spaces, and knows short names and streams.
_DOT_GIT = re.compile(r"(?:\A|[/\\])(?:\.git|git~1)[. ]*(?:\Z|[/\\:])", re.IGNORECASE | re.ASCII)


def encode_path(path: str) -> bytes:
    return path.encode("utf-8", "surrogateescape")


def decode_path(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def show_path(path: str, limit: int = 200) -> str:
    """Write a path for a message, as one short line that no terminal acts on."""
    short = path if len(path) <= limit else f"{path[: limit // 2]}…{path[-limit // 2 :]}"
    return defuse(short.replace("\n", "\\n"))


def show_size(size: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{size} bytes"


def folders_of(path: str) -> Iterator[str]:
    """Yield the folders that hold `path`, innermost first."""
    while path := path.rpartition("/")[0]:
        yield path


def check_path(path: str) -> None:
    """Raises BadInput for a path that could lead out of its folder or into .git, and TooLarge."""
    if not _is_file_name(path):
        raise BadInput(f'the path "{show_path(path)}" holds a character that no file name can hold')
    raw = encode_path(path)
    names = raw.split(b"/")
    if not {b"", b".", b".."}.isdisjoint(names):
        raise BadInput(f'the path "{show_path(path)}" is absolute, or has an empty, "." or ".." part')
    if _DOT_GIT.search(_IGNORABLE.sub("", path)):
        raise BadInput(f'the path "{show_path(path)}" has a name that some file systems take for .git')
    if len(names) > MAX_DEPTH:
        raise TooLarge(f'the path "{show_path(path)}" is nested more than {MAX_DEPTH} deep')
    if len(raw) > MAX_PATH_BYTES or max(map(len, names)) > MAX_NAME_BYTES:
        raise TooLarge(
            f'the path "{show_path(path)}" is too long: the limits are {MAX_PATH_BYTES:,} bytes, '
            f"and {MAX_NAME_BYTES} for each name"
        )


def _is_file_name(path: str) -> bool:
    # Escapes that spell valid UTF-8 would give one file a second name, which no check has seen.
    try:
        return "\0" not in path and decode_path(encode_path(path)) == path
    except UnicodeEncodeError:
        return False


def check_content(path: str, mode: int, content: bytes) -> None:
    """Raises BadInput unless a file system can hold this."""
    if mode not in MODES:
        raise BadInput(f'"{show_path(path)}" is neither a file nor a link (mode {mode:o})')
    if mode == LINK and (not 0 < len(content) <= MAX_LINK_BYTES or b"\0" in content):
        raise BadInput(f'the link "{show_path(path)}" has no valid target')


class Tally:
    """A tally counts files and bytes, and remembers the largest files and the fullest folders."""

    def __init__(self, files: int = 0, size: int = 0) -> None:
        self.files = files
        self.size = size
        self._largest: list[tuple[int, str]] = []
        self._files_by_folder: Counter[str] = Counter()

    def add(self, path: str, size: int) -> None:
        self.files += 1
        self.size += size
        self._files_by_folder[path.partition("/")[0] + "/" if "/" in path else "./"] += 1
        push = heapq.heappush if len(self._largest) < 5 else heapq.heappushpop
        push(self._largest, (size, path))

    def largest(self) -> str:
        ranked = sorted(self._largest, reverse=True)
        worth_naming = [(size, path) for size, path in ranked if size >= min(ranked[0][0] / 100, 2**20)]
        return ", ".join(f"{show_path(path)} ({show_size(size)})" for size, path in worth_naming)

    def check(self) -> None:
        """Raises TooLarge, naming the largest paths so far."""
        if self.files > MAX_FILES:
            folders = ", ".join(
                f"{show_path(name)} ({count:,})" for name, count in self._files_by_folder.most_common(5)
            )
            raise TooLarge(f"there are more than {MAX_FILES:,} files; most are in {folders}")
        if self._largest and max(self._largest)[0] > MAX_FILE_BYTES:
            raise TooLarge(f"a file is larger than {show_size(MAX_FILE_BYTES)}; the largest: {self.largest()}")
        if self.size > MAX_BYTES:
            raise TooLarge(f"the files hold more than {show_size(MAX_BYTES)}; the largest: {self.largest()}")


class Listing:
    """A listing applies the whole path rule to the files of one tree, in any order."""

    def __init__(self) -> None:
        self.tally = Tally()
        self._files: set[str] = set()
        self._folders: set[str] = set()

    def add(self, path: str, size: int) -> None:
        """Raises BadInput or TooLarge."""
        check_path(path)
        if path in self._files:
            raise BadInput(f'the path "{show_path(path)}" comes twice')
        if path in self._folders:
            raise BadInput(f'"{show_path(path)}" is a file or link, but other paths lie beneath it')
        for folder in folders_of(path):
            if folder in self._folders:
                break
            if folder in self._files:
                raise BadInput(f'"{show_path(path)}" lies beneath the file or link "{show_path(folder)}"')
            self._folders.add(folder)
        if len(self._folders) > MAX_FOLDERS:
            raise TooLarge(f"there are more than {MAX_FOLDERS:,} folders, such as {show_path(path)}")
        self._files.add(path)
        self.tally.add(path, size)
        self.tally.check()
