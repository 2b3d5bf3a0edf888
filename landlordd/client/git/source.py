"""Finds the files of a source, on disk or in a commit, and holds them to the limits before any is read."""

import io
import os
import re
import shlex
import stat
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from landlordd.client.git.command import GITLINK, Git, GitFailed
from landlordd.spec.errors import BadInput
from landlordd.spec.filestream import DELETED, END_MARK, File, file_start, read_tree
from landlordd.spec.paths import (
    EXECUTABLE,
    FILE,
    LINK,
    MAX_FILES,
    Listing,
    Tally,
    encode_path,
    folders_of,
    show_path,
)

_PIECE = 256 * 1024
_MODES = {f"{mode:o}": mode for mode in (FILE, EXECUTABLE, LINK, GITLINK)}
_IMPOSSIBLE_PATH = re.compile(r"[\0/]\.{0,2}[\0/]")
_FINE_TICK_NS, _COARSE_TICK_NS = 50 * 10**6, 2 * 10**9
"""Two writes this close can leave a file the same times. Some file systems keep whole seconds, or every other one."""


class _SourceFile(NamedTuple):
    """This is one file of a source, on disk or in a commit."""

    path: str
    mode: int
    size: int
    stamp: str
    """This changes whenever the file does. It is empty if the file is so new that another write might not show."""
    git: Git | None = None
    """This and `oid` locate a committed file. Any other file is read from disk."""
    oid: str = ""


