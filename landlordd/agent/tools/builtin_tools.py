"""The tools that every tenant can be given."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from landlordd.agent.prompts import tools as prompts
from landlordd.agent.tools.tool import Tool, ToolContext, ToolError, ToolResult
from landlordd.spec.base import Invalid, SystemText, parse


class _Input(BaseModel):
    """This is the base of the tools' inputs."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Bash(_Input):
    """This is the input of `bash`."""

    command: SystemText
    timeout: float | None = Field(default=None, gt=0, description=prompts.BASH_TIMEOUT)


class _Read(_Input):
    """This is the input of `file_read`."""

    path: SystemText
    offset: int | None = Field(default=None, ge=0, description=prompts.FILE_READ_OFFSET)
    limit: int | None = Field(default=None, ge=1)


class _Write(_Input):
    """This is the input of `file_write`."""

    path: SystemText
    content: str


class _Edit(_Input):
    """This is the input of `file_edit`."""

    path: SystemText
    old: str = Field(min_length=1)
    new: str


class _Search(_Input):
    """This is the input of `file_search`."""

    pattern: str
    path: SystemText | None = None


class _Fetch(_Input):
    """This is the input of `web_fetch`."""

    url: str


async def _bash(given: _Bash, context: ToolContext) -> ToolResult:
    timeout = min(given.timeout or context.command_timeout, context.command_timeout)
    done = await (await context.sandbox()).run(given.command, timeout=timeout)
    return ToolResult(done.report(), is_error=not done.ok)


async def _read(given: _Read, context: ToolContext) -> ToolResult:
    sandbox = await context.sandbox()
    return ToolResult(await sandbox.read_text(given.path, offset=given.offset or 1, limit=given.limit or 2000))


async def _write(given: _Write, context: ToolContext) -> ToolResult:
    data = given.content.encode()
    await (await context.sandbox()).write_bytes(given.path, data)
    return ToolResult(prompts.wrote(len(data), given.path))


async def _edit(given: _Edit, context: ToolContext) -> ToolResult:
    await (await context.sandbox()).edit(given.path, given.old, given.new)
    return ToolResult(prompts.edited(given.path))


async def _search(given: _Search, context: ToolContext) -> ToolResult:
    return ToolResult(await (await context.sandbox()).search(given.pattern, given.path or "."))


async def _fetch(given: _Fetch, context: ToolContext) -> ToolResult:
    return ToolResult(await context.fetch(given.url))


_Given = TypeVar("_Given", bound=_Input)


def _tool(
    name: str,
    description: str,
    shape: type[_Given],
    act: Callable[[_Given, ToolContext], Awaitable[ToolResult]],
    **traits: bool,
) -> Tool:
    async def run(data: dict[str, Any], context: ToolContext) -> ToolResult:
        try:
            given = parse(shape, data)
        except Invalid as error:
            raise ToolError(prompts.wrong_input(name, error)) from None
        return await act(given, context)

    return Tool(name, description, _lean(shape.model_json_schema()), run, **traits)


def _lean(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop pydantic's titles and null branches, which every call would pay for."""
    properties = {
        name: {"type": field.get("anyOf", [field])[0]["type"]}
        | ({"description": field["description"]} if "description" in field else {})
        for name, field in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema["required"]}


_STANDARD = (
    _tool("bash", prompts.BASH, _Bash, _bash, in_sandbox=True),
    _tool("file_read", prompts.FILE_READ, _Read, _read, in_sandbox=True, repeatable=True, writes=False),
    _tool("file_write", prompts.FILE_WRITE, _Write, _write, in_sandbox=True, repeatable=True),
    _tool("file_edit", prompts.FILE_EDIT, _Edit, _edit, in_sandbox=True),
    _tool("file_search", prompts.FILE_SEARCH, _Search, _search, in_sandbox=True, repeatable=True, writes=False),
    _tool("web_fetch", prompts.WEB_FETCH, _Fetch, _fetch, repeatable=True, writes=False),
)


def standard_tools() -> list[Tool]:
    """The six tools of the agent type `default`."""
    return list(_STANDARD)
