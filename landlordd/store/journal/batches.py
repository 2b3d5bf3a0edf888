"""The table of batches. Each job names its own batch."""

import secrets

from landlordd.store.journal.database import Database


def add_batch(database: Database, max_dollars: float | None) -> str:
    batch = secrets.token_hex(8)
    database.write("INSERT INTO batches VALUES (?, ?)", [batch, max_dollars])
    return batch


def cap_of(database: Database, batch: str) -> float | None:
    cap: float | None = database.read("SELECT max_dollars FROM batches WHERE id = ?", [batch])[0][0]
    return cap


def set_cap(database: Database, batch: str, max_dollars: float) -> None:
    database.write("UPDATE batches SET max_dollars = ? WHERE id = ?", [max_dollars, batch])


def has_ended(database: Database, batch: str) -> bool:
    return not database.read("SELECT 1 FROM jobs WHERE batch = ? AND ended IS NULL LIMIT 1", [batch])
