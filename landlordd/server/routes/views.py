"""A job arranged for reading. The dashboard and reports are drawn from these."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from landlordd.engine.views.overview import activity_of, checks_of, overview_of
from landlordd.engine.views.report import report_of
from landlordd.engine.views.trajectory import trajectory_of
from landlordd.server.context import JobId, TheEngine
from landlordd.server.routes.files import TheDelivery
from landlordd.spec.errors import NotFound
from landlordd.spec.events import Event, ImageData
from landlordd.spec.result import Changes
from landlordd.spec.text import one_line
from landlordd.spec.views import CheckRun, Overview, Report, Review, Spending
from landlordd.store.journal import queries

router = APIRouter(tags=["views"])


@router.get("/jobs/{job}/overview")
async def overview(job: JobId, engine: TheEngine) -> Overview:
    """The result, with the graph, the timeline and the network decisions."""
    return overview_of(engine.journal(job), engine.result(job))


@router.get("/jobs/{job}/spend")
async def spend(job: JobId, engine: TheEngine) -> Spending:
    """Over time, in at most 400 points, and by model."""
    return queries.spending(engine.journal(job))


@router.get("/jobs/{job}/checks")
async def check_runs(job: JobId, engine: TheEngine) -> list[CheckRun]:
    """The last 1,000 runs of a `verify` command."""
    return checks_of(engine.journal(job))


@router.get("/jobs/{job}/activity", response_model_exclude_none=True)
async def activity(job: JobId, engine: TheEngine) -> list[Event]:
    """The last 1,000 events, without tool calls and allowed connections."""
    return activity_of(engine.journal(job))


@router.get("/jobs/{job}/image")
async def image(job: JobId, engine: TheEngine, image_id: Annotated[str, Query(alias="id")]) -> ImageData:
    """An image that a line of the transcript names."""
    if stored := engine.journal(job).state.image(image_id):
        return stored
    raise NotFound(f'no image "{one_line(image_id, 80)}" in job {job}')


@router.get("/jobs/{job}/review")
async def review(delivery: TheDelivery) -> Review:
    """The diff by file, cut to a size that can be read."""
    return await delivery.snapshots.review(delivery.start, delivery.end)


@router.get("/jobs/{job}/stat")
async def stat(delivery: TheDelivery) -> Changes:
    """Every changed file, with its line counts."""
    return await delivery.snapshots.summarize(delivery.start, delivery.end, list_all=True)


@router.get("/jobs/{job}/report")
async def report(job: JobId, engine: TheEngine) -> Report:
    """All the views and transcripts, with the values of `env` and `setup_env` hidden."""
    return await report_of(engine.journal(job), engine.result(job), engine.services.folders)


@router.get("/jobs/{job}/trajectory")
async def trajectory(
    job: JobId,
    engine: TheEngine,
    role: str | None = None,
    link_images: Annotated[bool, Query(description="Give each image as a path whose stem is its id.")] = False,
) -> dict[str, Any]:
    """The conversations in Harbor's ATIF, with the values of `env` and `setup_env` hidden."""
    return await trajectory_of(engine.journal(job), engine.result(job), role, link_images=link_images)
