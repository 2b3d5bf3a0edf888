"""Turns a submission into a stored job."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from landlordd.agent.prompts.opening import earlier_job, files_of_tenant
from landlordd.engine.containers.network import allowable, network_of
from landlordd.engine.job import follow_up, land
from landlordd.engine.job.credentials import credential_values, keep_credentials, secrets_passed_on
from landlordd.engine.services import Services
from landlordd.engine.tenant.roster import MAIN
from landlordd.engine.validate import check_require, resolve
from landlordd.engine.views.results import result_of
from landlordd.engine.workflows.catalog import Catalog, check_script
from landlordd.engine.workflows.resume_from import take_over_calls, take_over_files, with_args_of
from landlordd.spec.base import Invalid
from landlordd.spec.batch import Batch, combined
from landlordd.spec.contract import Contract
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.event_types import JobSubmitted
from landlordd.spec.job import Job, Submission
from landlordd.spec.network import with_hosts
from landlordd.spec.result import JobSource
from landlordd.spec.settings import Settings
from landlordd.spec.states import JobStatus
from landlordd.spec.text import digest, some_of, title_of
from landlordd.store.journal.batches import add_batch
from landlordd.store.journal.jobs import Jobs
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import StoredWork, WorkToLand
from landlordd.store.journal.state import JobState
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.uploads import Uploads


class UnfinishedJobLimit:
    """This keeps each user within `max_unfinished_jobs`, counting the jobs that are being stored at this moment."""

    def __init__(self, jobs: Jobs, limit: int) -> None:
        self._jobs = jobs
        self._limit = limit
        self._reserved: Counter[int] = Counter()

    def check(self, owner: int, count: int = 1) -> None:
        """Raises TooLarge."""
        room = max(0, self._limit - self._jobs.count_unfinished(owner) - self._reserved[owner])
        if count > room:
            limit = f"a user may have {self._limit:,} unfinished jobs (max_unfinished_jobs)"
            if count == 1:
                raise TooLarge(f"{limit}: let one end, or cancel it")
            raise TooLarge(f"{limit}, which leaves room for {room:,} and not {count:,}: split the batch, or wait")

    @contextmanager
    def reserve(self, owner: int, count: int = 1) -> Iterator[None]:
        """Raises TooLarge."""
        self.check(owner, count)
        self._reserved[owner] += count
        try:
            yield
        finally:
            self._reserved -= Counter({owner: count})


@dataclass(frozen=True)
class Validated:
    """This is a submission as it will run."""

    submission: Submission
    given: set[str]
    """The job fields that its user gave for this very job."""
    credential_values: dict[str, str] = field(repr=False)
    """This is the value for each host of its `credentials`."""


@dataclass
class _Taken:
    """This is what a new job has taken over from the jobs that it builds on."""

    earlier_work: list[StoredWork] = field(default_factory=list)
    work_to_land: list[WorkToLand] = field(default_factory=list)
    obstacle: str | None = None
    """This is why `resume_from` can reuse nothing."""


async def validated(
    services: Services, jobs: Jobs, uploads: Uploads, submission: Submission, owner: int, passed: set[str]
) -> Validated:
    """Raises BadInput or Unavailable.

    `passed` is shared by the jobs of a batch, so that those which differ only in their goals are checked once.
    """
    given = set(submission.job.model_fields_set)
    _, redone = _related(jobs, submission)
    if submission.workflow or redone:
        submission = await _with_workflow_checked(services.catalog, submission, redone)
    job = _job_for(services.settings, submission, _all_inherited(jobs, submission, owner))
    own = [journal for journal in map(jobs.journal, built_on(submission)) if journal.owner == owner]
    values = credential_values(job, submission, own)
    submission = submission.model_copy(update={"job": job})
    if submission.mode != "check":
        check_require(submission.job)
    prose: dict[str, Any] = {"goal": True, "contracts": {"__all__": {"objective"}}}
    kind = digest(submission.mode, submission.source, submission.job.model_dump_json(exclude=prose))
    if kind not in passed:
        await services.validator.check(submission.job, reconnect=True)
        if submission.source:
            await uploads.peek(submission.source, owner)
        await check_available(services, submission)
        passed.add(kind)
    return Validated(submission, given, values)


async def validated_batch(
    services: Services, jobs: Jobs, uploads: Uploads, batch: Batch, owner: int
) -> list[Validated]:
    """Raises Invalid, with the index of the first job that has an error, or Unavailable."""
    shared, found = batch.shared_fields(), []
    passed: set[str] = set()
    for index, own in enumerate(batch.jobs):
        try:
            found.append(await validated(services, jobs, uploads, combined(shared, own), owner, passed))
        except Invalid as error:
            raise Invalid([(("jobs", index, *place), cause) for place, cause in error.problems]) from None
        except BadInput as error:
            raise Invalid([(("jobs", index), str(error))]) from None
        await asyncio.sleep(0)
    return found


def built_on(submission: Submission) -> list[str]:
    """Return the jobs whose files this one starts from."""
    landed = submission.land.jobs if submission.land else []
    return [job for job in (submission.follows, submission.resume_from, *landed) if job]


async def check_available(services: Services, submission: Submission) -> None:
    """Raise Unavailable if the container engine or the model's credentials are missing."""
    await services.backend.check()
    if submission.mode != "check":
        for model in services.validator.models_used(submission.job):
            await asyncio.to_thread(services.model.check, model)


