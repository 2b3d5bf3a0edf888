"""Events and transcripts. Both are read from the journal at the reader's pace, so nobody waits for it."""

from collections.abc import AsyncIterator
from contextlib import nullcontext
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query

from landlordd.server.bodies import KEEP_ALIVE, LAST_SEQ, EventStream, sse
from landlordd.server.context import JobId, TheEngine, TheProcess
from landlordd.spec.events import Event, TranscriptLine

Follow = Annotated[bool, Query(description="Go on until the job has ended.")]

router = APIRouter(tags=["streams"])


async def _after(
    after: Annotated[int, Query(ge=0, le=LAST_SEQ, description="The last seq that was seen.")] = 0,
    last_event_id: Annotated[int, Header(ge=0, le=LAST_SEQ)] = 0,
) -> int:
    return max(after, last_event_id)


async def _holding(
    job: JobId,
    process: TheProcess,
    hold: Annotated[bool, Query(description="Keep a job that has `cancel_on_exit` alive meanwhile.")] = False,
) -> AsyncIterator[None]:
    with process.disconnects.held(job) if hold else nullcontext():
        yield


async def _try_reading(batches: AsyncIterator[object]) -> None:
    """An unknown role or a damaged journal must be met before the answer begins, while it can still be refused."""
    await anext(batches, None)


After = Annotated[int, Depends(_after)]


@router.get(
    "/jobs/{job}/events",
    response_class=EventStream,
    responses={200: {"model": Event}},
    dependencies=[Depends(_holding)],
)
async def events(job: JobId, engine: TheEngine, after: After, follow: Follow = False) -> EventStream:
    """One message for each event, with its seq as the id."""
    await _try_reading(engine.events(job, after))

    async def messages() -> AsyncIterator[str]:
        seq = after
        async for batch in engine.events(job, after, follow):
            yield "".join(sse(text, number) for number, text in enumerate(batch, seq + 1)) or KEEP_ALIVE
            seq += len(batch)

    return EventStream(messages())


@router.get("/jobs/{job}/transcript", response_class=EventStream, responses={200: {"model": list[TranscriptLine]}})
async def transcript(
    job: JobId, engine: TheEngine, after: After, role: str | None = None, follow: Follow = False
) -> EventStream:
    """Each message is a list of lines, so that a cut never falls between two that share a seq."""
    await _try_reading(engine.transcript(job, role, after))
    batches = engine.transcript(job, role, after, follow)

    async def messages() -> AsyncIterator[str]:
        async for batch in batches:
            lines = ",".join(line.model_dump_json() for line in batch)
            yield sse(f"[{lines}]", batch[-1].seq) if batch else KEEP_ALIVE

    return EventStream(messages())
