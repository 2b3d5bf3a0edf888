"""Pushes a job's branch, and opens or updates its pull request.

Each step first looks at what is there already, so after any failure the whole can be run again.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from landlordd.client.connection import Connection, job_path
from landlordd.client.forges.body import body_of, parts_of, title_of
from landlordd.client.forges.ci_files import ci_configuration
from landlordd.client.forges.discovery import ForgeRemote
from landlordd.client.forges.goals import FeedbackGoal, feedback_goal
from landlordd.client.forges.protocol import ForgeRefused, Pull
from landlordd.client.git import branches
from landlordd.client.git.apply import changes_of, move_branch
from landlordd.client.git.job_commits import JobCommits, write_commits
from landlordd.client.git.messages import job_with_uncommitted, marked_commits
from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput, NotFound, WrongState
from landlordd.spec.filestream import read_heading
from landlordd.spec.format import count
from landlordd.spec.origin import ChangesHeading
from landlordd.spec.paths import show_path
from landlordd.spec.result import JobResult
from landlordd.spec.text import one_line, some_of
from landlordd.spec.views import Report

Action = Literal["opened", "updated", "unchanged"]
_UNSEEN = "This branch has commits that the job never saw, so its checks did not run on exactly these files"


class NothingToPublish(WrongState):
    """The job has not ended, or has changed no file."""


@dataclass(frozen=True)
class Published:
    """This describes the pull request of a job."""

    job: str
    number: int
    url: str
    branch: str
    draft: bool
    action: Action
    warnings: list[str]


@dataclass(frozen=True)
class PublishOptions:
    """These options say where a pull request goes, and which of the refusals are overridden."""

    branch: str | None = None
    base: str | None = None
    draft: bool = False
    allow_ci_changes: bool = False
    allow_uncommitted: bool = False


class PullRequests:
    """This finds, opens and updates the pull requests of jobs in one repository."""

    def __init__(self, connection: Connection, origin: ForgeRemote) -> None:
        self._connection = connection
        self._subfolder, self._git = origin.git.subfolder, origin.git.at_top()
        self._forge, self._remote = origin.forge, origin.remote
        self._open: dict[int, Pull] | None = None
        self._bases: dict[str, str | None] = {}

    def feedback(self, job: str) -> tuple[str, FeedbackGoal]:
        """Return the job's whole id, and the goal for its follow-up. Raises BadInput or Unavailable."""
        with changes_of(self._connection, job) as read:
            heading = parse(ChangesHeading, read_heading(read))
        contributions = heading.contributions or []
        pull = self._recorded([heading.job, *(each.landed_by or each.job for each in reversed(contributions))])
        if pull is None:
            raise BadInput(f"job {heading.job} has no pull request here (open one with: landlordctl pr {heading.job})")
        if pull.state != "open":
            raise BadInput(f"{pull.url} is {pull.state}")
        return heading.job, feedback_goal(self._forge, pull, (key for each in contributions for key in each.feedback))

    def publish(self, job: str, options: PublishOptions) -> Published:
        """Raises BadInput or Unavailable."""
        work = self._commits_of(job)
        report = Report.model_validate(self._connection.json("GET", job_path(work.job, "report")))
        result = report.overview.result
        pull = self._existing(work, options.branch)
        if pull and pull.state != "open":
            return self._closed(result, pull)
        if pull is None and not (report.branch and report.branch.changes.files and work.of_jobs):
            raise NothingToPublish(f"job {work.job} changed no file, so there is nothing for a pull request")
        name = pull.branch if pull else options.branch or branches.find_branch(self._git, work)
        name = name or f"landlord/{work.owners[0]}"
        pull = pull or next((each for each in self._open_pulls() if each.branch == name), None)
        base = options.base or self._default_branch
        extension, has_pushed, warnings = self._push(work, name, base, options, has_pull=pull is not None)
        is_checked = bool(result.checks) and all(check.passed for check in result.checks)
        is_draft = options.draft or not (result.status == "complete" and is_checked)
        cautions = [_UNSEEN] if extension.has_other_changes else []
        action: Action = "updated" if has_pushed else "unchanged"
        if pull is None:
            pull, action = self._create(
                name, base, title_of(work), body_of(self._forge, work, report, cautions), is_draft
            )
        if action != "opened" and (has_pushed or not self._has_later_work(pull, work)):
            body = body_of(self._forge, work, report, cautions, pull.body)
            if (body.split(), is_draft) != (pull.body.split(), pull.is_draft):
                pull, action = self._forge.update_pull(pull, body, is_draft=is_draft), "updated"
        self._remember(pull)
        self._record(work, pull, name)
        return Published(work.job, pull.number, pull.url, name, pull.is_draft, action, [*work.warnings, *warnings])

    def _commits_of(self, job: str) -> JobCommits:
        try:
            with changes_of(self._connection, job) as read:
                heading = parse(ChangesHeading, read_heading(read))
                if heading.contributions is None:
                    raise BadInput("the daemon is of an earlier release: restart or upgrade it")
                if not heading.contributions[-1].ended:
                    raise NothingToPublish(f"job {heading.job} is still {heading.status}")
                return write_commits(heading, read, self._git, self._subfolder)
        except WrongState as error:
            raise NothingToPublish(str(error)) from None

    # Finding the pull request

    @cached_property
    def _default_branch(self) -> str:
        return self._forge.default_branch()

    def _open_pulls(self) -> list[Pull]:
        """Anyone can open a pull request from a fork, with any body and any name for its branch."""
        if self._open is None:
            self._open = {pull.number: pull for pull in self._forge.open_pulls() if not pull.is_from_fork}
        return list(self._open.values())

    def _remember(self, pull: Pull) -> None:
        if self._open is not None:
            self._open[pull.number] = pull

    def _record(self, work: JobCommits, pull: Pull, branch: str) -> None:
        """The jobs before this one get the record too, or each could open another once this pull request is closed."""
        record = {"number": pull.number, "url": pull.url, "branch": branch}
        for job in dict.fromkeys([work.job, *work.owners]):
            with suppress(NotFound):  # The job has been removed.
                if job == work.job or not self._result_of(job).pull_request:
                    self._connection.json("POST", job_path(job, "pull-request"), record)

    def _result_of(self, job: str) -> JobResult:
        return JobResult.model_validate(self._connection.json("GET", job_path(job)))

    def _recorded(self, jobs: Iterable[str]) -> Pull | None:
        """Return the pull request of the first of these jobs that has one in this repository."""
        for job in dict.fromkeys(jobs):
            with suppress(NotFound):  # The job has been removed.
                if record := self._result_of(job).pull_request:
                    pull = self._forge.pull(record.number)
                    if pull.url != record.url and (pull.branch != record.branch or pull.is_from_fork):
                        raise BadInput(f"job {job} has a pull request in another repository: {one_line(record.url)}")
                    return pull
        return None

    def _existing(self, work: JobCommits, branch: str | None) -> Pull | None:
        """The record may be missing after a failure, so the marks in the bodies of open pull requests count too."""
        recorded = self._recorded([work.job, *reversed(work.owners)])
        if recorded and recorded.state == "open":
            pull: Pull | None = recorded
        else:
            pull = next((each for each in self._open_pulls() if self._is_for(each, work)), None)
        if pull and branch not in (None, pull.branch):
            raise BadInput(f'job {work.job} belongs to {pull.url}, whose branch is "{pull.branch}": leave out --branch')
        return pull or (None if branch else recorded)

    @staticmethod
    def _is_for(pull: Pull, work: JobCommits) -> bool:
        parts = parts_of(pull.body)
        is_landed_on_it = bool(parts and work.contributions[0].landed_by) and pull.head == work.parent
        return work.owners[0] in parts or is_landed_on_it

    @staticmethod
    def _has_later_work(pull: Pull, work: JobCommits) -> bool:
        """Say whether a follow-up of this job wrote the body, which this job must then leave alone."""
        return parts_of(pull.body).get(work.owners[0], work.job) not in (work.job, *work.owners)

    @staticmethod
    def _closed(result: JobResult, pull: Pull) -> Published:
        if record := result.pull_request:
            warnings = [f"the pull request is {pull.state}"]
            return Published(result.id, pull.number, pull.url, record.branch, pull.is_draft, "unchanged", warnings)
        raise BadInput(
            f"job {result.id} follows up {pull.url}, which is {pull.state}: "
            f"for a new pull request, run landlordctl land {result.id}, and then pr on that job"
        )

    def _create(self, name: str, base: str, title: str, body: str, is_draft: bool) -> tuple[Pull, Action]:
        try:
            return self._forge.create_pull(name, base, title, body, is_draft=is_draft), "opened"
        except ForgeRefused as error:
            self._open = None
            # Another process may have been quicker.
            if error.status in (409, 422) and (found := [each for each in self._open_pulls() if each.branch == name]):
                return found[0], "updated"
            raise

    # Pushing the branch

    def _push(
        self, work: JobCommits, name: str, base: str, options: PublishOptions, *, has_pull: bool
    ) -> tuple[branches.Extension, bool, list[str]]:
        """Return the branch as it is on origin now, whether that took a push, and warnings."""
        git = self._git
        branches.check_name(git, name)
        if name in (base, self._default_branch):
            raise BadInput(f'pr never pushes to "{name}" itself: give another name with --branch')
        base_tip = self._tip_of_base(base)
        theirs, ours = self._remote.fetch(name), git.commit_of(f"refs/heads/{name}")
        is_published = bool(theirs and branches.holds_any(git, work, theirs))
        if theirs and not (is_published or has_pull or name.startswith("landlord/")):
            raise BadInput(f'origin has a branch "{name}" with other work: give another name with --branch')
        if ours is None:
            branches.check_is_free(git, name)
        start = self._newer_of(work, name, ours, theirs) or work.tip
        assert start
        extension = branches.extend(git, work, start, name)
        tip, warnings = extension.tip, [*extension.warnings(name), *branches.moved_main(git, work)]
        if tip != theirs:
            fork = git.maybe("merge-base", base_tip, tip) or work.parent
            if fork is None:
                raise BadInput(f'job {work.job} shares no history with "{base}" on origin')
            paths = set(git.changed_paths(theirs or fork, tip)) & set(git.changed_paths(base_tip, tip))
            not_on_origin = [f"^{each}" for each in (base_tip, theirs) if each]
            holds_own = (work.uncommitted and not is_published) or work.has_hidden_edits
            # The job may have started from the branch of another, or have been landed onto it.
            dirty_job = work.job if holds_own else job_with_uncommitted(git, tip, *not_on_origin)
            _check_is_safe(work, paths, dirty_job, self._uncommitted_paths(work), options)
            warnings += self._unpushed(work, base, not_on_origin)
            filters = {found["filter"] for found in git.attributes(paths, "filter").values()}
            self._remote.push(tip, name, has_lfs_files="lfs" in filters & git.filters)
        if ours != tip:
            if ours and (branches.is_checked_out(git, name) or not git.is_ancestor(ours, tip)):
                warnings.append(f"your own {name} was left as it is, and origin/{name} is newer")
            else:
                move_branch(git, name, tip, ours, work.job)
        return extension, tip != theirs, warnings

    def _tip_of_base(self, base: str) -> str:
        if base not in self._bases:
            branches.check_name(self._git, base)
            self._bases[base] = self._remote.fetch(base)
        if (tip := self._bases[base]) is None:
            raise BadInput(f'origin has no branch "{base}" to merge into: push it, or give another with --base')
        return tip

    def _newer_of(self, work: JobCommits, name: str, ours: str | None, theirs: str | None) -> str | None:
        git = self._git
        if not (ours and theirs) or git.is_ancestor(theirs, ours):
            return ours or theirs
        only_ours = set(git.line("rev-list", ours, f"^{theirs}", "--").split())
        # Commits of these jobs can be made again on top of origin's. A person's would be left behind.
        ours_again = {found.id for found in marked_commits(git, ours, f"^{theirs}") if found.job in work.jobs}
        if only_ours - ours_again - {commit.id for commit in work.commits}:
            raise BadInput(f'"{name}" and origin/{name} each have commits that the other lacks: merge them first')
        return theirs

    def _uncommitted_paths(self, work: JobCommits) -> list[str]:
        if not (work.uncommitted and work.parent):
            return []
        return list(self._git.changed_paths(work.parent, work.uncommitted.id))

    def _unpushed(self, work: JobCommits, base: str, not_on_origin: Iterable[str]) -> list[str]:
        if work.parent is None:
            return []
        found = int(self._git.line("rev-list", "--count", work.parent, *not_on_origin, "--"))
        held = f"the branch also holds {count(found, 'commit')} from before the job that origin/{base} lacks"
        return [held] if found else []


def _check_is_safe(
    work: JobCommits, paths: Iterable[str], dirty_job: str | None, uncommitted: list[str], options: PublishOptions
) -> None:
    """`dirty_job` is the job whose uncommitted files would be pushed. Raises BadInput, with each refusal."""
    refusals = []
    if (found := ci_configuration(paths)) and not options.allow_ci_changes:
        refusals.append(
            f"the branch changes CI configuration ({some_of(map(show_path, found), 5)}), which the forge would run "
            "with the repository's secrets: read it, and then add --allow-ci-changes"
        )
    if dirty_job and not options.allow_uncommitted:
        which, onto = (
            ("the job", "") if dirty_job == work.job else (f"job {dirty_job}", " --onto a commit without them")
        )
        files = f" ({some_of(map(show_path, uncommitted), 5)})" if uncommitted and dirty_job == work.job else ""
        refusals.append(
            f"the branch holds changes{files} that you had not committed when you submitted {which}: "
            f"add --allow-uncommitted to publish them, or leave them out with landlordctl land {work.job}{onto}"
        )
    if refusals:
        raise BadInput(f"nothing of job {work.job} was pushed, since " + "; and ".join(refusals))
