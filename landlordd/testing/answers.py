"""Defines what the scripted model can answer with: replies, the faults of a real API, and holds."""

import asyncio
import json
import re
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel

from landlordd.model.failures import STATUS_OF_TYPE
from landlordd.model.messages import Usage


class Hold:
    """A hold keeps replies back until the test releases it, so that the test needs no sleep to catch a moment.

    It is safe to use from any thread or event loop. Once released, it holds nothing more.
    """

    def __init__(self) -> None:
        self.arrivals = 0
        self._arrived = threading.Condition()
        self._released: Future[None] = Future()
        # A running future cannot be cancelled, as it would be by a waiter whose client went away.
        self._released.set_running_or_notify_cancel()

    def wait(self, count: int = 1, timeout: float = 60) -> None:
        """Block until `count` requests have come to the hold. Raises TimeoutError."""
        with self._arrived:
            if not self._arrived.wait_for(lambda: self.arrivals >= count, timeout):
                raise TimeoutError(f"{self.arrivals} of {count} requests came to the hold in {timeout:g} s")

    async def reached(self, count: int = 1, timeout: float = 60) -> None:
        """This is `wait` for async tests."""
        await asyncio.to_thread(self.wait, count, timeout)

    def release(self) -> None:
        with self._arrived:
            if not self._released.done():
                self._released.set_result(None)

    async def stay(self) -> None:
        """The server calls this to count an arrival and wait for the release."""
        with self._arrived:
            self.arrivals += 1
            self._arrived.notify_all()
        await asyncio.wrap_future(self._released)


@dataclass(frozen=True)
class Part:
    """A part is one content block of a reply."""

    type: Literal["text", "thinking", "tool_use"]
    text: str
    """For a tool call, this is its input as JSON."""
    name: str = ""


@dataclass(frozen=True)
class Answer:
    """An answer is a reply or a fault that the scripted model sends.

    Join replies with `+`. Each method returns a changed copy.
    """

    parts: tuple[Part, ...] = ()
    stop_reason: str | None = None
    """The default is `tool_use` if there is a call, and otherwise `end_turn`."""
    stop_details: Mapping[str, Any] | None = None
    counts: Mapping[str, int] = field(default_factory=dict)
    delta_size: int = 4096
    delay: float = 0
    hold: Hold | None = None
    is_once: bool = False
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    error: Mapping[str, Any] | None = None
    ending: Literal["whole", "error", "cut", "ended", "silent"] = "whole"
    is_counted: bool = True
    needed_tokens: int = 0
    region: str = ""
    is_page: bool = False

    def __add__(self, other: "Answer") -> "Answer":
        unset = vars(Answer())
        changed = {name: value for name, value in vars(other).items() if value != unset[name]}
        return replace(replace(self, **changed), parts=self.parts + other.parts)

    def stop(self, reason: str) -> "Answer":
        return replace(self, stop_reason=reason)

    def usage(self, **counts: int) -> "Answer":
        """Report these fields of `Usage`. With `output_tokens`, `max_tokens` caps the count, not the text."""
        Usage(**counts)  # A wrong name fails here, in the test that wrote it.
        return replace(self, counts=counts)

    def uncounted(self) -> "Answer":
        """Report zero tokens, as some gateways do. The bill still has the true counts."""
        return replace(self, is_counted=False)

    def needs(self, output_tokens: int) -> "Answer":
        """Think for this many tokens in all. A request with a lower `max_tokens` pays for it and gets no reply."""
        return replace(self, needed_tokens=output_tokens)

    def in_region(self, region: str) -> "Answer":
        """Report this `inference_geo`, as the Messages API does. The bill stays at the list price."""
        return replace(self, region=region)

    def in_deltas(self, characters: int) -> "Answer":
        return replace(self, delta_size=characters)

    def after(self, seconds: float) -> "Answer":
        return replace(self, delay=seconds)

    def held(self, hold: Hold) -> "Answer":
        return replace(self, hold=hold)

    def once(self) -> "Answer":
        """In a list, give this answer only once, ahead of the next reply and in the same turn. Faults do so already."""
        return replace(self, is_once=True)


