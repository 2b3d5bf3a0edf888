"""Building a flavour ahead of its first use."""

import asyncio
from collections.abc import AsyncIterator
from fnmatch import fnmatchcase

from fastapi import APIRouter

from landlordd.sandbox.images import flavours
from landlordd.sandbox.protocol import Backend
from landlordd.server.bodies import EventStream, JsonRoute, sse
from landlordd.server.context import TheEngine
from landlordd.server.errors import fault_of
from landlordd.server.redaction import hide_secrets
from landlordd.spec.api import BuildLine, ImageWanted
from landlordd.spec.errors import BadInput, Forbidden, LandlordError
from landlordd.spec.text import scrub, some_of, unknown

router = APIRouter(route_class=JsonRoute, tags=["images"])


@router.post("/images", response_class=EventStream, responses={200: {"model": BuildLine}})
async def build_image(wanted: ImageWanted, engine: TheEngine) -> EventStream:
    """Only the flavours that ship: any other image must pass the ceilings, as part of a job."""
    if wanted.flavour not in flavours():
        raise BadInput(unknown("flavour", wanted.flavour, flavours()))
    if (allowed := engine.settings.ceilings.images) is not None and not any(
        fnmatchcase(wanted.flavour, pattern) for pattern in allowed
    ):
        raise Forbidden(f'"{wanted.flavour}" is outside the operator\'s ceiling ({some_of(allowed)})')
    await engine.backend.check()
    lines = _building(engine.backend, wanted.flavour)
    return EventStream(sse(line.model_dump_json(exclude_none=True)) async for line in lines)


async def _building(backend: Backend, flavour: str) -> AsyncIterator[BuildLine]:
    texts: asyncio.Queue[str | None] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def put(text: str | None) -> None:
        loop.call_soon_threadsafe(texts.put_nowait, text)

    build = asyncio.create_task(backend.prepare_image(flavour, put))
    build.add_done_callback(lambda _: put(None))
    try:
        while (text := await texts.get()) is not None:
            yield BuildLine(text=scrub(hide_secrets(text)))
        yield BuildLine(image=build.result())
    except LandlordError as error:
        yield BuildLine(error=fault_of(error))
    finally:
        build.cancel()
