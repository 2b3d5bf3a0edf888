"""What a monitor reads. `open_router` is the same for `metrics_address`, where the caller is not known."""

from fastapi import APIRouter, Depends, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from landlordd.server.context import TheCaller, TheEngine
from landlordd.server.doctor import run_checks
from landlordd.server.metrics import scrape
from landlordd.spec.api import Health
from landlordd.spec.errors import Forbidden, Unavailable

router = APIRouter(tags=["daemon"])
open_router = APIRouter()


async def _only_for_staff(caller: TheCaller) -> None:
    if not caller.is_staff:
        raise Forbidden("the metrics add up the work of all users, so they are for root and the admin group")


@router.get("/health")
@open_router.get("/health")
async def health(engine: TheEngine) -> Health:
    """200 if a job could start now, and else 503 with the names of the checks that fail."""
    if failed := [finding.name for finding in await run_checks(engine) if not finding.ok]:
        raise Unavailable(f"failing: {', '.join(failed)} (see: landlordctl doctor)")
    return Health()


@router.get("/metrics", response_class=PlainTextResponse, dependencies=[Depends(_only_for_staff)])
@open_router.get("/metrics")
async def metrics(engine: TheEngine) -> Response:
    """In Prometheus's text format."""
    return Response(await scrape(engine), media_type=CONTENT_TYPE_LATEST)
