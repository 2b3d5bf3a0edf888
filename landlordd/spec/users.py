"""Users and groups of this machine. Its user database may be remote, so every call here can block."""

import grp
import os
import pwd
from collections.abc import Collection


def name_of(uid: int) -> str:
    """Return the user's name, or the number itself for a user who has none."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def uid_of(user: str) -> int | None:
    """`user` is a name or a number."""
    try:
        return _number(user) if _number(user) is not None else pwd.getpwnam(user).pw_uid
    except (KeyError, ValueError):
        return None


def gid_of(group: str) -> int | None:
    """`group` is a name or a number."""
    try:
        return _number(group) if _number(group) is not None else grp.getgrnam(group).gr_gid
    except (KeyError, ValueError):
        return None


def is_member(group: str, uid: int, gids: Collection[int]) -> bool:
    """`gids` are those of the user's process, which lack any group that was joined since it began."""
    gid = gid_of(group)
    if gid is None or gid in gids:
        return gid is not None
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        return False
    return gid in os.getgrouplist(user.pw_name, user.pw_gid)


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and int(text) < 2**32 - 1 else None
