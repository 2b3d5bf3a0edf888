"""Files in and out. They cross as bytes, in the format of `spec.filestream`: no route takes a path."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict

from landlordd.engine.job_files import JobFiles
from landlordd.server import bodies
from landlordd.server.context import JobId, TheCaller, TheEngine
from landlordd.spec.origin import ChangesHeading
from landlordd.spec.text import head_and_tail

_GOAL_CHARS = 10_000
_BYTES = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}

router = APIRouter(tags=["files"])


class UploadReceipt(BaseModel):
    """This names an upload that the daemon has stored."""

    # Clients that are generated from the OpenAPI document know it by its released name.
    __qualname__ = "Received"
    model_config = ConfigDict(title="Received")

    id: str
    """Give it as the `source` of one job, within an hour."""


async def _delivery(
    job: JobId,
    engine: TheEngine,
    role: Annotated[str | None, Query(description="One tenant's work, not the job's result.")] = None,
) -> AsyncIterator[JobFiles]:
    """Stays open until the answer has been sent."""
    async with engine.files(job, role) as delivery:
        yield delivery


TheDelivery = Annotated[JobFiles, Depends(_delivery)]


@router.post("/uploads", status_code=201, openapi_extra={"requestBody": {"required": True, **_BYTES}})
async def upload(request: Request, engine: TheEngine, caller: TheCaller) -> UploadReceipt:
    """Take the starting files of a job."""
    chunks = bodies.chunks_of(request, bodies.UPLOAD_SILENCE_TIMEOUT)
    return UploadReceipt(id=await engine.uploads.receive(chunks, caller.uid, keep_free=engine.settings.min_free_disk))


@router.get("/jobs/{job}/files", response_class=StreamingResponse, responses={200: _BYTES})
async def files(delivery: TheDelivery) -> StreamingResponse:
    """All the resulting files."""
    return _streamed(delivery.snapshots.file_stream(delivery.end))


@router.get("/jobs/{job}/diff", response_class=StreamingResponse, responses={200: _BYTES})
async def diff(delivery: TheDelivery) -> StreamingResponse:
    """The changes as a patch that `git apply` takes."""
    return _streamed(delivery.snapshots.patch(delivery.start, delivery.end))


@router.get("/jobs/{job}/changes", response_class=StreamingResponse, responses={200: _BYTES})
async def changes(job: JobId, engine: TheEngine, delivery: TheDelivery) -> StreamingResponse:
    """What a branch is made from: the source, the changes of the jobs that this one follows, and its own."""
    result = engine.result(job)
    goal = head_and_tail(engine.job_file(job).goal or result.goal, _GOAL_CHARS)
    about = ChangesHeading(job=job, goal=goal, status=result.status)
    return _streamed(delivery.snapshots.change_stream(about, delivery.snapshots.origin, delivery.start, delivery.end))


def _streamed(chunks: AsyncIterator[bytes]) -> StreamingResponse:
    return StreamingResponse(chunks, media_type="application/octet-stream")
