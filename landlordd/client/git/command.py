"""Runs the user's own `git`, and keeps it from running any other program or writing what it was not asked to.

The program is used, and no library, since it reads whatever it wrote (split and sparse indexes, reftables, SHA-256)
and alone decides what is ignored.
"""

import copy
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

from landlordd.spec.errors import BadInput
from landlordd.spec.paths import decode_path, encode_path, show_path
from landlordd.spec.text import one_line

GITLINK = 0o160000

# Set when we are called from a hook or an alias, and they would lead to another repository.
_LOCATIONS = {
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
}
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
_SETTINGS = {"core.fsmonitor": "", "core.hooksPath": os.devnull, "core.safecrlf": "false"}
_FILTER_KEYS = ("clean", "smudge", "process", "required")


class GitFailed(BadInput):
    """A git command failed. The message includes git's own."""

    output = b""
    """This is what it wrote to stdout."""


class Committed(NamedTuple):
    """This is the mode, id and size of a file in a commit."""

    mode: int
    oid: str
    size: int


class Git:
    """This is a runner of git commands in `folder`, to which paths are relative. Every method raises GitFailed."""

    def __init__(self, folder: Path, *, git_dir: Path | None = None) -> None:
        self.folder = folder
        self._options = [f"--git-dir={git_dir}", "--work-tree=."] if git_dir else []
        self._environment = {k: v for k, v in os.environ.items() if k not in _LOCATIONS} | _VARIABLES
        self._override(_SETTINGS)
        self._override({f"filter.{name}.{key}": "" for name in self.filters for key in _FILTER_KEYS})
        self._override({f"merge.{name}.driver": "false" for name in self._subsections("merge")})
        # Newer versions of git also take hooks from their configuration.
        self._override({f"hook.{name}.enabled": "false" for name in self._subsections("hook")})

    @classmethod
    def around(cls, folder: Path) -> "Git | None":
        """Returns None if the folder lies in no repository."""
        try:
            git = cls(folder)
            git.run("rev-parse", "--git-dir")
        except GitFailed as error:
            if "not a git repository" in str(error):
                return None
            raise
        return git

    def at_top(self) -> "Git":
        """Return a runner at the top of the work tree."""
        return Git(self.folder / self.line("rev-parse", "--show-cdup"))

    def configured(self, settings: Iterable[tuple[str, str]], variables: dict[str, str]) -> "Git":
        """Return a runner with these settings and environment variables added."""
        git = copy.copy(self)
        git._environment = self._environment | variables
        for key, value in settings:
            git._override({key: value})
        return git

    @cached_property
    def config(self) -> dict[str, str]:
        pairs = (record.partition("\n") for record in self.records("config", "--list", "-z"))
        return {key: value for key, _, value in pairs}

    @cached_property
    def filters(self) -> set[str]:
        """These are the filters that git would run here, if we let it."""
        return self._subsections("filter")

    @cached_property
    def subfolder(self) -> str | None:
        return self.line("rev-parse", "--show-prefix").removesuffix("/") or None

    def run(self, command: str, *arguments: str | bytes, send: bytes | IO[bytes] = b"") -> bytes:
        source, data = (subprocess.PIPE, send) if isinstance(send, bytes) else (send, None)
        with self._start((command, *arguments), source, subprocess.PIPE) as process:
            output, errors = process.communicate(data)
        if process.returncode:
            said = one_line(errors.decode(errors="replace"), 500)
            failure = GitFailed(f"git {command} failed in {self._shown}: {said}")
            failure.output = output
            raise failure
        return output

    def line(self, command: str, *arguments: str | bytes, send: bytes | IO[bytes] = b"") -> str:
        return decode_path(self.run(command, *arguments, send=send)).removesuffix("\n")

    def maybe(self, *arguments: str) -> str | None:
        """Run a command that says no by failing, and return None in that case."""
        try:
            return self.line(*arguments)
        except GitFailed:
            return None

    def records(self, *arguments: str, send: bytes = b"") -> list[str]:
        return decode_path(self.run(*arguments, send=send)).split("\0")[:-1]

    def commit_of(self, revision: str) -> str | None:
        # This takes two steps, since a revision such as ":/fix" takes all that follows for its own.
        found = self.maybe("rev-parse", "--quiet", "--verify", "--end-of-options", revision)
        if not found or found.startswith("^"):
            return None
        return self.maybe("rev-parse", "--quiet", "--verify", f"{found}^{{commit}}")

    def is_ancestor(self, older: str, newer: str) -> bool:
        """A commit counts as its own ancestor."""
        return self.maybe("merge-base", "--is-ancestor", older, newer) is not None

    def changed_paths(self, old: str, new: str) -> list[str]:
        return self.records("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)

    def tree(self, commit: str) -> dict[str, Committed]:
        files = {}
        for record in self.records("ls-tree", "-r", "-z", "--long", commit):
            facts, _, path = record.partition("\t")
            mode, _, oid, size = facts.split()
            files[path] = Committed(int(mode, 8), oid, int(size) if size.isdigit() else 0)
        return files

    def blobs(self, oids: Iterable[str]) -> Iterator[bytes]:
        with tempfile.TemporaryFile() as wanted:
            wanted.writelines(f"{oid}\n".encode() for oid in oids)
            wanted.seek(0)
            with self._start(("cat-file", "--batch", "--buffer"), wanted, subprocess.DEVNULL) as process:
                assert process.stdout
                while facts := process.stdout.readline().split():
                    if not facts[-1].isdigit():
                        break
                    yield process.stdout.read(int(facts[-1]))
                    process.stdout.read(1)
        if facts or process.returncode:
            raise GitFailed(f"{self._shown} lacks some of its files: if it is a partial clone, fetch them first")

    def attributes(self, paths: Iterable[str], *names: str) -> dict[str, dict[str, str]]:
        """Return the values of these attributes, for each path that has any of them."""
        asked = b"".join(encode_path(path) + b"\0" for path in paths)
        fields = self.records("check-attr", "--stdin", "-z", *names, send=asked) if asked else []
        found: dict[str, dict[str, str]] = {}
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            if value not in ("unspecified", "unset"):
                found.setdefault(path, {})[name] = value
        return found

    @property
    def _shown(self) -> str:
        return show_path(str(self.folder))

    def _start(
        self, arguments: Iterable[str | bytes], source: int | IO[bytes], errors: int
    ) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                ["git", *self._options, *arguments],
                cwd=self.folder,
                env=self._environment,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        except OSError as error:
            if error.filename == "git":
                raise BadInput("git is needed to read a source or write a branch: install it") from None
            raise GitFailed(f"cannot enter {self._shown}: {error.strerror}") from None

    def _subsections(self, section: str) -> set[str]:
        names = (key.partition(".")[2].rpartition(".")[0] for key in self.config if key.startswith(f"{section}."))
        return set(names) - {""}

    def _override(self, settings: dict[str, str]) -> None:
        """Override settings through the environment, since `-c` cannot name a filter with "=" in its name."""
        for key, value in settings.items():
            count = int(self._environment.get("GIT_CONFIG_COUNT") or 0)
            self._environment |= {
                f"GIT_CONFIG_KEY_{count}": key,
                f"GIT_CONFIG_VALUE_{count}": value,
                "GIT_CONFIG_COUNT": str(count + 1),
            }
