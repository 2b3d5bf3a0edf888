"""Offers the daemon's API as typed, blocking calls."""

import os
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from landlordd.client.connection import Connection, Disconnected, Query, error_of, job_path
from landlordd.client.discovery import find_daemon
from landlordd.client.download import export_files
from landlordd.client.git.apply import Applied, apply_job, repository_around
from landlordd.client.landing import landing_target
from landlordd.client.shells import RemoteShell, open_shell
from landlordd.client.upload import Uploaded, upload_source
from landlordd.client.user_instructions import with_user_instructions
from landlordd.spec.api import Approval, AuditEntry, DaemonInfo, Finding, Garbage, Health, QuotaUse, Resumed
from landlordd.spec.base import parse
from landlordd.spec.batch import Batch, batch_of
from landlordd.spec.errors import BadInput, LandlordError, NotFound
from landlordd.spec.events import Event, TranscriptLine
from landlordd.spec.fields import Contracts, JobFields, Plain, Work, job_of, workflow_of
from landlordd.spec.job import Budget, Job, Resumption, Submission, with_secrets_named
from landlordd.spec.result import Changes, JobResult, JobSummary, Spend
from landlordd.spec.shells import ShellWanted
from landlordd.spec.text import one_line
from landlordd.spec.views import CheckRun, Overview, Report, Review, Spending
from landlordd.spec.workflows import NamedWorkflow

if TYPE_CHECKING:
    from landlordd.client.forges.publish import Published

AnyPath = str | os.PathLike[str]
Progress = Callable[[str], None]

_ALL = 1_000_000


