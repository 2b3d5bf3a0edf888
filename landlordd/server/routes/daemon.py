"""The daemon itself: what it runs with, whether that is enough, and stopping it."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import ByteSize

from landlordd.engine.engine import Engine
from landlordd.server.context import TheCaller, TheEngine, TheProcess
from landlordd.spec.api import DaemonInfo, Finding
from landlordd.spec.errors import Forbidden, LandlordError, Unavailable, WrongState

router = APIRouter(tags=["daemon"])


@router.get("/daemon")
async def about(process: TheProcess, caller: TheCaller) -> DaemonInfo:
    return process.info if caller.is_operator else process.info.model_copy(update={"fingerprints": {}})


@router.post("/daemon/stop", status_code=202)
async def stop(
    process: TheProcess,
    engine: TheEngine,
    caller: TheCaller,
    if_idle: Annotated[bool, Query(description="Refuse while a job is unfinished.")] = False,
) -> list[str]:
    """Answers at once, with the jobs that will go on at the next start."""
    if not caller.is_operator:
        raise Forbidden("only the daemon's own user or root may stop it")
    if if_idle and engine.active_jobs():
        raise WrongState("the daemon has unfinished jobs")
    await engine.audit(caller.uid, "stop")
    process.stopping.set()
    return engine.active_jobs()


@router.get("/daemon/checks")
async def checks(engine: TheEngine) -> list[Finding]:
    """What a job needs. Nothing is sent to the model."""
    needs = {"docker": _containers, "credentials": _credentials, "disk": _disk}
    return await asyncio.gather(*(_finding(name, check, engine) for name, check in needs.items()))


async def _finding(name: str, check: Callable[[Engine], Awaitable[str]], engine: Engine) -> Finding:
    try:
        return Finding(name=name, ok=True, text=await check(engine))
    except LandlordError as error:
        return Finding(name=name, ok=False, text=str(error))


async def _containers(engine: Engine) -> str:
    return await engine.backend.check()


async def _credentials(engine: Engine) -> str:
    await asyncio.to_thread(engine.model.check)
    return f"found for {engine.settings.provider}, and not tried"


async def _disk(engine: Engine) -> str:
    folder, floor = engine.settings.state_dir, engine.settings.min_free_disk
    free = ByteSize(shutil.disk_usage(folder).free)
    found = f"{free.human_readable()} free in {folder}"
    if free < floor:
        raise Unavailable(f"{found}: make room, or lower min_free_disk from {floor.human_readable()}")
    return found
