"""Keeps what `setup` made as one file.

The file holds a record that the host reads, an archive that only shims read, and a trailer with the length and
checksum of both. A file whose trailer does not match counts as missing, so setup runs again.
"""

import functools
import os
import struct
import tempfile
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from landlordd.sandbox.files.tree_stream import TreeStream, open_tree_stream
from landlordd.sandbox.protocol import DiskLimitBroken, Sandbox
from landlordd.shim.trees import wire
from landlordd.spec import paths
from landlordd.spec.errors import LandlordError
from landlordd.spec.text import some_of
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.packs import sync
from landlordd.store.snapshots.threads import exit_in_thread, in_thread, stop_if_cancelled, write_in_thread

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
_TRAILER = struct.Struct(">QI")


class DamagedSetup(LandlordError):
    """This error says that a setup's file was changed or removed while a job was using it."""

    def __init__(self, file: Path) -> None:
        super().__init__(f"the cached result of setup is damaged or gone ({file}): resume the job to run setup again")


@dataclass(frozen=True)
class Setup:
    """A Setup is the cached result of a job's `setup` command, which is unpacked into every work dir."""

    file: Path
    id: str
    made: list[str]
    """Paths in /workspace that are never delivered, unless a snapshot tracks them."""
    not_ignored: list[str]
    """Those of them that git would show as new."""
    warnings: list[str]

    @classmethod
    async def load(cls, target: Path) -> "Setup | None":
        """None if the file is missing, cut short or changed. An unchanged file is checked once per process."""
        return await in_thread(cls._read, target)

    @classmethod
    def _read(cls, target: Path) -> "Setup | None":
        try:
            _check(target)
            with target.open("rb") as file:
                return cls(target, *wire.read(file))
        except (DamagedSetup, FileNotFoundError):
            return None

    def archive(self) -> Iterator[bytes]:
        """Blocks. Raises DamagedSetup, so that no shim is left waiting for the rest of an archive."""
        _check(self.file)
        yield from _checked_archive(self.file)


def _check(path: Path) -> None:
    try:
        status = path.stat()
    except FileNotFoundError:
        raise DamagedSetup(path) from None
    _check_version(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache(1024)
def _check_version(path: Path, version: tuple[int, ...]) -> None:
    for _ in _checked_archive(path):
        stop_if_cancelled()


def _checked_archive(path: Path) -> Iterator[bytes]:
    """The archive in pieces, of which the last comes only if the whole file matches its trailer."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size - _TRAILER.size
            start = wire.LENGTH_BYTES + int.from_bytes(os.pread(file.fileno(), wire.LENGTH_BYTES, 0))
            if start > size:
                raise EOFError
            checksum, held = 0, b""
            for piece in wire.read_pieces(file, start):
                checksum = zlib.crc32(piece, checksum)
            for piece in wire.read_pieces(file, size - start):
                yield held
                checksum, held = zlib.crc32(piece, checksum), piece
            if file.read() != _TRAILER.pack(size, checksum):
                raise EOFError
            yield held
    except (FileNotFoundError, EOFError):
        _check_version.cache_clear()  # a failing disk changes bytes and leaves the file's times alone
        raise DamagedSetup(path) from None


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
    async with exit_in_thread() as stack:
        file = await in_thread(_SetupWriter, target, stack)
        async with open_tree_stream(sandbox, "trees.setup.save", arguments) as stream:
            await remind(stream, snapshots, start, None)
            made, not_ignored, changed, copies = [await stream.rows(PATHS, MAX_MADE) for _ in range(4)]
            setup = Setup(target, os.urandom(8).hex(), made, not_ignored, list(_warnings(changed, copies)))
            await in_thread(lambda: file.write(wire.encode([setup.id, made, not_ignored, setup.warnings])))
            await write_in_thread(_receive(stream, max_bytes), file.write)
        await in_thread(file.publish)
    return setup


async def _receive(stream: TreeStream, max_bytes: int) -> AsyncIterator[bytes]:
    size = 0
    while piece := await stream.read_some():
        size += len(piece)
        if size > max_bytes:
            raise DiskLimitBroken(f"what setup made is larger than {paths.show_size(max_bytes)}")
        yield piece


class _SetupWriter:
    """A SetupWriter writes a setup's file, which gets its name only once it is whole and on disk. It blocks."""

    def __init__(self, target: Path, stack: ExitStack) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-"))
        self._file = stack.enter_context(tempfile.NamedTemporaryFile(dir=scratch, delete=False))  # noqa: SIM115
        self._target = target
        self._checksum = 0

    def write(self, data: bytes) -> None:
        self._checksum = zlib.crc32(data, self._checksum)
        self._file.write(data)

    def publish(self) -> None:
        self._file.write(_TRAILER.pack(self._file.tell(), self._checksum))
        self._file.flush()
        os.fsync(self._file.fileno())
        os.replace(self._file.name, self._target)
        sync(self._target.parent)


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
