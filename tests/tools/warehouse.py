"""An MCP server made with the `mcp` package: on stdio, or over HTTP on the listening socket that is named."""

import asyncio
import io
import os
import socket
import sys

import PIL.Image
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("warehouse", log_level="CRITICAL")


@server.tool()
def stock(item: str) -> str:
    """How many there are."""
    if item == "unicorn":
        raise ToolError("no such item")
    return f"7 {item} in {os.environ.get('DEPOT')}, key {os.environ.get('ANTHROPIC_API_KEY')}"


@server.tool(name="process.id")
def process_id() -> str:
    return str(os.getpid())


@server.tool()
def caller(context: Context) -> str:
    return context.request_context.request.headers["authorization"]


@server.tool(structured_output=False)
def catalogue():
    photo = io.BytesIO()
    PIL.Image.new("RGB", (9, 9)).save(photo, "png")
    return [Image(data=b"", format="png"), Image(data=photo.getvalue(), format="png"), "x" * 200_000]


@server.tool()
async def hang() -> None:
    await asyncio.Event().wait()


@server.tool()
def die() -> None:
    os._exit(1)


if len(sys.argv) > 1:
    config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
