"""Parses the head of a request to the proxy. It does no I/O, and any bytes may come in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import h11

from landlordd.spec.network import HostRule

MAX_HEAD = 32 * 1024

Headers = list[tuple[bytes, bytes]]

_URL = re.compile(r"http://(?P<authority>[^/?#]*)(?P<path>[^#]*).*", re.IGNORECASE)
_FRAMING = {b"content-length", b"transfer-encoding"}
_ONE_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"host"}


class BadRequest(Exception):
    """The tenant sent no valid proxy request. The message quotes nothing of the request."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class RequestHead:
    """This is the parsed request line and headers of a request to the proxy."""

    method: bytes
    host: str
    """The host is canonical, and comes from the request line alone. A Host header decides nothing."""
    port: int
    path: str | None
    """The path is None for CONNECT."""
    headers: Headers
    """These are the headers to pass on."""
    parser: h11.Connection = field(compare=False, repr=False)
    """The parser holds the bytes that came after the head."""


def parse_head(data: bytes) -> RequestHead | None:
    """Parse all that a connection has sent so far. None if that is too little. Raises BadRequest."""
    parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD - 1)
    if not data:
        return None
    parser.receive_data(data[:MAX_HEAD])
    try:
        request = parser.next_event()
    except h11.RemoteProtocolError as error:
        if error.error_status_hint == 431:
            raise BadRequest(f"the head of a request may hold {MAX_HEAD:,} bytes", 431) from None
        raise BadRequest("this is not a well-formed HTTP/1 request") from None
    if not isinstance(request, h11.Request):
        return None
    _check_framing(request)
    if len(data) > MAX_HEAD:
        parser.receive_data(data[MAX_HEAD:])
    host, port, path = _destination(request.method, request.target.decode("ascii"))
    return RequestHead(request.method, host, port, path, end_to_end(request.headers.raw_items()), parser)


def target_in_tunnel(request: h11.Request, host: str, port: int, *, is_encrypted: bool) -> str:
    """Return the path and query of a request in an opened tunnel, which may name no other host. Raises BadRequest."""
    _check_framing(request)
    target, scheme = request.target.decode("ascii"), "https://" if is_encrypted else "http://"
    named = [value.decode("latin-1") for name, value in request.headers if name == b"host"]
    if target.lower().startswith(scheme) and (url := _URL.fullmatch("http://" + target[len(scheme) :])):
        named.append(url["authority"])
        target = "/" + url["path"].removeprefix("/")
    if request.method == b"CONNECT" or not target.startswith("/"):
        raise BadRequest("a request in this tunnel should name a path")
    if any(rule.host != host or rule.port not in (None, port) for rule in map(_authority, named)):
        raise BadRequest(f"this tunnel leads only to {HostRule(host, port)}", 421)
    return target


def _check_framing(request: h11.Request) -> None:
    if {name for name, _ in request.headers} >= _FRAMING:
        # The next hop might end the body elsewhere than we do, and take the rest for a second request.
        raise BadRequest("a request cannot have both Content-Length and Transfer-Encoding")


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Leave out the headers that are meant for one hop only."""
    listed = [(name.lower(), name, value) for name, value in headers]
    named = {word.strip() for key, _, value in listed if key == b"connection" for word in value.lower().split(b",")}
    dropped = _ONE_HOP | (named - _FRAMING)
    return [(name, value) for key, name, value in listed if key not in dropped and not key.startswith(b"proxy-")]


def _destination(method: bytes, target: str) -> tuple[str, int, str | None]:
    if method == b"CONNECT":
        rule = _authority(target)
        if rule.port is None:
            raise BadRequest("CONNECT needs a host and a port")
        return rule.host, rule.port, None
    if not (url := _URL.fullmatch(target)):
        raise BadRequest("this is a proxy: ask for a whole http:// URL, or use CONNECT")
    rule = _authority(url["authority"])
    return rule.host, rule.port or 80, "/" + url["path"].removeprefix("/")


def _authority(text: str) -> HostRule:
    try:
        if not (rule := HostRule.parse(text)).wildcard:
            return rule
    except ValueError:
        pass
    raise BadRequest("the request names no valid host and port")
