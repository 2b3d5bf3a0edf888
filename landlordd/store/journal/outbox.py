"""The notifications that have not been delivered yet, with a row for each channel."""

from dataclasses import dataclass
from typing import Literal

from landlordd.store.journal.database import Database

NotificationKind = Literal["success", "warning", "failure", "info"]


@dataclass(frozen=True)
class Notification:
    """A notification is a message in plain text."""

    title: str
    body: str
    kind: NotificationKind


@dataclass(frozen=True)
class Pending:
    """This is a notification that waits to be sent to one channel."""

    number: int
    notification: Notification
    tries: int
    due: float
    """This is the time of its next try, in seconds since 1970."""


class Outbox:
    """The outbox names each channel by a digest, since its URL is a secret."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, channel: str, notification: Notification, due: float) -> None:
        sql = "INSERT INTO outbox (channel, title, body, kind, due) VALUES (?, ?, ?, ?, ?)"
        self._database.write(sql, [channel, notification.title, notification.body, notification.kind, due])

    def next_for(self, channel: str) -> Pending | None:
        sql = "SELECT number, title, body, kind, tries, due FROM outbox WHERE channel = ? ORDER BY due, number LIMIT 1"
        for number, title, body, kind, tries, due in self._database.read(sql, [channel]):
            return Pending(number, Notification(title, body, kind), tries, due)
        return None

    def postpone(self, pending: Pending, due: float) -> None:
        self._database.write("UPDATE outbox SET tries = tries + 1, due = ? WHERE number = ?", [due, pending.number])

    def remove(self, pending: Pending) -> None:
        self._database.write("DELETE FROM outbox WHERE number = ?", [pending.number])

    def restart(self, channels: list[str], now: float) -> None:
        """Drop what waits for any other channel, and make the rest due at once."""
        if self._database.read("SELECT 1 FROM outbox LIMIT 1"):
            self._database.write(
                f"DELETE FROM outbox WHERE channel NOT IN ({', '.join('?' * len(channels))})", channels
            )
            self._database.write("UPDATE outbox SET due = ?", [now])
