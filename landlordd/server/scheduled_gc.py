"""The daemon runs `gc` by itself, every hour."""

import asyncio

import structlog

from landlordd.engine.engine import Engine
from landlordd.server.doctor import unknown_users

_FIRST_DELAY = 60
"""Jobs that were cut short by the last stop get the machine first."""
_INTERVAL = 3600

log = structlog.get_logger()


async def collect_hourly(engine: Engine) -> None:
    """Goes on until it is cancelled."""
    if unknown := await unknown_users(engine.settings):
        log.warning(unknown.text)
    await asyncio.sleep(_FIRST_DELAY)
    while True:
        try:
            if found := await engine.gc.collect(None, None, days=engine.settings.retention_days, shared=True):
                log.info("collected garbage", items=len(found), bytes=sum(each.bytes or 0 for each in found))
        except Exception:
            log.exception("garbage could not be collected")
        await asyncio.sleep(_INTERVAL)
