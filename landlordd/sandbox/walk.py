"""Walks a tree that a tenant made, and may still be changing. It opens folders only, and follows no link.

Only one folder is open at a time and no path is ever spelled out, so depth costs nothing.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class WalkEntry(NamedTuple):
    """An entry is one file, link or folder that a walk has found."""

    folder: int
    """This descriptor of the parent folder is valid until the walk goes on."""
    name: str
    depth: int
    status: os.stat_result

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    def remove(self) -> None:
        (os.rmdir if self.is_folder else os.unlink)(self.name, dir_fd=self.folder)


@dataclass
class _Level:
    """A level is one folder on the path from the root to where the walk is."""

    name: str
    status: os.stat_result
    subfolders: list[str]


def walk(root: Path) -> Iterator[WalkEntry]:
    """Yield everything beneath `root`, each folder after its contents. What moves meanwhile may be missed."""
    fd = os.open(root, _FOLDER)
    levels = [_Level("", os.fstat(fd), [])]
    try:
        yield from _scan(fd, levels)
        while levels[-1].subfolders or len(levels) > 1:
            if levels[-1].subfolders:
                with suppress(OSError):
                    fd = _descend(fd, levels)
                    yield from _scan(fd, levels)
            else:
                left = levels.pop()
                fd = _ascend(fd, left, levels, root)
                yield WalkEntry(fd, left.name, len(levels), left.status)
    finally:
        os.close(fd)


def _scan(fd: int, levels: list[_Level]) -> Iterator[WalkEntry]:
    with os.scandir(fd) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.is_dir(follow_symlinks=False):
                    levels[-1].subfolders.append(entry.name)
                else:
                    yield WalkEntry(fd, entry.name, len(levels), entry.stat(follow_symlinks=False))


def _descend(fd: int, levels: list[_Level]) -> int:
    name = levels[-1].subfolders.pop()
    status = os.stat(name, dir_fd=fd, follow_symlinks=False)
    if _is_locked(status):
        # Raised if a link has taken the folder's place, which the open below then refuses.
        with suppress(NotImplementedError, ValueError):
            os.chmod(name, status.st_mode | stat.S_IRUSR | stat.S_IXUSR, dir_fd=fd, follow_symlinks=False)
    inner = os.open(name, _FOLDER, dir_fd=fd)
    os.close(fd)
    levels.append(_Level(name, status, []))
    return inner


def _ascend(fd: int, left: _Level, levels: list[_Level], root: Path) -> int:
    outer = _open_if_same("..", fd, levels[-1])
    if _is_locked(left.status):
        with suppress(OSError):
            os.fchmod(fd, stat.S_IMODE(left.status.st_mode))
    if outer is None:
        outer = _find_again(root, levels)
    os.close(fd)
    return outer


def _find_again(root: Path, levels: list[_Level]) -> int:
    """The folder was moved, so ".." leads elsewhere. Go down from the root as far as the old way holds."""
    fd = os.open(root, _FOLDER)
    for depth, level in enumerate(levels[1:], 1):
        inner = _open_if_same(level.name, fd, level)
        if inner is None:
            del levels[depth:]
            break
        os.close(fd)
        fd = inner
    return fd


def _open_if_same(name: str, fd: int, level: _Level) -> int | None:
    try:
        opened = os.open(name, _FOLDER, dir_fd=fd)
    except OSError:
        return None
    if os.path.samestat(os.fstat(opened), level.status):
        return opened
    os.close(opened)
    return None


def _is_locked(status: os.stat_result) -> bool:
    """Say whether the tenant has removed our access. A daemon that is not root shares its uid, and can undo that."""
    return stat.S_ISDIR(status.st_mode) and status.st_mode & 0o500 != 0o500 and os.geteuid() != 0
