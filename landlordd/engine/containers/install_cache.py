"""Keeps each user's toolchains and agent programs, and a note of each image with their packages.

An entry is a folder. Its record is written by the host, and last, so an entry without one counts as missing. The
files beside the record were written by a container: the host moves, mounts and deletes them, and opens none.
Where nothing can be mounted, the host writes a program's archive there, and passes it on unread.
"""

import asyncio
import os
import secrets
import stat
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

from pydantic import BaseModel, ValidationError

from landlordd.engine.containers.toolchains import Toolchain, conda_arguments
from landlordd.sandbox.threads import in_own_thread
from landlordd.sandbox.workdirs import delete_tree
from landlordd.spec.settings import Settings
from landlordd.spec.text import digest

FOLDER = "installs"
_RECORD = "record.json"
FILES = "files"


class InstallRecord(BaseModel):
    """A record says what one entry of the cache holds."""

    kind: Literal["toolchain", "packages", "program"]
    name: str
    version: str = ""
    size: int = 0
    """This is the size of a program's files, in bytes."""

    @classmethod
    def read(cls, entry: Path) -> "InstallRecord | None":
        """Blocks."""
        with suppress(OSError, ValidationError):
            return cls.model_validate_json((entry / _RECORD).read_bytes())
        return None

    def write(self, entry: Path) -> None:
        """Blocks."""
        entry.mkdir(mode=0o700, parents=True, exist_ok=True)
        (entry / _RECORD).write_text(self.model_dump_json(), encoding="utf-8")


class InstallCache:
    """The cache holds what was installed for jobs' `toolchains`, `services`, `packages` and agents."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self.servers_in: dict[str, list[str]] = {}
        """These are the services that an image has programs for, by the image's fixed reference."""

    def toolchain_entry(self, owner: int, custom_image: str | None, name: str, version: str) -> Path:
        """The installer runs on an image's programs, so what a custom image installs serves no other image."""
        return self._entry(owner, custom_image, name, self._settings.conda_channel, conda_arguments(name, version))

    def packages_entry(self, owner: int, image: str, packages: Iterable[str]) -> Path:
        return self._entry(owner, image, self._settings.apt_mirror, sorted(set(packages)))

    def program_entry(self, owner: int, image: str | None, requirements: Sequence[str]) -> Path:
        return self._entry(owner, image, self._settings.backend, self._settings.pip_index, list(requirements))

    def _entry(self, owner: int, *inputs: object) -> Path:
        return self._settings.state_dir / FOLDER / str(owner) / digest(owner, *inputs)

    @asynccontextmanager
    async def locked(self, entries: Iterable[Path]) -> AsyncIterator[None]:
        """Whoever holds an entry makes it. They are taken in order, so that no two wait for each other."""
        async with AsyncExitStack() as stack:
            for entry in sorted(entries):
                await stack.enter_async_context(self._locks.setdefault(entry, asyncio.Lock()))
            yield

    async def record(self, entry: Path) -> InstallRecord | None:
        """Return the record of a toolchain or a program, if its files are there too."""
        return await in_own_thread(lambda: InstallRecord.read(entry) if (entry / FILES).is_dir() else None)

    async def toolchain(self, entry: Path) -> Toolchain | None:
        record = await self.record(entry)
        return Toolchain(record.name, record.version, entry / FILES) if record else None

    @asynccontextmanager
    async def staging(self, owner: int) -> AsyncIterator[Path]:
        """Give a path for what a container has installed. What is left there is deleted."""
        path = self._settings.state_dir / FOLDER / str(owner) / f".partial-{secrets.token_hex(8)}"
        await in_own_thread(path.parent.mkdir, mode=0o700, parents=True, exist_ok=True)
        try:
            yield path
        finally:
            with suppress(OSError):  # `gc` takes it later.
                await in_own_thread(delete_tree, path)

    async def publish(self, staging: Path, entries: Mapping[Path, InstallRecord]) -> None:
        """Move each folder from `staging` to its entry. The caller holds them. Raises OSError."""

        def move() -> None:
            for entry, record in entries.items():
                # A link here would have a folder of the host mounted in its place.
                if not stat.S_ISDIR(os.lstat(staging / record.name).st_mode):
                    raise NotADirectoryError(f"the installer left no folder for {record.name}")
                delete_tree(entry)
                entry.mkdir(mode=0o700)
                (staging / record.name).rename(entry / FILES)
                record.write(entry)

        await in_own_thread(move)
