"""What the gateway must know of each API that it serves."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from landlordd.engine.gateway.exchange import News
from landlordd.engine.gateway.rules import Refusal, Rule
from landlordd.model.raw import RawApi
from landlordd.model.transport import Assembler

Json = dict[str, Any]


class Collector(Assembler):
    """A collector is an assembler that stops keeping content when it is full, and goes on counting."""

    room: float = math.inf
    """It keeps about this many characters."""
    size = 0

    def written_size(self) -> int:
        return self.size

    def _has_room_for(self, size: int) -> bool:
        self.size += size
        return self.size <= self.room

    @abstractmethod
    def whole(self) -> Json:
        """Return the body with which the API answers a request that does not stream."""


class WireFormat(ABC):
    """A wire format is one API's allowlist, and the shapes of its replies and errors. The defaults are OpenAI's."""

    api: RawApi
    request: Rule
    """This checks all of a request but its turns."""
    turns_field: str
    turn: Rule
    limit_fields: tuple[str, ...]
    """A client may limit the output in these."""
    min_output_tokens = 1
    keep_alive = b": keep-alive\n\n"
    stream_end = b""
    repeats_reply = False
    """Some events of its streams hold the whole reply."""

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return those of the client's headers that are sent on. Raises Refusal."""
        return {}

    def with_defaults(self, body: Json) -> Json:
        """Spell out what a request may leave out or abbreviate, before it is checked."""
        return body

    @abstractmethod
    def limited(self, max_tokens: int, thinking: Json | None) -> Json:
        """Return the fields that hold the reply to `max_tokens`."""

    @abstractmethod
    def news(self, turns: list[Json]) -> News:
        """Read what checked turns hold after the model's last reply."""

    @abstractmethod
    def collector(self, max_tokens: int) -> Collector: ...

    def event(self, event: Json, wants_usage: bool = True) -> bytes:
        """Return an event as the client gets it."""
        return b"event: %b\ndata: %b\n\n" % (str(event["type"]).encode(), for_client(event))

    def error(self, refusal: Refusal) -> Json:
        kinds = {402: "insufficient_quota", 429: "rate_limit_error"}
        kind = kinds.get(refusal.status, "server_error" if refusal.status >= 500 else "invalid_request_error")
        return {"error": {"message": message_of(refusal), "type": kind, "param": None, "code": refusal.code}}

    def error_event(self, refusal: Refusal) -> bytes:
        return self.event(self.error(refusal))


def for_client(value: object) -> bytes:
    """A provider may split a surrogate pair between two events, and only an escape can carry half of one."""
    try:
        return to_json(value)
    except (PydanticSerializationError, ValueError):
        return json.dumps(value).encode()


def message_of(refusal: Refusal) -> str:
    return f"Landlord's gateway: {refusal}"