async def store(
    services: Services,
    jobs: Jobs,
    uploads: Uploads,
    all_validated: Sequence[Validated],
    owner: int,
    batch: Batch | None,
) -> list[Journal]:
    """Store validated submissions as new jobs, in one transaction. If this raises, it has stored nothing."""
    new: dict[str, Validated] = {}
    while len(new) < len(all_validated):
        new.setdefault(jobs.new_id(), all_validated[len(new)])
    try:
        with services.folders.using(*new):
            submissions = {job_id: each.submission for job_id, each in new.items()}
            sources = await _claim_uploads(services, uploads, submissions, owner)
            taken = {}
            for job_id, submission in submissions.items():
                taken[job_id] = await _take_earlier_files(services, jobs, job_id, submission, owner)
                if job_id not in sources:
                    sources[job_id] = await Snapshots.source_of(services.folders.path(job_id))
            with services.database.transaction():
                batch_id = add_batch(services.database, batch.max_dollars) if batch else None
                for job_id, each in new.items():
                    _record(jobs, job_id, each, owner, batch_id, sources[job_id], taken[job_id])
    except BaseException:
        for job_id in new:
            await asyncio.to_thread(shutil.rmtree, services.folders.path(job_id), ignore_errors=True)
        raise
    return [jobs.journal(job_id) for job_id in new]  # A fresh view reads what was stored, as one after a restart would.


async def _claim_uploads(
    services: Services, uploads: Uploads, submissions: dict[str, Submission], owner: int
) -> dict[str, JobSource | None]:
    """Give each job that names an upload its files, and say where they came from."""
    sources: dict[str, JobSource | None] = {}
    for upload in {each.source for each in submissions.values() if each.source}:
        ids = [job_id for job_id, each in submissions.items() if each.source == upload]
        await uploads.claim(upload, owner, *map(services.folders.path, ids))
        sources |= dict.fromkeys(ids, await Snapshots.source_of(services.folders.path(ids[0])))
    return sources


async def _take_earlier_files(
    services: Services, jobs: Jobs, job_id: str, submission: Submission, owner: int
) -> _Taken:
    """Give a job the files of the jobs that it builds on."""
    earlier, redone = _related(jobs, submission)
    job, folders, folder = submission.job, services.folders, services.folders.path(job_id)
    taken = _Taken()
    if earlier:
        taken.earlier_work = await follow_up.inherit_files(folders, earlier, job_id, submission)
        if earlier.owner == owner:
            await services.setups.inherit(earlier.job, job_id)
    if submission.land:
        taken.work_to_land = await land.copy_work(folders, _landed(jobs, submission), job_id, submission.land.merged)
    if redone:
        old_folder, with_source = folders.path(redone.job), not submission.source
        taken.obstacle = await take_over_files(redone.state.job, job, old_folder, folder, with_source=with_source)
        taken.earlier_work = redone.state.earlier_work() if with_source else []
    return taken


def _record(
    jobs: Jobs,
    job_id: str,
    new: Validated,
    owner: int,
    batch: str | None,
    source: JobSource | None,
    taken: _Taken,
) -> None:
    submission, job = new.submission, new.submission.job
    earlier, redone = _related(jobs, submission)
    goal = job.goal or _title(submission, job)
    status = JobStatus.PLANNING if _will_plan(submission) else JobStatus.RUNNING
    name, labels = submission.name, submission.labels
    journal = jobs.add(job_id, owner, goal, status, name=name, labels=labels, batch=batch, source=source)
    journal.state.set_submission(submission)
    inherited = [secrets_passed_on(jobs.journal(each), owner) for each in built_on(submission)]
    journal.state.add_secrets(submission.secret_env, *inherited)
    if earlier:
        whose = [files_of_tenant(submission.role, submission.checkpoint)] if submission.role else []
        journal.state.set_prologue("\n".join([earlier_job(result_of(earlier)), *whose]))
        journal.state.set_earlier_summary(earlier.ending().summary)
    if taken.earlier_work:
        journal.state.set_earlier_work(taken.earlier_work)
    _record_trust_in_setup(journal.state, earlier or redone, gave_setup="setup" in new.given)
    journal.emit(JobSubmitted(goal=title_of(goal), network=job.network, max_dollars=job.budget.max_dollars))
    if submission.land:
        land.record_landing(journal, _landed(jobs, submission), taken.work_to_land, new.given)
    keep_credentials(journal, new.credential_values)
    if redone:
        take_over_calls(redone, journal, taken.obstacle)


