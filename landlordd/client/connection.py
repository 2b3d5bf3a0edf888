"""Speaks HTTP over the daemon's socket. Every command loads this, so it uses the standard library alone."""

import http.client
import json
import re
import selectors
import socket
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from landlordd.spec.errors import ERRORS_BY_CODE, BadInput, LandlordError, NotFound, Unavailable
from landlordd.spec.places import SYSTEM_SOCKET, socket_address
from landlordd.spec.service import USERS_GROUP
from landlordd.spec.text import one_line

Query = Mapping[str, str | int | bool | list[str] | None]

_CHUNK = 256 * 1024


class Disconnected(Unavailable):
    """Nothing listens on the socket, or the daemon went away before it had answered in full."""


def job_path(job: str, below: str = "") -> str:
    """Return the route of a job, or one beneath it. Raises NotFound for a name that no job could have."""
    if not re.fullmatch(r"[\w-]{1,200}", job, re.ASCII):
        raise NotFound(f'no job "{one_line(job, 80)}" (see: landlordctl ls)')
    return f"/v1/jobs/{job}/{below}".removesuffix("/")


@contextmanager
def _as_disconnected() -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException):
        raise Disconnected(
            "the daemon went away before it had answered: try again once it runs (see: landlordctl doctor)"
        ) from None


class Response:
    """A response is the body of the daemon's answer. One that is cut short raises Disconnected."""

    def __init__(self, raw: http.client.HTTPResponse) -> None:
        self._raw = raw
        self.headers = raw.headers

    def read(self, size: int | None = None) -> bytes:
        """Read `size` bytes, or fewer at the end. With no size, read all of them."""
        with _as_disconnected():
            data = self._raw.read(size)
            self._check_end(size is not None and len(data) < size)
        return data

    def chunks(self) -> Iterator[bytes]:
        """Yield the bytes as they arrive."""
        while True:
            with _as_disconnected():
                chunk = self._raw.read1(_CHUNK)
                self._check_end(not chunk)
            if not chunk:
                return
            yield chunk

    def lines(self) -> Iterator[bytes]:
        """Yield whole lines as they arrive, without their line feeds."""
        begun: list[bytes] = []
        for chunk in self.chunks():
            *whole, rest = chunk.split(b"\n")
            for line in whole:
                yield b"".join([*begun, line])
                begun.clear()
            begun.append(rest)

    def messages(self) -> Iterator[tuple[int, Any]]:
        """Yield the id and the JSON data of each server-sent event."""
        seq = 0
        for line in self.lines():
            field, _, value = line.partition(b": ")
            if field == b"id":
                seq = int(value)
            elif field == b"data":
                yield seq, json.loads(value)

    def json(self) -> Any:
        return json.loads(self.read())

    def _check_end(self, has_ended: bool) -> None:
        # http.client lets a partial read fall short of Content-Length in silence.
        if has_ended and self._raw.length:
            raise http.client.IncompleteRead(b"")


