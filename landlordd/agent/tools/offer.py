"""Chooses which of an agent's tools its requests describe. It can still call the others."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from landlordd.agent.prompts import tools as prompts
from landlordd.agent.tools.tool import MCP_PREFIX, Tool, ToolContext, ToolError, ToolResult
from landlordd.spec.network import Policy
from landlordd.spec.text import unknown

MAX_MCP_TOOLS = 10
MAX_MCP_BYTES = 6000
"""MCP tools are looked up on demand once their definitions pass both of these limits."""
FIND_TOOLS = f"{MCP_PREFIX}find_tools"
CALL_TOOL = f"{MCP_PREFIX}call_tool"

_FOUND_IN_FULL = 5


def definitions(tools: Mapping[str, Tool], network: Policy) -> list[dict[str, Any]]:
    offered = (tool for tool in tools.values() if not (tool.is_deferred or (tool.needs_network and network == "none")))
    return [tool.definition() for tool in offered]


def with_mcp_on_demand(tools: list[Tool], named: Collection[str]) -> list[Tool]:
    """Put two tools in the place of many MCP tools. Those that are `named` exactly stay as they are."""
    catalog = {tool.name: tool for tool in tools if tool.name.startswith(MCP_PREFIX) and tool.name not in named}
    if not catalog:
        return tools
    is_many = len(catalog) > MAX_MCP_TOOLS and sum(map(len, map(_described, catalog.values()))) > MAX_MCP_BYTES
    kept = [replace(tool, is_deferred=is_many) if tool.name in catalog else tool for tool in tools]
    # A conversation that began with these two keeps them, even if a server lists fewer tools after a restart.
    return [*kept, *(replace(tool, is_deferred=not is_many) for tool in _Catalog(catalog).tools())]


def _described(tool: Tool) -> str:
    return json.dumps(tool.definition(), ensure_ascii=False)


class _Catalog:
    """A catalog holds the MCP tools that one agent may look up and call."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._tools = tools

    def tools(self) -> list[Tool]:
        query = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
        fields = {"name": {"type": "string"}, "input": {"type": "object"}}
        call = {"type": "object", "properties": fields, "required": ["name"]}
        description = prompts.find_tools(list(self._tools), CALL_TOOL)
        limit = next(iter(self._tools.values())).max_result_chars
        return [
            Tool(FIND_TOOLS, description, query, self._find, repeatable=True, writes=False, max_result_chars=limit),
            Tool(CALL_TOOL, prompts.call_tool(FIND_TOOLS), call, self._call, writes=False, max_result_chars=limit),
        ]

    async def _find(self, given: dict[str, Any], context: ToolContext) -> ToolResult:
        query = str(given.get("query", ""))[:500].strip()
        words = set(re.findall(r"[^\W_]+", query.lower()))

        def score(tool: Tool) -> int:
            name, description = tool.name.lower(), tool.description.lower()
            return sum(3 * (word in name) + (word in description) for word in words)

        found = sorted(filter(score, self._tools.values()), key=score, reverse=True)
        found = [self._tools[query]] if query in self._tools else found
        others = [tool.name for tool in found[_FOUND_IN_FULL:]] if found else list(self._tools)
        return ToolResult(prompts.found_tools(list(map(_described, found[:_FOUND_IN_FULL])), others))

    async def _call(self, given: dict[str, Any], context: ToolContext) -> ToolResult:
        name, arguments = str(given.get("name", "")), given.get("input") or {}
        if name not in self._tools:
            raise ToolError(unknown("tool", name, self._tools))
        if not isinstance(arguments, dict):
            raise ToolError(prompts.wrong_input(CALL_TOOL, "input: should be an object"))
        return await self._tools[name].run(arguments, context)
