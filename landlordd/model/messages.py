"""What goes into one model call and what comes out of it, in the shapes of the Messages API."""

from dataclasses import dataclass
from typing import Any, Protocol

from landlordd.model.catalog import Capabilities, capabilities_of
from landlordd.spec.contract import Effort

Block = dict[str, Any]
Message = dict[str, Any]

BYTES_PER_TOKEN = 3
"""Tokens that were not counted are estimated at this size, which errs toward more tokens for prose and code."""
_IMAGE_BASE_TOKENS = 255
"""Some APIs bill this much for even the smallest image."""
MALFORMED_CALL = "malformed_tool_call"
"""This is the stop reason of a reply that ended in good order, but with a tool input that is not a JSON object."""


@dataclass(frozen=True)
class Request:
    """A Request is all that one model call sends."""

    model: str
    system: str
    tools: list[dict[str, Any]]
    messages: list[Message]
    max_tokens: int
    effort: Effort | None = None
    """This is what the job asks for.

    A wire format leaves it out, or sends the nearest level, by what the model takes.
    """
    capabilities: Capabilities | None = None
    """The router fills this in from the settings and the provider's listing."""

    @property
    def takes(self) -> Capabilities:
        return self.capabilities or capabilities_of(self.model)


class Wording(Protocol):
    """Wording is the text that a translation adds to a request. `landlordd.agent.prompts.translation` has it."""

    FAILED_CALL_START: str
    IMAGES_OF_CALL: str
    IMAGE_LEFT_OUT: str


@dataclass(frozen=True)
class Usage:
    """A Usage is the count of tokens for which a call is billed, by kind.

    No call is free of tokens, so a prompt or an output of zero means that the API did not say. A wire format passes
    zeros on as they came, and the caller estimates them.
    """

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
class MalformedCall:
    """A MalformedCall is a tool call whose input could not be read."""

    tool: str
    written: str
    """This is the input as the model wrote it."""
    problem: str


@dataclass(frozen=True)
class Reply:
    """A Reply is the whole answer to one model call."""

    content: list[Block]
    """Ready to store and to send back. It may be empty, and then cannot be sent back."""
    stop_reason: str
    """Tool calls may be run only if this is `tool_use` or `end_turn`."""
    usage: Usage
    refusal: str | None = None
    """These are the category and the explanation, if `stop_reason` is `refusal`."""
    malformed: tuple[MalformedCall, ...] = ()
    """The calls that were left out of `content`, if `stop_reason` is MALFORMED_CALL. That is no ModelError."""
    region: str = ""
    """This says where the model ran, if the API says."""


def estimate_tokens(size: int) -> int:
    """Return the likely number of tokens in `size` bytes of text."""
    return -(-size // BYTES_PER_TOKEN)


def image_tokens(width: int, height: int) -> int:
    """Return an upper bound on an image's tokens. The Messages API bills about one for every 750 pixels."""
    return -(-width // 27) * -(-height // 27) + _IMAGE_BASE_TOKENS


def blocks_of(content: str | list[Block]) -> list[Block]:
    """The API takes a string as short for one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