def _record_trust_in_setup(state: JobState, before: Journal | None, *, gave_setup: bool) -> None:
    """A `setup` that a job merely inherits is trusted no more than it was in the job before."""
    if gave_setup:
        state.mark_setup_asked_for()
    elif before and before.state.is_setup_planned():
        state.mark_setup_planned()
    if before and (trusted := before.state.trusted_setup()):
        state.set_trusted_setup(trusted)


def _related(jobs: Jobs, submission: Submission) -> tuple[Journal | None, Journal | None]:
    """Return the job that this one follows, and the job that it resumes from."""
    follows, resume_from = submission.follows, submission.resume_from
    return jobs.journal(follows) if follows else None, jobs.journal(resume_from) if resume_from else None


def _landed(jobs: Jobs, submission: Submission) -> list[Journal]:
    return [jobs.journal(job) for job in dict.fromkeys(submission.land.jobs)] if submission.land else []


def _will_plan(submission: Submission) -> bool:
    return not (submission.job.contracts or submission.workflow or submission.land) and submission.mode != "check"


async def _with_workflow_checked(catalog: Catalog, submission: Submission, redone: Journal | None) -> Submission:
    workflow = submission.workflow
    if workflow is None:
        raise BadInput("resume_from is for a workflow, and none is given")
    if submission.approve or submission.mode in ("single", "plan"):
        raise BadInput("a workflow has no plan to make, skip or approve")
    if redone and submission.follows:
        raise BadInput("--resume-from starts from the files that its job started from, so it cannot go with --from")
    if redone:
        workflow = with_args_of(redone, workflow)
    if workflow.script:
        await check_script(workflow.script, workflow.filename)
    else:
        found = await catalog.find(workflow.filename)
        if submission.mode != "check":
            await catalog.check_args(found, workflow.args)
    return submission.model_copy(update={"workflow": workflow})


def _title(submission: Submission, job: Job) -> str:
    if submission.workflow and submission.mode != "check":
        return f"workflow {submission.workflow.filename}"
    return some_of(contract.role for contract in job.contracts) or "check the environment"


def _all_inherited(jobs: Jobs, submission: Submission, owner: int) -> dict[str, Any] | None:
    """Return the job fields that it takes over from the jobs that it builds on. Raises BadInput."""
    earlier, redone = _related(jobs, submission)
    follow_up.check_starting_point(submission)
    if landed := _landed(jobs, submission):
        land.check_landing(submission, landed)
        return land.inherited_fields(landed, [_inherited(each, owner) for each in landed])
    if redone:
        return _inherited(redone, owner) | {"goal": redone.state.job.goal}
    return _inherited(earlier, owner) if earlier else None


def _job_for(settings: Settings, submission: Submission, inherited: dict[str, Any] | None) -> Job:
    job = resolve(submission.job, settings, inherited)
    changes: dict[str, Any] = {}
    if hosts := [_allowed(settings, index, host) for index, host in enumerate(submission.allow_hosts)]:
        changes["network"] = with_hosts(job.network, hosts)
    if submission.mode == "check":
        has_environment = job.toolchains or job.packages or job.services or job.setup or job.start
        if not (has_environment or job.verify or job.contract_checks):
            raise BadInput("there is nothing to check: give a setup or a verify command")
    elif submission.workflow and job.contracts:
        raise Invalid([(("contracts",), "cannot go with a workflow, which makes its own: pass them as its args")])
    elif not (job.contracts or submission.workflow):
        if not job.goal:
            raise Invalid([((), "a job needs a goal or contracts")])
        if submission.mode == "single":
            changes["contracts"] = [Contract(role=MAIN, objective=job.goal)]
    return job.model_copy(update=changes)


def _allowed(settings: Settings, index: int, host: str) -> str:
    try:
        return allowable(settings, host)
    except BadInput as error:
        raise Invalid([(("allow_hosts", index), str(error))]) from None


def _inherited(earlier: Journal, owner: int) -> dict[str, Any]:
    """An admin who builds on another user's job does not get its variables, which may be that user's secrets."""
    secret = () if earlier.owner == owner else ("env", "setup_env", "credentials")
    fields = earlier.state.job.given() | {"network": network_of(earlier)}
    return {name: value for name, value in fields.items() if name not in ("goal", "contracts", *secret)}
