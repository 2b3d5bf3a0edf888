"""One try at one streamed call through a vendor's SDK. Retries belong to the caller, which must account for each."""

import asyncio
import json
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from pydantic_core import PydanticSerializationError, to_json

from landlordd.model.endpoints import Endpoint
from landlordd.model.errors import Denied, ModelError, Transient, Unreachable, WrongAddress
from landlordd.model.failures import ErrorEvent, failure_of
from landlordd.model.messages import Reply, Usage, estimate_tokens
from landlordd.spec.errors import Unavailable
from landlordd.spec.text import defuse, one_line

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")
PassOn = Callable[[dict[str, Any]], Awaitable[None]]
"""This gets each event of a stream once the assembler has it. It raises nothing."""
Rewrite = Callable[[AsyncIterator[bytes]], AsyncIterator[bytes]]

_THREADS = ThreadPoolExecutor(2, "models")


async def in_thread(call: Callable[..., T], *arguments: object) -> T:
    """Load an SDK or a table apart from the shared thread pool, which busy jobs can fill."""
    return await asyncio.get_running_loop().run_in_executor(_THREADS, call, *arguments)


class Assembler(ABC):
    """An assembler collects the events of one stream, and builds the reply from them.

    A stream that is not in the API's form raises LookupError, TypeError, ValueError or AttributeError.
    """

    stop_reason: str | None = None
    usage = Usage()
    has_begun = False
    """The API has shown that the model is at work, so the call may be billed."""
    rewrite: Rewrite | None = None
    """If this is set, the stream's bytes pass through it before the SDK reads events from them."""

    @abstractmethod
    def add(self, event: dict[str, Any]) -> None:
        """Raises ErrorEvent for an error that the SDK passes on like any other event."""

    @abstractmethod
    def written(self) -> str:
        """Return all that the model has written so far."""

    def written_size(self) -> int:
        return len(self.written().encode(errors="replace"))

    @abstractmethod
    def reply(self) -> Reply:
        """Return the reply, once there is a stop reason."""

    def settle(self, error: ModelError) -> ModelError:
        """Give an error with which the API ended the stream the usage so far, and return it.

        Output is counted only at the end of a reply, so it is estimated from what was streamed.
        """
        if error.usage is None:
            return error
        if not self.has_begun:
            error.usage, error.maybe_billed = None, False
            return error
        output = estimate_tokens(self.written_size())
        error.usage = replace(self.usage, output_tokens=max(self.usage.output_tokens, output))
        return error


def token_count(usage: dict[str, Any], name: str) -> int:
    """A count that is null or missing is zero. Raises ValueError."""
    count = usage.get(name) or 0
    if not isinstance(count, int) or not 0 <= count < 2**40:
        raise ValueError(f"{name} is no count of tokens")
    return count


class _Sdk(Protocol):
    async def close(self) -> None: ...


Sdk = TypeVar("Sdk", bound=_Sdk)


