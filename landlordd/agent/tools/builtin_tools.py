"""The tools that every tenant can be given."""

import shlex
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from landlordd.agent.prompts import tools as prompts
from landlordd.agent.tools import images
from landlordd.agent.tools.tool import MAX_RESULT_CHARS, Tool, ToolContext, ToolError, ToolResult
from landlordd.sandbox.protocol import MAX_TEXT_BYTES, NotText, Sandbox
from landlordd.spec.base import Invalid, SystemText, parse
from landlordd.spec.text import without_colour

_MAX_CONTEXT_LINES = 50
_NOTES_CHARS = 150
"""This much of a result's room is kept for the lines that say what was dropped and where it is."""
_MIN_CHARS = 80
_COMMENTS = {"description", "explanation", "justification", "reason"}
_IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")


class _Input(BaseModel):
    """This is the base of the tools' inputs. Fields that skip the schema are for models that send them by habit."""

    model_config = ConfigDict(allow_inf_nan=False)

    synonyms: ClassVar[dict[str, str]] = {
        "file_path": "path",
        "old_string": "old",
        "new_string": "new",
        "old_str": "old",
        "new_str": "new",
        "file_text": "content",
        "workdir": "cwd",
        "include": "glob",
        "-C": "context",
        "-i": "ignore_case",
    }
    """These are the names that other agents' tools have taught models."""


class _Bash(_Input):
    """This is the input of `bash`."""

    command: SystemText
    timeout: float | None = Field(default=None, gt=0, description=prompts.BASH_TIMEOUT)
    cwd: SkipJsonSchema[SystemText | None] = None
    run_in_background: SkipJsonSchema[bool | None] = None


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
    replace_all: bool | None = None


class _Search(_Input):
    """This is the input of `file_search`."""

    pattern: str | None = None
    path: SystemText | None = None
    glob: SystemText | None = Field(default=None, max_length=1000, description=prompts.FILE_SEARCH_GLOB)
    context: int | None = Field(default=None, ge=0, description=prompts.FILE_SEARCH_CONTEXT)
    ignore_case: SkipJsonSchema[bool | None] = None


class _Fetch(_Input):
    """This is the input of `web_fetch`."""

    url: str
    offset: int | None = Field(default=None, ge=0)


def _room(context: ToolContext, limit: int) -> int:
    return max(min(limit, context.result_chars - _NOTES_CHARS), _MIN_CHARS)


async def _bash(given: _Bash, context: ToolContext) -> ToolResult:
    command = f"{{ {given.command}\n}} &" if given.run_in_background else given.command
    if given.cwd:
        command = f"cd -- {shlex.quote(given.cwd)} || exit; {command}"
    timeout = min(given.timeout or context.command_timeout, context.command_timeout)
    sandbox = await context.sandbox()
    done = await sandbox.run(command, timeout=timeout, max_output=_room(context, MAX_RESULT_CHARS), keep_output=True)
    text = without_colour(done.report())
    if log := done.log:
        kept = prompts.output_kept(log.path, is_whole=log.is_whole)
        text = prompts.with_note(text, prompts.background_output(log.path) if log.has_background else kept)
    return ToolResult(text, is_error=not done.ok, is_fitted=True)


async def _read(given: _Read, context: ToolContext) -> ToolResult:
    sandbox, room = await context.sandbox(), _room(context, MAX_TEXT_BYTES)
    offset, limit = given.offset or 1, given.limit or 2000
    try:
        text = await sandbox.read_text(given.path, offset=offset, limit=limit, numbered=True, max_bytes=room)
    except NotText as binary:
        if not (images.is_image(binary.start) or given.path.lower().endswith(_IMAGE_ENDINGS)):
            raise
        return await _read_image(sandbox, given.path, binary.size)
    return ToolResult(text or prompts.EMPTY, is_fitted=True)


async def _read_image(sandbox: Sandbox, path: str, size: int) -> ToolResult:
    try:
        images.check_size(size)
        image, line = await images.scaled(await sandbox.read_bytes(path, max_bytes=images.MAX_IMAGE_BYTES))
    except images.BadImage as error:
        raise ToolError(prompts.bad_image(path, error)) from None
    return ToolResult(line, images=(image,))


async def _write(given: _Write, context: ToolContext) -> ToolResult:
    kept = await (await context.sandbox()).write_text(given.path, given.content)
    return ToolResult(prompts.wrote(given.path, kept))


async def _edit(given: _Edit, context: ToolContext) -> ToolResult:
    count = await (await context.sandbox()).edit(given.path, given.old, given.new, replace_all=bool(given.replace_all))
    return ToolResult(prompts.edited(given.path, count))


async def _search(given: _Search, context: ToolContext) -> ToolResult:
    if given.pattern is None and not given.glob:
        raise ToolError(prompts.wrong_input("file_search", "Give a pattern, a glob or both."))
    pattern = None if given.glob and not given.pattern else f"{'(?i)' if given.ignore_case else ''}{given.pattern}"
    lines, room = min(given.context or 0, _MAX_CONTEXT_LINES), _room(context, MAX_TEXT_BYTES)
    sandbox = await context.sandbox()
    found = await sandbox.search(pattern, given.path or ".", glob=given.glob, context=lines, max_bytes=room)
    return ToolResult(found or prompts.NO_MATCHES, is_fitted=True)


async def _fetch(given: _Fetch, context: ToolContext) -> ToolResult:
    return ToolResult(await context.fetch(given.url, given.offset or 0))


_Given = TypeVar("_Given", bound=_Input)


def _tool(
    name: str,
    description: str,
    shape: type[_Given],
    act: Callable[[_Given, ToolContext], Awaitable[ToolResult]],
    **traits: Any,
) -> Tool:
    async def run(data: dict[str, Any], context: ToolContext) -> ToolResult:
        data = {shape.synonyms[key]: data[key] for key in data.keys() & shape.synonyms.keys()} | data
        try:
            given = parse(shape, data)
        except Invalid as error:
            raise ToolError(prompts.wrong_input(name, error)) from None
        result = await act(given, context)
        known = {*shape.model_fields, *_COMMENTS}
        ignored = [key for key in data if key not in known and key not in shape.synonyms]
        return replace(result, text=prompts.with_note(result.text, prompts.ignored(ignored))) if ignored else result

    return Tool(name, description, _lean(shape.model_json_schema()), run, **traits)


def _lean(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop pydantic's titles and null branches, which every call would pay for."""
    properties = {
        name: {"type": field.get("anyOf", [field])[0]["type"]}
        | ({"description": field["description"]} if "description" in field else {})
        for name, field in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}


_STANDARD = (
    _tool("bash", prompts.BASH, _Bash, _bash, in_sandbox=True),
    _tool("file_read", prompts.FILE_READ, _Read, _read, in_sandbox=True, repeatable=True, writes=False),
    _tool("file_write", prompts.FILE_WRITE, _Write, _write, in_sandbox=True, repeatable=True),
    _tool("file_edit", prompts.FILE_EDIT, _Edit, _edit, in_sandbox=True),
    _tool("file_search", prompts.FILE_SEARCH, _Search, _search, in_sandbox=True, repeatable=True, writes=False),
    _tool("web_fetch", prompts.WEB_FETCH, _Fetch, _fetch, repeatable=True, writes=False, needs_network=True),
)


def standard_tools() -> list[Tool]:
    """The six tools of the agent type `default`."""
    return list(_STANDARD)
