"""Shells. One lasts as long as the request that opened it, and gets its input through other requests.

So a client that is killed is noticed at once, even while the shell reads none of what it was sent.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from landlordd.engine.containers.shells import Shell
from landlordd.sandbox.protocol import Refused, SandboxError
from landlordd.sandbox.terminal import Terminal
from landlordd.server.bodies import EventStream, JsonRoute, chunks_of, sse
from landlordd.server.context import JobId, TheCaller, TheEngine
from landlordd.server.errors import fault_of
from landlordd.spec.errors import LandlordError, WrongState
from landlordd.spec.shells import ShellLine, ShellWanted, Window

router = APIRouter(route_class=JsonRoute, tags=["shells"])


async def _opened(job: JobId, wanted: ShellWanted, engine: TheEngine, caller: TheCaller) -> AsyncIterator[Shell]:
    async with engine.shells.open(engine.journal(job), wanted, caller.uid) as shell:
        await engine.audit(caller.uid, "shell", job, role=wanted.role)
        yield shell


async def _terminal(job: JobId, shell: str, engine: TheEngine, caller: TheCaller) -> Terminal:
    return engine.shells.find(job, shell, caller.uid)


TheTerminal = Annotated[Terminal, Depends(_terminal)]


@router.post("/jobs/{job}/shells", response_class=EventStream, responses={200: {"model": ShellLine}})
async def open_shell(shell: Annotated[Shell, Depends(_opened)]) -> EventStream:
    """Run bash in a fresh container on a tenant's files, or the job's result. For the job's owner alone."""

    def message(line: ShellLine) -> str:
        return sse(line.model_dump_json(exclude_defaults=True))

    async def messages() -> AsyncIterator[str]:
        yield message(ShellLine(shell=shell.id, notes=shell.notes))
        try:
            async for line in shell.terminal.lines():
                yield message(line)
        except (SandboxError, Refused) as error:
            lost = LandlordError(f"the shell was lost: {error} (the job's files are as they were: open another)")
            yield message(ShellLine(error=fault_of(lost)))

    return EventStream(messages())


@router.post("/jobs/{job}/shells/{shell}/input", status_code=204)
async def type_in_shell(
    request: Request, terminal: TheTerminal, end: Annotated[bool, Query(description="No more input follows.")] = False
) -> None:
    """The body is raw bytes. Answers once the container has room for them."""
    with _while_open():
        async for chunk in chunks_of(request):
            await terminal.type(chunk)
        if end:
            await terminal.end_input()


@router.post("/jobs/{job}/shells/{shell}/window", status_code=204)
async def resize_shell(window: Window, terminal: TheTerminal) -> None:
    with _while_open():
        await terminal.resize(window)


@contextmanager
def _while_open() -> Iterator[None]:
    try:
        yield
    except (SandboxError, Refused):
        raise WrongState("the shell has ended") from None
