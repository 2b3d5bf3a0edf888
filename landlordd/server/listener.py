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

from landlordd.spec import places
from landlordd.spec.errors import Unavailable

_SECONDS_TO_FINISH_A_REQUEST = 3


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
def listening(path: Path) -> Iterator[socket.socket]:
    """Raises Unavailable."""
    ensure_free(path)
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            with places.socket_address(path) as address:
                listener.bind(address)
            # Nobody can connect before listen(), so the mode is never too loose.
            path.chmod(0o660 if path == places.SYSTEM_SOCKET else 0o600)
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


def _cannot_listen(path: Path, error: OSError) -> Unavailable:
    return Unavailable(f"cannot listen on {path} ({error.strerror or error}): set `socket` to another path")


def peer_uid(link: socket.socket) -> int:
    if sys.platform == "darwin":
        # struct xucred begins with a version and the uid. Level 0 is SOL_LOCAL.
        return int(struct.unpack_from("II", link.getsockopt(0, socket.LOCAL_PEERCRED, 76))[1])
    # struct ucred: pid, uid, gid.
    return int(struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


class PeerProtocol(H11Protocol):
    """Gives each request the uid that the kernel reports for its connection, as `request.state.peer_uid`."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {"peer_uid": peer_uid(transport.get_extra_info("socket"))}

    def shutdown(self) -> None:
        """A stream is cut rather than ended, which tells its reader to come back for the rest."""
        is_streaming = self.cycle and self.cycle.response_started and not self.cycle.response_complete
        super().shutdown()
        self.loop.call_later(0 if is_streaming else _SECONDS_TO_FINISH_A_REQUEST, self.transport.abort)
