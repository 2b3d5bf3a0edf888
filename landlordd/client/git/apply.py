"""Puts a job's result on a new branch, or adds it to one. Nothing is checked out, and no hook or filter runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from landlordd.client.connection import Connection, job_path
from landlordd.client.git import branches
from landlordd.client.git.command import Git
from landlordd.client.git.commits import NewCommit
from landlordd.client.git.job_commits import JobCommits, write_commits
from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput
from landlordd.spec.filestream import Read, read_heading
from landlordd.spec.origin import ChangesHeading


@dataclass(frozen=True)
class Applied:
    """This describes the branch that `apply` made or added to."""

    job: str
    branch: str
    parent: str | None
    """This is the commit that the new commits start from."""
    commits: list[NewCommit]
    warnings: list[str]
    updated: bool = False
    """This says whether the branch existed before."""


def repository_around(folder: Path | str) -> Git:
    """Raises BadInput."""
    git = Git.around(Path(folder).resolve())
    if git is None:
        raise BadInput("this folder is in no git repository: go to the job's, or use landlordctl export")
    return git


@contextmanager
def changes_of(connection: Connection, job: str) -> Iterator[Read]:
    """Open the stream of a job's changes: a heading, the source, and what each job of its branch changed."""
    with connection.download(job_path(job, "changes"), query={"by_job": True}) as response:
        yield response.read


def apply_job(
    connection: Connection, job: str, folder: Path | str = ".", branch: str | None = None, *, update: bool = False
) -> Applied:
    """Work in the repository that holds `folder`. If this raises BadInput, no branch was made or moved."""
    git = repository_around(folder)
    with changes_of(connection, job) as read:
        return apply_changes(read, git, branch, update=update)


def apply_changes(read: Read, here: Git, branch: str | None = None, *, update: bool = False) -> Applied:
    heading, git = parse(ChangesHeading, read_heading(read)), here.at_top()
    name = f"landlord/{heading.job}" if branch is None else branch
    branches.check_name(git, name)
    if not update:
        branches.check_is_free(git, name)
    work = write_commits(heading, read, git, here.subfolder)
    if update:
        return _add_to_branch(git, work, branch or branches.find_branch(git, work))
    if work.tip is None:
        raise BadInput(f"job {work.job} has no files to put on a branch")
    move_branch(git, name, work.tip, None, work.job)
    only_yours = work.uncommitted and not work.of_jobs
    empty = ["the job changed no file, so the branch holds only what you had not committed"] if only_yours else []
    return Applied(work.job, name, work.parent, work.commits, [*work.warnings, *empty, *branches.moved_main(git, work)])


def move_branch(git: Git, name: str, new: str, old: str | None, job: str) -> None:
    """This fails if another process has moved the branch from `old` meanwhile."""
    git.run("update-ref", "-m", f"landlordctl apply {job}", f"refs/heads/{name}", new, old or "")


def _add_to_branch(git: Git, work: JobCommits, name: str | None) -> Applied:
    tip = git.commit_of(f"refs/heads/{name}") if name else None
    if not (name and tip):
        missing = f'there is no branch "{name}"' if name else f"no branch holds the work that job {work.job} builds on"
        raise BadInput(f"{missing}: name one with --branch, or leave out --update to make a new one")
    extension = branches.extend(git, work, tip, name)
    if extension.tip != tip:
        if branches.is_checked_out(git, name):
            raise BadInput(
                f'the branch "{name}" is checked out, and apply changes no file on your disk: '
                f"switch to another branch first, or on that one run: git merge --ff-only {extension.tip[:12]}"
            )
        move_branch(git, name, extension.tip, tip, work.job)
    warnings = [*work.warnings, *extension.warnings(name), *branches.moved_main(git, work)]
    return Applied(work.job, name, tip, extension.commits, warnings, updated=True)
