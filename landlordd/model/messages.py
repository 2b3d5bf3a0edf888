"""What goes into one model call and what comes out of it, in the shapes of the Messages API."""

from dataclasses import dataclass
from typing import Any

Block = dict[str, Any]
Message = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """A Request is all that one model call sends."""

    model: str
    system: str
    tools: list[dict[str, Any]]
    messages: list[Message]
    max_tokens: int


@dataclass(frozen=True)
class Usage:
    """A Usage is the count of tokens for which a call is billed, by kind."""

    input_tokens: int = 0
    """Only the part of the prompt that was neither read from the cache nor written to it."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


@dataclass(frozen=True)
class Reply:
    """A Reply is the whole answer to one model call."""

    content: list[Block]
    """Ready to store and to send back. It may be empty, and then cannot be sent back."""
    stop_reason: str
    """Tool calls may be run only if this is `tool_use`."""
    usage: Usage
    refusal: str | None = None
    """The category and explanation, if `stop_reason` is `refusal`."""


def blocks_of(content: str | list[Block]) -> list[Block]:
    """The API takes a string as short for one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
