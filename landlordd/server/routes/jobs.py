"""Starting, listing and steering jobs."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse

from landlordd.server.bodies import JsonRoute
from landlordd.server.context import JobId, TheCaller, TheEngine, TheProcess
from landlordd.spec.api import Allowance, Approval, Message, Resumed
from landlordd.spec.job import Job, Resumption, Submission
from landlordd.spec.result import JobResult, JobSummary

CancelOnExit = Annotated[
    bool, Query(description="Cancel the job unless its events are followed with `hold`, soon and to the end.")
]

router = APIRouter(route_class=JsonRoute, tags=["jobs"])


@router.post("/jobs", status_code=201)
async def submit(
    submission: Submission,
    engine: TheEngine,
    caller: TheCaller,
    process: TheProcess,
    cancel_on_exit: CancelOnExit = False,
) -> JobResult:
    """Answers once the job is on disk."""
    references = {"follows": submission.follows, "resume_from": submission.resume_from}
    ids = {field: caller.find(engine, reference) for field, reference in references.items() if reference}
    job = await engine.submit(submission.model_copy(update=ids), caller.uid)
    if cancel_on_exit:
        await process.disconnects.attach(job)
    return engine.result(job)


@router.get("/jobs")
async def list_jobs(
    engine: TheEngine, caller: TheCaller, limit: Annotated[int, Query(ge=1, le=1_000_000)] = 100
) -> list[JobSummary]:
    """Newest first."""
    return engine.jobs(caller.scope, limit)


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
    after = await engine.resume(job, resumption)
    if cancel_on_exit:
        await process.disconnects.attach(job)
    await engine.audit(caller.uid, "resume", job, role=resumption.role, **resumption.budget.given())
    return Resumed(id=job, after=after)


@router.post("/jobs/{job}/approve")
async def approve(job: JobId, approval: Approval, engine: TheEngine, caller: TheCaller) -> JobResult:
    await engine.approve(job, approval.job)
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
