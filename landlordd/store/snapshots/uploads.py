"""Starting files that a client has sent and no job has claimed yet. Nothing in an upload is trusted."""

import contextlib
import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput, NotFound, TooLarge, Unavailable
from landlordd.spec.filestream import read_heading
from landlordd.spec.origin import UploadHeading
from landlordd.spec.paths import MAX_BYTES, show_size
from landlordd.spec.text import one_line
from landlordd.store.snapshots.repository import Repository, sync_folder
from landlordd.store.snapshots.threads import in_thread, spool_in, write_in_thread

STALE_SECONDS = 3600
MAX_UNCLAIMED = 100
# A source, its base, and room for their paths and its history.
MAX_UPLOAD_BYTES = 2 * MAX_BYTES + 2**29


class Uploads:
    """Uploads keeps each upload as a store in a folder named OWNER-ID, which gets that name once it is whole."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "uploads"

    async def receive(self, chunks: AsyncIterator[bytes], owner: int, *, keep_free: int = 0) -> str:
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
            await in_thread(_unpack, spool, self._folder / f"{owner}-{upload}")
        return upload

    async def peek(self, upload: str, owner: int) -> Path:
        """Its folder. Raises NotFound, for another user's upload too."""
        return await in_thread(self._find, upload, owner)

    async def claim(self, upload: str, owner: int, target: Path) -> None:
        """Move its folder to `target`. Raises NotFound."""
        await in_thread(self._claim, upload, owner, target)

    async def sweep(self) -> None:
        """Remove what nobody claimed, and what a crash left half-written."""
        await in_thread(self._sweep)

    def _find(self, upload: str, owner: int) -> Path:
        folder = self._folder / f"{owner}-{upload}"
        if not re.fullmatch("[0-9a-f]{32}", upload) or not folder.is_dir():
            raise NotFound(f'no upload "{one_line(upload, 80)}": each serves one job, within an hour')
        return folder

    def _claim(self, upload: str, owner: int, target: Path) -> None:
        folder = self._find(upload, owner)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            folder.rename(target)
        except FileNotFoundError:
            self._find(upload, owner)  # another job was quicker
            raise
        sync_folder(target.parent)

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


def _unpack(spool: IO[bytes], target: Path) -> None:
    spool.seek(0)
    heading = parse(UploadHeading, read_heading(spool.read))
    with tempfile.TemporaryDirectory(prefix="partial-", dir=target.parent) as scratch:
        with contextlib.closing(Repository(Path(scratch, "store"))) as snapshots:
            snapshots.set_ref("source", snapshots.write_stream(spool, "Starting files"))
            if heading.has_base:
                snapshots.set_ref("base", snapshots.write_stream(spool, "Base"))
            if heading.history:
                snapshots.set_ref("history", snapshots.write_stream(spool, "History"))
            if spool.read(1):
                raise BadInput("the stream of files goes on after its end")
            snapshots.set_meta(heading.model_dump(include={"tag", "origin", "history"}, exclude_none=True))
        os.rename(snapshots.path, target)
