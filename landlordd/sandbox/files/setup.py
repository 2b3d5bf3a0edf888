"""Keeps what `setup` made as one file.

The file holds a record and a list of the source's files that the host reads, an archive that only shims read, and a
trailer with the length and checksum of all those. A file whose trailer does not match counts as missing, so setup runs
again. Files of the first release have no list.
"""

import bisect
import functools
import heapq
import itertools
import os
import struct
import tempfile
import zlib
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pydantic import TypeAdapter

from landlordd.sandbox.files.tree_stream import TreeStream, open_tree_stream
from landlordd.sandbox.protocol import DiskLimitBroken, Sandbox
from landlordd.shim.trees import wire
from landlordd.spec import paths
from landlordd.spec.errors import LandlordError
from landlordd.spec.text import some_of
from landlordd.store.snapshots import Change, Item, Snapshots
from landlordd.store.snapshots.packs import sync
from landlordd.store.snapshots.repository import Repository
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

Originals = dict[str, str]
"""These are the paths that differ from the source that setup ran on, each with the `version_of` what it was there."""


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
    """These are those of them that git would show as new."""
    warnings: list[str]
    knows_source: bool = False
    """This says whether the file lists the source that setup ran on."""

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
        yield from _checked_archive(self.file, self.knows_source)

    def originals(self, files: Iterable[Item]) -> Originals:
        """Compare files, in the order of `Repository.entries`, with those that setup ran on. Blocks."""
        _check(self.file)
        differing: Originals = {}
        with self.file.open("rb") as file:
            _skip_message(file)
            listed = (row for batch in iter(lambda: wire.read(file), []) for row in batch)
            old = ((path.split("/"), 0, version) for path, version in listed)
            new = ((item.path.split("/"), 1, version_of(item)) for item in files)
            for names, rows in itertools.groupby(heapq.merge(old, new), key=lambda row: row[0]):
                versions = {side: version for _, side, version in rows}
                if versions.get(0) != versions.get(1):
                    differing["/".join(names)] = versions.get(0, "")
        return differing

    def made_around(self, others: Collection[str]) -> Iterator[str]:
        """Yield the paths in `made` that are one of these, hold one, or lie beneath one."""
        made = self._sorted_made
        for path in {*others, *(folder for inner in others for folder in paths.folders_of(inner))}:
            yield from made[bisect.bisect_left(made, path) : bisect.bisect_right(made, path)]
        for path in others:
            # "0" is the character after "/".
            yield from made[bisect.bisect_left(made, f"{path}/") : bisect.bisect_left(made, f"{path}0")]

    @functools.cached_property
    def _sorted_made(self) -> list[str]:
        return sorted(self.made)


def version_of(item: Item | None) -> str:
    return f"{item.mode:o} {item.oid}" if item else ""


def after_changes(originals: Originals, changes: Iterable[Change]) -> Originals:
    """A file that is changed back is as old as it was."""
    originals = dict(originals)
    for change in changes:
        if originals.setdefault(change.path, version_of(change.old)) == version_of(change.new):
            del originals[change.path]
    return originals


def _skip_message(file: IO[bytes]) -> int:
    """Returns its length."""
    length = int.from_bytes(file.read(wire.LENGTH_BYTES))
    file.seek(length, os.SEEK_CUR)
    return length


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


def _checked_archive(path: Path, has_list: bool = False) -> Iterator[bytes]:
    """Yield the archive in pieces, of which the last comes only if the whole file matches its trailer."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size - _TRAILER.size
            _skip_message(file)
            while has_list and _skip_message(file) > len("[]"):
                pass
            if (start := file.tell()) > size:
                raise EOFError
            file.seek(0)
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
            setup = Setup(target, os.urandom(8).hex(), made, not_ignored, list(_warnings(changed, copies)), True)
            await in_thread(lambda: file.write(wire.encode([setup.id, made, not_ignored, setup.warnings, True])))
            await write_in_thread(snapshots.stream(_source_list, start, set(changed)), file.write)
            await write_in_thread(_receive(stream, max_bytes), file.write)
        await in_thread(file.publish)
    return setup


def _source_list(repository: Repository, start: str, changed: set[str]) -> Iterator[bytes]:
    """A file that setup changed is left out: what was built from it does not fit any version that a job has."""
    return wire.encode_rows((it.path, version_of(it)) for it in repository.entries(start) if it.path not in changed)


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