def say(text: str) -> Answer:
    return Answer((Part("text", text),))


def think(text: str = "") -> Answer:
    """Reply with a thinking block, signed over the conversation before it."""
    return Answer((Part("thinking", text),))


def call(tool: str, given: Mapping[str, Any] | None = None, /, **fields: Any) -> Answer:
    return Answer((Part("tool_use", json.dumps({**(given or {}), **fields}), tool),))


def bash(command: str, **fields: Any) -> Answer:
    return call("bash", command=command, **fields)


def write(path: str, content: str) -> Answer:
    return call("file_write", path=path, content=content)


def claim(checkpoint: str, data: Any = ...) -> Answer:
    """Claim a checkpoint, by default with an empty object."""
    return call("emit_checkpoint__" + re.sub("[^a-zA-Z0-9_-]", "_", checkpoint), _as_input(data))


def output(data: Any) -> Answer:
    return call("structured_output", _as_input(data))


def finish(summary: str = "Done.") -> Answer:
    """Hand in the work of `main`."""
    return call("finish", summary=summary)


def give_up(reason: str) -> Answer:
    return call("give_up", reason=reason)


def _as_input(data: Any) -> Mapping[str, Any]:
    return {} if data is ... else data if isinstance(data, Mapping) else {"result": data}


def plan(*contracts: Mapping[str, Any] | BaseModel) -> Answer:
    written = [
        contract.model_dump(mode="json", exclude_unset=True) if isinstance(contract, BaseModel) else contract
        for contract in contracts
    ]
    return call("emit_plan", contracts=written)


def verdict(passed: bool, reason: str = "As described.") -> Answer:
    return call("emit_verdict", passed=passed, reason=reason)


def refuse(category: str | None = "cyber") -> Answer:
    return Answer(stop_reason="refusal", stop_details={"type": "refusal", "category": category})


def http_error(
    status: int, message: str = "Scripted error", *, retry_after: float | None = None, code: str | None = None
) -> Answer:
    """`code` is the API's `error_code`, such as `enforced_spend_limit_reached`."""
    kind = next((kind for kind, known in STATUS_OF_TYPE.items() if known == status), "api_error")
    error = {"type": kind, "message": message} | ({"details": {"error_code": code}} if code else {})
    headers = {} if retry_after is None else {"retry-after": f"{retry_after:g}"}
    return Answer(status=status, error=error, headers=headers, is_once=True)


def account_error(kind: Literal["workspace", "disabled"] = "disabled") -> Answer:
    """Refuse a key that needs a workspace id, or one of a disabled organisation. Both come as a plain 400."""
    messages = {
        "workspace": "This API key is not scoped to a workspace, so this request must include the "
        "anthropic-workspace-id header.",
        "disabled": "This organization has been disabled.",
    }
    return http_error(400, messages[kind])


def web_page() -> Answer:
    """Answer 200 with HTML, as a site at a wrong base URL does."""
    return Answer(is_page=True, is_once=True)


def stream_error(kind: str = "overloaded_error", message: str = "Scripted error") -> Answer:
    """Send an error event in a stream that began with 200. To send content first, use `say(...) + stream_error()`."""
    return Answer(ending="error", error={"type": kind, "message": message}, is_once=True)


def cut_stream() -> Answer:
    """The connection drops in the middle of the reply."""
    return Answer(ending="cut", is_once=True)


def ended_stream() -> Answer:
    """The response ends in good order, but before the stop reason."""
    return Answer(ending="ended", is_once=True)


def silent_stream() -> Answer:
    """The stream begins, and nothing more comes until the client gives up."""
    return Answer(ending="silent", is_once=True)


def bad_json(tool: str = "bash", written: str = '{"command": oops}') -> Answer:
    """Reply with a call whose input is exactly `written`."""
    return Answer((Part("tool_use", written, tool),), is_once=True)
