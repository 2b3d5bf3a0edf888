"""Connects a command to its daemon, and starts the user's own daemon if none is running."""

import fcntl
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from landlordd.cli.console import note
from landlordd.client.connection import Connection, Disconnected
from landlordd.client.discovery import find_daemon
from landlordd.spec.errors import BadInput, LandlordError, Unavailable, WrongState
from landlordd.spec.fingerprints import daemon_environment, fingerprints, would_lose_a_key
from landlordd.spec.version import __version__

# This is `spec.api.DaemonInfo`, without the wait for pydantic.
Info = dict[str, Any]

LOG_NAME = "landlordd.log"

_START_SECONDS = 120
_MAX_LOG_BYTES = 10 * 1024**2


def connect(*, renew: bool = False) -> Connection:
    """Raises Unavailable, or BadInput for bad settings.

    With `renew`, for commands that start work, a stale daemon is replaced where that disturbs nothing.
    """
    daemon = find_daemon()
    connection = Connection(daemon.socket)
    if daemon.state_dir is None:
        _warn_about_version(connection.json("GET", "/v1/daemon"))
        return connection
    info = _running(connection)
    if info is None or (renew and _stale_parts(info)):
        with _start_lock(daemon.state_dir):
            info = _start_or_renew(connection, daemon.state_dir, renew)
    if not info["fingerprints"]:
        _warn_about_version(info)
    elif stale := _stale_parts(info):
        cure = "run landlordctl daemon stop, and the next command restarts it and its jobs"
        note(f"landlordctl: {_staleness(stale)}; {cure}")
    return connection


def _running(connection: Connection) -> Info | None:
    try:
        info: Info = connection.json("GET", "/v1/daemon")
    except Disconnected:
        return None
    return info


def _warn_about_version(info: Info) -> None:
    if info["version"] != __version__:
        note(f"landlordctl: the daemon is version {info['version']} and this is {__version__}: restart or upgrade it")


def _stale_parts(info: Info) -> list[str]:
    """List what would differ if this process started the daemon now."""
    if not info["fingerprints"]:
        return []  # It is a service, or another user's.
    ours, theirs = fingerprints(info["salt"]), info["fingerprints"]
    # A shell that could not have started this daemon, such as one for watching, need not have all it has.
    names = ours.keys() | theirs.keys() if _could_replace(info) else ours.keys()
    stale = sorted(name for name in names if ours.get(name) != theirs.get(name))
    return stale if info["version"] == __version__ else [f"version ({info['version']})", *stale]


def _could_replace(info: Info) -> bool:
    return info["spawned"] and not would_lose_a_key(info["fingerprints"])


def _staleness(parts: list[str]) -> str:
    return f"the running daemon is stale: it started with a different {', '.join(parts)}"


@contextmanager
def _start_lock(state_dir: Path) -> Iterator[None]:
    """Clients that come at the same time take turns, and all but the first find the daemon running."""
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        turn = (state_dir / "starting.lock").open("w")
    except OSError as error:
        raise Unavailable(
            f"cannot use the state folder {state_dir} ({error.strerror}): "
            "set LANDLORD_STATE_DIR to a folder of your own"
        ) from None
    with turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        yield


def _start_or_renew(connection: Connection, state_dir: Path, renew: bool) -> Info:
    if info := _running(connection):
        if not (renew and _could_replace(info) and (stale := _stale_parts(info))):
            return info
        try:
            connection.stop_daemon(if_idle=True)
        except WrongState:
            return info
        note(f"landlordctl: {_staleness(stale)}; it is idle, so it is being restarted")
    start_daemon(connection, state_dir / LOG_NAME)
    started: Info = connection.json("GET", "/v1/daemon")
    return started


def start_daemon(connection: Connection, log: Path) -> None:
    """Start a daemon with this process's environment, and wait until it listens. Raises Unavailable or BadInput."""
    import subprocess

    if log.exists() and log.stat().st_size > _MAX_LOG_BYTES:
        log.replace(log.with_suffix(".log.1"))
    with log.open("ab") as output:
        start_of_run = output.tell()
        # -P: the caller's folder may be a repository that nobody has read, and must not be imported from.
        command = [sys.executable, "-P", "-m", "landlordd.cli.daemon", "--spawned"]
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=daemon_environment(),
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_SECONDS
    while not connection.is_listening():
        if process.poll() is not None and not connection.is_listening():
            raise _why_it_ended(process.returncode, log, start_of_run)
        if time.monotonic() > deadline:
            raise Unavailable(f"the daemon did not come up in {_START_SECONDS} seconds: see {log}")
        time.sleep(0.02)


def _why_it_ended(exit_status: int, log: Path, start_of_run: int) -> LandlordError:
    _, found, reason = os.fsdecode(log.read_bytes()[start_of_run:]).partition("landlordd: ")
    if not found:
        return Unavailable(f"the daemon could not start: see {log}")
    return (BadInput if exit_status == BadInput.exit_status else Unavailable)(reason.strip())