class Source:
    """A source is one tree of files to upload. Every method raises BadInput."""

    def __init__(self, folder: Path) -> None:
        self.submodules: list[str] = []
        self.missing_submodules: list[str] = []
        self.tally = Tally()
        self._folder = folder
        self._root = os.fsencode(folder) + b"/"
        self._files: list[_SourceFile] = []
        self._began = time.time_ns()

    def add_plain_folder(self) -> None:
        """Add what git would see if the folder were a new repository."""
        with _as_new_repository(self._folder) as git:
            self.add_work_tree(git)

    def add_work_tree(self, git: Git, prefix: str = "") -> None:
        """Add tracked files, and untracked ones that are not ignored, as they are on disk."""
        modes = {prefix + path: mode for path, mode in _index_of(git).items()}
        for path in git.records("ls-files", "-z", "--others", "--exclude-standard"):
            # A repository inside this one is listed as its folder, with a final slash.
            modes.setdefault(prefix + path.removesuffix("/"), FILE)
        trusts_modes = git.config.get("core.filemode") != "false"
        is_link: dict[str, bool] = {}
        for path, known_mode in modes.items():
            status = None if self._is_behind_a_link(path, is_link) else self._status(path)
            if status is None:
                continue
            if stat.S_ISLNK(status.st_mode):
                self._add(_SourceFile(path, LINK, status.st_size, self._stamp(status)))
            elif stat.S_ISREG(status.st_mode):
                executable = status.st_mode & stat.S_IXUSR if trusts_modes else known_mode == EXECUTABLE
                mode = EXECUTABLE if executable else FILE
                self._add(_SourceFile(path, mode, status.st_size, self._stamp(status, mode)))
            elif stat.S_ISDIR(status.st_mode):
                self._add_inner_repository(path, is_submodule=known_mode == GITLINK)

    def add_commit(self, git: Git, commit: str, prefix: str = "") -> None:
        _check_is_fetched(git, commit)
        for name, (mode, oid, size) in git.tree(commit).items():
            path = prefix + name
            if mode != GITLINK:
                self._add(_SourceFile(path, mode, size, f"{mode:o} {oid}", git, oid))
                continue
            self.submodules.append(path)
            if (inner := self._repository_at(path)) and inner.commit_of(oid):
                self.add_commit(inner, oid, f"{path}/")
            else:
                self.missing_submodules.append(path)

    def leave_out(self, folders: Collection[str]) -> None:
        """Drop the files beneath these folders."""
        prefixes = tuple(f"{folder}/" for folder in folders)
        self._files = [file for file in self._files if not file.path.startswith(prefixes)]

    @property
    def stamps(self) -> dict[str, str]:
        """Pass these as `known` to a later source, which then leaves out the files that have not changed."""
        return {file.path: file.stamp for file in self._files}

    def bytes_to_send(self, known: Mapping[str, str]) -> int:
        return sum(file.size for file in self._changed(known))

    def check(self, known: Mapping[str, str]) -> None:
        self.tally.check()
        listing = Listing()
        for file in self._changed(known):
            listing.add(file.path, file.size)

    def pieces(self, known: Mapping[str, str]) -> Iterator[bytes]:
        """Yield the tree, or how it differs from what is known, in the format of `spec.filestream`."""
        for path in known.keys() - {file.path for file in self._files}:
            yield file_start(path, DELETED, 0)
        for git, group in groupby(self._changed(known), key=lambda file: file.git):
            files = list(group)
            if git:
                for file, content in zip(files, git.blobs(file.oid for file in files), strict=True):
                    yield from (file_start(file.path, file.mode, len(content)), content)
            else:
                for file in files:
                    yield from self._from_disk(file)
        yield END_MARK

    def files(self) -> list[File]:
        """Read all of its files into memory."""
        self.check({})
        return list(read_tree(io.BytesIO(b"".join(self.pieces({}))).read))

    def _changed(self, known: Mapping[str, str]) -> list[_SourceFile]:
        return [file for file in self._files if not file.stamp or known.get(file.path) != file.stamp]

    def _stamp(self, status: os.stat_result, mode: int = LINK) -> str:
        changed = status.st_ctime_ns
        if changed > self._began - (_FINE_TICK_NS if changed % 10**9 else _COARSE_TICK_NS):
            return ""
        return f"{hash((mode, status.st_ino, status.st_size, status.st_mtime_ns, changed)):x}"

    def _add(self, file: _SourceFile) -> None:
        self._files.append(file)
        self.tally.add(file.path, file.size)
        # Sizes are judged once all are known, so that the refusal names the very largest.
        if self.tally.files > MAX_FILES:
            self.tally.check()

    def _add_inner_repository(self, path: str, *, is_submodule: bool) -> None:
        if is_submodule:
            self.submodules.append(path)
        if inner := self._repository_at(path):
            self.add_work_tree(inner, f"{path}/")
        elif is_submodule:
            self.missing_submodules.append(path)

    def _repository_at(self, path: str) -> Git | None:
        folder = Path(os.fsdecode(self._root + encode_path(path)))
        git = Git.around(folder) if os.path.lexists(folder / ".git") else None
        return git if git and not git.subfolder else None

    def _is_behind_a_link(self, path: str, is_link: dict[str, bool]) -> bool:
        """A tracked folder may have been replaced by a link, and what lies there is not the source's."""
        folder = next(folders_of(path), None)
        if folder is not None and folder not in is_link:
            is_link[folder] = self._is_behind_a_link(folder, is_link) or os.path.islink(
                self._root + encode_path(folder)
            )
        return folder is not None and is_link[folder]

    def _status(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(self._root + encode_path(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _unreadable(path, error) from None

    def _from_disk(self, file: _SourceFile) -> Iterator[bytes]:
        place = self._root + encode_path(file.path)
        try:
            if file.mode == LINK:
                target = os.readlink(place)
                yield file_start(file.path, LINK, len(target)) + target
                return
            with open(os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as opened:
                left = os.fstat(opened.fileno()).st_size
                yield file_start(file.path, file.mode, left)
                while left and (piece := opened.read(min(left, _PIECE))):
                    left -= len(piece)
                    yield piece
        except OSError as error:
            raise _unreadable(file.path, error) from None
        if left:
            raise BadInput(f'"{show_path(file.path)}" shrank while it was read: submit again')


def listed_paths(folder: Path) -> tuple[list[str], list[str]]:
    """Return the tracked paths, and the untracked ones that are not ignored. Raises BadInput."""
    if git := Git.around(folder):
        try:
            tracked = git.records("ls-files", "-z")
        except GitFailed as error:
            raise _damaged_index(git, str(error)) from None
        return tracked, git.records("ls-files", "-z", "--others", "--exclude-standard")
    with _as_new_repository(folder) as git:
        return [], git.records("ls-files", "-z", "--others", "--exclude-standard")


@contextmanager
def _as_new_repository(folder: Path) -> Iterator[Git]:
    with tempfile.TemporaryDirectory() as scratch:
        Git(Path(scratch)).run("init", "--bare", "--template=")
        yield Git(folder, git_dir=Path(scratch))


def _index_of(git: Git) -> dict[str, int]:
    """Return the mode of each tracked path. git does not verify the index's checksum, so it may list nonsense."""
    try:
        staged = (record.partition("\t") for record in git.records("ls-files", "-z", "--stage"))
        modes = {path: _MODES[facts[:6]] for facts, _, path in staged}
        if not (modes and _IMPOSSIBLE_PATH.search("\0".join(["", *modes, ""]))):
            return modes
        cause = "it lists an impossible path"
    except KeyError:
        cause = "it lists an impossible mode"
    except GitFailed as error:
        cause = str(error)
    raise _damaged_index(git, cause)


def _damaged_index(git: Git, cause: str) -> BadInput:
    index = shlex.quote(str(git.folder / git.line("rev-parse", "--git-path", "index")))
    return BadInput(
        f"git's index is damaged or unreadable ({cause}). This rebuilds it, keeps your files, and forgets only what "
        f"was staged: rm {index} && git -C {shlex.quote(str(git.folder))} reset"
    )


def _check_is_fetched(git: Git, commit: str) -> None:
    """A partial clone fetches files when they are needed. Reading a source changes nothing, so the user is asked to."""
    if not any(key.endswith((".promisor", ".partialclone")) for key in git.config):
        return
    listed = git.maybe("rev-list", "--objects", "--no-walk", "--sparse", "--missing=print", commit, "--", ".")
    if listed is None or "\n?" in listed:
        empty = git.line("hash-object", "-t", "tree", "--stdin")
        raise BadInput(
            f"{show_path(str(git.folder))} is a partial clone, and lacks files of the commit {commit[:7]}. "
            f"This fetches them: git -C {shlex.quote(str(git.folder))} diff --shortstat {empty} {commit}"
        )


def _unreadable(path: str, error: OSError) -> BadInput:
    return BadInput(f'cannot read "{show_path(path)}" in the source: {error.strerror}')
