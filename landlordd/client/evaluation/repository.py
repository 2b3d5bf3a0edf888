"""Reads the commits that tasks name, and turns patches into files. The repository itself is only read."""

import codecs
import posixpath
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from landlordd.client.git.command import GITLINK, Git, GitFailed
from landlordd.client.git.history import borrowing
from landlordd.spec.errors import BadInput
from landlordd.spec.filestream import DELETED, File
from landlordd.spec.paths import encode_path, show_path


class ChangedPath(NamedTuple):
    """This is one path that differs between two commits. A mode is DELETED where the path is not there."""

    path: str
    old_mode: int
    new_mode: int
    new_oid: str


class TaskRepository:
    """This is the folder of a repository that tasks are about. Paths count from it, and methods raise BadInput."""

    def __init__(self, git: Git) -> None:
        self.git = git

    @classmethod
    def around(cls, folder: Path) -> "TaskRepository":
        git = Git.around(folder.resolve())
        if git is None:
            raise BadInput(f"{show_path(str(folder))} is in no git repository: go to one, or give --source DIR")
        return cls(git)

    @property
    def is_shallow(self) -> bool:
        return self.git.line("rev-parse", "--is-shallow-repository") == "true"

    def relative(self, path: Path) -> str | None:
        """Return the path from this folder, if it lies beneath it."""
        folder, path = self.git.folder.resolve(), path.resolve()
        return path.relative_to(folder).as_posix() if folder in path.parents else None

    def paths(self, commit: str) -> list[str]:
        return self.git.records("ls-tree", "-r", "-z", "--name-only", commit)

    def read(self, commit: str, path: str) -> bytes | None:
        """Return None if the commit has no such file."""
        try:
            return self.git.run("cat-file", "blob", encode_path(self._name(commit, path)))
        except GitFailed:
            return None

    def changed(self, old: str, new: str) -> list[ChangedPath]:
        return _changed_paths(self.git.records("diff-tree", "-r", "-z", "--no-renames", "--relative", old, new))

    def last_change(self, commit: str, paths: Sequence[str]) -> str | None:
        """Return the newest commit, among this one and its first parents, that changed any of these paths."""
        asked = b"".join(encode_path(f":(literal){path}\n") for path in paths if "\n" not in path)
        found = self.git.line("rev-list", "--first-parent", "--max-count=1", "--stdin", commit, send=b"--\n" + asked)
        return found or None

    def patch(self, old: str, new: str, paths: Sequence[str]) -> bytes:
        with self._scratch() as git:
            trees = (encode_path(self._name(commit)) for commit in (old, new))
            chosen = (encode_path(f":(literal){path}") for path in paths)
            return git.run("diff-tree", "-r", "--patch", "--binary", "--find-renames", *trees, "--", *chosen)

    def files_after(self, commit: str, patch: bytes, name: str) -> list[File]:
        """Return the files that the patch adds, changes or deletes. `name` is what messages call the patch."""
        with self._scratch() as git:
            tree = git.line("rev-parse", encode_path(self._name(commit)))
            git.run("read-tree", tree)
            try:
                _apply(git, patch)
            except GitFailed as error:
                said = str(error).partition(f"{show_path(str(git.folder))}: ")[2]
                raise BadInput(f"{name} does not apply to the commit {commit[:7]}: {said}") from None
            changed = _changed_paths(git.records("diff-index", "--cached", "-z", "--no-renames", tree))
            if any(GITLINK in (each.old_mode, each.new_mode) for each in changed):
                raise BadInput(f"{name} changes a submodule")
            kept = [each for each in changed if each.new_mode != DELETED]
            contents = git.blobs(each.new_oid for each in kept)
            files = [File(each.path, each.new_mode, content) for each, content in zip(kept, contents, strict=True)]
        return [*(File(each.path, DELETED, b"") for each in changed if each.new_mode == DELETED), *files]

    def _name(self, commit: str, path: str = "") -> str:
        return f"{commit}:{posixpath.join(self.git.subfolder or '', path)}"

    @contextmanager
    def _scratch(self) -> Iterator[Git]:
        with tempfile.TemporaryDirectory() as folder:
            yield borrowing(self.git, Path(folder))


def _apply(git: Git, patch: bytes) -> None:
    """Only the header shows that an editor gave the patch Windows line endings, since the files may have them too."""
    command, patch = ("apply", "--cached", "--whitespace=nowarn"), patch.removeprefix(codecs.BOM_UTF8)
    if patch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        patch = patch.decode("utf-16", "replace").encode()
    patch += b"" if patch.endswith(b"\n") else b"\n"
    if b"\r\n" in patch.partition(b"\n@@")[0]:
        with suppress(GitFailed):
            git.run(*command, send=patch.replace(b"\r\n", b"\n"))
            return
    git.run(*command, send=patch)


def _changed_paths(records: Sequence[str]) -> list[ChangedPath]:
    rows = zip((facts.lstrip(":").split() for facts in records[::2]), records[1::2], strict=True)
    return [ChangedPath(path, int(old, 8), int(new, 8), oid) for (old, new, _, oid, _), path in rows]
