"""All the tools of one engine, by name."""

import asyncio
import pkgutil
import re
import runpy
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from landlordd.agent.tools.builtin_tools import standard_tools
from landlordd.agent.tools.functions import tool
from landlordd.agent.tools.offer import CALL_TOOL
from landlordd.agent.tools.tool import CHECKPOINT_PREFIX, MCP_PREFIX, Tool, mcp_prefix
from landlordd.spec.errors import BadInput
from landlordd.spec.settings import Settings
from landlordd.spec.text import one_line

if TYPE_CHECKING:
    from landlordd.agent.tools.mcp import ServerLink

AnyTool = Tool | Callable[..., Any]

STARTUP_SECONDS = 5.0
"""For this long after its start, an MCP server holds up even the agents that do not name its tools."""
_RETRY_SECONDS = 2.0
_RESERVED = ("emit_plan", "emit_verdict", "structured_output", "workflow")
_RESERVED_STARTS = (CHECKPOINT_PREFIX, MCP_PREFIX)


class Toolbox(Mapping[str, Tool]):
    """The toolbox holds the built-in tools, those of the settings, those that are given, and those of MCP servers."""

    def __init__(self, settings: Settings, given: Iterable[AnyTool] = (), engines: Iterable[Tool] = ()) -> None:
        """`engines` are built in too, and call back into the engine. Raises BadInput."""
        standard = {each.name: each for each in [*standard_tools(), *engines]}
        from_settings = [each for reference in settings.tools for each in _load(reference)]
        self._own = standard | _by_name(from_settings, standard) | _by_name(given, standard)
        self._links = _links(settings)

    def __getitem__(self, name: str) -> Tool:
        return ChainMap(self._own, *(link.tools for link in self._links))[name]

    def __iter__(self) -> Iterator[str]:
        yield from self._own
        for link in self._links:
            yield from link.tools

    def __len__(self) -> int:
        return sum(1 for _ in self)

    async def connect(self, *, again: bool = False) -> list[str]:
        """Wait for every MCP server that has not been asked yet, and with `again` for those that failed too.

        Returns a warning for each server whose tools are still unknown.
        """
        await self.connect_named([f"{MCP_PREFIX}*"], again=again)
        return self.warnings()

    async def connect_named(self, patterns: Collection[str], *, again: bool = False) -> None:
        """Start connecting to the MCP servers, and wait only for those whose tools these patterns ask for."""
        tasks = {link: link.discover(again=again) for link in self._links}
        if named := [task for link, task in tasks.items() if any(_asks_for(each, link) for each in patterns)]:
            await asyncio.wait(named)

    async def connect_briefly(self) -> None:
        """Give servers that are just starting a moment, for an agent that gets their tools without asking."""
        for link in self._links:
            task = link.discover(again=False)
            # A server that has failed may be back. Trying it again takes a moment, unless it hangs.
            seconds = max(
                STARTUP_SECONDS - link.seconds_tried, _RETRY_SECONDS if link.fault and not link.timed_out else 0
            )
            if seconds > 0:
                await asyncio.wait([task], timeout=seconds)

    def warnings(self, *, only_failed: bool = False) -> list[str]:
        silent = (link for link in self._links if not link.has_listed and (link.fault or not only_failed))
        return [f"{_fault_of(link)}; its tools are not on offer" for link in silent]

    def outage(self, name: str) -> str | None:
        """Say why nobody can tell if this tool exists, where it would be of a server that has listed none."""
        silent = (link for link in self._links if not link.has_listed and name.startswith(mcp_prefix(link.name)))
        return next(map(_fault_of, silent), None)

    async def aclose(self) -> None:
        await asyncio.gather(*(link.aclose() for link in self._links))


def _fault_of(link: "ServerLink") -> str:
    return link.fault or f'the MCP server "{link.name}" has not answered yet'


def _asks_for(pattern: str, link: "ServerLink") -> bool:
    """A pattern that begins with a wildcard, such as `*`, asks for no server in particular."""
    if pattern == CALL_TOOL:
        return True
    literal, prefix = re.split(r"[*?\[]", pattern)[0], mcp_prefix(link.name)
    return bool(literal) and (literal.startswith(prefix) or (literal != pattern and prefix.startswith(literal)))


def _links(settings: Settings) -> list["ServerLink"]:
    if not settings.mcp_servers:
        return []
    # Most engines have no server, and need not wait for `mcp` to load.
    from landlordd.agent.tools.mcp import ServerLink

    if len(set(map(mcp_prefix, settings.mcp_servers))) < len(settings.mcp_servers):
        raise BadInput("mcp_servers: two names are too much alike; keep to 24 letters, digits, _ and -")
    return [ServerLink(name, server) for name, server in settings.mcp_servers.items()]


def _load(reference: str) -> list[AnyTool]:
    """Return what `module:function` or `file.py:function` names: a tool or a list of them."""
    place, _, name = reference.rpartition(":")
    if not (place and name):
        raise BadInput(f'tools: write "{reference}" as module:function or /path/to/file.py:function')
    try:
        found = runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:
        cure = " (install it beside Landlord, or set PYTHONPATH)" if isinstance(error, ModuleNotFoundError) else ""
        cause = f"{type(error).__name__}: {one_line(str(error), 500)}"
        raise BadInput(f'tools: "{reference}" cannot be loaded: {cause}{cure}') from None
    return list(found) if isinstance(found, list | tuple) else [found]


def _by_name(given: Iterable[AnyTool], standard: Mapping[str, Tool]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for each in map(_as_tool, given):
        if each.name in standard and standard[each.name].run is each.run:
            tools[each.name] = each
            continue
        if each.name in standard or each.name in _RESERVED or each.name.startswith(_RESERVED_STARTS):
            raise BadInput(f'tools: the name "{each.name}" is Landlord\'s own: give another, as @tool(name=...)')
        if tools.setdefault(each.name, each) is not each:
            raise BadInput(f'tools: two are named "{each.name}": give one another name, as @tool(name=...)')
    return tools


def _as_tool(given: object) -> Tool:
    if isinstance(given, Tool):
        return given
    if not callable(given):
        raise BadInput(f"tools: each should be a function or a tool, not {one_line(repr(given), 80)}")
    return tool(given)
