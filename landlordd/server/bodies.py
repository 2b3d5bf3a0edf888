"""Request bodies as JSON within limits, and answers as server-sent events."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any
from weakref import WeakValueDictionary

import pydantic_core
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from starlette.types import Send

from landlordd.spec.errors import BadInput, NotFound, TooLarge
from landlordd.spec.job import MiB
from landlordd.store.disk_errors import JournalDamaged

MAX_BODY = 32 * MiB
MAX_NESTING = 128
LAST_SEQ = 2**53 - 1
_SMALL_BODY = MiB
_large_body_locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
"""A user's large bodies are read one at a time, so that many connections cannot fill the daemon's memory."""

SILENCE_TIMEOUT = 30
UPLOAD_SILENCE_TIMEOUT = 600
"""A client reads its files as it sends them, and a git filter may take minutes over one."""
LARGE_BODY_TIMEOUT = 60
"""This bounds how long a large body holds its user's lock, however steadily it trickles in."""

KEEP_ALIVE = ":\n\n"


class RequestTimeout(BadInput):
    """The client took too long to send its request."""

    http_status = 408


async def chunks_of(request: Request, silence_timeout: float | None = None) -> AsyncIterator[bytes]:
    """The body as it arrives. Only time spent waiting for the client counts. Raises RequestTimeout."""
    seconds = silence_timeout or SILENCE_TIMEOUT
    chunks = request.stream()
    while True:
        try:
            async with asyncio.timeout(seconds):
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise RequestTimeout(f"the request stopped midway for {seconds:g} seconds: send it again") from None
        if chunk is None:
            return
        yield chunk


class JsonRoute(APIRoute):
    """This route refuses a body that is too large, too slow, too deep or not strictly JSON, before its handler runs."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_checked(request: Request) -> Response:
            return await handle(await _JsonRequest.read(request))

        return handle_checked if self.body_field else handle


class _JsonRequest(Request):
    """This is a request whose body has been read and parsed already."""

    def __init__(self, request: Request, content: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._content = content
        self._data = _parsed(content) if content else None

    @classmethod
    async def read(cls, request: Request) -> "_JsonRequest":
        try:
            content = await _read_body(request)
        except TimeoutError:
            limit = f"a body of over {_SMALL_BODY // MiB} MiB must arrive within {LARGE_BODY_TIMEOUT:g} seconds"
            raise RequestTimeout(f"{limit}: send it again") from None
        if content and not request.headers.get("content-type", "").lower().startswith("application/json"):
            raise BadInput("send the body with Content-Type: application/json")
        return cls(request, content)

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._data


async def _read_body(request: Request) -> bytes:
    content = bytearray()
    async with AsyncExitStack() as held:
        async for chunk in chunks_of(request):
            if len(content) <= _SMALL_BODY < len(content) + len(chunk):
                await held.enter_async_context(_large_body_locks.setdefault(request.state.peer_uid, asyncio.Lock()))
                await held.enter_async_context(asyncio.timeout(LARGE_BODY_TIMEOUT))
            content += chunk
            if len(content) > MAX_BODY:
                raise TooLarge(f"a request may hold at most {MAX_BODY // MiB} MiB")
    return bytes(content)


def _parsed(content: bytes) -> Any:
    too_deep = TooLarge(f"a request may nest at most {MAX_NESTING} deep")
    try:
        # Unlike json.loads this refuses lone surrogates, and never runs out of stack.
        data = pydantic_core.from_json(content, allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise too_deep from None
        raise BadInput(f"the request is not JSON: {error}") from None
    level = [data]
    for _ in range(MAX_NESTING):
        level = [child for value in level for child in _children(value)]
    if any(isinstance(value, dict | list) for value in level):
        raise too_deep
    return data


def _children(value: object) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


class EventStream(StreamingResponse):
    """This response sends each text as it is, so that one write can hold many server-sent events."""

    media_type = "text/event-stream"

    def __init__(self, texts: AsyncIterator[str], status_code: int = 200) -> None:
        super().__init__(texts, status_code, headers={"Cache-Control": "no-store"})

    async def stream_response(self, send: Send) -> None:
        """If its job is removed or damaged, the stream is cut rather than ended. A reader that returns is told why."""
        with suppress(NotFound, JournalDamaged):
            await super().stream_response(send)


def sse(json_text: str, seq: int | None = None) -> str:
    return ("" if seq is None else f"id: {seq}\n") + f"data: {json_text}\n\n"
