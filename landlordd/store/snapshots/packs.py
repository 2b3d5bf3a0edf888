"""Sealed files of uploaded objects, which one user's jobs share through hard links.

A store's folder holds a chain of packs, oldest first. Each has only what those before it lack, so any start of a
chain is whole in itself. The file system counts the links: a pack goes when the last job that has it does.
"""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

MAX_PACKS = 8
_DAMAGED = 0
"""This is the modification time of a pack that no later upload may build on."""


def packs_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("pack-*.sqlite"))


def pack_path(folder: Path, number: int) -> Path:
    return folder / f"pack-{number:02}.sqlite"


def link_packs(packs: Sequence[Path], folder: Path) -> None:
    """Give these packs to a store that has none yet."""
    folder.mkdir(parents=True, exist_ok=True)
    for pack in packs:
        try:
            os.link(pack, folder / pack.name)
        except OSError:  # The file system has no hard links, or this file has too many.
            shutil.copy2(pack, folder / pack.name)
            sync(folder / pack.name)
    if packs:
        sync(folder)
    sync(folder.parent)


def worth_keeping(packs: Sequence[Path]) -> Sequence[Path]:
    """Return the start of a chain that another pack can be added to.

    A full chain keeps the packs that outweigh all later ones, so no object is copied more than a few times.
    """
    if len(packs) < MAX_PACKS:
        return packs
    sizes = [pack.stat().st_size for pack in packs]
    count = 0
    while count < MAX_PACKS // 2 and sizes[count] > sum(sizes[count + 1 :]):
        count += 1
    return packs[:count]


def mark_damaged(packs: Sequence[Path]) -> None:
    """Every job that shares a pack sees its time. Without this, submitting again would reuse the damage."""
    for pack in packs:
        with suppress(OSError):
            os.utime(pack, (_DAMAGED, _DAMAGED))


def is_sound(packs: Sequence[Path]) -> bool:
    """A chain has gaps while its job is being deleted."""
    return all(pack == pack_path(pack.parent, at) and pack.stat().st_mtime != _DAMAGED for at, pack in enumerate(packs))


def sync(path: Path) -> None:
    """Make a file's content, or the names in a folder, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
