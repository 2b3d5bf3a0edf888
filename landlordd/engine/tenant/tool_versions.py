"""Finds the versions of the usual programs in a container, so that an agent need not spend a call on them."""

import asyncio
import re
from contextlib import suppress

from landlordd.engine.containers.container import ManagedContainer
from landlordd.sandbox.protocol import SandboxError

_PROGRAMS = ("python3", "node", "cargo", "go", "java", "gcc", "make", "git")
_SCRIPT = f"""cd /; for name in {" ".join(_PROGRAMS)}; do
  flag=--version; [ $name = go ] && flag=version
  command -v $name >/dev/null && echo "$name $($name $flag 2>&1 </dev/null | head -n 1)" &
done; wait"""
_LINE = re.compile(r"^(\w+) .*?(\d{1,4}(?:\.\d{1,4}){1,2})", re.MULTILINE)
_TIMEOUT = 8
_MAX_KNOWN = 1000


class ToolVersions:
    """This remembers the versions for each environment. Only the first agent in one waits for its container."""

    def __init__(self) -> None:
        self.known: dict[str, dict[str, str]] = {}

    async def learn(self, environment: str, container: ManagedContainer) -> None:
        """Ask a container in which no agent has acted yet. One that is slow to answer is not waited for again."""
        if environment in self.known:
            return
        found = {}
        with suppress(TimeoutError, SandboxError):
            async with asyncio.timeout(_TIMEOUT):
                done = await (await container.ready()).sandbox.run(_SCRIPT, timeout=_TIMEOUT, max_output=4000)
            found = dict(_LINE.findall(done.output))
        if len(self.known) >= _MAX_KNOWN:
            del self.known[next(iter(self.known))]
        self.known[environment] = {name: found[name] for name in _PROGRAMS if name in found}
