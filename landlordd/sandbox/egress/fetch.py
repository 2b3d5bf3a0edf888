"""Implements `web_fetch`: a GET from the host, with every redirect decided as a new request, and the page as text."""

import asyncio
import socket
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp
import lxml.etree
import lxml.html
from aiohttp.abc import AbstractResolver, ResolveResult
from inscriptis.css_profiles import CSS_PROFILES  # type: ignore[import-untyped]
from inscriptis.html_engine import Inscriptis  # type: ignore[import-untyped]
from inscriptis.model.config import ParserConfig  # type: ignore[import-untyped]
from yarl import URL

from landlordd.sandbox.egress.masking import Masker
from landlordd.sandbox.egress.routes import EgressRouter, HostDenied, Route, family_of
from landlordd.sandbox.egress.upstream import HostUnreachable
from landlordd.sandbox.threads import JobThreads
from landlordd.spec.network import canonical_host
from landlordd.spec.text import one_line

MAX_URL = 8000
MAX_REDIRECTS = 10
MAX_BYTES = 2 * 1024 * 1024
MAX_CHARACTERS = 8000
FETCH_SECONDS = 60.0
_CONVERSION_THREADS = JobThreads("html", 1)
"""Conversion holds the interpreter's lock, so more threads would only slow the event loop."""
_REST_LEFT_OUT = "\n[the rest of the page is too long to read here: download it with a command]"
# These are few enough that no layout takes long.
_MAX_ELEMENTS = 10_000
# Aligned columns and nested lists pad every line, and so could turn a small page into gigabytes of spaces.
_FLATTENED = {"table": "div", "tr": "div", "td": "span", "th": "span", "ul": "div", "ol": "div"}
_LAYOUT = ParserConfig(css=CSS_PROFILES["strict"], display_links=True)


class FetchFailed(Exception):
    """A page could not be fetched. The message is for the model."""


@dataclass(frozen=True)
class _Page:
    """A page is one HTTP response, with its body capped."""

    status: int
    location: str | None
    kind: str
    charset: str | None
    body: bytes


async def fetch(router: EgressRouter, address: str, offset: int = 0, maskers: Sequence[Masker] = ()) -> str:
    """No credential is sent. They are masked all the same, since a host may show the requests that it has had."""
    try:
        async with asyncio.timeout(FETCH_SECONDS):
            page = await _follow(router, address.strip())
    except (HostDenied, HostUnreachable) as error:
        raise FetchFailed(str(error)) from None
    except TimeoutError:
        raise FetchFailed(f"the page did not arrive within {FETCH_SECONDS:g} s") from None
    body = page.body
    for masker in maskers:
        body = await _CONVERSION_THREADS.run(router.job, masker.whole, body)
    text = await _CONVERSION_THREADS.run(router.job, page_text, body, page.kind, page.charset)
    if page.status >= 400:
        raise FetchFailed(f"HTTP {page.status}: {one_line(text or 'no text', 500)}")
    if text is None:
        raise FetchFailed(f"this is not text but {one_line(page.kind, 80)}: download it with a command")
    if len(page.body) == MAX_BYTES:
        text += _REST_LEFT_OUT
    if offset and offset >= len(text):
        raise FetchFailed(f"the page has only {len(text):,} characters")
    if len(text) > (end := offset + MAX_CHARACTERS):
        return f"{text[offset:end]}\n[more from offset {end}, of {len(text)} characters]"
    return text[offset:] or "[the page has no text]"


async def _follow(router: EgressRouter, address: str) -> _Page:
    url = URL()
    for _ in range(MAX_REDIRECTS + 1):
        url = _next_url(url, address)
        route = await router.route(url.scheme, url.raw_host or "", url.port or 0)
        page = await _get(route, url)
        if not page.location:
            return page
        address = page.location
    raise FetchFailed(f"more than {MAX_REDIRECTS} redirects")


