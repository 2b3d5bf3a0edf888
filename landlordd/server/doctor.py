"""Whether the daemon has what a job needs. No paid call is made."""

import asyncio
import shutil
import time
from collections.abc import Awaitable, Callable
from functools import partial

from pydantic import ByteSize

from landlordd.engine.budget.quotas import EVERYONE_ELSE
from landlordd.engine.engine import Engine
from landlordd.engine.validate import resolve
from landlordd.sandbox.certificates import read_certificates
from landlordd.sandbox.protocol import SandboxError
from landlordd.server.model_checks import check_credentials, check_models
from landlordd.server.redaction import hide_secrets
from landlordd.server.threads import OPERATOR_FILES, STATE_FOLDER, USER_DATABASE
from landlordd.spec import users
from landlordd.spec.api import Finding
from landlordd.spec.errors import LandlordError, Unavailable
from landlordd.spec.job import Job
from landlordd.spec.settings import Settings
from landlordd.spec.text import some_of

_CHECK_TIMEOUT = 20
_SLOW_CHECK = 0.5
"""A check that fails sooner than this has not waited for a thread."""
_MAY_USE_THE_POOL = ("docker", "models", "defaults", "mcp")
"""asyncio resolves host names in the shared thread pool, and the engine loads prices there."""
_BUSY = "the daemon's worker threads are all busy, so jobs are slow to start: let some end, or lower max_tenants"


async def run_checks(engine: Engine, *, thorough: bool = False) -> list[Finding]:
    """With `thorough`, a container is started and providers are called.

    `journal` and `threads` are listed only when they fail.
    """
    needs: dict[str, Callable[[Engine], Awaitable[str]]] = {
        "docker": _tried_container if thorough else _containers,
        "credentials": check_credentials,
        "disk": _disk,
    }
    if thorough:
        needs["models"] = check_models
    if engine.settings.defaults.given() or engine.settings.agent_types:
        needs["defaults"] = _defaults
    if engine.settings.ca_bundle:
        needs["ca_bundle"] = _ca_bundle
    if engine.settings.mcp_servers:
        needs["mcp"] = _mcp_servers
    if engine.services.database.damage:
        needs["journal"] = _journal
    pool_answers = asyncio.ensure_future(_finding("threads", _threads, engine))

    async def fairly(name: str) -> Finding | None:
        """None if the check may have failed only because it waited for the shared thread pool."""
        began = time.monotonic()
        finding = await _finding(name, needs[name], engine)
        is_suspect = name in _MAY_USE_THE_POOL and not finding.ok and time.monotonic() - began > _SLOW_CHECK
        if is_suspect and not (pool_answers.done() and pool_answers.result().ok):
            return await _finding(name, needs[name], engine) if (await pool_answers).ok else None
        return finding

    *findings, threads = await asyncio.gather(*map(fairly, needs), pool_answers)
    if threads and not threads.ok:
        findings.append(threads.model_copy(update={"text": _BUSY}))
    return [finding for finding in findings if finding]


async def unknown_users(settings: Settings) -> Finding | None:
    """The users and groups that the settings name and this machine does not know."""

    def look_up() -> list[str]:
        named = [user for user in settings.quotas if user != EVERYONE_ELSE] if isinstance(settings.quotas, dict) else []
        unknown = [f'"{user}" in quotas' for user in named if users.uid_of(user) is None]
        if settings.admin_group and users.gid_of(settings.admin_group) is None:
            unknown.append(f'"{settings.admin_group}" as admin_group')
        return unknown

    unknown = await USER_DATABASE.run(look_up)
    text = f"this machine does not know {some_of(unknown)}: correct the settings"
    return Finding(name="users", ok=False, text=text) if unknown else None


async def layers(engine: Engine) -> Finding:
    """Jobs run without layers too, so this never fails. The first call starts a container."""
    try:
        async with asyncio.timeout(_CHECK_TIMEOUT):
            text = await engine.services.layers.describe()
    except (LandlordError, SandboxError, TimeoutError) as error:
        text = f"not tried yet: {str(error) or 'the engine is slow to answer'}"
    return Finding(name="layers", ok=True, text=hide_secrets(text))


async def free_disk_space(settings: Settings) -> int:
    return await STATE_FOLDER.run(lambda: shutil.disk_usage(settings.state_dir).free)


async def _finding(name: str, check: Callable[[Engine], Awaitable[str]], engine: Engine) -> Finding:
    try:
        async with asyncio.timeout(_CHECK_TIMEOUT):
            return Finding(name=name, ok=True, text=hide_secrets(await check(engine)))
    except LandlordError as error:
        return Finding(name=name, ok=False, text=hide_secrets(str(error)))
    except TimeoutError:
        return Finding(name=name, ok=False, text=f"no answer in {_CHECK_TIMEOUT} seconds: the daemon's log may say why")


async def _threads(_: Engine) -> str:
    return await asyncio.to_thread(lambda: "a worker thread is free")


async def _journal(engine: Engine) -> str:
    raise Unavailable(str(engine.services.database.damage))


async def _containers(engine: Engine) -> str:
    return await engine.backend.check()


async def _tried_container(engine: Engine) -> str:
    """Some engines answer, and yet cannot start a container as we ask for it."""
    return "; ".join(filter(None, [await engine.backend.check(), await engine.backend.try_container()]))


async def _defaults(engine: Engine) -> str:
    await engine.services.tools.connect()
    await engine.services.validator.check(resolve(Job(), engine.settings))
    return "a job can start with them"


async def _ca_bundle(engine: Engine) -> str:
    assert engine.settings.ca_bundle
    await OPERATOR_FILES.run(partial(read_certificates, engine.settings.ca_bundle))
    return "holds certificates"


async def _mcp_servers(engine: Engine) -> str:
    if faults := await engine.services.tools.connect(again=True):
        raise Unavailable(". ".join(faults))
    return f"{some_of(engine.settings.mcp_servers)} answered"


async def _disk(engine: Engine) -> str:
    folder, floor = engine.settings.state_dir, engine.settings.min_free_disk
    free = ByteSize(await free_disk_space(engine.settings))
    found = f"{free.human_readable()} free in {folder}"
    if free < floor:
        raise Unavailable(f"{found}: run landlordctl gc, or lower min_free_disk from {floor.human_readable()}")
    return found
