"""Puts a job's result on a new branch. Nothing is checked out, and no hook or filter runs.

Only paths that the user or the job changed are written, so a file that looks different on disk than in its
commit (line endings, LFS, a submodule) stays as it was committed.
"""

import tempfile
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from landlordd.client.connection import Connection, job_path
from landlordd.client.git.command import GITLINK, Git
from landlordd.client.git.commits import CommitWriter, NewCommit
from landlordd.client.git.git_filters import GitFilters
from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.filestream import DELETED, File, Read, read_heading, read_tree
from landlordd.spec.origin import ChangesHeading, Origin
from landlordd.spec.paths import LINK, folders_of, show_path
from landlordd.spec.text import defuse, one_line, some_of

_INSTEAD = "use landlordctl diff or export instead"


@dataclass(frozen=True)
class Applied:
    """This describes the branch that `apply` made."""

    job: str
    branch: str
    parent: str | None
    """This is the commit that the branch starts from."""
    commits: list[NewCommit]
    warnings: list[str]


def apply_job(connection: Connection, job: str, folder: Path | str = ".", branch: str | None = None) -> Applied:
    """Make the branch in the repository that holds `folder`. If this raises BadInput, no branch was made."""
    git = Git.around(Path(folder).resolve())
    if git is None:
        raise BadInput("this folder is in no git repository: go to the job's, or use landlordctl export")
    with connection.download(job_path(job, "changes")) as response:
        return apply_changes(response.read, git, branch)


def apply_changes(read: Read, here: Git, branch: str | None = None) -> Applied:
    """`read` gives a heading, the source, what earlier jobs of a chain changed, and what this one did."""
    heading = parse(ChangesHeading, read_heading(read))
    origin = heading.origin or Origin(subfolder=here.subfolder)
    git = Git(here.folder / here.line("rev-parse", "--show-cdup"))
    branch = _new_branch(git, f"landlord/{heading.job}" if branch is None else branch)
    parent = _parent(git, origin)
    try:
        with tempfile.TemporaryFile() as script, tempfile.TemporaryFile() as contents:
            commits = CommitWriter(git, parent, script)
            applier = _ChangeApplier(git, commits, origin, contents)
            applier.add_source(read_tree(read))
            commits.commit("Add uncommitted changes", f"As they were submitted for Landlord job {heading.job}.")
            applier.add_changes(read_tree(read, deletions=True))
            commits.commit("Add the work of earlier jobs", f"Landlord job {heading.job} started from it.")
            applier.add_changes(read_tree(read, deletions=True))
            commits.commit(*_message(heading))
            made = commits.write()
    except OSError as error:
        raise LandlordError(f"cannot write the commits: {error.strerror}") from None
    tip = made[-1].id if made else parent
    if tip is None:
        raise BadInput(f"job {heading.job} has no files to put on a branch")
    git.run("update-ref", "-m", f"landlordctl apply {heading.job}", f"refs/heads/{branch}", tip, "")
    unfinished = [] if heading.status == "complete" else [f"the job is {heading.status}, not complete"]
    return Applied(heading.job, branch, parent, made, unfinished + applier.warnings)


def _new_branch(git: Git, name: str) -> str:
    if git.maybe("check-ref-format", "--branch", name) != name:
        raise BadInput(f'"{one_line(name, 80)}" is not a valid name for a branch')
    for other in git.line("for-each-ref", "--format=%(refname:strip=2)", "refs/heads").split("\n"):
        if other == name or other in folders_of(name) or name in folders_of(other):
            raise BadInput(f'the branch "{other}" exists already: give another name with --branch')
    return name


def _parent(git: Git, origin: Origin) -> str | None:
    if origin.commit and not git.commit_of(origin.commit):
        raise BadInput(
            f"this repository lacks the commit {origin.commit[:12]} that the job started from: "
            "go to the repository that was submitted, or fetch from it"
        )
    return origin.commit or git.commit_of("HEAD")


def _message(heading: ChangesHeading) -> tuple[str, str]:
    """The goal's first line is the subject. If that must be cut, the body has it in full."""
    goal = defuse(heading.goal).strip() or f"Apply Landlord job {heading.job}"
    first, _, rest = goal.partition("\n")
    subject = one_line(first, 72)
    lines = (rest if subject == " ".join(first.split()) else goal).strip("\n").splitlines()
    body = "\n".join(textwrap.fill(line, 72, break_long_words=False, break_on_hyphens=False) for line in lines)
    return subject, f"{body}\n\nLandlord job {heading.job}, {heading.status}.".lstrip("\n")


class _SpooledFile(NamedTuple):
    """A spooled file is one whose content waits in a temporary file."""

    mode: int
    offset: int
    size: int


