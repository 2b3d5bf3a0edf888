"""Turns the stream of a job's changes into commits. No ref leads to them yet, and no hook or filter runs.

Only paths that the user or the job changed are written, so a file that looks different on disk than in its
commit (line endings, LFS, a submodule) stays as it was committed.
"""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, NamedTuple

from landlordd.client.git.command import GITLINK, Git
from landlordd.client.git.commits import CommitWriter, NewCommit
from landlordd.client.git.git_filters import GitFilters
from landlordd.client.git.messages import UNCOMMITTED, message_of, uncommitted_body
from landlordd.spec.branch import Contribution
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.filestream import DELETED, File, Read, read_tree
from landlordd.spec.origin import ChangesHeading, Origin
from landlordd.spec.paths import LINK, folders_of, show_path
from landlordd.spec.text import some_of

_INSTEAD = "use landlordctl diff or export instead"


class JobCommit(NamedTuple):
    """This is the commit of one contribution, with its parent."""

    about: Contribution
    commit: NewCommit
    parent: str | None


@dataclass(frozen=True)
class JobCommits:
    """These commits hold a job's result, on top of the commit that was submitted."""

    job: str
    status: str
    parent: str | None
    contributions: list[Contribution]
    uncommitted: NewCommit | None
    """This commit holds what was uncommitted in the source."""
    of_jobs: list[JobCommit]
    """A job that changed nothing has no commit."""
    has_hidden_edits: bool
    """This says whether they hold edits of the user's that `git status` hides."""
    warnings: list[str]

    @property
    def commits(self) -> list[NewCommit]:
        return [*filter(None, [self.uncommitted]), *(each.commit for each in self.of_jobs)]

    @property
    def tip(self) -> str | None:
        return self.commits[-1].id if self.commits else self.parent

    @property
    def jobs(self) -> set[str]:
        return {each.job for each in self.contributions}

    @property
    def owners(self) -> list[str]:
        """These are the jobs after which the branch may be named, oldest first."""
        return list(dict.fromkeys(each.landed_by or each.job for each in self.contributions if each.job))


def write_commits(heading: ChangesHeading, read: Read, git: Git, subfolder: str | None) -> JobCommits:
    """`read` gives what follows the heading. `git` runs at the top, and a source with no origin goes in `subfolder`."""
    origin = heading.origin or Origin(subfolder=subfolder)
    parent = parent_of(git, origin)
    # A daemon of an earlier release sends the work of all earlier jobs as one, and describes none.
    own = Contribution(job=heading.job, goal=heading.goal, status=heading.status)
    contributions = heading.contributions or [Contribution(job=""), own]
    first = next(each for each in contributions if each.job)
    try:
        with tempfile.TemporaryFile() as script, tempfile.TemporaryFile() as contents:
            writer = CommitWriter(git, parent, script)
            applier = _ChangeApplier(git, writer, origin, contents)
            applier.add_source(read_tree(read))
            was_dirty = writer.commit(UNCOMMITTED, uncommitted_body(first), first.created)
            committed = []
            for each in contributions:
                applier.add_changes(read_tree(read, deletions=True))
                if writer.commit(*message_of(each), each.ended or each.created):
                    committed.append(each)
            made = writer.write()
    except OSError as error:
        raise LandlordError(f"cannot write the commits: {error.strerror}") from None
    parents = [parent, *(commit.id for commit in made)]
    of_jobs = list(map(JobCommit, committed, made[was_dirty:], parents[was_dirty:]))
    unfinished = [] if heading.status == "complete" else [f"the job is {heading.status}, not complete"]
    return JobCommits(
        job=heading.job,
        status=heading.status,
        parent=parent,
        contributions=contributions,
        uncommitted=made[0] if was_dirty else None,
        of_jobs=of_jobs,
        has_hidden_edits=applier.has_hidden_edits,
        warnings=list(dict.fromkeys([*unfinished, *applier.warnings])),
    )


def parent_of(git: Git, origin: Origin) -> str | None:
    """Return the commit that a job's branch starts from. Raises BadInput."""
    if origin.commit and not git.commit_of(origin.commit):
        raise BadInput(
            f"this repository lacks the commit {origin.commit[:12]} that the job started from: "
            "go to the repository that was submitted, or fetch from it"
        )
    return origin.commit or git.commit_of("HEAD")


class _SpooledFile(NamedTuple):
    """A spooled file is one whose content waits in a temporary file."""

    mode: int
    offset: int
    size: int


class _ChangeApplier:
    """The applier turns files as the job saw them on disk into files as the repository stores them."""

    def __init__(self, git: Git, commits: CommitWriter, origin: Origin, spool: IO[bytes]) -> None:
        self.warnings: list[str] = []
        self.has_hidden_edits = False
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
            self.has_hidden_edits = True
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