def _next_url(base: URL, address: str) -> URL:
    """Return the URL with its host in the spelling that is checked."""
    if len(address) > MAX_URL:
        raise FetchFailed(f"a URL may hold {MAX_URL:,} characters")
    try:
        url = base.join(URL(address))
        if url.scheme in ("http", "https") and url.raw_host and url.port:
            return url.with_host(canonical_host(url.raw_host))
    except ValueError:
        pass
    raise FetchFailed(f'"{one_line(address)}" is not an http:// or https:// URL')


async def _get(route: Route, url: URL) -> _Page:
    try:
        async with await _session(route) as session, await _request(session, route, url) as response:
            location = response.headers.get("Location") if 300 <= response.status < 400 else None
            body = b"" if location else await _read_body(response)
            return _Page(response.status, location, response.content_type, response.charset, body)
    except aiohttp.ClientHttpProxyError as error:
        raise HostUnreachable(f"the daemon's own proxy answered {error.status} for {route}") from None
    except aiohttp.ClientConnectorCertificateError as error:
        cause = one_line(str(error.certificate_error))
        raise HostUnreachable(f"cannot trust {route} ({cause}): the operator's ca_bundle adds authorities") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Only the class is named, since aiohttp's messages quote the proxy's address and the request's headers.
        raise HostUnreachable(f"cannot get the page from {route} ({type(error).__name__})") from None


async def _session(route: Route) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(ssl=await route.tls_context(), resolver=_RouteResolver(route))
    return aiohttp.ClientSession(connector=connector, headers={"User-Agent": "Landlord"})


async def _request(session: aiohttp.ClientSession, route: Route, url: URL) -> aiohttp.ClientResponse:
    if not (upstream := route.upstream):
        return await session.get(url, allow_redirects=False)
    proxy = URL.build(scheme="https" if upstream.tls else "http", host=upstream.host, port=upstream.port)
    # With TLS only the CONNECT may carry the credentials. Without, the proxy reads the request itself.
    headers = None if url.scheme == "https" else upstream.headers
    return await session.get(url, allow_redirects=False, proxy=proxy, proxy_headers=upstream.headers, headers=headers)


async def _read_body(response: aiohttp.ClientResponse) -> bytes:
    """The cap counts bytes after decompression, which aiohttp does only as far as we read."""
    try:
        return await response.content.readexactly(MAX_BYTES)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


class _RouteResolver(AbstractResolver):
    """This resolver gives aiohttp the route's own addresses, so that a checked host is not looked up again."""

    def __init__(self, route: Route) -> None:
        self._route = route

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(hostname=host, host=str(address), port=port, family=family_of(address), proto=0, flags=0)
            for address in await self._route.next_hop()
        ]

    async def close(self) -> None:
        """There is nothing to release."""


def page_text(body: bytes, kind: str, charset: str | None) -> str | None:
    """Turn a body, which any server may have written, into text for a model. Returns None if it is not text."""
    try:
        text = body.decode(charset or "utf-8-sig", errors="replace")
    except (LookupError, ValueError):
        text = body.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        return None
    return _html_text(text) if kind in ("text/html", "application/xhtml+xml") else text


def _html_text(html: str) -> str:
    # The page is passed as bytes, since lxml takes no str that begins with an XML declaration.
    root = lxml.etree.fromstring(html.encode(errors="replace"), lxml.html.HTMLParser(encoding="utf-8"))
    if root is None:
        return ""
    lxml.etree.strip_tags(root, lxml.etree.Comment, lxml.etree.ProcessingInstruction)
    lxml.etree.strip_elements(root, "script", "style", "svg", "nav", "template", with_tail=False)
    lxml.etree.strip_attributes(root, "style", "value")
    surplus = list(root.iter())[_MAX_ELEMENTS:]
    for element in surplus:
        element.clear()
        element.tag = "surplus"
    lxml.etree.strip_elements(root, "surplus")
    for element in list(root.iter(*_FLATTENED)):
        element.tag = _FLATTENED[str(element.tag)]
        element.tail = " " + (element.tail or "")
    lines = Inscriptis(root, _LAYOUT).get_text().splitlines()
    return "\n".join(line.rstrip() for line in lines if line.strip()) + _REST_LEFT_OUT * bool(surplus)