class _ChangeApplier:
    """The applier turns files as the job saw them on disk into files as the repository stores them."""

    def __init__(self, git: Git, commits: CommitWriter, origin: Origin, spool: IO[bytes]) -> None:
        self.warnings: list[str] = []
        self._git, self._commits, self._origin, self._spool = git, commits, origin, spool
        self._prefix = f"{origin.subfolder}/" if origin.subfolder else ""
        self._parent_tree = dict(commits.tree)
        self._submodules = {self._prefix + path for path in origin.submodules}
        self._submodules |= {path for path, file in commits.tree.items() if file.mode == GITLINK}
        self._as_committed: set[str] = set()
        """These source files are not empty, and have the same bytes on disk as in the parent commit."""
        self._known: set[str] = set()
        """These are the paths that the source had, or had deleted."""

    def add_source(self, files: Iterable[File]) -> None:
        """Add the changes that were not committed when the job was submitted."""
        uncommitted = {self._prefix + path for path in self._origin.uncommitted} - self._submodules
        held = dict.fromkeys(uncommitted, _SpooledFile(DELETED, 0, 0))
        self._known |= uncommitted
        is_empty = True
        for file in files:
            path, is_empty = self._prefix + file.path, False
            self._known.add(path)
            committed = self._parent_tree.get(path)
            if committed and file.content and committed.oid == self._commits.oid_of(file.content):
                self._as_committed.add(path)
            if (path in uncommitted or not committed) and not self._is_in_submodule(path):
                held[path] = self._hold(file)
        if not self._origin.commit and self._parent_tree and not is_empty and not self._as_committed:
            raise BadInput(
                "the job's source had no commit, and none of its files is in HEAD here: "
                f"go to the folder that was submitted, or {_INSTEAD}"
            )
        if filtered := self._put(held):
            self.warnings.append(f"left as committed, since only a git filter can store them: {_listed(filtered)}")

    def add_changes(self, files: Iterable[File]) -> None:
        held = {self._prefix + file.path: self._hold(file) for file in files}
        if inside := [path for path in held if self._is_in_submodule(path)]:
            raise BadInput(
                f"the job changed a submodule, which no commit here can hold ({_listed(inside)}): {_INSTEAD}"
            )
        self._warn_of_replacing(held)
        if hidden := held.keys() & {self._prefix + path for path in self._origin.hidden}:
            self.warnings.append(f"commits your own edits, which git status hides, to: {_listed(hidden)}")
        if filtered := self._put(held):
            raise BadInput(f"the job changed files that only a git filter can store ({_listed(filtered)}): {_INSTEAD}")

    def _hold(self, file: File) -> _SpooledFile:
        offset = self._spool.seek(0, 2)
        return _SpooledFile(file.mode, offset, self._spool.write(file.content))

    def _put(self, held: dict[str, _SpooledFile]) -> list[str]:
        """Returns the paths that were left out: a filter that may encrypt them must not be bypassed."""
        files = [path for path, file in held.items() if file.mode not in (DELETED, LINK)]
        git_filters = GitFilters(self._git, self._parent_tree, files)
        filters = {path: name for path in files if (name := git_filters.unknown_filter(path))}
        harmless = self._filters_that_change_nothing() if filters else set()
        left_out = {path for path, name in filters.items() if name not in harmless}
        if unfiltered := filters.keys() - left_out:
            self.warnings.append(f"stored without running their git filter: {_listed(unfiltered)}")
        for path, (mode, offset, size) in held.items():
            if mode == DELETED:
                self._commits.delete(path)
            elif path not in left_out:
                self._spool.seek(offset)
                content = self._spool.read(size)
                self._commits.put(path, mode, content if mode == LINK else git_filters.stored(path, content))
        return list(left_out)

    def _filters_that_change_nothing(self) -> set[str]:
        """Return the filters that some file has passed through unchanged."""
        files = (path for path in self._as_committed if self._parent_tree[path].mode != LINK)
        return {found["filter"] for found in self._git.attributes(files, "filter").values()}

    def _warn_of_replacing(self, paths: Iterable[str]) -> None:
        """The job saw nothing outside a sparse checkout. With no submitted commit, HEAD may be anything."""
        seen = self._known if self._origin.commit else self._as_committed
        unseen = {path for path, file in self._parent_tree.items() if file.size} - seen
        taken = unseen | {folder for path in unseen for folder in folders_of(path)}
        if replaced := [path for path in paths if path in taken or not unseen.isdisjoint(folders_of(path))]:
            self.warnings.append(f"replaces files of HEAD that the job never saw: {_listed(replaced)}")

    def _is_in_submodule(self, path: str) -> bool:
        return path in self._submodules or not self._submodules.isdisjoint(folders_of(path))


def _listed(paths: Iterable[str]) -> str:
    return some_of(map(show_path, sorted(paths)), 5)
