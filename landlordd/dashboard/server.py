"""Serves the dashboard on loopback, and passes a few calls of the API on to the daemon's socket.

It runs in the caller's own process, so the daemon shows it the caller's jobs and no others, and it outlives a
restart of the daemon. Every request needs the token. There is no cookie, which a browser would also send to
every other port of this machine.
"""

import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from landlordd.dashboard.page import dashboard_page
from landlordd.spec.errors import BadInput, Forbidden, LandlordError, NotFound, TooLarge, Unavailable
from landlordd.spec.places import socket_address

_JOB = "/v1/jobs/{job:[a-z0-9]{1,200}}"
_VIEWS = "overview|plan|spend|checks|activity|review|events|transcript|image"
_ACTIONS = "approve|tell|allow|cancel|resume"
_QUERY = ("limit", "after", "follow", "role", "id")
_MAX_BODY_BYTES = 2**20
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@asynccontextmanager
async def serve_dashboard(daemon_socket: Path, port: int) -> AsyncIterator[str]:
    """Yield the address to open, with its token. Raises BadInput if the port cannot be used."""
    with _listener(port) as listener, socket_address(daemon_socket) as address:
        connector = aiohttp.UnixConnector(address, force_close=True, limit=0)
        async with aiohttp.ClientSession(
            "http://landlordd", connector=connector, timeout=aiohttp.ClientTimeout()
        ) as api:
            dashboard = _Dashboard(api, listener.getsockname()[1])
            runner = web.AppRunner(dashboard.app(), access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
            await runner.setup()
            try:
                await web.SockSite(runner, listener).start()
                yield dashboard.url
            finally:
                await runner.cleanup()


def _listener(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise BadInput(f"cannot listen on port {port} ({cause}): give another --port, or none") from None


class _Dashboard:
    """This web application checks each request, and serves the page or relays the call to the daemon."""

    def __init__(self, api: aiohttp.ClientSession, port: int) -> None:
        self._api = api
        self._page = dashboard_page()
        self._token = secrets.token_urlsafe(32)
        # A browser leaves the default port out.
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        self.url = f"http://127.0.0.1:{port}/?token={self._token}"

    def app(self) -> web.Application:
        app = web.Application(middlewares=[self._guard], client_max_size=_MAX_BODY_BYTES)
        app.on_response_prepare.append(self._add_headers)
        app.router.add_get("/", self._show)
        app.router.add_route("GET", "/v1/jobs", self._relay)
        app.router.add_route("GET", f"{_JOB}/{{view:{_VIEWS}}}", self._relay)
        app.router.add_route("POST", f"{_JOB}/{{action:{_ACTIONS}}}", self._relay)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._admit(request)
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            return _refusal(request, TooLarge("a request to the dashboard may hold at most 1 MiB"))
        except web.HTTPException:
            return _refusal(request, NotFound("the dashboard has no such page or call"))
        except LandlordError as error:
            return _refusal(request, error)

    def _admit(self, request: web.Request) -> None:
        """Raises Forbidden."""
        host = request.headers.get("Host")
        if host not in self._hosts:
            raise Forbidden("the dashboard answers only at 127.0.0.1 or localhost, on the port that it printed")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise Forbidden("the dashboard takes no request from another site")
        if request.path == "/":
            given = request.query.get("token", "")
        else:
            given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not (given.isascii() and secrets.compare_digest(given, self._token)):
            raise Forbidden("the token is missing or out of date: open the whole address that landlordctl web printed")

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        response.headers["Content-Security-Policy"] = f"{self._page.policy}; frame-ancestors 'none'"

    async def _show(self, _: web.Request) -> web.Response:
        return web.Response(text=self._page.html, content_type="text/html")

    async def _relay(self, request: web.Request) -> web.StreamResponse:
        query = {name: request.query[name] for name in _QUERY if name in request.query}
        body, headers = await request.read(), {"Content-Type": "application/json"}
        response = web.StreamResponse()
        try:
            async with self._api.request(
                request.method, request.path, params=query, data=body, headers=headers
            ) as sent:
                response.set_status(sent.status)
                response.content_type = sent.content_type
                await response.prepare(request)
                async for chunk in sent.content.iter_any():
                    await response.write(chunk)
        except (aiohttp.ClientError, ConnectionError):
            if not response.prepared:
                raise Unavailable("the daemon is not running: start it, as with landlordctl ls") from None
            # The connection is aborted, so that the page does not take half an answer for the whole.
            if request.transport:
                request.transport.abort()
        return response


def _refusal(request: web.Request, error: LandlordError) -> web.Response:
    """Answer an API call in the API's own format, and a request for a page with a sentence."""
    if request.path.startswith("/v1/"):
        return web.json_response({"error": {"code": error.code, "message": str(error)}}, status=error.http_status)
    return web.Response(text=f"Landlord: {error}\n", status=error.http_status)
