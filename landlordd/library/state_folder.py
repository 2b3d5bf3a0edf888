"""Each call has a state folder of its own, beneath the daemon's, so that none waits for another's lock.

A call holds a lock on its folder. One that nobody holds was left by a program that was killed.
"""

import fcntl
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Self

import structlog

from landlordd.sandbox.workdirs import delete_tree
from landlordd.spec.errors import Unavailable

log = structlog.get_logger()


class StateFolder:
    """This locked state folder belongs to one call of the library. Every method blocks."""

    def __init__(self, path: Path) -> None:
        """Raises OSError if it is held."""
        self.path = path
        self._lock = _locked(path, wait=False)

    @classmethod
    def make(cls, state_dir: Path) -> Self:
        """Make a new folder, and delete those that killed programs left. Raises Unavailable."""
        parent, abandoned = state_dir / "library", []
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            parent.mkdir(mode=0o700, exist_ok=True)
            turn = _locked(parent, wait=True)  # or a new folder could be taken for abandoned
            try:
                for path in parent.iterdir():
                    with suppress(OSError):
                        abandoned.append(cls(path))
                return cls(Path(tempfile.mkdtemp(prefix="call-", dir=parent)))
            finally:
                _unlock(turn)
                for folder in abandoned:
                    folder.remove()
        except OSError as error:
            cure = "set LANDLORD_STATE_DIR to a folder of your own"
            raise Unavailable(f"cannot use the state folder {state_dir} ({error.strerror}): {cure}") from None

    def remove(self) -> None:
        try:
            delete_tree(self.path)
        except OSError as error:
            log.warning("a folder is left for the next call to delete", folder=str(self.path), error=str(error))
        finally:
            _unlock(self._lock)


def _locked(folder: Path, *, wait: bool) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _unlock(descriptor: int) -> None:
    """Closing is not enough: a child that the program has forked shares the lock."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)
