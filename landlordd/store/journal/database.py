"""The SQLite connection, used from the event loop alone.

A commit survives the death of the process at once. It survives a power cut after `flush()`, which waits for
the disk in a thread and serves everyone who is waiting with one sync. So flush before any act that cannot be
taken back: a paid call, a command, an answer to a client.

Damage to the file is found when a damaged page is read, since checking every page would slow each start. It is raised
as `JournalDamaged`, and whatever needs only other pages goes on working. Once a write has met damage, nothing more can
be recorded reliably, so every later call is refused.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from landlordd.spec.errors import Unavailable
from landlordd.store.disk_errors import JournalDamaged, damage_in
from landlordd.store.journal.migrations import migrate
from landlordd.store.journal.write_ahead_log import WriteAheadLog, connect

_BALLAST_BYTES = 2 * 1024**2
_PAGES_AT_A_TIME = 256
_JSON_COLUMNS = frozenset({"data", "details", "json", "record", "value"})


def now() -> str:
    return days_ago(0)


def days_ago(days: float) -> str:
    return (datetime.now(UTC) - timedelta(days)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Database:
    """This is the journal's SQLite file, with one transaction at a time that all tasks share."""

    def __init__(self, path: Path) -> None:
        """Raises Unavailable."""
        self.damage: JournalDamaged | None = None
        """This is the latest damage that was met, if any."""
        self._path = path
        self._has_failed = False
        self._on_failure: list[Callable[[], object]] = []
        self._on_commit: list[Callable[[], None]] = []
        self._syncing = asyncio.Lock()
        self._commits = self._synced = 0
        self._ballast = path.with_name("ballast")
        try:
            self._open()
        except JournalDamaged as error:
            raise Unavailable(str(error)) from None
        except sqlite3.DatabaseError as error:
            raise Unavailable(f"cannot open the journal {path}: {error}") from None
        self.keep_ballast()

    def _open(self) -> None:
        path = self._path
        # SQLite takes an empty file for a new database, and `gc` would then delete the files of every job.
        if path.is_file() and not path.stat().st_size and any(path.parent.glob("jobs/*")):
            raise JournalDamaged(path, "the file is empty")
        with self._noticing_damage(), ExitStack() as opened:
            self._connection = opened.enter_context(closing(connect(path)))
            self._connection.row_factory = sqlite3.Row
            self._connection.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;"
                # A removed job's variables must not linger in free pages.
                "PRAGMA secure_delete = ON;"
            )
            migrate(self._connection)
            self._log = WriteAheadLog(path)
            opened.pop_all()

    def keep_ballast(self) -> None:
        """Hold some disk space, to give up when the disk is full so that jobs can record why they stopped."""

        def write() -> None:
            if not self._ballast.exists():
                with suppress(OSError):
                    self._ballast.write_bytes(bytes(_BALLAST_BYTES))

        self._log.in_background(write)

    def read(self, sql: str, values: Sequence[object] = ()) -> list[sqlite3.Row]:
        with self._noticing_damage():
            cursor = self._connection.execute(sql, values)
            rows = cursor.fetchall()
            # SQLite does not notice that the last page of a long text is zeroed. JSON never ends in a NUL.
            for index, column in enumerate(cursor.description or ()):
                if column[0] in _JSON_COLUMNS and any(str(row[index]).endswith("\0") for row in rows):
                    raise JournalDamaged(self._path, "a stored record ends in zeros")
        return rows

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
        with self._noticing_damage(is_fatal=True), self._log.writing:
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
        self._log.after_commit()
        while self._on_commit:
            self._on_commit.pop(0)()

    def on_commit(self, callback: Callable[[], None]) -> None:
        """Call back once the open transaction has been committed."""
        self._on_commit.append(callback)

    def on_failure(self, callback: Callable[[], object]) -> None:
        """Call back when the journal begins to refuse every call, so that nobody waits for a commit in vain."""
        self._on_failure.append(callback)

    def fail(self, damage: JournalDamaged) -> None:
        """Refuse every later call, because this damage kept something from being recorded."""
        self.damage, self._has_failed = damage, True
        while self._on_failure:
            self._on_failure.pop()()

    @contextmanager
    def _noticing_damage(self, *, is_fatal: bool = False) -> Iterator[None]:
        if self._has_failed and self.damage:
            raise JournalDamaged(self._path, self.damage.cause)
        try:
            yield
        except (sqlite3.DatabaseError, JournalDamaged) as error:
            cause = error.cause if isinstance(error, JournalDamaged) else damage_in(error)
            if cause is None:
                raise
            self.damage = JournalDamaged(self._path, cause)
            if is_fatal:
                self.fail(self.damage)
            raise JournalDamaged(self._path, cause) from None

    async def flush(self) -> None:
        wanted = self._commits
        async with self._syncing:
            if self._synced < wanted:
                reached = self._commits
                await self._log.sync()
                self._synced = reached

    def used_bytes(self) -> int:
        pages, free, size = (self._pragma(name) for name in ("page_count", "freelist_count", "page_size"))
        return (pages - free) * size

    async def compact(self) -> None:
        """Give free pages and the write-ahead log back to the disk, in steps that let others go on."""
        for _ in range(0, self._pragma("freelist_count"), _PAGES_AT_A_TIME):
            with self._noticing_damage(), self._log.writing:
                # A script, since `execute` would stop after the first page.
                self._connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_A_TIME})")
            self._log.after_commit()
            await self._log.wait_for_checkpoint()
        await self._log.truncate()

    def _pragma(self, name: str) -> int:
        return int(self.read(f"PRAGMA {name}")[0][0])

    def close(self) -> None:
        self._log.close()
        self._connection.close()
