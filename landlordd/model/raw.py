"""Calls that an outside program wrote in a provider's own wire format, and that go there untranslated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

from pydantic_core import to_json

from landlordd.model.endpoints import Endpoint
from landlordd.model.messages import Reply
from landlordd.model.transport import Assembler, PassOn

RawApi = Literal["messages", "chat", "responses"]

API_NAMES: Mapping[RawApi, str] = {
    "messages": "the Messages API",
    "chat": "Chat Completions",
    "responses": "the Responses API",
}
_APIS: Mapping[str, tuple[RawApi, ...]] = {
    "anthropic": ("messages",),
    "openai-chat": ("chat",),
    "openai-responses": ("responses", "chat"),
}


def apis_of(endpoint: Endpoint) -> tuple[RawApi, ...]:
    """Return the APIs that a provider speaks, the one that its settings name first."""
    return _APIS[endpoint.api]


@dataclass(frozen=True)
class RawRequest:
    """A raw request is one streamed call that has passed the gateway's policy."""

    api: RawApi
    model: str
    max_tokens: int
    fields: Mapping[str, Any]
    """These are the fields that depend on `max_tokens`."""
    encoded: Sequence[bytes]
    """These pieces join into all the other fields, as JSON with a comma before each."""
    headers: Mapping[str, str]

    def body(self, **further: Any) -> bytes:
        head = to_json({**self.fields, **further, "stream": True})
        return b"".join([head[:-1], *self.encoded, b"}"])


@runtime_checkable
class RawModel(Protocol):
    """A raw model is a Model that outside programs can call too."""

    async def send_raw(self, request: RawRequest, assembler: Assembler, pass_on: PassOn) -> Reply:
        """Make the call once, and return the assembler's reply. Raises a ModelError, as `Model.send` does."""
