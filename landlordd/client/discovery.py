"""Finds the daemon that a client should use."""

import os
from dataclasses import dataclass
from pathlib import Path

from landlordd.spec import places
from landlordd.spec.errors import BadInput


@dataclass(frozen=True)
class DaemonLocation:
    """A location gives a daemon's socket, and perhaps its state folder."""

    socket: Path
    state_dir: Path | None = None
    """This is set only for the user's own daemon, which a client may start."""


def find_daemon() -> DaemonLocation:
    """Use `LANDLORD_SOCKET`, or else the system service, or else the user's own daemon. Raises BadInput."""
    if named := os.environ.get("LANDLORD_SOCKET"):
        return DaemonLocation(_full(named, "LANDLORD_SOCKET"))
    if _has_system_service():
        return DaemonLocation(places.SYSTEM_SOCKET)
    return own_daemon()


def own_daemon() -> DaemonLocation:
    """Raises BadInput."""
    # The two keys are read by hand, since the settings' model takes longer to load than `ls` to run.
    config = places.config_file()
    written = places.read_config(config) if config else {}
    folder = os.environ.get("LANDLORD_STATE_DIR") or written.get("state_dir") or written.get("stateDir")
    state_dir = _full(folder, f"{config}: state_dir") if folder else places.default_state_dir()
    if socket := written.get("socket"):
        return DaemonLocation(_full(socket, f"{config}: socket"), state_dir)
    return DaemonLocation(places.default_socket(state_dir), state_dir)


def _has_system_service() -> bool:
    try:
        return places.SYSTEM_SOCKET.is_socket()
    except PermissionError:
        return True


def _full(path: object, origin: str) -> Path:
    if not isinstance(path, str) or "\0" in path:
        raise BadInput(f"{origin}: should be a path")
    return Path(os.path.expanduser(path)).absolute()
