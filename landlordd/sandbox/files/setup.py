"""What `setup` made, kept as one file: a record that the host reads, and an archive that only shims do."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pydantic import TypeAdapter

from landlordd.sandbox.files.tree_stream import TreeStream, open_tree_stream
from landlordd.sandbox.protocol import DiskLimitBroken, Sandbox
from landlordd.shim.trees import wire
from landlordd.spec import paths
from landlordd.spec.text import some_of
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.repository import sync_folder
from landlordd.store.snapshots.threads import in_thread

MIN_SECRET_LENGTH = 8
"""Shorter values, such as "1" or "true", turn up in any file by chance."""
MAX_MADE = 1_000_000
SCAN_LIMITS = {
    "files": paths.MAX_FILES,
    "bytes": paths.MAX_BYTES,
    "file_bytes": paths.MAX_FILE_BYTES,
    "depth": paths.MAX_DEPTH,
}
PATHS = TypeAdapter(list[str])
_FLAG = TypeAdapter(bool)


@dataclass(frozen=True)
class Setup:
    file: Path
    id: str
    made: list[str]
    """Paths in /workspace that are never delivered, unless a snapshot tracks them."""
    not_ignored: list[str]
    """Those of them that git would show as new."""
    warnings: list[str]

    @classmethod
    async def load(cls, target: Path) -> "Setup | None":
        return await in_thread(cls._read, target)

    @classmethod
    def _read(cls, target: Path) -> "Setup | None":
        try:
            with target.open("rb") as file:
                return cls(target, *wire.read(file))
        except FileNotFoundError:
            return None

    def archive(self) -> Iterator[bytes]:
        with self.file.open("rb") as file:
            file.seek(int.from_bytes(file.read(wire.LENGTH_BYTES)), os.SEEK_CUR)
            while piece := file.read(wire.PIECE):
                yield piece


def baseline_key(start: str, setup: Setup | None) -> str:
    return f"{start} {setup.id}" if setup else start


async def remind(stream: TreeStream, snapshots: Snapshots, start: str, setup: Setup | None) -> None:
    """Say again what the work dir was filled with, if the shim's note of that is gone."""
    if await stream.message(_FLAG):
        await stream.send(snapshots.stream(lambda repository: wire.encode_rows(repository.entries(start))))
        await stream.send(snapshots.stream(lambda _: wire.encode_rows(setup.made if setup else [])))


async def save_setup(
    sandbox: Sandbox,
    snapshots: Snapshots,
    start: str,
    target: Path,
    *,
    secrets: Sequence[str],
    max_bytes: int,
) -> Setup:
    """Keep $HOME and what was added to /workspace, but no change to the files of `start`.

    Raises CannotSave, naming the file, if that holds a secret, and DiskLimitBroken past `max_bytes`.
    """
    wanted = [secret.strip() for secret in secrets if len(secret.strip()) >= MIN_SECRET_LENGTH]
    arguments = {"key": baseline_key(start, None), "limits": SCAN_LIMITS, "secrets": wanted}
    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch,
        tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file,
    ):
        async with open_tree_stream(sandbox, "trees.setup.save", arguments) as stream:
            await remind(stream, snapshots, start, None)
            made, not_ignored, changed, copies = [await stream.rows(PATHS, MAX_MADE) for _ in range(4)]
            setup = Setup(target, os.urandom(8).hex(), made, not_ignored, list(_warnings(changed, copies)))
            file.write(wire.encode([setup.id, made, not_ignored, setup.warnings]))
            await _receive(stream, file, max_bytes)
        await in_thread(_publish, file, target)
    return setup


async def _receive(stream: TreeStream, file: IO[bytes], max_bytes: int) -> None:
    size = 0
    while piece := await stream.read_some():
        size += len(piece)
        if size > max_bytes:
            raise DiskLimitBroken(f"what setup made is larger than {paths.show_size(max_bytes)}")
        file.write(piece)


def _publish(file: IO[bytes], target: Path) -> None:
    file.flush()
    os.fsync(file.fileno())
    os.replace(file.name, target)
    sync_folder(target.parent)


def _warnings(changed: list[str], copies: list[str]) -> Iterator[str]:
    def listed(names: Iterable[str]) -> str:
        return some_of(map(paths.show_path, names), 5)

    if copies:
        packages = (path.rpartition(".dist-info/")[0].rpartition("/")[2] for path in copies)
        yield (
            f"setup installed a copy of the project ({listed(packages)}), so checks may test that copy "
            "and not the tenants' changes; install it editable, as with pip install -e ."
        )
    if changed:
        yield (
            f"setup changed files of the source ({listed(changed)}); tenants and checks get them "
            "as they were uploaded, so make any change that they need in the source"
        )
