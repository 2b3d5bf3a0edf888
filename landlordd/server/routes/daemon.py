"""The daemon itself: what it runs with, whether that is enough, and stopping it."""

from typing import Annotated

from fastapi import APIRouter, Query

from landlordd.server.context import TheCaller, TheEngine, TheProcess
from landlordd.server.doctor import layers, run_checks, unknown_users
from landlordd.spec.api import DaemonInfo, Finding
from landlordd.spec.errors import Forbidden, WrongState
from landlordd.spec.service import SERVICE, SOCKET, as_typed

router = APIRouter(tags=["daemon"])


@router.get("/daemon")
async def about(process: TheProcess, caller: TheCaller) -> DaemonInfo:
    """Its version and process. How it was set up is shown only to those who run it."""
    hidden = {"fingerprints": {}, "salt": "", "spawned": False} | ({} if caller.is_staff else {"settings_file": None})
    return process.info if caller.is_operator else process.info.model_copy(update=hidden)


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
    if scope := process.info.service:
        cure = as_typed(scope, "systemctl", f"stop {SOCKET} {SERVICE}")
        raise WrongState(f"systemd runs this daemon, and would start it again: use {cure}")
    if if_idle and engine.active_jobs():
        raise WrongState("the daemon has unfinished jobs")
    await engine.audit(caller.uid, "stop")
    process.stopping.set()
    return engine.active_jobs()


@router.get("/daemon/checks")
async def checks(engine: TheEngine, caller: TheCaller) -> list[Finding]:
    """What a job needs. Models get only free calls. Other users than admins learn only of what is wrong."""
    findings = await run_checks(engine, thorough=True)
    if not caller.is_staff:
        return [each.model_copy(update={"text": "in order"}) if each.ok else each for each in findings]
    if any(each.name == "docker" and each.ok for each in findings):
        findings.append(await layers(engine))
    unknown = await unknown_users(engine.settings)
    return [*findings, unknown] if unknown else findings
