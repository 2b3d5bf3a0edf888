"""The journal's log stays short and loses nothing, and the event loop never copies it into the database."""

import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from landlordd.store.journal import write_ahead_log
from landlordd.store.journal.database import Database

LIMIT = 256 * 1024


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(write_ahead_log, "CHECKPOINT_BYTES", LIMIT)
    with closing(Database(tmp_path / "journal.sqlite")) as database:
        yield database


def add(database, size=20_000):
    database.write("INSERT INTO audit (time, action, details) VALUES ('', '', ?)", ["1" * size])


def size_of(folder, suffix=""):
    return (folder / f"journal.sqlite{suffix}").stat().st_size


def rows_after_a_crash(folder):
    (folder / "copy").mkdir()
    for name in ("journal.sqlite", "journal.sqlite-wal"):
        shutil.copy(folder / name, folder / "copy")
    with closing(sqlite3.connect(folder / "copy/journal.sqlite")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return copy.execute("SELECT count(*) FROM audit").fetchone()[0]


async def test_no_commit_copies_the_log_or_waits_while_the_disk_is_slow(database, tmp_path):
    await database.flush()
    before, disk = size_of(tmp_path), threading.Event()
    database._log.in_background(disk.wait)
    try:
        for _ in range(10):
            add(database, 1_000_000)  # SQLite by itself would checkpoint after 4 MB.
        assert size_of(tmp_path) == before
    finally:
        disk.set()

    await database.flush()

    assert size_of(tmp_path, "-wal") <= LIMIT
    assert rows_after_a_crash(tmp_path) == 10


@pytest.mark.parametrize("flushes", [True, False])
async def test_the_log_is_bounded_under_constant_writes(database, tmp_path, monkeypatch, flushes):
    monkeypatch.setattr(write_ahead_log, "MAX_BYTES", 1000 * LIMIT if flushes else 2 * LIMIT)
    largest = 0
    for _ in range(300):
        add(database)
        largest = max(largest, size_of(tmp_path, "-wal"))
        if flushes:
            await database.flush()
    await database.flush()

    assert largest < 4 * LIMIT
    assert rows_after_a_crash(tmp_path) == 300


async def test_a_backup_that_is_reading_holds_nothing_up_and_compact_gives_the_space_back(database, tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal.sqlite", isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM audit").fetchall()
        for _ in range(100):
            add(database)
        await database.compact()
        assert size_of(tmp_path, "-wal") > 100 * 20_000
    database.write("DELETE FROM audit")

    await database.compact()

    assert size_of(tmp_path) + size_of(tmp_path, "-wal") < LIMIT
    assert (tmp_path / "ballast").stat().st_size == 2 * 1024**2
