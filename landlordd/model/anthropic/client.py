"""One try at one model call. Retries belong to the caller, which must account for each."""

import asyncio
import json
import threading
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticSerializationError, to_json

from landlordd.model.anthropic.failures import failure_of
from landlordd.model.anthropic.providers import build_sdk, check_setup, find_key
from landlordd.model.anthropic.request import body_of
from landlordd.model.anthropic.stream import ReplyAssembler
from landlordd.model.errors import Denied, ModelError, Transient
from landlordd.model.messages import Reply, Request
from landlordd.spec.errors import Unavailable
from landlordd.spec.settings import Settings
from landlordd.spec.text import defuse, one_line, scrub

if TYPE_CHECKING:
    from anthropic import AsyncStream

    from landlordd.model.anthropic.providers import Sdk


class AnthropicModel:
    """AnthropicModel is the Model that speaks the Messages API, to Anthropic, Bedrock or Vertex."""

    def __init__(self, settings: Settings, api_key: str | None = None) -> None:
        """`api_key` is for Anthropic's own API. The clouds find their credentials as their SDKs do."""
        self._provider = settings.provider
        self._key = find_key(api_key) if self._provider == "anthropic" else None
        self._read_timeout = settings.model_timeout
        self._sdk: Sdk | None = None
        self._build_lock = threading.Lock()

    def check(self) -> None:
        """Raise Unavailable if there are no credentials. Uses no network; blocks only if there is no key."""
        if self._key:
            check_setup(self._provider, self._key)
        else:
            self._build()

    async def warm(self) -> None:
        """Import the SDK in a thread, ahead of the first call. A fault is left for `check` to report."""
        try:
            await asyncio.to_thread(self._build)
        except Unavailable:
            return

    async def send(self, request: Request) -> Reply:
        """Raises a ModelError."""
        stream = await self._open(request)
        assembler = ReplyAssembler()
        try:
            async with stream:
                async for event in stream:
                    assembler.add(event)
        except Exception as error:
            # Once the stop reason is in, the reply is whole and paid for, however the stream ends.
            if assembler.stop_reason is None:
                raise assembler.settle(self._failure(error, request, begun=True)) from None
        try:
            return assembler.reply()
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise self._failure(error, request, begun=True) from None

    async def aclose(self) -> None:
        if self._sdk:
            await self._sdk.close()

    def _build(self) -> "Sdk":
        with self._build_lock:
            self._sdk = self._sdk or build_sdk(self._provider, self._key, self._read_timeout)
            return self._sdk

    async def _open(self, request: Request) -> "AsyncStream[Any]":
        try:
            sdk = self._sdk or await asyncio.to_thread(self._build)
        except Unavailable as error:
            raise Denied(str(error)) from None
        from anthropic import AsyncStream

        # The SDK walks a body in Python, so it is given bytes, unless it must rewrite it for a cloud.
        body = body_of(request)
        is_own = self._provider == "anthropic"
        payload: dict[str, Any] = {"content": _encoded(body)} if is_own else {"body": scrub(body)}
        try:
            # As `object`, events stay dictionaries, which spares building a typed model for each delta.
            return await sdk.post(
                "/v1/messages", cast_to=object, stream=True, stream_cls=AsyncStream[object], **payload
            )
        except Exception as error:
            raise self._failure(error, request, begun=False) from None

    def _failure(self, error: Exception, request: Request, *, begun: bool) -> ModelError:
        failure = self._interpret(error, request, begun)
        # Some gateways quote the key that they refuse, and messages end up in events.
        if self._key and len(self._key) > 12:
            failure.args = (str(failure).replace(self._key, "[the key]"),)
        return failure

    def _interpret(self, error: Exception, request: Request, begun: bool) -> ModelError:
        import anthropic
        import httpx2

        if isinstance(error, anthropic.APIStatusError):
            return failure_of(error.status_code, error.body, error.response.headers, request.model)
        cause = error.__cause__ or error
        detail = defuse(one_line(str(cause))) or type(cause).__name__
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return Transient(f"cannot connect to the model API ({detail})")
        if isinstance(error, anthropic.APITimeoutError):
            return Transient(f"the model API was silent for {self._read_timeout:g} s", maybe_billed=True)
        if isinstance(error, anthropic.APIConnectionError):
            return Transient(f"the connection to the model API was lost ({detail})", maybe_billed=True)
        if begun:
            return Transient(f"the model API sent a garbled reply ({detail})", maybe_billed=True)
        # All that is left to fail before sending is the credentials library, with errors of its own.
        return Denied(f"cannot get credentials for {self._provider} ({detail}): give the daemon working ones")


def _encoded(body: dict[str, Any]) -> bytes:
    """The whole history is encoded at each step, and `json` takes several times as long."""
    try:
        return to_json(body)
    except (PydanticSerializationError, ValueError):  # half of a surrogate pair, or very deep nesting
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")
