"""The tools of one MCP server. A call is never sent twice, and a server that has gone is started again."""

import asyncio
import base64
import json
import math
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
import mcp
import structlog
from mcp import types
from mcp.client.streamable_http import streamable_http_client

from landlordd.agent.prompts import tools as prompts
from landlordd.agent.tools.images import result_of_parts
from landlordd.agent.tools.tool import MAX_RESULT_CHARS, Tool, ToolContext, ToolError, ToolResult, mcp_prefix
from landlordd.spec.settings import McpServer
from landlordd.spec.text import digest, head_and_tail, identifier, one_line, redact, scrub
from landlordd.spec.version import __version__

CONNECT_SECONDS = 30
PROBE_SECONDS = 10
MAX_TOOLS = 500
_DESCRIPTION_CHARS = 4000
_LONGEST_NAME = 64

log = structlog.get_logger()


@asynccontextmanager
async def _client_of(server: McpServer) -> AsyncIterator[mcp.Client]:
    connect = partial(
        mcp.Client,
        client_info=types.Implementation(name="landlordd", version=__version__),
        cache=None,
        validate_tool_results=False,
    )
    if server.url:
        async with (
            httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(CONNECT_SECONDS, read=None)) as http,
            connect(streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)) as client,
        ):
            yield client
    else:
        program = mcp.StdioServerParameters(command=server.command or "", args=server.args, env=server.env)
        # The process's own stderr: a notebook's has no descriptor to hand to a child.
        async with connect(mcp.stdio_client(program, errlog=sys.__stderr__ or sys.stderr)) as client:
            yield client


class _Session:
    """A session holds a connection open in a task of its own, since the task that enters a client must leave it."""

    def __init__(self, server: McpServer) -> None:
        self.client: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._hold(server))

    async def _hold(self, server: McpServer) -> None:
        try:
            async with _client_of(server) as client:
                self.client.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:  # once it is open, calls find out for themselves
            if not self.client.done():
                self.client.set_exception(error)

    async def aclose(self) -> None:
        self.client.cancel()
        if not self._task.cancelling():
            self._task.cancel()
        await asyncio.wait([self._task])


class ServerLink:
    """A link is the connection to one MCP server, which all jobs share."""

    def __init__(self, name: str, server: McpServer) -> None:
        self.name = name
        self.tools: dict[str, Tool] = {}
        """These are the tools as the server last listed them."""
        self.has_listed = False
        self.fault: str | None = None
        """This is why the last try to connect failed, if it did."""
        self.timed_out = False
        """This says whether that try failed because the server did not answer in time."""
        self._server = server
        self._session: _Session | None = None
        self._turn = asyncio.Lock()
        self._calls = 0
        self._discovery: asyncio.Task[None] | None = None
        self._first_try = math.inf

    def discover(self, *, again: bool) -> asyncio.Task[None]:
        """Start to learn the server's tools, in a task that no job owns. After a failure, try only if `again`."""
        if self._discovery is None or (again and self._discovery.done() and not self.has_listed):
            self._first_try = min(self._first_try, time.monotonic())
            self._discovery = asyncio.create_task(self._discover())
        return self._discovery

    @property
    def seconds_tried(self) -> float:
        """This is the time since the first try to connect began."""
        return time.monotonic() - self._first_try

    async def _discover(self) -> None:
        async with self._turn:
            await self._connect()

    async def aclose(self) -> None:
        if self._discovery:
            self._discovery.cancel()
            await asyncio.wait([self._discovery])
        await self._disconnect()

    async def _disconnect(self) -> None:
        if self._session:
            await self._session.aclose()
            self._session = None

    async def _connect(self) -> mcp.Client | None:
        await self._disconnect()
        self._session = _Session(self._server)
        try:
            client = await self._list(self._session, CONNECT_SECONDS)
        except Exception as error:
            await self._disconnect()
            self.fault = f'the MCP server "{self.name}" cannot be reached: {self._cause(error)}'
            self.timed_out = isinstance(error, TimeoutError)
            log.warning(self.fault)
            return None
        self.fault = None
        return client

    async def _list(self, session: _Session, seconds: float) -> mcp.Client:
        async with asyncio.timeout(seconds):
            client = await asyncio.shield(session.client)
            page = await client.list_tools()
            listed = page.tools
            while page.next_cursor and len(listed) <= MAX_TOOLS:
                page = await client.list_tools(cursor=page.next_cursor)
                listed += page.tools
        if len(listed) > MAX_TOOLS:
            raise ValueError(f"it lists more than the limit of {MAX_TOOLS} tools")
        self.tools = {tool.name: tool for tool in map(self._tool, listed)}
        self.has_listed = True
        return client

    async def _live_client(self) -> mcp.Client:
        """An idle server is first asked for its tools, which is safe to do twice, to see that it is still there."""
        async with self._turn:
            if session := self._session:
                try:
                    return session.client.result() if self._calls else await self._list(session, PROBE_SECONDS)
                except Exception as error:
                    log.warning("an MCP server has gone", server=self.name, cause=self._cause(error))
            if client := await self._connect():
                return client
            raise ToolError(prompts.mcp_not_called(self.fault))

    async def _call(self, name: str, given: dict[str, Any], context: ToolContext) -> ToolResult:
        client, seconds = await self._live_client(), context.command_timeout
        self._calls += 1
        try:
            async with asyncio.timeout(seconds):
                result = await client.call_tool(name, given)
        except TimeoutError:
            raise ToolError(prompts.timed_out("The call", seconds)) from None
        except mcp.ConnectionClosedError:
            raise ToolError(prompts.mcp_connection_lost(self.name)) from None
        except Exception as error:
            raise ToolError(prompts.mcp_failed(self.name, self._cause(error))) from None
        finally:
            self._calls -= 1
        return await result_of_parts(_parts_of(result), is_error=result.is_error)

    def _tool(self, listed: types.Tool) -> Tool:
        wanted = mcp_prefix(self.name) + listed.name
        name = identifier(wanted, _LONGEST_NAME)
        if name != wanted:
            name = f"{name[: _LONGEST_NAME - 7]}_{digest(wanted)[:6]}"
        # The Messages API refuses these at the root. The server still checks its input.
        schema = {key: value for key, value in listed.input_schema.items() if key not in ("anyOf", "oneOf", "allOf")}
        description = head_and_tail(scrub(listed.description or listed.name), _DESCRIPTION_CHARS)
        run = partial(self._call, listed.name)
        return Tool(
            name, description, scrub(schema) | {"type": "object"}, run, writes=False, max_result_chars=MAX_RESULT_CHARS
        )

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        text = "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
        server = self._server
        return one_line(redact(text, [server.url or "", *server.headers.values(), *server.env.values()]), 2000)


def _parts_of(result: types.CallToolResult) -> list[str | bytes]:
    if not result.content and result.structured_content is not None:
        return [json.dumps(result.structured_content, ensure_ascii=False)]
    return list(map(_part_of, result.content))


def _part_of(block: types.ContentBlock) -> str | bytes:
    """Bytes stand for an image."""
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ImageContent(data=data):
            return _image(data)
        case types.EmbeddedResource(resource=types.BlobResourceContents(blob=data, mime_type=str(kind))) if (
            kind.startswith("image/")
        ):
            return _image(data)
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
        case _:
            return prompts.block_left_out(block.type)


def _image(data: str) -> str | bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        return prompts.image_left_out("it is not valid base64")
