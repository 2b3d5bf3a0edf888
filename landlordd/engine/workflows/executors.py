"""Where a workflow executes: a script in a container of its own, a function in this process."""

import asyncio
import json
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from pydantic import ByteSize

from landlordd.engine.containers.container import KeepsDying, Workplace
from landlordd.engine.workflows.catalog import Defined, Script
from landlordd.engine.workflows.messages import Reply
from landlordd.engine.workflows.scope import Scope
from landlordd.engine.workflows.session import Session
from landlordd.sandbox.egress.proxy import Gate
from landlordd.sandbox.protocol import DiskLimitBroken, ProtocolBroken, Refused, Sandbox, SandboxSpec, Stream
from landlordd.shim.wf import MOST_MESSAGE_BYTES, Line
from landlordd.spec.text import digest, one_line

MOST_IDLE_SECONDS = 30
"""For which a script may go on with no call under way."""
MOST_MEMORY = ByteSize(512 * 2**20)
_TICK = 0.25


async def in_process(scope: Scope, workflow: Defined, opening: Reply) -> Reply:
    session = Session(scope, opening)
    answers: asyncio.Queue[bytes] = asyncio.Queue()

    def send(line: bytes) -> None:
        if session.is_over:  # Nothing else could stop a loop that never waits.
            raise asyncio.CancelledError
        session.hear(line)

    line = Line(_told(scope, opening), send)
    return await _until_it_ends(session, line.drive(workflow.run, answers.get), session.answer(answers.put))


async def in_container(scope: Scope, script: Script, opening: Reply) -> Reply:
    """It holds no slot, no file and none of the job's variables. If the container is lost, the script is replayed."""
    run = scope.run
    limits = run.job.limits.model_copy(update={"memory": min(run.job.limits.memory, MOST_MEMORY)})
    closed = Gate(run.services.settings, lambda: "none", lambda _: None, job=run.id)
    spec = SandboxSpec(run.id, f"script-{digest(scope.key)}", run.image, closed, limits)
    arguments = {"script": script.text, "filename": script.filename, "opening": json.dumps(_told(scope, opening))}
    furthest = 0

    async def furnish(_: Sandbox) -> None:
        """A script needs nothing but the shim."""

    async def execute(sandbox: Sandbox) -> Reply:
        nonlocal furthest
        session = Session(scope, opening)
        try:
            async with sandbox.open_stream("wf_script.run", arguments) as stream:
                parts = _listen(stream, session), _answer(stream, session), _watch(scope, session)
                return await _until_it_ends(session, *parts)
        finally:
            if session.steps > furthest:
                furthest = session.steps
                workplace.worked()

    async with Workplace(run, spec, furnish, throwaway=True) as workplace:
        try:
            return await workplace.repeat(execute)
        except (KeepsDying, ProtocolBroken, DiskLimitBroken, Refused) as error:
            return Reply(error=one_line(str(error), 1000))


def _told(scope: Scope, opening: Reply) -> dict[str, Any]:
    job = scope.run.job
    budget = {"total": job.budget.max_dollars, "spent": opening.spent}
    return {"args": opening.value, "goal": job.goal, "verify": job.verify, **budget}


async def _until_it_ends(session: Session, *parts: Coroutine[Any, Any, None]) -> Reply:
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
            session.hear(line)
            if not count % 100:
                await asyncio.sleep(0)
        if len(rest) > MOST_MESSAGE_BYTES:
            session.fail(f"it sent a message over the limit of {MOST_MESSAGE_BYTES >> 20} MiB")


async def _answer(stream: Stream, session: Session) -> None:
    with suppress(Refused):  # The listener is about to learn why.
        await session.answer(stream.write)


async def _watch(scope: Scope, session: Session) -> None:
    """Counts ticks and not time, so that a host that was busy or asleep does not blame the script."""
    idle, steps = 0.0, 0
    while idle < MOST_IDLE_SECONDS:
        await asyncio.sleep(_TICK)
        is_waiting = scope.running or scope.runtime.flow.is_ending or session.steps > steps
        idle, steps = 0 if is_waiting else idle + _TICK, session.steps
    session.fail(f"it ran for the limit of {MOST_IDLE_SECONDS} seconds with no call under way: leave work to agents")
