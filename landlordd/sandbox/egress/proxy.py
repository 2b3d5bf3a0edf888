"""Serves one tenant's network access: the HTTP proxy that its container uses, and `web_fetch`."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import h11

from landlordd.sandbox.egress.credentials import HostCredential
from landlordd.sandbox.egress.decisions import Decision, loopback_ports
from landlordd.sandbox.egress.fetch import FetchFailed, fetch
from landlordd.sandbox.egress.intercept import Interceptor
from landlordd.sandbox.egress.relay import Relay
from landlordd.sandbox.egress.request_parser import BadRequest, RequestHead, parse_head
from landlordd.sandbox.egress.routes import EgressRouter, HostDenied, Resolver
from landlordd.sandbox.egress.upstream import HostUnreachable
from landlordd.sandbox.protocol import Refused, Sandbox, SandboxError, Stream
from landlordd.sandbox.threads import JobThreads
from landlordd.spec.network import Policy
from landlordd.spec.settings import Settings

if TYPE_CHECKING:
    from landlordd.sandbox.egress.authority import Authority

__all__ = ["Decision", "FetchFailed", "HostCredential", "Proxy"]

HEAD_SECONDS = 30.0
IDLE_SECONDS = 600.0
_LINGER_SECONDS = 2.0
_SIGNING_THREAD = JobThreads("signing", 1)


class Proxy:
    """This is one tenant's HTTP proxy.

    `policy` is read for each connection, and `report` is called with each decision. `notify` is called with a
    sentence for the tenant when a request to a host with a credential fails because of the proxy.
    """

    def __init__(
        self,
        settings: Settings,
        policy: Callable[[], Policy],
        report: Callable[[Decision], None],
        *,
        job: str,
        resolver: Resolver | None = None,
        credentials: Sequence[HostCredential] = (),
        notify: Callable[[str], None] = lambda sentence: None,
    ) -> None:
        self._router = EgressRouter(settings, policy, report, job, resolver)
        self._settings = settings
        self._policy = policy
        self._credentials = credentials
        self._notify = notify

    @property
    def authority(self) -> str | None:
        """This is the certificate that its container must trust, if the proxy ends TLS for any host."""
        return _authority().certificate if self._credentials else None

    async def forward_ports(self, sandbox: Sandbox) -> None:
        """Let the container reach the allowed ports of the host's loopback, at the same addresses."""
        for host, port in loopback_ports(self._policy(), self._settings):
            with suppress(Refused, TimeoutError):  # One of the job's services may have the port.
                async with (
                    asyncio.timeout(HEAD_SECONDS),
                    sandbox.open_stream("ports.forward", {"host": host, "port": port}) as stream,
                ):
                    await stream.read()

    async def fetch(self, url: str, offset: int = 0) -> str:
        """GET a page, and return its text from that character on. Raises FetchFailed."""
        return await fetch(self._router, url, offset, [each.masker() for each in self._credentials])

    async def serve(self, stream: Stream) -> None:
        """Answer one connection. Nothing that either side does raises; the caller closes the stream."""
        try:
            await self._answer(stream)
            await _linger(stream)
        except* (OSError, h11.ProtocolError, SandboxError, Refused):
            pass  # The connection broke or was idle for too long, and it is too late for an error response.

    async def _answer(self, stream: Stream) -> None:
        try:
            if head := await _read_head(stream):
                await self._relay(head, stream)
        except* (BadRequest, HostDenied, HostUnreachable) as errors:
            async with asyncio.timeout(HEAD_SECONDS):
                await stream.write(_error_response(errors.exceptions[0]))
                await stream.end()

    async def _relay(self, head: RequestHead, stream: Stream) -> None:
        route = await self._router.route("https" if head.path is None else "http", head.host, head.port)
        if credential := next((each for each in self._credentials if each.rule.matches(head.host, head.port)), None):
            context = await _SIGNING_THREAD.run(route.job, _authority().context_for, head.host)
            async with _until_idle() as on_traffic:
                await Interceptor(head, route, credential, stream, on_traffic, self._notify).run(context)
            return
        reader, writer = await route.connect()
        try:
            async with _until_idle() as on_traffic:
                await Relay(head, route, stream, reader, writer, on_traffic).run()
                writer.close()
                await writer.wait_closed()
        finally:
            writer.transport.abort()


@functools.cache
def _authority() -> "Authority":
    from landlordd.sandbox.egress.authority import Authority  # Few jobs need it, and `cryptography` is slow to load.

    return Authority()


@asynccontextmanager
async def _until_idle() -> AsyncIterator[Callable[[], None]]:
    """Raise TimeoutError once the function that this gives has not been called for IDLE_SECONDS."""
    async with asyncio.timeout(IDLE_SECONDS) as idle:

        def on_traffic() -> None:
            if not idle.expired():
                idle.reschedule(asyncio.get_running_loop().time() + IDLE_SECONDS)

        yield on_traffic


async def _read_head(stream: Stream) -> RequestHead | None:
    """Returns None if the tenant hung up first."""
    received = b""
    try:
        async with asyncio.timeout(HEAD_SECONDS):
            while data := await stream.read():
                received += data
                if head := parse_head(received):
                    return head
    except TimeoutError:
        raise BadRequest(f"no whole request came within {HEAD_SECONDS:g} s", 408) from None
    return None


async def _linger(stream: Stream) -> None:
    # A socket that is closed with bytes unread is reset, and its client may never see our response.
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while await stream.read():
                pass


def _error_response(error: BaseException) -> bytes:
    if isinstance(error, HostDenied):
        status, text = 403, str(error)
    else:
        status, text = error.status if isinstance(error, BadRequest) else 502, f"Landlord's proxy: {error}."
    # The text is the reason phrase too: of an answer to CONNECT, clients show that at most.
    return (
        f"HTTP/1.1 {status} {text}\r\nContent-Type: text/plain\r\nContent-Length: {len(text) + 1}\r\n"
        f"Connection: close\r\n\r\n{text}\n"
    ).encode("ascii")
