"""Tells a failure of the disk, which the operator can fix, from a fault of Landlord's own."""

import errno
import os
import sqlite3
from pathlib import Path

from landlordd.spec.errors import LandlordError, Unavailable
from landlordd.spec.text import one_line

_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)
_OF_SQLITES_DISK = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")


class JournalDamaged(LandlordError):
    """The journal's file is not as it was written.

    Clients get it as `Unavailable`. It is no subclass of that, which the engine takes as a reason to wait for Docker.
    """

    code = Unavailable.code
    http_status = Unavailable.http_status
    exit_status = Unavailable.exit_status

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"the journal {path} is damaged ({cause}): stop the daemon, and restore the state folder from a backup "
            'or move it aside to start with no jobs (see "Restore" in docs/operations.md)'
        )
        self.cause = cause


def damage_in(error: sqlite3.Error) -> str | None:
    """A few words on what is wrong with the database's file, if the error shows that it is damaged."""
    if _name_of(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return str(error)
    # These have no code of their own. The first goes on to quote the text, which may be another user's.
    if str(error).startswith(("Could not decode to UTF-8", "malformed JSON", "unsupported file format")):
        return "a stored record cannot be read"
    return None


def _name_of(error: sqlite3.Error) -> str:
    """An error that Python raised, and not SQLite, has no name."""
    return getattr(error, "sqlite_errorname", None) or ""


def disk_trouble(error: BaseException) -> str | None:
    """Return a sentence with the cause and the cure, if the state folder's disk is at fault."""
    if isinstance(error, JournalDamaged):
        return str(error)
    cause = None
    if isinstance(error, sqlite3.OperationalError) and _name_of(error).startswith(_OF_SQLITES_DISK):
        cause = str(error)
    elif isinstance(error, OSError) and error.errno in _OF_THE_DISK:
        cause = os.strerror(error.errno)
    return cause and f"the disk of the state folder cannot be written ({one_line(cause)}): free some space"
