"""Turns a submission into a stored job."""

import asyncio
import shutil
from typing import Any

from landlordd.engine.containers.network import allowable, network_of
from landlordd.engine.job.run import record_submission, submission_of
from landlordd.engine.services import Services
from landlordd.engine.validate import check_contracts, resolve
from landlordd.engine.views.results import ending_of, result_of
from landlordd.engine.workflows.resume_from import take_over_calls, take_over_files, with_workflow_checked
from landlordd.spec.base import Invalid
from landlordd.spec.contract import Contract
from landlordd.spec.errors import BadInput, WrongState
from landlordd.spec.events import EventType
from landlordd.spec.job import Job, Submission
from landlordd.spec.network import with_hosts
from landlordd.spec.states import JobStatus
from landlordd.spec.text import head_and_tail, one_line, some_of
from landlordd.store.journal.jobs import Jobs
from landlordd.store.journal.journal import Journal
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.uploads import Uploads

SINGLE_ROLE = "main"


async def take_in(services: Services, jobs: Jobs, uploads: Uploads, submission: Submission, owner: int) -> Journal:
    """Raises BadInput or Unavailable, and then has stored nothing."""
    earlier = jobs.journal(submission.follows) if submission.follows else None
    redone = jobs.journal(submission.resume_from) if submission.resume_from else None
    if submission.workflow or redone:
        submission = await with_workflow_checked(services, submission, redone)
    job = _job_for(services, submission, owner, earlier, redone)
    will_plan = not (job.contracts or submission.workflow) and submission.mode != "check"
    await check_contracts(services, job, will_plan=will_plan)
    if submission.source:
        await uploads.peek(submission.source, owner)
    await services.backend.check()
    if submission.mode != "check":
        await asyncio.to_thread(services.model.check)

    job_id = jobs.new_id()
    folder = services.job_dir(job_id)
    try:
        if submission.source:
            await uploads.claim(submission.source, owner, folder)
        elif earlier:
            await Snapshots.inherit(services.job_dir(earlier.job), _delivered(earlier), folder)
        if redone:
            obstacle = await take_over_files(services, redone, job, folder, with_source=not submission.source)
        with services.database.transaction():
            goal = job.goal or _title(submission, job)
            journal = jobs.add(job_id, owner, goal, JobStatus.PLANNING if will_plan else JobStatus.RUNNING)
            record_submission(journal, submission.model_copy(update={"job": job}))
            if earlier:
                journal.remember("prologue", _prologue(earlier))
            journal.emit(
                EventType.JOB_SUBMITTED,
                goal=one_line(goal),
                network=job.network,
                max_dollars=job.budget.max_dollars,
            )
            if redone:
                take_over_calls(redone, journal, obstacle)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return journal


def _title(submission: Submission, job: Job) -> str:
    if submission.workflow and submission.mode != "check":
        return f"workflow {submission.workflow.filename}"
    return some_of(contract.role for contract in job.contracts) or "check the environment"


def _job_for(
    services: Services, submission: Submission, owner: int, earlier: Journal | None, redone: Journal | None
) -> Job:
    if earlier and submission.source:
        raise BadInput("a follow-up starts from the earlier job's files, so it takes no source")
    inherited = _inherited(earlier, owner) if earlier else None
    if redone:
        inherited = _inherited(redone, owner) | {"goal": submission_of(redone).job.goal}
    job = resolve(submission.job, services.settings, inherited)
    changes: dict[str, Any] = {}
    if hosts := [_allowed(services, index, host) for index, host in enumerate(submission.allow_hosts)]:
        changes["network"] = with_hosts(job.network, hosts)
    if submission.mode == "check":
        if not (job.setup or job.start or job.verify or any(each.verify_commands for each in job.contracts)):
            raise BadInput("there is nothing to check: give a setup or a verify command")
    elif submission.workflow and job.contracts:
        raise Invalid([(("contracts",), "cannot go with a workflow, which makes its own: pass them as its args")])
    elif not (job.contracts or submission.workflow):
        if not job.goal:
            raise Invalid([((), "a job needs a goal or contracts")])
        if submission.mode == "single":
            changes["contracts"] = [Contract(role=SINGLE_ROLE, objective=job.goal)]
    return job.model_copy(update=changes)


def _allowed(services: Services, index: int, host: str) -> str:
    try:
        return allowable(services.settings, host)
    except BadInput as error:
        raise Invalid([(("allow_hosts", index), str(error))]) from None


def _inherited(earlier: Journal, owner: int) -> dict[str, Any]:
    """An admin who builds on another user's job does not get its variables, which may be that user's secrets."""
    secret = () if earlier.row()["owner"] == owner else ("env", "setup_env")
    fields = submission_of(earlier).job.given() | {"network": network_of(earlier)}
    return {name: value for name, value in fields.items() if name not in ("goal", "contracts", *secret)}


def _delivered(earlier: Journal) -> str:
    snapshot = ending_of(earlier).snapshot
    if snapshot is None:
        raise WrongState(f"job {earlier.job} has no files to start from yet (see: landlordctl wait {earlier.job})")
    return snapshot


def _prologue(earlier: Journal) -> str:
    """What a follow-up's planner and tenants are told of the job before."""
    result = result_of(earlier)
    lines = [
        f"This follows an earlier job, whose files you have. Its goal was: {result.goal}",
        f"It ended {result.status}" + (f": {one_line(result.reason, 500)}" if result.reason else "."),
    ]
    if result.changes and result.changes.listed:
        lines.append(f"It changed: {some_of((change.path for change in result.changes.listed), 40)}")
    for role, tenant in list(result.tenants.items())[:30]:
        said = f", and said: {one_line(tenant.output, 400)}" if isinstance(tenant.output, str) else ""
        lines.append(f"- {role} ended {tenant.status}{said}")
    return head_and_tail("\n".join(lines), 8000)
