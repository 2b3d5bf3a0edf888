"""What a tool is, and what it may ask of the tenant that calls it."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Protocol

from landlordd.sandbox.protocol import Sandbox
from landlordd.spec.events import ImageData, ImageRef
from landlordd.spec.text import identifier, one_line

CHECKPOINT_PREFIX = "emit_checkpoint__"
MCP_PREFIX = "mcp__"
TURN_CHARS = 100_000
"""This is what all the tool results of one turn may add up to."""
MAX_RESULT_CHARS = 30_000
"""This is the limit on one result of a command or a custom tool. The middle of a longer one is dropped."""


class ToolError(Exception):
    """The call failed in a way that the model should hear of."""


@dataclass(frozen=True)
class ToolCall:
    """A tool call is one request of the model to use a tool."""

    id: str
    name: str
    input: dict[str, Any]

    @property
    def subject(self) -> str:
        """This is what the call is about, in a line."""
        keys = ("command", "cmd", "pattern", "glob", "path", "file_path", "url", "reason", "summary")
        named = (self.input.get(key) for key in keys)
        subject = next((value for value in named if isinstance(value, str)), None)
        return one_line(subject or (json.dumps(self.input, ensure_ascii=False) if self.input else ""))


@dataclass(frozen=True)
class Image:
    """An image is one that has been scaled for a model."""

    ref: ImageRef
    data: ImageData


@dataclass(frozen=True)
class ToolResult:
    """A tool result is what the model is told of a call."""

    text: str
    is_error: bool = False
    effect: Callable[[], None] | None = None
    """Runs in the transaction that stores the result, so that a crash leaves both or neither."""
    images: tuple[Image, ...] = ()
    is_fitted: bool = False
    """This says whether the text was made for the room that it has.

    A second cut would make its count of what is gone untrue.
    """


class ToolContext(Protocol):
    """The context is what a tool may ask of the tenant that calls it."""

    @property
    def command_timeout(self) -> float:
        """The most seconds that one command may take."""

    @property
    def result_chars(self) -> int:
        """This is the room that the turn has for this call's result."""

    async def sandbox(self) -> Sandbox:
        """Return the tenant's container, once it is ready."""

    async def fetch(self, url: str, offset: int = 0) -> str:
        """Return a page's text from that character on, under the job's network policy. Raises ToolError."""


@dataclass(frozen=True)
class Tool:
    """A tool is something that an agent can call: its definition for the model, and the code that runs it."""

    name: str
    description: str
    input_schema: dict[str, Any]
    run: Callable[[dict[str, Any], ToolContext], Awaitable[ToolResult]]
    """Raises ToolError or Refused for the model to hear, and lets SandboxError through."""
    repeatable: bool = False
    """This says whether a call that was interrupted may simply run again."""
    in_sandbox: bool = False
    """This says whether it always needs the container."""
    writes: bool = True
    """This says whether it may change the tenant's files."""
    on_request: bool = False
    """This says whether it goes only to the agent types that give its very name."""
    needs_network: bool = False
    """This says whether it is left out of the requests of a conversation that begins with no network."""
    is_deferred: bool = False
    """This says whether it is left out of all requests."""
    max_result_chars: int = TURN_CHARS

    def definition(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "input_schema": self.input_schema}


def mcp_prefix(server: str) -> str:
    """This is how the name of each tool of this MCP server begins."""
    return f"{MCP_PREFIX}{identifier(server, 24)}__"


def matching(patterns: Iterable[str], names: Collection[str]) -> list[str]:
    """The names that a list of tools stands for, in its order. In a list, `*` is any text."""
    return list(dict.fromkeys(name for pattern in patterns for name in names if fnmatchcase(name, pattern)))
