"""The SQLite connection, used from the event loop alone.

A commit survives the death of the process at once. It survives a power cut after `flush()`, which waits for
the disk in a thread and serves everyone who is waiting with one sync. So flush before any act that cannot be
taken back: a paid call, a command, an answer to a client.
"""

import asyncio
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from landlordd.spec.errors import Unavailable
from landlordd.store.journal.migrations import migrate

_BALLAST_BYTES = 2 * 1024**2
_PAGES_AT_A_TIME = 1024


def now() -> str:
    return days_ago(0)


def days_ago(days: float) -> str:
    return (datetime.now(UTC) - timedelta(days)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Database:
    def __init__(self, path: Path) -> None:
        try:
            self._connection = sqlite3.connect(path, isolation_level=None)
            self._connection.row_factory = sqlite3.Row
            self._connection.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 8388608;"
                # A removed job's variables must not linger in free pages.
                "PRAGMA secure_delete = ON;"
            )
            migrate(self._connection)
        except sqlite3.DatabaseError as error:
            raise Unavailable(f"cannot open the journal {path}: {error}") from None
        self._log = os.open(f"{path}-wal", os.O_RDONLY)
        self._syncer = ThreadPoolExecutor(1, "journal")
        self._syncing = asyncio.Lock()
        self._commits = self._synced = 0
        self._on_commit: list[Callable[[], None]] = []
        self._ballast = path.with_name("ballast")
        self.keep_ballast()

    def keep_ballast(self) -> None:
        """Hold some disk space, to give up when the disk is full so that jobs can record why they stopped."""
        if not self._ballast.exists():
            with suppress(OSError):
                self._ballast.write_bytes(bytes(_BALLAST_BYTES))

    def read(self, sql: str, values: Sequence[object] = ()) -> list[sqlite3.Row]:
        return self._connection.execute(sql, values).fetchall()

    def write(self, sql: str, values: Sequence[object] = ()) -> int:
        """Returns the id of the row that was inserted, if one was."""
        with self.transaction():
            return self._connection.execute(sql, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Joins the transaction that is open, if any. Never await inside one: all tasks share it."""
        if self._connection.in_transaction:
            yield
            return
        self._connection.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._connection.commit()
        except BaseException as error:
            self._on_commit.clear()
            self._connection.rollback()
            if isinstance(error, sqlite3.OperationalError):
                self._ballast.unlink(missing_ok=True)
            raise
        self._commits += 1
        while self._on_commit:
            self._on_commit.pop(0)()

    def on_commit(self, callback: Callable[[], None]) -> None:
        """Call back once the open transaction has been committed."""
        self._on_commit.append(callback)

    async def flush(self) -> None:
        wanted = self._commits
        async with self._syncing:
            if self._synced < wanted:
                reached = self._commits
                await asyncio.get_running_loop().run_in_executor(self._syncer, os.fsync, self._log)
                self._synced = reached

    def used_bytes(self) -> int:
        pages, free, size = (self._pragma(name) for name in ("page_count", "freelist_count", "page_size"))
        return (pages - free) * size

    async def compact(self) -> None:
        """Give free pages and the write-ahead log back to the disk, in steps that let others go on."""
        for _ in range(0, self._pragma("freelist_count"), _PAGES_AT_A_TIME):
            # A script, since `execute` would stop after the first page.
            self._connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_A_TIME})")
            await asyncio.sleep(0)
        # A backup may be reading, and then the log stays as it is: waiting for it would stall the loop.
        patience = self._pragma("busy_timeout")
        self._pragma("busy_timeout = 0")
        try:
            self._pragma("wal_checkpoint(TRUNCATE)")
        finally:
            self._pragma(f"busy_timeout = {patience}")

    def _pragma(self, text: str) -> int:
        return int(self.read(f"PRAGMA {text}")[0][0])

    def close(self) -> None:
        self._syncer.shutdown()
        os.close(self._log)
        self._connection.close()
