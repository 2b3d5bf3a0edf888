"""Everything that makes the journal wait for the disk, in one thread. A commit waits for it only as said below.

SQLite would copy its write-ahead log into the database, with three fsyncs, inside whichever commit made the log
long. That is turned off, and a second connection does it here. Syncs queue behind such a checkpoint, so jobs pause at
their next flush and the checkpoint can catch up with them. A commit waits only while the log is restarted or truncated,
which takes one fsync.
"""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

CHECKPOINT_BYTES = 4 * 1024**2
MAX_BYTES = 64 * 1024**2
"""Past this a commit waits for the checkpoint. Only a writer that outruns the disk and never flushes gets here."""
_PASSES = 4
_READER_TIMEOUT = 0.05
# The log's times need not reach the disk, which spares the file system a commit of its own. macOS has only fsync.
_sync_data = getattr(os, "fdatasync", os.fsync)


def connect(path: Path, *, timeout: float = 5) -> sqlite3.Connection:
    """Return a connection that never checkpoints by itself, and that cuts the log's file back when the log starts
    afresh.
    """
    connection = sqlite3.connect(path, timeout, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript(
            f"PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0;PRAGMA journal_size_limit = {CHECKPOINT_BYTES}"
        )
    except sqlite3.Error:
        connection.close()
        raise
    return connection


class WriteAheadLog:
    """This syncs the journal's write-ahead log to the disk, and keeps it short."""

    def __init__(self, database: Path) -> None:
        self.writing = threading.Lock()
        """Held for each write, since SQLite would make a second writer poll and then fail."""
        self._connection = connect(database, timeout=_READER_TIMEOUT)
        self._file = os.open(f"{database}-wal", os.O_RDONLY)
        self._thread = ThreadPoolExecutor(1, "journal")
        self._checkpointing: Future[None] | None = None
        self._due_at = CHECKPOINT_BYTES

    def in_background(self, work: Callable[[], None]) -> Future[None]:
        return self._thread.submit(work)

    async def sync(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, _sync_data, self._file)

    def after_commit(self) -> None:
        size = self._size()
        if size > self._due_at:
            if self._checkpointing is None or self._checkpointing.done():
                self._checkpointing = self.in_background(self._checkpoint)
            if size > MAX_BYTES:
                self._checkpointing.result()
        elif size <= CHECKPOINT_BYTES:
            self._due_at = CHECKPOINT_BYTES

    async def wait_for_checkpoint(self) -> None:
        """Returns once the checkpoint that is under way, if any, has ended."""
        await asyncio.wrap_future(self.in_background(lambda: None))

    async def truncate(self) -> None:
        """Give the log's space back to the disk. While a backup is reading, the log stays as it is."""
        await asyncio.get_running_loop().run_in_executor(self._thread, self._truncate)

    def close(self) -> None:
        self._thread.shutdown()
        os.close(self._file)
        self._connection.close()

    def _size(self) -> int:
        return os.fstat(self._file).st_size

    def _checkpoint(self) -> None:
        # As with SQLite's own checkpoints, a failure loses nothing: the pages stay in the log.
        with suppress(sqlite3.Error):
            self._write_a_page()
            for _ in range(_PASSES):
                if self._size() <= CHECKPOINT_BYTES:
                    break
                self._copy_pages()
                self._write_a_page()
        # A reader such as a backup keeps the log long, and trying again at every commit would not help.
        self._due_at = CHECKPOINT_BYTES + (size if (size := self._size()) > CHECKPOINT_BYTES else 0)

    def _truncate(self) -> None:
        # Most of the work is done before writers are held up. On a full disk only the second step can succeed.
        with suppress(sqlite3.Error):
            self._write_a_page()
            self._copy_pages()
        with suppress(sqlite3.Error), self.writing:
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        with suppress(sqlite3.Error):
            self._write_a_page()

    def _copy_pages(self) -> None:
        """Call `_write_a_page` first.

        Before 3.51.3, SQLite can lose pages if a commit restarts the log just as a checkpoint begins. No commit can
        restart a log that holds a page which has not been copied.
        """
        self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _write_a_page(self) -> None:
        """The first write after a complete checkpoint restarts the log, with an fsync that the loop is so spared."""
        with self.writing:
            (version,) = self._connection.execute("PRAGMA user_version").fetchone()
            self._connection.execute(f"PRAGMA user_version = {version}")
