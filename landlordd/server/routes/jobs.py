"""Starting, listing and steering jobs."""

from typing import Annotated, TypeVar

from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse

from landlordd.engine.engine import Engine
from landlordd.server.bodies import JsonRoute
from landlordd.server.context import Caller, JobId, TheCaller, TheEngine, TheProcess
from landlordd.spec.api import Allowance, Approval, Message, Resumed
from landlordd.spec.batch import Batch
from landlordd.spec.job import Edit, Job, Resumption, Submission
from landlordd.spec.result import JobResult, JobSummary, PullRequest
from landlordd.store.journal.jobs import JobFilter

CancelOnExit = Annotated[
    bool, Query(description="Cancel the job unless its events are followed with `hold`, soon and to the end.")
]

router = APIRouter(route_class=JsonRoute, tags=["jobs"])


_AnEdit = TypeVar("_AnEdit", bound=Edit)


def _with_ids(submission: Submission, engine: Engine, caller: Caller) -> Submission:
    """Replace each reference to a job with the whole id of one that the caller may see. Raises NotFound."""
    references = {"follows": submission.follows, "resume_from": submission.resume_from}
    ids = {field: caller.find(engine, each, skip_checks=True) for field, each in references.items() if each}
    if land := submission.land:
        jobs = [caller.find(engine, each, skip_checks=True) for each in land.jobs]
        submission = submission.model_copy(update={"land": land.model_copy(update={"jobs": jobs})})
    return submission.model_copy(update=ids)


def _without_a_strangers_values(edit: _AnEdit, engine: Engine, job: str, caller: Caller) -> _AnEdit:
    """An admin who edits a user's plan must not hand it the admin's own variables, which that user chose to name."""
    return edit if engine.journal(job).owner == caller.uid else edit.model_copy(update={"credential_values": {}})


@router.post("/jobs", status_code=201)
async def submit(
    submission: Submission,
    engine: TheEngine,
    caller: TheCaller,
    process: TheProcess,
    cancel_on_exit: CancelOnExit = False,
) -> JobResult:
    """Answers once the job is on disk."""
    job = await engine.submit(_with_ids(submission, engine, caller), caller.uid)
    if cancel_on_exit:
        await process.disconnects.attach(job)
    return engine.result(job)


@router.post("/batches", status_code=201)
async def submit_batch(batch: Batch, engine: TheEngine, caller: TheCaller) -> list[JobResult]:
    """Starts all the jobs or none, and answers once they are on disk."""
    shared, *jobs = (_with_ids(each, engine, caller) for each in (batch.shared, *batch.jobs))
    started = await engine.submit_batch(batch.model_copy(update={"shared": shared, "jobs": jobs}), caller.uid)
    return await engine.results(started)


@router.get("/jobs")
async def list_jobs(
    engine: TheEngine,
    caller: TheCaller,
    limit: Annotated[int, Query(ge=1, le=1_000_000)] = 100,
    label: Annotated[list[str] | None, Query(description="Only jobs with all of these.", max_length=50)] = None,
    batch: Annotated[str | None, Query(description="Only the jobs of this batch.")] = None,
    needs_me: Annotated[bool, Query(description="Only jobs whose `needs` is set.")] = False,
    mine: Annotated[bool, Query(description="Only the caller's own jobs, even for an admin.")] = False,
) -> list[JobSummary]:
    """Newest first."""
    return engine.jobs(caller.uid if mine else caller.scope, limit, JobFilter(label or (), batch, needs_me))


@router.get("/jobs/{job}")
async def status(job: JobId, engine: TheEngine) -> JobResult:
    return engine.result(job)


@router.get("/jobs/{job}/plan", response_model=Job)
async def plan(job: JobId, engine: TheEngine) -> JSONResponse:
    """The job file, with the planner's contracts once there are some, and without `env` and `setup_env`."""
    return JSONResponse(engine.job_file(job).given())


@router.post("/jobs/{job}/cancel")
async def cancel(job: JobId, engine: TheEngine, caller: TheCaller) -> JobResult:
    """Answers once the job has ended."""
    await engine.cancel(job, caller.uid)
    return engine.result(job)


@router.post("/jobs/{job}/resume")
async def resume(
    job: JobId,
    resumption: Resumption,
    engine: TheEngine,
    caller: TheCaller,
    process: TheProcess,
    cancel_on_exit: CancelOnExit = False,
) -> Resumed:
    after = await engine.resume(job, _without_a_strangers_values(resumption, engine, job, caller))
    if cancel_on_exit:
        await process.disconnects.attach(job)
    await engine.audit(caller.uid, "resume", job, role=resumption.role, **resumption.budget.given())
    return Resumed(id=job, after=after)


@router.post("/jobs/{job}/approve")
async def approve(job: JobId, approval: Approval, engine: TheEngine, caller: TheCaller) -> JobResult:
    approval = _without_a_strangers_values(approval, engine, job, caller)
    await engine.approve(job, approval.job, approval.secret_env, approval.credential_values)
    await engine.audit(caller.uid, "approve", job, edited=approval.job is not None)
    return engine.result(job)


@router.post("/jobs/{job}/tell")
async def tell(job: JobId, message: Message, engine: TheEngine, caller: TheCaller) -> JobResult:
    engine.tell(job, message.role, message.text)
    await engine.audit(caller.uid, "tell", job, role=message.role, characters=len(message.text))
    return engine.result(job)


@router.post("/jobs/{job}/allow")
async def allow(job: JobId, allowance: Allowance, engine: TheEngine, caller: TheCaller) -> JobResult:
    engine.allow(job, allowance.host)
    await engine.audit(caller.uid, "allow", job, host=allowance.host)
    return engine.result(job)


@router.post("/jobs/{job}/pull-request")
async def record_pull_request(job: JobId, pull_request: PullRequest, engine: TheEngine, caller: TheCaller) -> JobResult:
    """Record the pull request that the client has opened for it. The daemon itself reaches no forge."""
    engine.journal(job).set_pull_request(pull_request)
    await engine.audit(caller.uid, "pull_request", job, number=pull_request.number)
    return engine.result(job)
