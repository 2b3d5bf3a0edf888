"""The daemon's socket, and who is on the other end of it."""

import asyncio
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from uvicorn.protocols.http.h11_impl import H11Protocol

from landlordd.server.errors import refusal
from landlordd.spec import places, users
from landlordd.spec.errors import TooLarge, Unavailable
from landlordd.spec.network import HostRule

_SHUTDOWN_TIMEOUT = 3
HEADERS_TIMEOUT = 30
MAX_CONNECTIONS = 500
"""For each user but the operator, so that none can use up the daemon's descriptors."""
_MAX_MONITORS = 32
_SCRAPE_TIMEOUT = 30
_SO_PEERGROUPS = 59


def ensure_free(path: Path) -> None:
    """Raises Unavailable unless nothing is at `path` but perhaps the socket of a daemon that died."""
    try:
        if path.exists() and not path.is_socket():
            raise Unavailable(f"{path} is in the way of the daemon's socket: move it, or set `socket`")
        with socket.socket(socket.AF_UNIX) as probe, places.socket_address(path) as address:
            probe.settimeout(5)
            probe.connect(address)
    except (FileNotFoundError, ConnectionRefusedError):
        return
    except OSError as error:
        raise _cannot_listen(path, error) from None
    raise Unavailable(f"another daemon is already running on {path}: stop it with landlordctl daemon stop")


@contextmanager
def listening(path: Path, group: str | None = None) -> Iterator[socket.socket]:
    """Only the daemon's user may connect, and `group`. Raises Unavailable."""
    ensure_free(path)
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            with places.socket_address(path) as address:
                listener.bind(address)
            # Nobody can connect before listen(), so the mode is never too loose.
            path.chmod(0o660 if group or path == places.SYSTEM_SOCKET else 0o600)
            if group:
                _set_group(group, path)
            listener.listen()
        except OSError as error:
            raise _cannot_listen(path, error) from None
        ours = path.stat()
        try:
            yield listener
        finally:
            with suppress(FileNotFoundError):
                if os.path.samestat(ours, path.stat()):
                    path.unlink()


def _set_group(group: str, path: Path) -> None:
    if (gid := users.gid_of(group)) is None:
        raise Unavailable(f'there is no group "{group}": make it, or correct `socket_group`')
    try:
        os.chown(path, -1, gid)
    except PermissionError:
        raise Unavailable(f'the daemon\'s user is not in the socket_group "{group}": add it') from None


def listening_on_tcp(address: str) -> socket.socket:
    """Raises Unavailable."""
    rule = HostRule.parse(address)
    try:
        family = socket.AF_INET6 if ":" in rule.host else socket.AF_INET
        return socket.create_server((rule.host, rule.port), family=family)
    except OSError as error:
        raise Unavailable(f"cannot listen on {address} ({error.strerror}): change `metrics_address`") from None


def _cannot_listen(path: Path, error: OSError) -> Unavailable:
    return Unavailable(f"cannot listen on {path} ({error.strerror or error}): set `socket` to another path")


def peer_uid(link: socket.socket) -> int:
    if sys.platform == "darwin":
        # struct xucred begins with a version and the uid. Level 0 is SOL_LOCAL.
        return int(struct.unpack_from("II", link.getsockopt(0, socket.LOCAL_PEERCRED, 76))[1])
    # struct ucred: pid, uid, gid.
    return int(struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


def peer_gids(link: socket.socket) -> tuple[int, ...]:
    """The groups of the peer's process. Where they cannot be had, the user database still knows most."""
    if sys.platform == "darwin":
        # After the uid come a count and that many groups.
        _, _, count, *groups = struct.unpack("IIh16I", link.getsockopt(0, socket.LOCAL_PEERCRED, 76))
        return tuple(groups[:count])
    gids = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[8:]
    with suppress(OSError):  # More than 256 of them, or a kernel that does not tell.
        gids += link.getsockopt(socket.SOL_SOCKET, _SO_PEERGROUPS, 1024)
    return tuple(memoryview(gids).cast("I"))


def is_operator(uid: int) -> bool:
    return uid in (0, os.geteuid())


class PeerProtocol(H11Protocol):
    """This serves one connection to the Unix socket, and closes it if a request's headers are slow to come.

    Each request gets what the kernel reports of the peer, as `request.state.peer_uid` and `peer_gids`.
    """

    _headers_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        link = transport.get_extra_info("socket")
        uid = peer_uid(link)
        self.app_state = self.app_state | {"peer_uid": uid, "peer_gids": peer_gids(link)}
        theirs = sum(each.app_state["peer_uid"] == uid for each in self.connections)
        if theirs > MAX_CONNECTIONS and not is_operator(uid):
            self.app = refusal(TooLarge(f"a user may have {MAX_CONNECTIONS} connections to the daemon: close some"))
            self.loop.call_later(1, transport.abort)
        self._expect_a_request()

    def on_response_complete(self) -> None:
        # uvicorn's own keep-alive timer stops at the first byte, even one of a body that nobody will read.
        self._expect_a_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._headers_timer:
            self._headers_timer.cancel()
        super().connection_lost(exc)

    def _expect_a_request(self) -> None:
        previous = self.cycle

        def close_if_none_came() -> None:
            if self.cycle is previous:
                self.transport.close()

        if self._headers_timer:
            self._headers_timer.cancel()
        self._headers_timer = self.loop.call_later(HEADERS_TIMEOUT, close_if_none_came)

    def shutdown(self) -> None:
        """A stream is cut rather than ended, which tells its reader to come back for the rest."""
        is_streaming = self.cycle and self.cycle.response_started and not self.cycle.response_complete
        super().shutdown()
        self.loop.call_later(0 if is_streaming else _SHUTDOWN_TIMEOUT, self.transport.abort)


class MonitorProtocol(H11Protocol):
    """This serves one connection to `metrics_address`. Anybody may connect, so connections are few and short."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.loop.call_later(_SCRAPE_TIMEOUT if len(self.connections) <= _MAX_MONITORS else 0, transport.abort)