class SdkModel(ABC, Generic[Sdk]):
    """SdkModel is the part of a Model that is the same for Anthropic's SDK and OpenAI's, which are built alike."""

    def __init__(self, endpoint: Endpoint, read_timeout: float) -> None:
        self.endpoint = endpoint
        self._read_timeout = read_timeout
        self._sdk: Sdk | None = None
        self._build_lock = threading.Lock()

    @abstractmethod
    def _new_sdk(self) -> Sdk:
        """Blocks for a second or more the first time, but uses no network. Raises Unavailable."""

    @abstractmethod
    def _sdk_module(self) -> Any:
        """Return the SDK's package, for its classes of errors."""

    async def aclose(self) -> None:
        if self._sdk:
            await self._sdk.close()

    def _build(self) -> Sdk:
        with self._build_lock:
            self._sdk = self._sdk or self._new_sdk()
            return self._sdk

    async def _ready(self) -> Sdk:
        try:
            return self._sdk or await in_thread(self._build)
        except Unavailable as error:
            raise Denied(str(error)) from None

    async def _free_call(self, model: str, timeout: float, path: str, body: object = None) -> Any:
        """GET the JSON at `path`, or POST `body` there. Raises a ModelError."""
        sdk: Any = await self._ready()
        import httpx2

        try:
            async with asyncio.timeout(timeout):
                if body is None:
                    response = await sdk.get(path, cast_to=httpx2.Response)
                else:
                    response = await sdk.post(path, cast_to=httpx2.Response, body=body)
        except TimeoutError:
            raise Unreachable(f"the model API did not answer in {timeout:g} s") from None
        except Exception as error:
            raise self._failure(error, model, begun=False) from None
        try:
            return response.json()
        except (ValueError, RecursionError):
            raise self._wrong_address(response) from None

    async def _stream(
        self, model: str, path: str, assembler: Assembler, pass_on: PassOn | None = None, /, **payload: object
    ) -> Reply:
        """Raises a ModelError."""
        sdk: Any = await self._ready()
        # As `object`, events stay dictionaries, which spares building a typed model for each delta.
        events = self._sdk_module().AsyncStream[object]
        try:
            stream = await sdk.post(path, cast_to=object, stream=True, stream_cls=events, **payload)
        except Exception as error:
            raise self._failure(error, model, begun=False) from None
        kind, has_events = _content_type(stream.response), False
        try:
            async with stream:
                whole_body = await stream.response.aread() if kind == "application/json" else b""
                _pass_through(assembler.rewrite, stream.response)
                async for event in stream:
                    has_events = True
                    assembler.add(event)
                    if pass_on:
                        await pass_on(event)
            if not has_events and kind not in ("text/event-stream", "application/vnd.amazon.eventstream"):
                # A server that ignores `stream` has done the work.
                raise self._wrong_address(stream.response, maybe_billed=b'"usage"' in whole_body)
        except Exception as error:
            if kind == "text/html" and not has_events:
                raise self._wrong_address(stream.response) from None
            # Once the stop reason is in, the reply is whole and paid for, however the stream ends.
            if assembler.stop_reason is None:
                raise assembler.settle(self._failure(error, model, begun=True)) from None
        if assembler.stop_reason is None:
            raise Transient("the model API's stream ended before the reply did", maybe_billed=True)
        try:
            return assembler.reply()
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise self._failure(error, model, begun=True) from None

    def _wrong_address(self, response: "httpx2.Response", *, maybe_billed: bool = False) -> WrongAddress:
        kind = _content_type(response)
        what = "a web page" if "html" in kind else f"something else ({self._quoted(kind) or 'of no type'})"
        text = f"the model API's URL answers with {what}, not as a model API does: {self.endpoint.url_cure}"
        return WrongAddress(text, maybe_billed=maybe_billed)

    def _quoted(self, text: str) -> str:
        return defuse(one_line(self.endpoint.hide_key(text)))

    def _failure(self, error: Exception, model: str, *, begun: bool) -> ModelError:
        import httpx2

        sdk, cause = self._sdk_module(), error.__cause__ or error
        detail = self._quoted(str(cause)) or type(cause).__name__
        if isinstance(error, ModelError):
            return error
        if isinstance(error, sdk.APIStatusError):
            return failure_of(error.status_code, error.body, error.response.headers, model, self.endpoint)
        is_not_http = isinstance(cause, httpx2.RemoteProtocolError) and "illegal status line" in detail
        if is_not_http or isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return Unreachable(f"cannot connect to the model API ({detail})")
        if isinstance(error, sdk.APITimeoutError):
            return Transient(f"the model API was silent for {self._read_timeout:g} s", maybe_billed=True)
        if isinstance(error, sdk.APIConnectionError):
            return Transient(f"the connection to the model API was lost ({detail})", maybe_billed=True)
        if isinstance(error, ErrorEvent | sdk.APIError):
            return failure_of(200, error.body, {}, model, self.endpoint)
        if begun:
            return Transient(f"the model API sent a garbled reply ({detail})", maybe_billed=True)
        # All that is left to fail before sending is the credentials library, with errors of its own.
        return Denied(f"cannot get credentials for {self.endpoint.name} ({detail}): give the daemon working ones")


def _pass_through(rewrite: Rewrite | None, response: Any) -> None:
    """An SDK reads its events from `aiter_bytes`, and has no hook of its own there."""
    if rewrite:
        chunks = response.aiter_bytes()
        response.aiter_bytes = lambda: rewrite(chunks)


def _content_type(response: "httpx2.Response") -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


def client_options(http_client: Callable[..., object], read_timeout: float) -> dict[str, Any]:
    """Return the arguments that every SDK's client gets."""
    import httpx2

    # `max_tenants` is the only cap on calls at once, and a connection outlasts most tool calls.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=30)
    timeout = httpx2.Timeout(read_timeout, connect=10)
    return {"max_retries": 0, "timeout": timeout, "http_client": http_client(limits=limits)}


def forget_ambient_headers(sdk: Any) -> None:
    """An SDK takes headers from its vendor's variables. They can hold secrets, which another provider must not get."""
    sdk._custom_headers = {}


def encoded(body: dict[str, Any]) -> bytes:
    """An SDK walks a body in Python, so it is given bytes. `json` would take several times as long at each step."""
    try:
        return to_json(body)
    except (PydanticSerializationError, ValueError):  # half of a surrogate pair, or very deep nesting
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")
