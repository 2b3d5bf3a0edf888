"""What the daemon takes from systemd, and what it tells it: sd_listen_fds(3) and sd_notify(3)."""

import asyncio
import faulthandler
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Self

from landlordd.spec.errors import BadInput
from landlordd.spec.service import Scope

_FIRST_DESCRIPTOR = 3
_ADDRESSEES = ("LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID")
_VARIABLES = (*_ADDRESSEES, "LISTEN_FDS", "LISTEN_FDNAMES", "NOTIFY_SOCKET", "WATCHDOG_USEC")
_CLEANUP_TIMEOUT = 60
_NOTIFY_TIMEOUT = 5


@dataclass(frozen=True)
class ServiceManager:
    """This is the daemon's link to systemd. Without systemd, every field is None and every method does nothing."""

    scope: Scope | None = None
    listener: socket.socket | None = None
    address: str | None = None
    watchdog_seconds: float | None = None

    @classmethod
    def adopt(cls) -> Self:
        """Takes the variables out of the environment, so that no child speaks for the daemon. Raises BadInput."""
        given = {name: os.environ.pop(name, "") for name in _VARIABLES}
        # A daemon that is started from within another service inherits what was meant for that one.
        if str(os.getpid()) not in map(given.get, _ADDRESSEES):
            return cls()
        return cls(
            scope="user" if "MANAGERPID" in os.environ else "system",
            listener=_inherited(int(given["LISTEN_FDS"] or 0)),
            address=given["NOTIFY_SOCKET"] or None,
            watchdog_seconds=int(given["WATCHDOG_USEC"] or 0) / 1e6 or None,
        )

    async def ready(self) -> None:
        await self._tell("READY=1")

    async def stopping(self, grace: float) -> None:
        """Asks for the time that calls in flight are given, whatever the unit's own timeout is."""
        await self._tell("STOPPING=1", f"EXTEND_TIMEOUT_USEC={(grace + _CLEANUP_TIMEOUT) * 1e6:.0f}")

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """Feeds the watchdog from the event loop, so that a loop which is stuck ends in a restart."""
        if self.watchdog_seconds is None:
            yield
            return
        # The watchdog sends SIGABRT, and the journal then shows where each thread stood.
        faulthandler.enable()
        feeding = asyncio.create_task(self._feed(self.watchdog_seconds / 4))
        try:
            yield
        finally:
            feeding.cancel()

    async def _feed(self, interval: float) -> None:
        while True:
            await self._tell("WATCHDOG=1")
            await asyncio.sleep(interval)

    async def _tell(self, *lines: str) -> None:
        if self.address:
            # A manager that is being upgraded is away for a moment, and that is no reason to stop.
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
                link.setblocking(False)
                link.connect(f"\0{self.address[1:]}" if self.address.startswith("@") else self.address)
                async with asyncio.timeout(_NOTIFY_TIMEOUT):
                    await asyncio.get_running_loop().sock_sendall(link, "\n".join(lines).encode())


def _inherited(count: int) -> socket.socket | None:
    if not count:
        return None
    listener = socket.socket(fileno=_FIRST_DESCRIPTOR)
    listener.set_inheritable(False)
    # Only a Unix socket tells who is on its other end.
    if (count, listener.family, listener.type) != (1, socket.AF_UNIX, socket.SOCK_STREAM):
        listener.close()
        raise BadInput("landlordd.socket must have one ListenStream line, and that a path")
    return listener
