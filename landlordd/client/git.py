"""The user's own `git`, kept from running any other program and from writing what it was not asked to.

The program and not a library, since it reads whatever it wrote (split and sparse indexes, reftables, SHA-256)
and is the last word on what is ignored.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

from landlordd.spec.errors import BadInput
from landlordd.spec.paths import decode_path, show_path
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
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_FLUSH": "1", "LC_ALL": "C"}
_SETTINGS = {"core.fsmonitor": "", "core.hooksPath": os.devnull, "core.safecrlf": "false"}
_FILTER_KEYS = ("clean", "smudge", "process", "required")


class GitFailed(BadInput):
    """The message holds git's own."""


class Committed(NamedTuple):
    mode: int
    oid: str
    size: int


class Dialogue:
    """A git command that answers as it is asked."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        assert process.stdout
        self._input: IO[bytes] = process.stdin
        self._output: IO[bytes] = process.stdout

    def send(self, *pieces: bytes) -> None:
        self._input.writelines(pieces)
        self._input.flush()

    def read(self, size: int) -> bytes:
        data = self._output.read(size)
        if len(data) < size:
            raise BrokenPipeError
        return data

    def read_until(self, end: bytes) -> bytes:
        return b"".join(iter(lambda: self.read(1), end))

    def blob(self, oid: str) -> bytes:
        """For `cat-file --batch`."""
        self.send(oid.encode(), b"\n")
        size = self._output.readline().rpartition(b" ")[2]
        if not size.strip().isdigit():
            raise GitFailed(f"git cannot read the object {oid}: fetch it first, if this is a partial clone")
        content = self.read(int(size))
        self.read(1)
        return content


class Git:
    """Runs in `folder`, and paths count from there. Every method raises GitFailed."""

    def __init__(self, folder: Path, *, git_dir: Path | None = None) -> None:
        self.folder = folder
        self._options = [f"--git-dir={git_dir}", "--work-tree=."] if git_dir else []
        self._environment = {k: v for k, v in os.environ.items() if k not in _LOCATIONS} | _VARIABLES
        self._override(_SETTINGS)
        self._override({f"filter.{name}.{key}": "" for name in self.filters for key in _FILTER_KEYS})
        # Newer versions of git also take hooks from their configuration.
        self._override({f"hook.{name}.enabled": "false" for name in self._subsections("hook")})

    @classmethod
    def around(cls, folder: Path) -> "Git | None":
        """None if the folder lies in no repository."""
        try:
            git = cls(folder)
            git.run("rev-parse", "--git-dir")
        except GitFailed as error:
            if "not a git repository" in str(error):
                return None
            raise
        return git

    @cached_property
    def config(self) -> dict[str, str]:
        pairs = (record.partition("\n") for record in self.records("config", "--list", "-z"))
        return {key: value for key, _, value in pairs}

    @cached_property
    def filters(self) -> set[str]:
        """The filters that git would run here, if we let it."""
        return self._subsections("filter")

    @cached_property
    def subfolder(self) -> str | None:
        return self.line("rev-parse", "--show-prefix").removesuffix("/") or None

    def run(self, *arguments: str | bytes, send: bytes = b"") -> bytes:
        with self._start(arguments, subprocess.PIPE) as process:
            output, errors = process.communicate(send)
        if process.returncode:
            raise self._failure(arguments, errors)
        return output

    def line(self, *arguments: str | bytes, send: bytes = b"") -> str:
        return decode_path(self.run(*arguments, send=send)).removesuffix("\n")

    def maybe(self, *arguments: str) -> str | None:
        """For questions to which git says no by failing."""
        try:
            return self.line(*arguments)
        except GitFailed:
            return None

    def records(self, *arguments: str) -> list[str]:
        return decode_path(self.run(*arguments)).split("\0")[:-1]

    def commit_of(self, revision: str) -> str | None:
        # In two steps, since a revision such as ":/fix" takes all that follows for its own.
        found = self.maybe("rev-parse", "--quiet", "--verify", "--end-of-options", revision)
        return found and self.maybe("rev-parse", "--quiet", "--verify", f"{found}^{{commit}}")

    def tree(self, commit: str) -> dict[str, Committed]:
        files = {}
        for record in self.records("ls-tree", "-r", "-z", "--long", commit):
            facts, _, path = record.partition("\t")
            mode, _, oid, size = facts.split()
            files[path] = Committed(int(mode, 8), oid, int(size) if size.isdigit() else 0)
        return files

    @contextmanager
    def dialogue(self, *arguments: str) -> Iterator[Dialogue]:
        with tempfile.TemporaryFile() as errors:
            process = self._start(arguments, errors)
            try:
                yield Dialogue(process)
            except BrokenPipeError:
                process.kill()
            except BaseException:
                process.terminate()
                raise
            finally:
                with suppress(BrokenPipeError), process:
                    pass  # closes the pipes and waits
            if process.returncode:
                errors.seek(0)
                raise self._failure(arguments, errors.read())

    def _start(
        self, arguments: tuple[str | bytes, ...], errors: int | IO[bytes]
    ) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                ["git", *self._options, *arguments],
                cwd=self.folder,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        except OSError as error:
            if error.filename == "git":
                raise BadInput("git is needed to read a source or write a branch: install it") from None
            raise GitFailed(f"cannot enter {show_path(str(self.folder))}: {error.strerror}") from None

    def _failure(self, arguments: tuple[str | bytes, ...], errors: bytes) -> GitFailed:
        said = one_line(errors.decode(errors="replace"), 500)
        return GitFailed(f"git {os.fsdecode(arguments[0])} failed in {show_path(str(self.folder))}: {said}")

    def _subsections(self, section: str) -> set[str]:
        names = (
            key.partition(".")[2].rpartition(".")[0] for key in self.config if key.startswith(f"{section}.")
        )
        return set(names) - {""}

    def _override(self, settings: dict[str, str]) -> None:
        """Through the environment, since `-c` cannot name a filter that has "=" in its name."""
        for key, value in settings.items():
            count = int(self._environment.get("GIT_CONFIG_COUNT") or 0)
            self._environment |= {
                f"GIT_CONFIG_KEY_{count}": key,
                f"GIT_CONFIG_VALUE_{count}": value,
                "GIT_CONFIG_COUNT": str(count + 1),
            }
