"""Where a workflow executes: a script in a container of its own, a function in this process."""

import asyncio
import json
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import ByteSize

from landlordd.engine.containers.container import KeepsDying, ManagedContainer
from landlordd.engine.containers.environment import Container
from landlordd.engine.workflows.catalog import WorkflowFunction
from landlordd.engine.workflows.scope import Scope
from landlordd.engine.workflows.session import Session
from landlordd.sandbox.protocol import DiskLimitBroken, ProtocolBroken, Refused, Stream
from landlordd.shim.wf import MAX_MESSAGE_BYTES, Line
from landlordd.spec.text import digest, one_line
from landlordd.store.journal.records import CallResult, WorkflowScript

MAX_IDLE_SECONDS = 30
"""A script may go on for this long with no call under way."""
MAX_MEMORY = ByteSize(512 * 2**20)
_TICK = 0.25


async def in_process(scope: Scope, workflow: WorkflowFunction, opening: CallResult) -> CallResult:
    session = Session(scope, opening)
    answers: asyncio.Queue[bytes] = asyncio.Queue()

    def send(line: bytes) -> None:
        if session.is_over:  # Nothing else could stop a loop that never waits.
            raise asyncio.CancelledError
        session.receive(line)

    line = Line(_told(scope, opening), send)
    return await _until_it_ends(session, line.drive(workflow.run, answers.get), session.answer(answers.put))


async def in_container(scope: Scope, script: WorkflowScript, opening: CallResult) -> CallResult:
    """It holds no slot, no file and none of the job's variables. If the container is lost, the script is replayed."""
    containers = scope.runtime.tenants.containers
    usual = containers.environment
    limits = usual.limits.model_copy(update={"memory": min(usual.limits.memory, MAX_MEMORY)})
    environment = replace(usual, limits=limits, env={}, start=None, setup=None, services={}, toolchains=())
    arguments = {"script": script.text, "filename": script.filename, "opening": json.dumps(_told(scope, opening))}
    furthest = 0

    async def execute(container: Container) -> CallResult:
        nonlocal furthest
        session = Session(scope, opening)
        try:
            async with container.sandbox.open_stream("wf_script.run", arguments) as stream:
                parts = _listen(stream, session), _answer(stream, session), _watch(scope, session)
                return await _until_it_ends(session, *parts)
        finally:
            if session.steps > furthest:
                furthest = session.steps
                managed.worked()

    async with ManagedContainer(
        containers,
        f"script-{digest(scope.key)}",
        containers.no_network(),
        lambda: None,
        environment=environment,
        throwaway=True,
    ) as managed:
        try:
            return await managed.repeat(execute)
        except (KeepsDying, ProtocolBroken, DiskLimitBroken, Refused) as error:
            return CallResult(error=one_line(str(error), 1000))


def _told(scope: Scope, opening: CallResult) -> dict[str, Any]:
    job = scope.runtime.journal.state.job
    budget = {"total": job.budget.max_dollars, "spent": opening.spent}
    return {"args": opening.value, "goal": job.goal, "verify": job.verify, **budget}


async def _until_it_ends(session: Session, *parts: Coroutine[Any, Any, None]) -> CallResult:
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(part) for part in parts]
            ending = await session.ending()
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return ending


async def _listen(stream: Stream, session: Session) -> None:
    rest = b""
    while not session.is_over:
        if not (data := await stream.read()):
            raise Refused("its process ended before the script did")
        *lines, rest = (rest + data).split(b"\n")
        for count, line in enumerate(lines, 1):
            session.receive(line)
            if not count % 100:
                await asyncio.sleep(0)
        if len(rest) > MAX_MESSAGE_BYTES:
            session.fail(f"it sent a message over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")


async def _answer(stream: Stream, session: Session) -> None:
    with suppress(Refused):  # The listener is about to learn why.
        await session.answer(stream.write)


async def _watch(scope: Scope, session: Session) -> None:
    """Counts ticks and not time, so that a host that was busy or asleep does not blame the script."""
    idle, steps = 0.0, 0
    while idle < MAX_IDLE_SECONDS:
        await asyncio.sleep(_TICK)
        is_waiting = scope.running or scope.runtime.stop.is_ending or session.steps > steps
        idle, steps = 0 if is_waiting else idle + _TICK, session.steps
    session.fail(f"it ran for the limit of {MAX_IDLE_SECONDS} seconds with no call under way: leave work to agents")
