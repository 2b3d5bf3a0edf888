"""Starting files that clients have sent. Nothing in an upload is trusted.

An upload waits in `uploads/OWNER-ID` until its first job takes that folder. From then on the link `sources/OWNER/ID`
leads to the job's folder, so more jobs and later uploads can share its packs for as long as that job is kept.
"""

import asyncio
import contextlib
import itertools
import os
import re
import secrets
import shutil
import sqlite3
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput, NotFound, TooLarge, Unavailable
from landlordd.spec.filestream import exactly, read_heading, read_starts
from landlordd.spec.origin import UploadHeading
from landlordd.spec.paths import MAX_BYTES, show_size
from landlordd.spec.text import one_line
from landlordd.store.snapshots.objects import EMPTY, DamagedStore, Objects, TreeNode, object_id
from landlordd.store.snapshots.packs import is_sound, link_packs, packs_in, sync, worth_keeping
from landlordd.store.snapshots.repository import Repository
from landlordd.store.snapshots.threads import in_thread, spool_in, write_in_thread

STALE_SECONDS = 3600
MAX_UNCLAIMED = 100
# A source, its base, and room for their paths and its history.
MAX_UPLOAD_BYTES = 2 * MAX_BYTES + 2**29
MAX_REMEMBERED = 200
"""So many of a user's latest uploads can be used again."""
_MESSAGES = {"source": "Starting files", "base": "Base", "setup": "Setup", "changes": "Changes", "history": "History"}
_MIN_SHARED_BYTES = 64 * 1024
"""A smaller upload is stored whole, since looking for its like would cost more than it saves."""
_MAX_COMPARED = 8
_SAMPLE_FILES = 64
_SAMPLE_FILE_BYTES = 8 * 2**20
_GONE = (OSError, sqlite3.Error, DamagedStore)
"""An earlier upload's job may be removed at any moment."""


class Uploads:
    """Uploads keeps each upload as a store in a folder of its own, which gets its name once it is whole."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "uploads"
        self._sources = state_dir / "sources"
        # Uploads that arrive together can share their files only if they are stored in turn.
        self._storing: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._claiming: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def receive(
        self, chunks: AsyncIterator[bytes], owner: int, *, keep_free: int = 0, repository: str | None = None
    ) -> str:
        """Store a stream in the format of `spec.filestream`. Raises BadInput, or Unavailable if full."""
        await self.sweep()
        if await in_thread(lambda: len(list(self._folder.glob(f"{owner}-*")))) >= MAX_UNCLAIMED:
            raise TooLarge(f"you have {MAX_UNCLAIMED} uploads that no job has used: they are dropped after an hour")
        upload = secrets.token_hex(16)
        # Spooled first, so that a slow client holds neither a thread nor the store's lock.
        async with spool_in(self._folder) as spool:

            def write(data: bytes) -> None:
                self._check_room(spool.tell() + len(data), keep_free)
                spool.write(data)

            await write_in_thread(chunks, write)
            is_small = spool.tell() < _MIN_SHARED_BYTES
            async with contextlib.nullcontext() if is_small else self._storing[owner]:
                await in_thread(self._store, spool, owner, upload, is_small, repository)
        return upload

    async def peek(self, upload: str, owner: int) -> Path:
        """Its folder. Raises NotFound, for another user's upload too."""
        return await in_thread(self._find, upload, owner)

    async def claim(self, upload: str, owner: int, target: Path, *more: Path) -> None:
        """Make each target a store of its files. Any number of jobs can do so. Raises NotFound."""
        async with self._claiming[owner]:
            await in_thread(self._claim, upload, owner, target)
            if more:
                await in_thread(_replicate, target, more)

    async def discard(self, upload: str, owner: int) -> None:
        """Remove an upload that no job has used. One that a job has used stays. Raises NotFound."""
        async with self._claiming[owner]:
            await in_thread(self._discard, upload, owner)

    async def sweep(self) -> None:
        """Remove what nobody claimed, and what a crash left half-written."""
        await in_thread(self._sweep)

    def _find(self, upload: str, owner: int) -> Path:
        if re.fullmatch("[0-9a-f]{32}", upload):
            for folder in (self._folder / f"{owner}-{upload}", self._sources / str(owner) / upload):
                if folder.is_dir():
                    return folder
        raise _not_found(upload)

    def _discard(self, upload: str, owner: int) -> None:
        if not (folder := self._find(upload, owner)).is_symlink():
            with tempfile.TemporaryDirectory(prefix="partial-", dir=self._folder) as scratch:
                folder.rename(Path(scratch, "store"))

    def _claim(self, upload: str, owner: int, target: Path) -> None:
        folder = self._find(upload, owner)
        if folder.is_symlink():
            try:
                _share(folder, target)
            except _GONE:
                self._find(upload, owner)
                raise
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        links = self._sources / str(owner)
        links.mkdir(parents=True, exist_ok=True)
        (links / upload).unlink(missing_ok=True)
        (links / upload).symlink_to(os.path.relpath(target, links))
        try:
            folder.rename(target)
        except FileNotFoundError:
            raise _not_found(upload) from None
        sync(target.parent)
        for link in _newest_first(links.iterdir())[MAX_REMEMBERED:]:
            link.unlink(missing_ok=True)

    def _store(self, spool: IO[bytes], owner: int, upload: str, is_small: bool, repository: str | None) -> None:
        spool.seek(0)
        heading = parse(UploadHeading, read_heading(spool.read))
        with tempfile.TemporaryDirectory(prefix="partial-", dir=self._folder) as scratch:
            folder, roots = Path(scratch, "store"), None
            if heading.changes_to:
                try:
                    roots = _build_on(self._find(heading.changes_to, owner), folder)
                except _GONE:
                    raise _not_found(heading.changes_to) from None
            elif not is_small and (similar := self._similar(owner, _sample(spool))):
                with contextlib.suppress(*_GONE):
                    link_packs(worth_keeping(packs_in(similar)), folder)
            _unpack(spool, heading, folder, roots, repository)
            folder.rename(self._folder / f"{owner}-{upload}")

    def _similar(self, owner: int, sample: list[str]) -> Path | None:
        """Return the user's latest upload that holds most of these blobs, and so is of the same project."""
        compared: set[int] = set()
        for folder in _newest_first([*self._folder.glob(f"{owner}-*"), *self._sources.glob(f"{owner}/*")]):
            with contextlib.suppress(*_GONE):
                packs = packs_in(folder)
                if not packs or (first := packs[0].stat()).st_ino in compared or not is_sound(packs):
                    continue
                if first.st_size < _MIN_SHARED_BYTES:
                    continue
                compared.add(first.st_ino)
                with closing(Objects(None, packs)) as objects:
                    if sum(map(objects.has_blob, sample)) > len(sample) / 2:
                        return folder
            if len(compared) == _MAX_COMPARED:
                break
        return None

    def _sweep(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for folder in self._folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if folder.stat().st_mtime < time.time() - STALE_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)

    def _check_room(self, size: int, keep_free: int) -> None:
        if size > MAX_UPLOAD_BYTES:
            raise TooLarge(f"the upload is larger than {show_size(MAX_UPLOAD_BYTES)}")
        if shutil.disk_usage(self._folder).free < size + keep_free:
            raise Unavailable("the daemon's disk has no room for these files: free some (see: landlordctl gc)")


