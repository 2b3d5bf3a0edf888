"""Loopback servers for the proxy to reach, and a proxy that can reach nothing else."""

import asyncio
import contextlib
import http.client
import http.server
import io
import os
import socket
import ssl
import threading
import zipfile
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest

from landlordd.sandbox.egress.proxy import HostCredential, Proxy
from landlordd.spec.credentials import Credential
from landlordd.spec.network import HostRule
from landlordd.spec.settings import Settings


@pytest.fixture(autouse=True)
def no_machine_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


class Rig:
    """A proxy whose resolver knows only `names`, all on loopback, with a record of what it did."""

    def __init__(self, policy, private_hosts=(), *, names=("site.test", "other.test"), credentials=(), **settings):
        self.policy = policy
        self.names = names
        self.lookups = []
        self.decisions = []
        settings = Settings(private_hosts=list(private_hosts), **settings)
        self.notes = []
        options = {"resolver": self.resolve, "credentials": credentials, "notify": self.notes.append}
        self.proxy = Proxy(settings, lambda: self.policy, self.decisions.append, job="k3x9qa", **options)

    async def resolve(self, host):
        self.lookups.append(host)
        if host not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "unknown name")
        return ["127.0.0.1"]

    @contextlib.asynccontextmanager
    async def connection(self):
        """The tenant's end of one connection to the proxy."""
        ours, theirs = socket.socketpair()
        stream = SocketStream(*await asyncio.open_connection(sock=theirs))
        reader, writer = await asyncio.open_connection(sock=ours)
        serving = asyncio.create_task(self.proxy.serve(stream))
        serving.add_done_callback(lambda _: stream.close())
        try:
            async with asyncio.timeout(60):
                yield reader, writer
        finally:
            writer.close()
            await serving

    async def send(self, request):
        """All that the proxy answers."""
        async with self.connection() as (reader, writer):
            writer.write(request.encode())
            return (await reader.read()).decode()


def credential_for(host, value, scheme="bearer", **fields):
    return HostCredential(HostRule.parse(host), Credential(**{scheme: "VARIABLE"}, **fields), value)


@dataclass
class SocketStream:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def read(self):
        return await self.reader.read(65536)

    async def write(self, data):
        self.writer.write(data)
        await self.writer.drain()

    async def end(self):
        self.writer.write_eof()

    def close(self):
        self.writer.close()


@dataclass
class Seen:
    method: str
    target: str
    headers: http.client.HTTPMessage
    body: bytes


@dataclass
class Page:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        seen = self.record()
        page = self.server.pages.get(seen.target.partition("?")[0], Page(b"no such page", 404))
        if self.server.wants and seen.headers["Authorization"] != self.server.wants:
            page = Page(b"who are you?", 401, {"WWW-Authenticate": 'Basic realm="site"'})
        self.send(page(seen) if callable(page) else page)

    do_POST = do_HEAD = do_PUT = do_DELETE = do_TRACE = do_GET

    def record(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers["Transfer-Encoding"] and (chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]):
            body += chunk
        self.server.seen.append(Seen(self.command, self.path, self.headers, body))
        return self.server.seen[-1]

    def send(self, page):
        self.send_response(page.status)
        for name, value in {"Content-Length": len(page.body), **page.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else page.body)

    def log_message(self, *_):
        pass


class Site(http.server.ThreadingHTTPServer):
    """Serves `pages`, over TLS if given a trustme authority, and records requests in `seen`.

    A page may be a function of the request.
    """

    handler = _Handler
    wants = None
    """If a test sets this, a request with any other Authorization gets 401."""

    def __init__(self, pages=None, authority=None):
        super().__init__(("127.0.0.1", 0), self.handler)
        self.pages = pages or {}
        self.seen = []
        self.port = self.server_address[1]
        self.address = f"site.test:{self.port}"
        self.url = f"{'https' if authority else 'http'}://{self.address}"
        if authority:
            self.socket = _serving_context(authority).wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients here hang up and distrust certificates on purpose."""


def wheel():
    """The package greet, version 1, for a site to serve."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("greet.py", "print('from pip')")
        archive.writestr("greet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1\n")
        archive.writestr("greet-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("greet-1.dist-info/RECORD", "")
    return packed.getvalue()


class _InspectingHandler(_Handler):
    def do_GET(self):
        if self.admitted(self.record()):
            self.send(self.server.site.pages[urlsplit(self.path).path])

    def do_CONNECT(self):
        if not self.admitted(self.record()):
            return
        self.send_response(200)
        self.end_headers()
        with self.server.context.wrap_socket(self.connection, server_side=True) as opened:
            _Handler(opened, self.client_address, self.server.site)
        self.close_connection = True

    def admitted(self, seen):
        if seen.headers["Proxy-Authorization"] == "Basic YW5uOnBAc3Mgd29yZA==":  # ann:p@ss word
            return True
        self.send(Page(status=407))
        return False


class CompanyProxy(Site):
    """Wants a password, opens TLS with its own authority, and answers from the pages of `site`."""

    handler = _InspectingHandler

    def __init__(self, site, authority):
        super().__init__()
        self.site = site
        self.context = _serving_context(authority)
        self.url = f"http://ann:p%40ss%20word@127.0.0.1:{self.port}"


def _serving_context(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("site.test", "localhost").configure_cert(context)
    return context