class Connection:
    """A connection sends requests to one daemon.

    Each request has a socket of its own, so threads can share this and a restart leaves nothing stale.

    What the daemon refuses is raised as the same class of `spec.errors`.
    """

    def __init__(self, socket_path: Path) -> None:
        self.socket_path = socket_path

    def is_listening(self) -> bool:
        """Raises Unavailable if the socket is there and may not be used."""
        try:
            self._connect().close()
        except Disconnected:
            return False
        return True

    def json(self, method: str, path: str, body: object = None, *, query: Query | None = None) -> Any:
        """Send JSON data, if any, and return the answer's."""
        with self.stream(method, path, data=body, query=query) as response:
            return json.loads(response.read() or "null")

    @contextmanager
    def stream(
        self,
        method: str,
        path: str,
        body: Iterable[bytes] | None = None,
        *,
        data: object = None,
        query: Query | None = None,
    ) -> Iterator[Response]:
        """Send the bytes of `body` as they are made, or `data` as JSON. Query values of None are left out."""
        target = _target(path, query or {})
        content_type = "application/octet-stream"
        if data is not None:
            body, content_type = [_encoded(data)], "application/json"
        with closing(http.client.HTTPConnection("landlordd")) as link:
            link.sock = self._connect()
            link.putrequest(method, target)
            if body is not None:
                link.putheader("Content-Type", content_type)
                link.putheader("Transfer-Encoding", "chunked")
            with _as_disconnected():
                link.endheaders()
            if body is not None:
                _send(link.sock, body)
            with _as_disconnected():
                raw = link.getresponse()
            with raw:
                if raw.status >= 300:
                    raise _refusal(raw.status, Response(raw).read())
                yield Response(raw)

    @contextmanager
    def download(self, path: str, *, query: Query | None = None) -> Iterator[Response]:
        """Get a job's files or changes. An answer that has begun cannot say why it stops, so that is asked then."""
        with self.stream("GET", path, query=query) as response:
            try:
                yield response
            except Disconnected:
                with suppress(Disconnected), self.stream("GET", path, query={**(query or {}), "check": True}):
                    pass
                raise

    def stop_daemon(self, *, if_idle: bool = False) -> list[str]:
        """Stop the daemon and wait until it has exited. Returns the jobs that it left unfinished."""
        try:
            pid = self.json("GET", "/v1/daemon")["pid"]
            unfinished: list[str] = self.json("POST", "/v1/daemon/stop", query={"if_idle": if_idle})
        except Disconnected:
            return []
        while self.is_listening():
            # While it drains, its socket takes requests and answers none.
            with suppress(Disconnected):
                if self.json("GET", "/v1/daemon")["pid"] != pid:
                    break
            time.sleep(0.05)
        return unfinished

    def _connect(self) -> socket.socket:
        link = socket.socket(socket.AF_UNIX)
        try:
            with socket_address(self.socket_path) as address:
                link.connect(address)
        except PermissionError:
            link.close()
            group = f"the group {USERS_GROUP}, and log in again" if self.socket_path == SYSTEM_SOCKET else "its group"
            raise Unavailable(
                f"you may not use the daemon's socket {self.socket_path}: ask to be added to {group}"
            ) from None
        except OSError:
            link.close()
            cure = "sudo systemctl start landlordd" if self.socket_path == SYSTEM_SOCKET else "landlordd"
            raise Disconnected(f"no daemon listens on {self.socket_path}: start one with {cure}") from None
        return link


def _target(path: str, query: Query) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


def _encoded(data: object) -> bytes:
    try:
        return json.dumps(data, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise BadInput("an argument or variable holds bytes that are not UTF-8 text") from None


def _send(link: socket.socket, body: Iterable[bytes]) -> None:
    """Stops as soon as the daemon answers or hangs up, so that a refusal need not wait for the rest."""
    with selectors.DefaultSelector() as answer:
        answer.register(link, selectors.EVENT_READ)
        for chunk in filter(None, body):
            if answer.select(0) or not _sent(link, b"%x\r\n%b\r\n" % (len(chunk), chunk)):
                return
    _sent(link, b"0\r\n\r\n")


def _sent(link: socket.socket, data: bytes) -> bool:
    try:
        link.sendall(data)
    except OSError:
        return False
    return True


def _refusal(status: int, body: bytes) -> LandlordError:
    try:
        return error_of(json.loads(body)["error"])
    except (ValueError, KeyError, TypeError):
        return Unavailable(f"what listens on the socket is no landlordd (HTTP {status}): check LANDLORD_SOCKET")


def error_of(fault: dict[str, Any]) -> LandlordError:
    """Rebuild the exception that the daemon raised."""
    if fault.get("problems"):
        from landlordd.spec.base import Invalid

        return Invalid([(tuple(problem["place"]), problem["cause"]) for problem in fault["problems"]])
    return ERRORS_BY_CODE.get(fault["code"], LandlordError)(fault["message"])
