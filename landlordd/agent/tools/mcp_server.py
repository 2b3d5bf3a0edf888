"""Answers the MCP messages of an outside agent program. It keeps no session, and each message gets one reply.

The MCP library's server needs an ASGI host of its own. This one is fed by the gateway, which bounds what comes in.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from landlordd.agent.prompts.programs import SERVER
from landlordd.agent.tools.tool import ToolResult
from landlordd.spec.text import one_line, scrub
from landlordd.spec.version import __version__

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS = -32600, -32601, -32602

CallTool = Callable[[str, dict[str, Any]], Awaitable[ToolResult]]


async def answer(message: object, tools: Sequence[Mapping[str, Any]], call: CallTool) -> dict[str, Any] | None:
    """Return the reply to a JSON-RPC message, or None if it is a notification. `tools` are their definitions."""
    if not (isinstance(message, dict) and isinstance(message.get("id", 0), str | int)):
        return _error(None, _INVALID_REQUEST, "send one JSON-RPC request")
    if "id" not in message:
        return None
    number, method, params = message["id"], message.get("method"), message.get("params") or {}
    if not isinstance(params, dict):
        return _error(number, _INVALID_PARAMS, "params should be an object")
    match method:
        case "initialize":
            asked = params.get("protocolVersion")
            result: dict[str, Any] = {
                "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": SERVER, "version": __version__},
            }
        case "ping":
            result = {}
        case "tools/list":
            result = {"tools": [_listed(**tool) for tool in tools]}
        case "tools/call":
            name, given = params.get("name"), params.get("arguments") or {}
            if not (isinstance(name, str) and isinstance(given, dict)):
                return _error(number, _INVALID_PARAMS, "give the tool's name, and its input as a JSON object")
            result = _content(await call(name, scrub(given)))
        case _:
            return _error(number, _NO_SUCH_METHOD, f"no method {one_line(str(method), 80)}")
    return {"jsonrpc": "2.0", "id": number, "result": result}


def _listed(name: str, description: str, input_schema: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "description": description, "inputSchema": input_schema}


def _content(result: ToolResult) -> dict[str, Any]:
    images = [{"type": "image", "data": each.data.data, "mimeType": each.data.media_type} for each in result.images]
    return {"content": [{"type": "text", "text": result.text}, *images], "isError": result.is_error}


def _error(number: str | int | None, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": number, "error": {"code": code, "message": message}}
