"""Whether the daemon has what a job needs. Nothing is sent to the model."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable

from pydantic import ByteSize

from landlordd.engine.budget.quotas import EVERYONE_ELSE
from landlordd.engine.engine import Engine
from landlordd.engine.validate import check_contracts, resolve
from landlordd.sandbox.certificates import read_certificates
from landlordd.server.redaction import discreet
from landlordd.spec import users
from landlordd.spec.api import Finding
from landlordd.spec.errors import LandlordError, Unavailable
from landlordd.spec.job import Job
from landlordd.spec.settings import Settings
from landlordd.spec.text import some_of

_CHECK_TIMEOUT = 20


async def examine(engine: Engine) -> list[Finding]:
    needs = {"docker": _containers, "credentials": _credentials, "disk": _disk}
    if engine.settings.defaults.given() or engine.settings.agent_types:
        needs["defaults"] = _defaults
    if engine.settings.ca_bundle:
        needs["ca_bundle"] = _ca_bundle
    if engine.settings.mcp_servers:
        needs["mcp"] = _mcp_servers
    return await asyncio.gather(*(_finding(name, check, engine) for name, check in needs.items()))


def strangers(settings: Settings) -> Finding | None:
    """The users and groups that the settings name and this machine does not know. Blocks."""
    named = [user for user in settings.quotas if user != EVERYONE_ELSE] if isinstance(settings.quotas, dict) else []
    unknown = [f'"{user}" in quotas' for user in named if users.uid_of(user) is None]
    if settings.admin_group and users.gid_of(settings.admin_group) is None:
        unknown.append(f'"{settings.admin_group}" as admin_group')
    text = f"this machine does not know {some_of(unknown)}: correct the settings"
    return Finding(name="users", ok=False, text=text) if unknown else None


async def _finding(name: str, check: Callable[[Engine], Awaitable[str]], engine: Engine) -> Finding:
    try:
        async with asyncio.timeout(_CHECK_TIMEOUT):
            return Finding(name=name, ok=True, text=discreet(await check(engine)))
    except LandlordError as error:
        return Finding(name=name, ok=False, text=discreet(str(error)))
    except TimeoutError:
        return Finding(name=name, ok=False, text=f"no answer in {_CHECK_TIMEOUT} seconds: the daemon's log may say why")


async def _containers(engine: Engine) -> str:
    return await engine.backend.check()


async def _credentials(engine: Engine) -> str:
    await asyncio.to_thread(engine.model.check)
    return f"found for {engine.settings.provider}, and not tried"


async def _defaults(engine: Engine) -> str:
    await engine.services.tools.connect()
    await check_contracts(engine.services, resolve(Job(), engine.settings), will_plan=True)
    return "a job can start with them"


async def _ca_bundle(engine: Engine) -> str:
    assert engine.settings.ca_bundle
    await asyncio.to_thread(read_certificates, engine.settings.ca_bundle)
    return "holds certificates"


async def _mcp_servers(engine: Engine) -> str:
    if faults := await engine.services.tools.connect(again=True):
        raise Unavailable(". ".join(faults))
    return f"{some_of(engine.settings.mcp_servers)} answered"


async def _disk(engine: Engine) -> str:
    folder, floor = engine.settings.state_dir, engine.settings.min_free_disk
    free = ByteSize(shutil.disk_usage(folder).free)
    found = f"{free.human_readable()} free in {folder}"
    if free < floor:
        raise Unavailable(f"{found}: run landlordctl gc, or lower min_free_disk from {floor.human_readable()}")
    return found
