"""Keeps todos in SQLite."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

SCHEMA = """
CREATE TABLE IF NOT EXISTS todos (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    title TEXT NOT NULL,
    done INTEGER NOT NULL
)
"""


class NotFound(Exception):
    """There is no todo with that id."""


@dataclass(frozen=True)
class Todo:
    id: int
    title: str
    done: bool


class Store:
    """Each call has a connection and a transaction of its own, so threads can share a store."""

    def __init__(self, path: str) -> None:
        self._path = path
        with self._transaction() as db:
            db.execute(SCHEMA)

    def add(self, title: str, done: bool = False) -> Todo:
        with self._transaction() as db:
            added = db.execute("INSERT INTO todos (title, done) VALUES (?, ?)", (title, done))
            return _find(db, added.lastrowid)

    def all(self) -> list[Todo]:
        with self._transaction() as db:
            return [_todo(*row) for row in db.execute("SELECT id, title, done FROM todos ORDER BY id")]

    def get(self, todo_id: int) -> Todo:
        with self._transaction() as db:
            return _find(db, todo_id)

    def update(self, todo_id: int, title: str | None = None, done: bool | None = None) -> Todo:
        """Change the fields that are given."""
        with self._transaction() as db:
            db.execute(
                "UPDATE todos SET title = coalesce(?, title), done = coalesce(?, done) WHERE id = ?",
                (title, done, todo_id),
            )
            return _find(db, todo_id)

    def delete(self, todo_id: int) -> None:
        with self._transaction() as db:
            if not db.execute("DELETE FROM todos WHERE id = ?", (todo_id,)).rowcount:
                raise NotFound(f"there is no todo {todo_id}")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as db, db:
            yield db


def _find(db: sqlite3.Connection, todo_id: int | None) -> Todo:
    row = db.execute("SELECT id, title, done FROM todos WHERE id = ?", (todo_id,)).fetchone()
    if row is None:
        raise NotFound(f"there is no todo {todo_id}")
    return _todo(*row)


def _todo(todo_id: int, title: str, done: int) -> Todo:
    return Todo(todo_id, title, bool(done))
