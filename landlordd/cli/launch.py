"""Gives a command its daemon, and starts the user's own where none runs."""

import os
import sys
import time
from pathlib import Path

from landlordd.client.connection import Connection
from landlordd.client.whereabouts import find_daemon
from landlordd.spec.errors import BadInput, LandlordError, Unavailable

LOG_NAME = "landlordd.log"

_START_SECONDS = 120
_LARGEST_LOG = 10 * 1024**2


def connect() -> Connection:
    """Raises Unavailable, or BadInput for bad settings."""
    daemon = find_daemon()
    connection = Connection(daemon.socket)
    if daemon.state_dir and not connection.is_listening():
        try:
            _start_once(connection, daemon.state_dir)
        except OSError as error:
            raise Unavailable(
                f"cannot start the daemon in {daemon.state_dir}: {error.strerror}; "
                "set LANDLORD_STATE_DIR to a folder that you can write"
            ) from None
    return connection


def _start_once(connection: Connection, state_dir: Path) -> None:
    """Clients that come at the same time take turns, and all but the first find the daemon running."""
    import fcntl

    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (state_dir / "starting.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not connection.is_listening():
            _start(connection, state_dir / LOG_NAME)


def _start(connection: Connection, log: Path) -> None:
    import subprocess

    if log.exists() and log.stat().st_size > _LARGEST_LOG:
        log.replace(log.with_suffix(".log.1"))
    with log.open("ab") as output:
        start_of_run = output.tell()
        # -P: the caller's folder may be a repository that nobody has read, and must not be imported from.
        command = [sys.executable, "-P", "-m", "landlordd.cli.daemon", "--spawned"]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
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