def _not_found(upload: str) -> NotFound:
    kept = "it is kept for an hour, and after that for as long as its first job is"
    return NotFound(f'no upload "{one_line(upload, 80)}": {kept}')


def _newest_first(paths: Iterable[Path]) -> list[Path]:
    times = {}
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            times[path] = path.lstat().st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)


def _sample(spool: IO[bytes]) -> list[str]:
    """Return the ids of the first few files, and leave the spool where it was."""
    start, sample = spool.tell(), []
    for _, _, size in itertools.islice(read_starts(spool.read), _SAMPLE_FILES):
        if size <= _SAMPLE_FILE_BYTES:
            sample.append(object_id("blob", exactly(spool.read, size)))
        else:
            spool.seek(size, os.SEEK_CUR)
    spool.seek(start)
    return sample


def _share(old_folder: Path, new_folder: Path) -> None:
    if not is_sound(packs := packs_in(old_folder)):
        raise _not_found(old_folder.name)
    link_packs(packs, new_folder)
    with (
        closing(Repository(old_folder, has_source=True)) as old,
        closing(Repository(new_folder)) as new,
        new.objects.transaction(),
    ):
        for name, message in _MESSAGES.items():
            if commit := old.ref(name):
                new.set_ref(name, new.copy_from(old, commit, message))
        new.set_meta(old.meta)


def _replicate(folder: Path, targets: Iterable[Path]) -> None:
    """Copy a store that no job has used yet, which is several times as quick as `_share`."""
    packs = packs_in(folder)
    own_files = [path for path in folder.iterdir() if path not in packs]
    for target in targets:
        target.mkdir()
        for path in own_files:
            sync(Path(shutil.copy(path, target)))
        link_packs(packs, target)


def _build_on(earlier: Path, folder: Path) -> dict[str, TreeNode]:
    """Put an earlier upload's files in the packs of a new one, and return its trees by the names of their refs."""
    packs = packs_in(earlier)
    if not is_sound(packs):
        raise DamagedStore(earlier, "a job could not read them")
    link_packs(worth_keeping(packs), folder)
    with closing(Repository(earlier, has_source=True)) as old, _next_pack(folder) as draft:
        roots = {name: old.objects.commit(commit).root for name in ("source", "base") if (commit := old.ref(name))}
        for root in roots.values():
            draft.objects.add_tree_from(old.objects, root.oid)
    return roots


@contextlib.contextmanager
def _next_pack(folder: Path) -> Iterator[Repository]:
    """Open a draft, and keep it as a pack if anything was added to it."""
    with closing(Repository(folder, is_draft=True)) as draft:
        yield draft
    sync(draft.file) if draft.objects.written else draft.file.unlink()


def _unpack(
    spool: IO[bytes], heading: UploadHeading, folder: Path, roots: dict[str, TreeNode] | None, repository: str | None
) -> None:
    def changes_to(name: str) -> TreeNode | None:
        return None if roots is None else roots.get(name, EMPTY)

    with _next_pack(folder) as draft:
        refs = {"source": draft.write_stream(spool, _MESSAGES["source"], changes_to("source"))}
        if heading.has_base:
            refs["base"] = draft.write_stream(spool, _MESSAGES["base"], changes_to("base"))
        for name, is_sent in (("setup", heading.has_setup_source), ("changes", heading.has_changes)):
            if is_sent:
                refs[name] = draft.write_stream(spool, _MESSAGES[name], draft.objects.commit(refs["source"]).root)
        if heading.history:
            refs["history"] = draft.write_stream(spool, _MESSAGES["history"])
        if spool.read(1):
            raise BadInput("the stream of files goes on after its end")
    with closing(Repository(folder)) as snapshots, snapshots.objects.transaction():
        for name, commit in refs.items():
            snapshots.set_ref(name, commit)
        meta = heading.model_dump(include={"tag", "origin", "history"}, exclude_none=True)
        snapshots.set_meta(meta | ({"repository": repository} if repository else {}))
    sync(folder)
