"""HTTP/1.1 over one of a container's streams: one request, one response, and a client that may do anything."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus

import h11

from landlordd.engine.gateway.rules import Refusal
from landlordd.sandbox.protocol import Refused, SandboxError, Stream

MAX_HEAD_BYTES = 32 * 1024
MAX_BODY_BYTES = 16 * 2**20
READ_SECONDS = 60.0
"""A client has this long for the head of its request, and as long again for the body."""
STALL_SECONDS = 60.0
"""A client may keep its response waiting for this long in all."""
_LINGER_SECONDS = 5.0


@dataclass(frozen=True)
class HttpRequest:
    """This is a request that was read whole."""

    method: str
    path: str
    """It has no query."""
    headers: dict[str, str]
    """The names are in lower case, and the values of a repeated header are joined by commas."""
    body: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class HttpResponse:
    """This is a response that is sent whole."""

    status: int
    body: bytes = b""
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)


class GatewayConnection:
    """A connection reads one request, and raises Refusal if it cannot. Writing never raises: a client is just lost."""

    def __init__(self, stream: Stream) -> None:
        self.has_left = False
        """The client will send no more, which nearly always means that it has closed its socket."""
        self.has_begun = False
        """The head of the response has been sent."""
        self.last_write = time.monotonic()
        self._stream = stream
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
        self._unparsed = b""
        self._is_lost = False
        self._is_head = False
        self._stall_left = STALL_SECONDS
        self._writing = asyncio.Lock()

    async def read_head(self) -> HttpRequest:
        head = await self._next_event(asyncio.get_running_loop().time() + READ_SECONDS, MAX_HEAD_BYTES // 2)
        if not isinstance(head, h11.Request):
            raise Refusal("there is no request")
        values: dict[str, list[str]] = {}
        for name, value in head.headers:
            values.setdefault(name.decode(), []).append(value.decode("latin-1"))
        self._is_head = head.method == b"HEAD"
        headers = {name: ",".join(each) for name, each in values.items()}
        return HttpRequest(head.method.decode(), head.target.decode("latin-1").partition("?")[0], headers)

    async def read_body(self, head: HttpRequest, hold: Callable[[int], None]) -> bytes:
        """`hold` is told the size of each piece before it is kept, and may raise Refusal."""
        if head.headers.get("content-encoding", "identity").lower() != "identity":
            raise Refusal("a compressed request is not allowed", 415)
        _check_size(int(head.headers.get("content-length", 0)))
        if self._http.they_are_waiting_for_100_continue:
            await self._write(h11.InformationalResponse(status_code=100, headers=[], reason="Continue"))
        body, deadline = bytearray(), asyncio.get_running_loop().time() + READ_SECONDS
        while isinstance(piece := await self._next_event(deadline, MAX_HEAD_BYTES * 2), h11.Data):
            _check_size(len(body) + len(piece.data))
            hold(len(piece.data))
            body += piece.data
            await asyncio.sleep(0)  # A body of tiny chunks would keep the loop to itself.
        return bytes(body)

    async def _next_event(self, deadline: float, step: int) -> object:
        """The parser gets `step` bytes at a time, as it limits only the size of what it has not seen the end of."""
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                if not self._unparsed:
                    async with asyncio.timeout_at(deadline):
                        self._unparsed = await self._stream.read()
                self._http.receive_data(self._unparsed[:step])
                self._unparsed = self._unparsed[step:]
        except h11.RemoteProtocolError as error:
            if error.error_status_hint == HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE:
                raise Refusal(f"the request's headers are over {MAX_HEAD_BYTES // 1024} KiB", 431) from None
            raise Refusal("the request is not valid HTTP/1.1") from None
        except TimeoutError:
            raise Refusal(f"the request did not arrive within {READ_SECONDS:g} s", 408) from None
        except (Refused, SandboxError):
            raise Refusal("the connection was closed") from None
        return event

    async def wait_until_left(self) -> None:
        with suppress(Refused, SandboxError):
            while await self._stream.read():
                pass
        self.has_left = True

    async def respond(self, response: HttpResponse) -> None:
        headers = {"content-type": response.content_type, "content-length": str(len(response.body)), **response.headers}
        body = [h11.Data(response.body)] if response.body and not self._is_head else []
        await self._write(self._head(response.status, headers), *body, h11.EndOfMessage())

    async def send_events(self, data: bytes, *, are_last: bool = False) -> None:
        """The first call sends the head too."""
        headers = {"content-type": "text/event-stream", "cache-control": "no-cache"}
        head = [] if self.has_begun else [self._head(200, headers)]
        await self._write(*head, *([h11.Data(data)] if data else []), *([h11.EndOfMessage()] if are_last else []))

    async def finish(self) -> None:
        """A socket that is closed with bytes unread is reset, and its client might never see why it was refused."""
        if self._is_lost or self._http.their_state in (h11.DONE, h11.MUST_CLOSE, h11.CLOSED):
            return
        with suppress(TimeoutError, Refused, SandboxError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await self._stream.end()
                await self.wait_until_left()

    def _head(self, status: int, headers: Mapping[str, str]) -> h11.Response:
        self.has_begun = True
        pairs = [*headers.items(), ("connection", "close")]
        return h11.Response(status_code=status, headers=pairs, reason=HTTPStatus(status).phrase)

    async def _write(self, *events: h11.Event) -> None:
        async with self._writing:
            if self._is_lost:
                return
            began = time.monotonic()
            try:
                async with asyncio.timeout(self._stall_left):
                    await self._stream.write(b"".join(self._http.send(event) or b"" for event in events))
            except (TimeoutError, Refused, SandboxError, h11.LocalProtocolError):
                self._is_lost = self.has_left = True
                self._stream.close()
            self.last_write = time.monotonic()
            if (waited := self.last_write - began) > 0.001:
                self._stall_left -= waited


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(f"the request is over {MAX_BODY_BYTES >> 20} MiB", 413)
