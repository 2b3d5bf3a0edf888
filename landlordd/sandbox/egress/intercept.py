"""Carries the connections to a host that has a credential. Each request is read, judged and framed anew."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import h11

from landlordd.sandbox.egress.credentials import BODY_START_BYTES, HostCredential, headers_to_send, may_go_unencrypted
from landlordd.sandbox.egress.masking import CannotMask, MaskedReply
from landlordd.sandbox.egress.relay import CLOSE, connect_through
from landlordd.sandbox.egress.request_parser import (
    MAX_HEAD,
    BadRequest,
    Headers,
    RequestHead,
    end_to_end,
    target_in_tunnel,
)
from landlordd.sandbox.egress.routes import CONNECT_SECONDS, Route
from landlordd.sandbox.egress.streams import SocketStream, TlsStream, WatchedStream, next_event
from landlordd.sandbox.egress.upstream import HostUnreachable
from landlordd.sandbox.protocol import Stream
from landlordd.spec.network import HostRule
from landlordd.spec.text import one_line

_TLS_HANDSHAKE = b"\x16"
_REJECTING_STATUSES = (401, 403)
_REFUSING_STATUSES = (*_REJECTING_STATUSES, 404)
"""A server that hides what is private answers 404 to a stranger."""


@dataclass
class _Link:
    """A link is an open connection to the host."""

    socket: SocketStream
    stream: Stream
    parser: h11.Connection
    is_reused: bool = False


class Interceptor:
    """An interceptor serves one connection of the tenant's, over at most one connection to the host at a time.

    `notify` is called with a sentence for the tenant, when a request fails in a way that its client may not explain.
    """

    def __init__(
        self,
        head: RequestHead,
        route: Route,
        credential: HostCredential,
        stream: Stream,
        on_traffic: Callable[[], None],
        notify: Callable[[str], None],
    ) -> None:
        self._head = head
        self._route = route
        self._credential = credential
        self._tenant = stream
        self._parser = head.parser
        self._on_traffic = on_traffic
        self._notify = notify
        self._is_encrypted = False
        self._link: _Link | None = None

    async def run(self, server_context: ssl.SSLContext) -> None:
        head = self._head
        try:
            if head.path is None:
                await self._open_tunnel(server_context)
                await self._serve_requests()
            else:
                self._tenant = WatchedStream(self._tenant, self._on_traffic)
                await self._exchange(head.method, head.path, head.headers)
        except* (BadRequest, HostUnreachable) as errors:
            await self._refuse(errors.exceptions[0])
        finally:
            self._drop_link()
        await self._tenant.end()

    async def _open_tunnel(self, server_context: ssl.SSLContext) -> None:
        await self._tenant.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        self._tenant = opened = WatchedStream(self._tenant, self._on_traffic, self._parser.trailing_data[0])
        self._parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD)
        # Node sends plain HTTP through a tunnel too.
        self._is_encrypted = (await opened.peek()).startswith(_TLS_HANDSHAKE)
        if self._is_encrypted:
            self._tenant = tls = TlsStream(opened, server_context)
            await tls.handshake()

    async def _serve_requests(self) -> None:
        while True:
            try:
                request = await next_event(self._parser, self._tenant.read)
            except h11.RemoteProtocolError as error:
                raise BadRequest("this is not a well-formed HTTP/1 request", error.error_status_hint) from None
            if not isinstance(request, h11.Request):
                return
            target = target_in_tunnel(request, self._route.host, self._route.port, is_encrypted=self._is_encrypted)
            await self._exchange(request.method, target, end_to_end(request.headers.raw_items()))
            if not _is_done(self._parser):
                return
            self._parser.start_next_cycle()

    async def _exchange(self, method: bytes, target: str, headers: Headers) -> None:
        body_start = await self._read_body_start()
        why_withheld = self._why_withheld(method, target, headers, body_start)
        request = self._request(method, target, headers, None if why_withheld else self._credential.header)
        link = await self._usable_link()
        async with asyncio.TaskGroup() as directions:
            sending = directions.create_task(self._send(link, request, body_start))
            if response := await self._response(link):
                self._explain(response.status_code, method, why_withheld)
                await self._pass_on(link, response)
            sending.cancel()
        # A host that ignored a body would take it for the start of the next request, credential and all.
        if body_start is None and _is_done(link.parser) and not link.parser.trailing_data[0]:
            link.parser.start_next_cycle()
            link.is_reused = True
        else:
            self._drop_link()

    def _explain(self, status: int, method: bytes, why_withheld: str | None) -> None:
        """Say why the host refused, since pip and git would only ask for a password."""
        if why_withheld and status in _REFUSING_STATUSES:
            what = f"a {one_line(method.decode(), 20)} request to {self._route}"
            self._notify(f"Landlord did not add the job's credential to {what}: {why_withheld}.")
        elif status in _REJECTING_STATUSES:
            credential = self._credential.credential
            self._notify(
                f"{self._route} answered {status} to the job's {credential.scheme} credential from "
                f"{credential.variable}. It may be wrong, have expired or lack a right. Only the user can replace it."
            )

    async def _read_body_start(self) -> bytes | None:
        """Return None if the request has no body."""
        if self._parser.they_are_waiting_for_100_continue:
            await self._reply(h11.InformationalResponse(status_code=100, headers=[]))
        start = b""
        while len(start) < BODY_START_BYTES:
            if not isinstance(event := await next_event(self._parser, self._tenant.read), h11.Data):
                break
            start += event.data
        return start or None

    def _why_withheld(self, method: bytes, target: str, headers: Headers, body_start: bytes | None) -> str | None:
        route = self._route
        if not (self._is_encrypted or may_go_unencrypted(route.addresses, through_proxy=bool(route.upstream))):
            return "it would travel unencrypted, so use https://"
        return self._credential.why_withheld(method, target, headers, body_start)

    def _request(self, method: bytes, target: str, headers: Headers, authorization: bytes | None) -> h11.Request:
        route, usual_port = self._route, 443 if self._is_encrypted else 80
        authority = str(HostRule(route.host, None if route.port == usual_port else route.port))
        headers = [(b"Host", authority.encode()), *headers_to_send(headers, authorization)]
        if route.upstream and self._head.path is not None:
            target = f"http://{authority}{target}"
            headers += [(name.encode(), value.encode()) for name, value in route.upstream.headers.items()]
        return h11.Request(method=method, target=target, headers=headers)

    async def _usable_link(self) -> _Link:
        """Raises HostUnreachable."""
        if self._link and not self._link.socket.reader.at_eof():
            return self._link
        self._drop_link()
        route = self._route
        socket = SocketStream(*await route.connect())
        watched = WatchedStream(socket, self._on_traffic)
        self._link = link = _Link(socket, watched, h11.Connection(h11.CLIENT))
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if self._head.path is None:
                    watched.ahead = await connect_through(route, watched)
                if self._is_encrypted:
                    link.stream = tls = TlsStream(watched, await route.tls_context(), route.host)
                    await tls.handshake()
        except ssl.SSLCertVerificationError as error:
            cause = one_line(error.verify_message)
            raise HostUnreachable(
                f"cannot trust {route} ({cause}): the operator's ca_bundle adds authorities"
            ) from None
        except OSError as error:
            raise HostUnreachable(f"cannot connect to {route} ({type(error).__name__})") from None
        return link

    def _drop_link(self) -> None:
        if self._link:
            self._link.socket.close()
        self._link = None

    async def _send(self, link: _Link, request: h11.Request, body_start: bytes | None) -> None:
        with suppress(OSError):  # A host may answer, and stop reading, before the body has ended.
            await _send_event(link.parser, link.stream, request)
            await _send_event(link.parser, link.stream, h11.Data(data=body_start or b""))
            while self._parser.their_state is h11.SEND_BODY:
                if isinstance(event := await next_event(self._parser, self._tenant.read), h11.Data):
                    await _send_event(link.parser, link.stream, event)
            await _send_event(link.parser, link.stream, h11.EndOfMessage())

    async def _response(self, link: _Link) -> h11.Response | None:
        """Return None if the host had closed an idle connection. We then do the same, and clients try again."""
        try:
            while not isinstance(event := await next_event(link.parser, link.stream.read), h11.Response):
                if not isinstance(event, h11.InformationalResponse):
                    raise ConnectionResetError
        except (OSError, h11.RemoteProtocolError):
            if link.is_reused:
                return None
            raise HostUnreachable(f"no valid HTTP response came for {self._route}") from None
        if self._route.upstream and self._head.path is not None and event.status_code == 407:
            raise HostUnreachable(f"the daemon's own proxy answered 407 for {self._route}")
        return event

    async def _pass_on(self, link: _Link, response: h11.Response) -> None:
        try:
            reply = MaskedReply(response, self._credential.masker())
            headers = reply.headers if self._head.path is None else [*reply.headers, CLOSE]
            await self._reply(h11.Response(status_code=reply.status, reason=reply.reason, headers=headers))
            while isinstance(event := await next_event(link.parser, link.stream.read), h11.Data):
                for piece in reply.feed(bytes(event.data)):
                    await self._reply(h11.Data(data=piece))
            await self._reply(h11.Data(data=reply.finish()))
        except CannotMask as error:
            raise HostUnreachable(f"a reply of {self._route} cannot be searched for the credential: {error}") from None
        await self._reply(h11.EndOfMessage())

    async def _refuse(self, error: BaseException) -> None:
        """If a reply has begun, h11 raises here, and the tenant sees that it was cut short."""
        text = f"Landlord's proxy: {error}."
        self._notify(text)
        body = f"{text}\n".encode()
        headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body)), CLOSE]
        status = error.status if isinstance(error, BadRequest) else 502
        await self._reply(h11.Response(status_code=status, reason=text.encode("ascii", "replace"), headers=headers))
        with suppress(h11.LocalProtocolError):  # The reply to HEAD has no body.
            await self._reply(h11.Data(data=body))

    async def _reply(self, event: h11.Event) -> None:
        await _send_event(self._parser, self._tenant, event)


async def _send_event(parser: h11.Connection, stream: Stream, event: h11.Event) -> None:
    # h11 would frame an empty piece as the last chunk.
    if not (isinstance(event, h11.Data) and not event.data) and (data := parser.send(event)):
        await stream.write(data)


def _is_done(parser: h11.Connection) -> bool:
    return parser.our_state is parser.their_state is h11.DONE
