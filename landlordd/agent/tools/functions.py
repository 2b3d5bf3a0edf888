"""Tools made from Python functions. Whatever a function does, the model gets an answer in time."""

import asyncio
import contextvars
import inspect
import io
import re
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar, overload

import structlog
from pydantic_core import to_json

from landlordd.agent.prompts import tools as prompts
from landlordd.agent.tools import images
from landlordd.agent.tools.handles import BlockingSandbox, Sandbox
from landlordd.agent.tools.signatures import Signature
from landlordd.agent.tools.tool import MAX_RESULT_CHARS, Tool, ToolContext, ToolError, ToolResult
from landlordd.sandbox.protocol import Completed, Refused, SandboxError
from landlordd.spec.base import Invalid
from landlordd.spec.errors import BadInput
from landlordd.spec.text import one_line

P = ParamSpec("P")
R = TypeVar("R")

log = structlog.get_logger()


@dataclass(frozen=True)
class FunctionTool(Tool, Generic[P, R]):
    """A function tool is a tool made with `@tool`. Calling it calls its function, which can thus still be tested."""

    function: Callable[P, R] = field(kw_only=True)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    repeatable: bool = False,
) -> FunctionTool[P, R]: ...


@overload
def tool(
    function: str | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    repeatable: bool = False,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...


def tool(
    function: Callable[..., Any] | str | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    repeatable: bool = False,
) -> object:
    """Make a tool of a typed function, plain or async, as `@tool`, `@tool("name")` or `@tool(timeout=5)`.

    It runs on the host, with arguments that a model chose. A parameter of type `Sandbox` gets the tenant's
    container. `timeout` is in seconds, and is the job's `command_timeout` by default. A `repeatable` tool is
    simply called again if a crash interrupted it. Raises BadInput.
    """
    if not callable(function):
        return partial(tool, name=name or function, description=description, timeout=timeout, repeatable=repeatable)
    own = function.func if isinstance(function, partial) else function
    name = name or str(getattr(own, "__name__", type(own).__name__))
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise BadInput(f'"{one_line(name, 80)}" cannot name a tool: give name= up to 64 letters, digits, _ and -')
    if timeout is not None and not timeout > 0:
        raise BadInput(f'the timeout of the tool "{name}" should be above 0, not {timeout}')
    signature = Signature(name, function)
    return FunctionTool(
        name,
        description or inspect.getdoc(own) or name.replace("_", " "),
        signature.schema,
        _Caller(name, function, signature, timeout).call,
        repeatable=repeatable,
        in_sandbox=bool(signature.sandbox_names),
        writes=bool(signature.sandbox_names),
        max_result_chars=MAX_RESULT_CHARS,
        function=function,
    )


@dataclass(frozen=True)
class _Caller:
    """A caller runs a tool's function within its timeout, and turns whatever it does into a result."""

    name: str
    function: Callable[..., Any]
    signature: Signature
    timeout: float | None

    async def call(self, given: dict[str, Any], context: ToolContext) -> ToolResult:
        seconds = self.timeout or context.command_timeout
        sandbox = Sandbox(await context.sandbox(), seconds) if self.signature.sandbox_names else None
        # A task that is not waited for once it is late, since the function may ignore its cancellation.
        task = asyncio.create_task(self._answer(given, sandbox), name=self.name)
        try:
            await asyncio.wait([task], timeout=seconds)
        finally:
            task.cancel()
        if not task.done():
            raise ToolError(prompts.timed_out(self.name, seconds))
        if task.cancelled():
            raise ToolError(prompts.cancelled_itself(self.name))
        return task.result()

    async def _answer(self, given: dict[str, Any], sandbox: Sandbox | None) -> ToolResult:
        try:
            value = await self._apply(self._arguments(given), sandbox)
            parts = value if isinstance(value, list | tuple) else [value]
            if any(map(_is_image, parts)):
                return await images.result_of_parts(await _in_a_thread(lambda: [*map(_as_part, parts)]))
            return _result_of(value)
        except SandboxError:
            raise
        except (ToolError, Refused) as error:
            return ToolResult(str(error) or f"{self.name} failed", is_error=True)
        except (Exception, SystemExit) as error:
            log.warning("a tool raised", tool=self.name, exc_info=error)
            return ToolResult(prompts.raised(self.name, error), is_error=True)

    def _arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        try:
            return self.signature.arguments(given)
        except Invalid as error:
            raise ToolError(prompts.wrong_input(self.name, error)) from None

    async def _apply(self, arguments: dict[str, Any], sandbox: Sandbox | None) -> object:
        def given(handle: object) -> dict[str, Any]:
            return arguments | dict.fromkeys(self.signature.sandbox_names, handle)

        if _is_async(self.function):
            return await self.function(**given(sandbox))
        blocking = sandbox and BlockingSandbox(sandbox)
        try:
            value = await _in_a_thread(partial(self.function, **given(blocking)))
        finally:
            if blocking:
                blocking.close()
        return await value if inspect.isawaitable(value) else value


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _in_a_thread(function: Callable[[], R]) -> Awaitable[R]:
    """A thread of its own: one that hangs in a pool would starve the engine, and keep the process from ending."""
    outcome: Future[R] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function())
        except StopIteration:  # which no future can carry
            outcome.set_exception(RuntimeError("the function raised StopIteration"))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    return asyncio.wrap_future(outcome)


def _is_image(value: object) -> bool:
    """A function that returns one of Pillow's images has imported Pillow, so nobody else need."""
    pillow = sys.modules.get("PIL.Image")
    return images.is_image(value) if isinstance(value, bytes) else bool(pillow and isinstance(value, pillow.Image))


def _as_part(value: Any) -> str | bytes:
    if not _is_image(value):
        return _result_of(value).text
    if isinstance(value, bytes):
        return value
    file = io.BytesIO()
    value.convert("RGBA").save(file, "png", compress_level=1)
    return file.getvalue()


def _result_of(value: object) -> ToolResult:
    match value:
        case None:
            return ToolResult("")
        case str():
            return ToolResult(value)
        case bytes():
            return ToolResult(value.decode(errors="replace"))
        case Completed():
            return ToolResult(value.report(), is_error=not value.ok)
        case _:
            return ToolResult(to_json(value, fallback=str).decode())
