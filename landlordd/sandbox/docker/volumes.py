"""Describes the overlay mounts of a work dir on layers. The engine makes them, so the daemon needs no privilege.

Each is an unnamed volume, which lives only as long as its container and holds no data of its own.
"""

import re
import secrets
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from landlordd.sandbox.protocol import HOME, WORKSPACE
from landlordd.sandbox.workdirs import WorkDir, delete_tree

# Without redirect_dir, renaming a folder fails. The others keep the top layer the same whatever the kernel's defaults.
_OPTIONS = "redirect_dir=on,metacopy=off,index=off"


@dataclass(frozen=True)
class LayeredMount:
    """This is one overlay mount: a folder that takes the writes, over shared ones that never change."""

    upper: Path
    lowers: Sequence[Path]
    folder: Path
    """This is for overlayfs itself, which calls it the workdir."""

    def request(self, target: str, labels: Mapping[str, str]) -> dict[str, Any]:
        lowers = ":".join(map(_escaped, self.lowers))
        options = f"lowerdir={lowers},upperdir={_escaped(self.upper)},workdir={_escaped(self.folder)},{_OPTIONS}"
        driver = {"Name": "local", "Options": {"type": "overlay", "device": "overlay", "o": options}}
        volume = {"NoCopy": True, "Labels": dict(labels), "DriverConfig": driver}
        return {"Type": "volume", "Target": target, "VolumeOptions": volume}


def _escaped(path: Path) -> str:
    return re.sub(r"[\\:,]", r"\\\g<0>", str(path))


class MountFolders:
    """These are the folders that overlayfs needs for its own use, one for each mount. Every method blocks.

    The kernel can leave a file there that only root may delete, and clears it at the next mount. So a daemon that is
    not root hands such a folder to the next mount, and deletes it after that.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._taken: set[Path] = set()
        self.stuck: list[Path] = []
        """These are free, and cannot be deleted until they have been mounted again."""

    def mounts_for(self, work: WorkDir, layers: Sequence[WorkDir]) -> dict[str, LayeredMount]:
        """Return the mounts by their place in the container. A $HOME with nothing beneath it needs none."""
        mounts = {WORKSPACE: LayeredMount(work.workspace, [layer.workspace for layer in layers], self._take())}
        if homes := [layer.home for layer in layers if any(layer.home.glob("*"))]:
            mounts[HOME] = LayeredMount(work.home, homes, self._take())
        return mounts

    def _take(self) -> Path:
        with self._lock:
            folder = self.stuck.pop() if self.stuck else self._folder / secrets.token_hex(8)
            self._taken.add(folder)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        return folder

    def give_back(self, folders: Iterable[Path]) -> None:
        """They must no longer be mounted."""
        for folder in folders:
            with suppress(OSError):
                (folder / "work").rmdir()
            with suppress(OSError):
                delete_tree(folder)
            with self._lock:
                self._taken.discard(folder)
                if folder.exists():
                    self.stuck.append(folder)

    def sweep(self) -> None:
        """Take back those of an earlier daemon, whose containers must be gone."""
        with self._lock:
            strays = set(self._folder.glob("*")) - self._taken - set(self.stuck)
        self.give_back(strays)
