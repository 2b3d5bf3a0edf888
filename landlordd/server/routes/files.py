"""Files in and out. They cross as bytes, in the format of `spec.filestream`: no route takes a path."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

import structlog
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict
from starlette.types import Send

from landlordd.engine.job_files import JobFiles
from landlordd.engine.views.branch import work_of
from landlordd.server import bodies
from landlordd.server.context import TheCaller, TheEngine, WorkingJobId
from landlordd.spec.origin import ChangesHeading
from landlordd.spec.text import head_and_tail, one_line
from landlordd.store.snapshots import DamagedStore

_GOAL_CHARS = 10_000
_BYTES = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
_STREAM: dict[int | str, dict[str, Any]] = {200: _BYTES, 204: {"description": "`check` found no damage"}}

log = structlog.get_logger()
router = APIRouter(tags=["files"])


class UploadReceipt(BaseModel):
    """This names an upload that the daemon has stored."""

    # Clients that are generated from the OpenAPI document know it by its released name.
    __qualname__ = "Received"
    model_config = ConfigDict(title="Received")

    id: str
    """Give it as the `source` of a job within an hour. More jobs can use it for as long as that one is kept."""


async def _delivery(
    job: WorkingJobId,
    engine: TheEngine,
    role: Annotated[str | None, Query(description="One tenant's work, not the job's result.")] = None,
) -> AsyncIterator[JobFiles]:
    """Stays open until the answer has been sent."""
    async with engine.files(job, role) as delivery:
        yield delivery


TheDelivery = Annotated[JobFiles, Depends(_delivery)]
Check = Annotated[bool, Query(description="Read it all and send none of it, to learn why an answer was cut short.")]


@router.post("/uploads", status_code=201, openapi_extra={"requestBody": {"required": True, **_BYTES}})
async def upload(
    request: Request,
    engine: TheEngine,
    caller: TheCaller,
    repository: Annotated[str, Query(description="The name that lists show for it.", max_length=1000)] = "",
) -> UploadReceipt:
    """Take the starting files of a job."""
    chunks = bodies.chunks_of(request, bodies.UPLOAD_SILENCE_TIMEOUT)
    keep_free, name = engine.settings.min_free_disk, one_line(repository)
    return UploadReceipt(id=await engine.uploads.receive(chunks, caller.uid, keep_free=keep_free, repository=name))


@router.delete("/uploads/{upload}", status_code=204)
async def discard_upload(upload: str, engine: TheEngine, caller: TheCaller) -> None:
    """Drop an upload that no job has used."""
    await engine.uploads.discard(upload, caller.uid)


@router.get("/jobs/{job}/files", response_class=StreamingResponse, responses=_STREAM)
async def files(delivery: TheDelivery, check: Check = False) -> Response:
    """All the resulting files."""
    return await _streamed(delivery.snapshots.file_stream(delivery.end), check)


@router.get("/jobs/{job}/diff", response_class=StreamingResponse, responses=_STREAM)
async def diff(delivery: TheDelivery, check: Check = False) -> Response:
    """The changes as a patch that `git apply` takes."""
    return await _streamed(delivery.snapshots.patch(delivery.start, delivery.end), check)


@router.get("/jobs/{job}/changes", response_class=StreamingResponse, responses=_STREAM)
async def changes(
    job: WorkingJobId,
    engine: TheEngine,
    delivery: TheDelivery,
    check: Check = False,
    by_job: Annotated[bool, Query(description="Keep the changes of each job apart, and describe them.")] = False,
) -> Response:
    """What a branch is made from: the source, the changes of the jobs that this one follows, and its own."""
    result = engine.result(job)
    goal = head_and_tail(engine.job_file(job).goal or result.goal, _GOAL_CHARS)
    about = ChangesHeading(job=job, goal=goal, status=result.status)
    journal, snapshots, commits = engine.journal(job), delivery.snapshots, [delivery.start, delivery.end]
    if by_job and delivery.end == journal.ending().snapshot:
        work = work_of(journal, snapshots.source)
        about.contributions, commits = [each.about for each in work], [each.snapshot for each in work]
    return await _streamed(snapshots.change_stream(about, snapshots.origin, *commits), check)


async def _streamed(chunks: AsyncIterator[bytes], check: bool) -> Response:
    """Damage can be refused only before the answer starts, so the first chunk is read before that."""
    if check:
        async for _ in chunks:
            pass
        return Response(status_code=204)
    first = await anext(chunks, b"")

    async def body() -> AsyncIterator[bytes]:
        yield first
        async for chunk in chunks:
            yield chunk

    return _Download(body(), media_type="application/octet-stream")


class _Download(StreamingResponse):
    """A Download is an answer that damage leaves unfinished, so that no client takes a part for the whole."""

    async def stream_response(self, send: Send) -> None:
        try:
            await super().stream_response(send)
        except DamagedStore as error:
            log.error("a download was cut short", error=str(error))
