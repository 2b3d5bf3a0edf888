"""Works out, in the user's repository, which files a landing starts from and which jobs those already hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from landlordd.client.connection import Connection, job_path
from landlordd.client.git.apply import changes_of, repository_around
from landlordd.client.git.branches import main_branches
from landlordd.client.git.command import Git
from landlordd.client.git.hidden_changes import hidden_changes
from landlordd.client.git.job_commits import parent_of
from landlordd.client.git.messages import marked_commits
from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.filestream import read_heading
from landlordd.spec.job import MAX_LANDED, MAX_MERGED, Landing
from landlordd.spec.origin import ChangesHeading, Origin
from landlordd.spec.text import one_line


@dataclass(frozen=True)
class LandingTarget:
    """A target is the source to upload for a landing, with the landing itself."""

    folder: Path
    ref: str | None
    """This is None where the files on disk are those of the commit."""
    landing: Landing
    history: int | None
    """The jobs had this many commits in their `.git`."""


def landing_target(
    connection: Connection, jobs: Sequence[str], folder: Path | str, onto: str, *, gave_setup: bool
) -> LandingTarget:
    """Raises BadInput."""
    if not jobs:
        raise BadInput("name at least one job to land")
    if len(jobs) > MAX_LANDED:
        raise TooLarge(f"at most {MAX_LANDED} jobs can be landed together")
    here = repository_around(folder)
    git = here.at_top()
    commit = git.commit_of(onto)
    if commit is None:
        raise BadInput(f'--onto: "{one_line(onto, 80)}" is no commit in this repository')
    origins = dict(_origin(connection, job, here) for job in jobs)
    for origin in origins.values():
        parent_of(git, origin)
    subfolder, *others = {origin.subfolder for origin in origins.values()}
    if others:
        raise BadInput("these jobs had different folders of the repository as their source: land them apart")
    plans = [connection.json("GET", job_path(job, "plan")) for job in origins]
    if not gave_setup and any(plan.get("setup") for plan in plans):
        _check_is_the_users_own(git, commit, onto)
    # Only a complete job can never change again.
    merged = [found.job for found in marked_commits(git, commit) if found.state.startswith("complete")]
    source = git.folder / (subfolder or "")
    return LandingTarget(
        source,
        None if _is_on_disk(git, commit) else commit,
        Landing(jobs=list(origins), merged=list(dict.fromkeys(merged))[:MAX_MERGED]),
        next(filter(None, (plan.get("history") for plan in plans)), None),
    )


def _origin(connection: Connection, job: str, here: Git) -> tuple[str, Origin]:
    with changes_of(connection, job) as read:
        heading = parse(ChangesHeading, read_heading(read))
    return heading.job, heading.origin or Origin(subfolder=here.subfolder)


def _check_is_the_users_own(git: Git, commit: str, onto: str) -> None:
    """`setup` gets its network and its secrets on the source, so that must not be a model's unmerged work."""
    main = [f"^refs/{place}/{name}" for name in main_branches(git) for place in ("heads", "remotes/origin")]
    is_on_a_jobs_branch = (git.maybe("symbolic-ref", "--quiet", "HEAD") or "").startswith("refs/heads/landlord/")
    checked_out = [] if is_on_a_jobs_branch else ["^HEAD"]
    if unmerged := marked_commits(git, commit, *main, *checked_out):
        raise BadInput(
            f'"{one_line(onto, 80)}" holds the unmerged work of job {unmerged[0].job}, and setup would run on it with '
            "its network and secrets: read that work, and then give the command again with --setup"
        )


def _is_on_disk(git: Git, commit: str) -> bool:
    """Jobs mostly start from the disk, where line endings and LFS files differ from what is committed."""
    if commit != git.commit_of("HEAD") or git.line("rev-parse", "--is-inside-work-tree") != "true":
        return False
    is_changed = git.records("status", "--porcelain", "-z", "--untracked-files=normal")
    return not is_changed and not any(hidden_changes(git))