class Client:
    """This is a blocking client for the daemon's API.

    A `job` is an id, a unique prefix of one, or "last". Refusals are raised as `spec.errors`. Calls that follow a job
    survive a restart of the daemon, with no event lost or repeated. They wait `patience` seconds for it to come back,
    and call `on_lost` when they begin to wait.
    """

    def __init__(
        self,
        socket_path: AnyPath | None = None,
        *,
        patience: float = 120,
        on_lost: Callable[[], None] = lambda: None,
    ) -> None:
        self.connection = Connection(Path(socket_path) if socket_path else find_daemon().socket)
        self._patience = patience
        self._on_lost = on_lost

    def upload(
        self,
        folder: AnyPath,
        *,
        ref: str | None = None,
        base: str | None = None,
        progress: Progress | None = None,
        history: int | None = None,
    ) -> Uploaded:
        """Send starting files. The id of what comes back is the `source` of one submission."""
        return upload_source(self.connection, Path(folder), ref, base, progress, history=history)

    def submit(
        self,
        goal: Work | Submission | None = None,
        *,
        contracts: Contracts | None = None,
        source: AnyPath | None = None,
        ref: str | None = None,
        base: str | None = None,
        plan: bool = True,
        approve: bool = False,
        follows: str | None = None,
        role: str | None = None,
        checkpoint: str | None = None,
        allow_hosts: Sequence[str] = (),
        workflow: str | None = None,
        script: str | None = None,
        args: Any = None,
        resume_from: str | None = None,
        name: str | None = None,
        labels: Sequence[str] = (),
        cancel_on_exit: bool = False,
        **fields: Unpack[JobFields],
    ) -> JobResult:
        """Start a job, and return how it stands at once. `goal` can also be a whole job, or a whole submission.

        `workflow` is the name of one that the daemon has, and `script` the text of one. `cancel_on_exit` needs
        `events(follow=True, hold=True)` next.
        """
        whole = goal if isinstance(goal, Submission) else Submission(job=job_of(goal, {}))
        how = {
            "job": job_of(whole.job, {**fields, "contracts": contracts}),
            "mode": not plan and "single",
            "approve": approve,
            "follows": follows,
            "role": role,
            "checkpoint": checkpoint,
            "allow_hosts": allow_hosts,
            "workflow": (workflow or script) and workflow_of(workflow, script, args),
            "resume_from": resume_from,
            "name": name,
            "labels": labels,
        }
        if source is None and (ref or base):
            raise BadInput("ref and base name commits of the source: add source=")
        if args is not None and not how["workflow"]:
            raise BadInput("args are for a workflow: add workflow= or script=")
        submission = parse(Submission, whole.given() | {key: value for key, value in how.items() if value})
        body = with_user_instructions(with_secrets_named(submission, os.environ)).given()
        if source is not None:
            body["source"] = self.upload(source, ref=ref, base=base, history=body["job"].get("history")).id
        query = {"cancel_on_exit": cancel_on_exit}
        return JobResult.model_validate(self.connection.json("POST", "/v1/jobs", body, query=query))

    def submit_batch(
        self,
        jobs: Sequence[Work | Submission] | Batch,
        *,
        source: AnyPath | None = None,
        ref: str | None = None,
        base: str | None = None,
        plan: bool = True,
        approve: bool = False,
        labels: Sequence[str] = (),
        batch_dollars: float | None = None,
        **fields: Unpack[JobFields],
    ) -> list[JobResult]:
        """Start all of these jobs on one upload, or none of them, and return how they stand at once.

        Each is a goal, a submission, or job fields with perhaps a `name` and `labels`. It overrides `fields`, which
        all share. `batch_dollars` caps what they spend together.
        """
        if source is None and (ref or base):
            raise BadInput("ref and base name commits of the source: add source=")
        batch = jobs if isinstance(jobs, Batch) else batch_of(jobs)
        how = {"mode": not plan and "single", "approve": approve, "labels": labels}
        shared = batch.shared.given() | {key: value for key, value in how.items() if value}
        common = with_user_instructions(parse(Submission, shared | {"job": job_of(batch.shared.job, fields)}))
        cap = batch.max_dollars if batch_dollars is None else batch_dollars
        common, *own = (with_secrets_named(each, os.environ) for each in (common, *batch.jobs))
        body = parse(Batch, {"shared": common, "jobs": own, "max_dollars": cap}).given()
        if source is not None:
            body["shared"]["source"] = self.upload(source, ref=ref, base=base, history=common.job.history).id
        return [JobResult.model_validate(row) for row in self.connection.json("POST", "/v1/batches", body)]

    def jobs(
        self,
        limit: int = 100,
        *,
        label: str | Sequence[str] = (),
        batch: str | None = None,
        needs_me: bool = False,
        mine: bool = False,
    ) -> list[JobSummary]:
        """List jobs, newest first. With several labels, a job must have them all. `mine` matters only to an admin."""
        labels = [label] if isinstance(label, str) else list(label)
        query: Query = {"limit": limit, "label": labels, "batch": batch, "needs_me": needs_me, "mine": mine}
        return [JobSummary.model_validate(row) for row in self.connection.json("GET", "/v1/jobs", query=query)]

    def labelled(self, label: str | Sequence[str]) -> list[JobSummary]:
        """List all of the caller's own jobs that have this label, oldest first. Raises NotFound if there is none."""
        found = self.jobs(_ALL, label=label, mine=True)[::-1] if label else []
        # A daemon of an earlier release ignores the filter, and knows no labels.
        if not (found and found[0].labels):
            shown = one_line(label if isinstance(label, str) else '" and "'.join(label))
            raise NotFound(f'you have no job with the label "{shown}" (see: landlordctl ls)')
        return found

    def watch(self, jobs: Sequence[JobSummary]) -> Iterator[list[JobSummary]]:
        """Yield how these jobs stand, again and again, until all have ended. One that is removed is left out."""
        batches = {job.batch for job in jobs}
        batch = batches.pop() if len(batches) == 1 else None
        labels = [label for label in jobs[0].labels if all(label in job.labels for job in jobs)] if jobs else []
        lost_at = None
        while True:
            began = time.monotonic()
            try:
                found = {job.id: job for job in self.jobs(_ALL, label=labels, batch=batch)}
            except Disconnected:
                lost_at = self._pause(jobs[0].id, lost_at)
                continue
            lost_at, current = None, [found[job.id] for job in jobs if job.id in found]
            # A long list is asked for less often, so that watching costs the daemon little.
            pause = min(max(10 * (time.monotonic() - began), 0.25), 5)
            yield current
            if all(job.status.has_ended for job in current):
                return
            time.sleep(pause)

    def wait_all(self, jobs: Sequence[JobSummary]) -> list[JobResult]:
        """Wait for the jobs that `submit_batch` or `labelled` returned."""
        return [self.status(job.id) for job in deque(self.watch(jobs), maxlen=1)[0]]

    def cancel_all(self, jobs: Sequence[JobSummary]) -> list[JobResult]:
        """Cancel the jobs that `submit_batch` or `labelled` returned, and return once all have ended."""
        # The last go first, or each cancellation would let a queued job begin.
        return [self.cancel(job.id) for job in reversed(jobs)][::-1]

    def record_pull_request(self, job: str, number: int, url: str, branch: str) -> JobResult:
        """Have the job's result and `ls` show this pull request."""
        return self._steer(job, "pull-request", {"number": number, "url": url, "branch": branch})

    def status(self, job: str) -> JobResult:
        return JobResult.model_validate(self.connection.json("GET", job_path(job)))

    def plan(self, job: str) -> Job:
        """Return the job's file, with the planner's contracts once there are some."""
        return Job.model_validate(self.connection.json("GET", job_path(job, "plan")))

    def wait(self, job: str) -> JobResult:
        result = self.status(job)
        while not result.status.has_ended:
            for _ in self.events(result.id, after=result.last_seq, follow=True):
                pass
            result = self.status(result.id)
        return result

    def events(self, job: str, *, after: int = 0, follow: bool = False, hold: bool = False) -> Iterator[Event]:
        for event in self._stream(job, "events", after, follow, {"hold": hold}):
            yield Event.model_validate(event)

    def transcript(
        self, job: str, role: str | None = None, *, after: int = 0, follow: bool = False, tail: int | None = None
    ) -> Iterator[TranscriptLine]:
        """With `tail`, only so many of the lines that are there already come first."""
        if tail is not None:
            job = self.status(job).id
            last: deque[TranscriptLine] = deque(maxlen=tail)
            for line in self.transcript(job, role, after=after):
                last.append(line)
                after = line.seq
            yield from last
            if not follow:
                return
        for lines in self._stream(job, "transcript", after, follow, {"role": role}):
            yield from map(TranscriptLine.model_validate, lines)

    def export(self, job: str, folder: AnyPath, role: str | None = None) -> int:
        """Write the result, or one tenant's work, to a new or empty folder. Returns the number of files."""
        return export_files(self.connection, job, Path(folder), role)

    def diff(self, job: str, role: str | None = None) -> bytes:
        """Return the result, or one tenant's work, as a patch that `git apply` takes."""
        with self.connection.download(job_path(job, "diff"), query={"role": role}) as response:
            return response.read()

    def diff_stat(self, job: str, role: str | None = None) -> Changes:
        """Return every changed file of the result, or of one tenant's work, with its line counts."""
        return Changes.model_validate(self.connection.json("GET", job_path(job, "stat"), query={"role": role}))

    def apply(self, job: str, repository: AnyPath = ".", branch: str | None = None, *, update: bool = False) -> Applied:
        """Commit the result to a new branch, with no checkout. With `update`, add to an earlier job's branch."""
        return apply_job(self.connection, job, Path(repository), branch, update=update)

    def land(
        self,
        jobs: str | Sequence[str],
        repository: AnyPath = ".",
        *,
        onto: str = "HEAD",
        name: str | None = None,
        labels: Sequence[str] = (),
        **fields: Unpack[JobFields],
    ) -> JobResult:
        """Start a job that merges these jobs onto a commit of the repository, and runs their checks on the result."""
        job, named = job_of(None, fields), [jobs] if isinstance(jobs, str) else jobs
        target = landing_target(self.connection, named, Path(repository), onto, gave_setup="setup" in job.given())
        if target.history and "history" not in job.given():
            job = job_of(job, {"history": target.history})
        submission = Submission(job=job, land=target.landing)
        return self.submit(submission, source=target.folder, ref=target.ref, name=name, labels=labels)

    def pull_request(
        self,
        job: str,
        repository: AnyPath = ".",
        *,
        branch: str | None = None,
        base: str | None = None,
        draft: bool = False,
        allow_ci_changes: bool = False,
        allow_uncommitted: bool = False,
    ) -> "Published":
        """Push the job's branch to the repository's `origin`, and open or update its pull request."""
        from landlordd.client.forges.discovery import open_origin
        from landlordd.client.forges.publish import PublishOptions, PullRequests

        options = PublishOptions(branch, base, draft, allow_ci_changes, allow_uncommitted)
        with open_origin(repository_around(Path(repository))) as origin:
            return PullRequests(self.connection, origin).publish(job, options)

    def from_issues(
        self, issues: Sequence[int | str], repository: AnyPath = ".", *, warn: Progress = warnings.warn
    ) -> list[Submission]:
        """Return a submission for each issue of the repository's forge, to pass to `submit` or `submit_batch`."""
        from landlordd.client.forges.discovery import open_origin
        from landlordd.client.forges.goals import issue_goals

        with open_origin(repository_around(Path(repository))) as origin:
            goals = issue_goals(origin.forge, map(str, issues))
        for warning in (text for each in goals for text in each.warnings):
            warn(warning)
        return [Submission(job=Job(goal=each.goal), name=each.name, issue=each.url) for each in goals]

    def from_feedback(self, job: str, repository: AnyPath = ".", *, warn: Progress = warnings.warn) -> Submission:
        """Return the follow-up for the new review comments and failed checks of the job's pull request."""
        from landlordd.client.forges.discovery import open_origin
        from landlordd.client.forges.publish import PullRequests

        with open_origin(repository_around(Path(repository))) as origin:
            earlier, feedback = PullRequests(self.connection, origin).feedback(job)
        for warning in feedback.warnings:
            warn(warning)
        return Submission(job=Job(goal=feedback.goal), follows=earlier, feedback=feedback.ids)

    def cancel(self, job: str) -> JobResult:
        """Cancel a job, and return once it has ended."""
        return self._steer(job, "cancel", None)

    def resume(
        self,
        job: str,
        how: Resumption | None = None,
        *,
        budget: Budget | Plain | None = None,
        role: str | None = None,
        hint: str | None = None,
        verify: str | None = None,
        model: str | None = None,
        edited: Job | Plain | Contracts | None = None,
        batch_dollars: float | None = None,
        cancel_on_exit: bool = False,
    ) -> Resumed:
        """Continue a job that ended in any way but `complete`. A cap in `budget` is the new total.

        `verify` and `model` replace the job's. So do the fields of `edited`; its contracts replace the unfinished ones.
        """
        job_fields = job_of(edited, {}) if edited else None
        named = {"budget": budget, "role": role, "hint": hint, "verify": verify, "model": model, "job": job_fields}
        given = {key: value for key, value in (named | {"batch_dollars": batch_dollars}).items() if value}
        body = with_secrets_named(parse(Resumption, (how.given() if how else {}) | given), os.environ).given()
        query = {"cancel_on_exit": cancel_on_exit}
        return Resumed.model_validate(self.connection.json("POST", job_path(job, "resume"), body, query=query))

    def approve(self, job: str, edited: Job | Plain | Contracts | None = None) -> JobResult:
        """Let a waiting job run, with its own plan or an edited one."""
        approval = Approval(job=job_of(edited, {}) if edited else None)
        return self._steer(job, "approve", with_secrets_named(approval, os.environ).given())

    def tell(self, job: str, role: str, text: str) -> JobResult:
        return self._steer(job, "tell", {"role": role, "text": text})

    def allow(self, job: str, host: str) -> JobResult:
        return self._steer(job, "allow", {"host": host})

    def shell(
        self, job: str, role: str | None = None, *, command: str | None = None, term: str | None = None
    ) -> AbstractContextManager[RemoteShell]:
        """Open bash in a fresh container, on the job's result or one tenant's files. With `term`, it has a terminal."""
        wanted = parse(ShellWanted, {"role": role, "command": command, "term": term})
        return open_shell(self.connection, self.status(job).id, wanted)

    def remove(self, job: str, *, force: bool = False) -> Garbage:
        """Delete a job's files, events and transcripts. With `force`, one that has not ended is cancelled first."""
        return Garbage.model_validate(self.connection.json("DELETE", job_path(job), query={"force": force}))

    def overview(self, job: str) -> Overview:
        """Return the result, with the graph, the timeline and the network decisions."""
        return Overview.model_validate(self.connection.json("GET", job_path(job, "overview")))

    def spend(self, job: str) -> Spending:
        """Return the job's spending over time and by model."""
        return Spending.model_validate(self.connection.json("GET", job_path(job, "spend")))

    def check_runs(self, job: str) -> list[CheckRun]:
        """Return the latest runs of the job's `verify` commands."""
        return [CheckRun.model_validate(row) for row in self.connection.json("GET", job_path(job, "checks"))]

    def activity(self, job: str) -> list[Event]:
        """Return the latest events, without tool calls and allowed connections."""
        return [Event.model_validate(row) for row in self.connection.json("GET", job_path(job, "activity"))]

    def review(self, job: str, role: str | None = None) -> Review:
        """Return the diff by file, cut to a size that can be read."""
        return Review.model_validate(self.connection.json("GET", job_path(job, "review"), query={"role": role}))

    def report(self, job: str) -> Report:
        """Return all the views and transcripts, with the values of `env` and `setup_env` hidden."""
        return Report.model_validate(self.connection.json("GET", job_path(job, "report")))

    def trajectory(self, job: str, role: str | None = None, *, link_images: bool = False) -> dict[str, Any]:
        """Return the conversations in Harbor's ATIF. `link_images` gives each image a path whose stem is its id."""
        query: Query = {"role": role, "link_images": link_images}
        return dict(self.connection.json("GET", job_path(job, "trajectory"), query=query))

    def info(self) -> DaemonInfo:
        return DaemonInfo.model_validate(self.connection.json("GET", "/v1/daemon"))

    def checks(self) -> list[Finding]:
        """Return the findings that `doctor` shows."""
        return [Finding.model_validate(row) for row in self.connection.json("GET", "/v1/daemon/checks")]

    def health(self) -> Health:
        """Raises Unavailable unless a job could start now."""
        return Health.model_validate(self.connection.json("GET", "/v1/health"))

    def metrics(self) -> str:
        """Return the metrics in Prometheus's text format."""
        with self.connection.stream("GET", "/v1/metrics") as response:
            return response.read().decode()

    def workflows(self) -> list[NamedWorkflow]:
        """List the workflows that can be run by name."""
        return [NamedWorkflow.model_validate(row) for row in self.connection.json("GET", "/v1/workflows")]

    def usage(self, by: Literal["user", "job", "model"] = "job", since: date | None = None) -> list[Spend]:
        query = {"by": by, "since": _day(since)}
        return [Spend.model_validate(row) for row in self.connection.json("GET", "/v1/usage", query=query)]

    def quota(self) -> QuotaUse:
        return QuotaUse.model_validate(self.connection.json("GET", "/v1/quota"))

    def audit(
        self,
        job: str | None = None,
        *,
        user: str | int | None = None,
        since: date | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> list[AuditEntry]:
        """List audit entries, newest first. For the next page, give the last `seq` as `before`."""
        query = {"job": job, "user": user, "since": _day(since), "before": before, "limit": limit}
        return [AuditEntry.model_validate(row) for row in self.connection.json("GET", "/v1/audit", query=query)]

    def gc(self, *, older_than: float | None = None, all_users: bool = False, dry_run: bool = False) -> list[Garbage]:
        """Remove jobs past their retention, or `older_than` days, and whatever no job needs."""
        query = {
            "older_than": None if older_than is None else str(older_than),
            "all_users": all_users,
            "dry_run": dry_run,
        }
        return [Garbage.model_validate(row) for row in self.connection.json("POST", "/v1/gc", query=query)]

    def build_image(self, flavour: str = "default", progress: Progress = lambda _: None) -> str:
        """Build a flavour unless its image is current, and return the image's id."""
        with self.connection.stream("POST", "/v1/images", data={"flavour": flavour}) as response:
            for _, line in response.messages():
                if "error" in line:
                    raise error_of(line["error"])
                if "image" in line:
                    return str(line["image"])
                progress(line["text"])
        raise LandlordError("the build ended with no image: the daemon's log says more")

    def stop_daemon(self) -> list[str]:
        """Stop the daemon and wait until it has exited. Returns the jobs that will continue at its next start."""
        return self.connection.stop_daemon()

    def _steer(self, job: str, action: str, body: object) -> JobResult:
        return JobResult.model_validate(self.connection.json("POST", job_path(job, action), body))

    def _stream(self, job: str, name: str, after: int, follow: bool, options: Query) -> Iterator[Any]:
        # By the time of a second connection, "last" or a prefix could mean another job.
        job = self.status(job).id if follow else job
        lost_at = None
        while True:
            query = {"after": after, "follow": follow, **options}
            try:
                with self.connection.stream("GET", job_path(job, name), query=query) as response:
                    lost_at = None
                    for seq, data in response.messages():
                        after = seq
                        yield data
                return
            except Disconnected:
                if not follow:
                    raise
                lost_at = self._pause(job, lost_at)

    def _pause(self, job: str, lost_at: float | None) -> float:
        if lost_at is None:
            lost_at = time.monotonic()
            self._on_lost()
        if time.monotonic() - lost_at >= self._patience:
            raise Disconnected(
                f"the daemon did not come back; job {job} continues when it starts (then: landlordctl wait {job})"
            ) from None
        time.sleep(0.2)
        return lost_at


def _day(day: date | None) -> str | None:
    return day.strftime("%F") if day else None
