"""Tells a failure of the disk, which the operator can mend, from a fault of Landlord's own."""

import errno
import os
import sqlite3

import pygit2

from landlordd.spec.text import one_line

_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)
_OF_SQLITES_DISK = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")


def disk_trouble(error: BaseException) -> str | None:
    """A sentence with the cause and the cure, if the state folder's disk is at fault."""
    cause = None
    if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorname.startswith(_OF_SQLITES_DISK):
        cause = str(error)
    elif isinstance(error, OSError | pygit2.GitError):  # libgit2 gives the text of an errno, and not its number
        cause = next((text for text in map(os.strerror, _OF_THE_DISK) if text in str(error)), None)
    return cause and f"the disk of the state folder cannot be written ({one_line(cause)}): free some space"
