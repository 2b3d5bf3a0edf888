"""Reads a job's events and calls in bulk. SQLite does the filtering, since a job can have a great many of both."""

import json
from collections.abc import Collection
from typing import Any

from landlordd.spec.events import EventType
from landlordd.spec.views import Destination, Spending
from landlordd.store.journal.journal import Journal

Fields = dict[str, Any]

_MAX_DESTINATIONS = 500
_MAX_POINTS = 400
_MAX_CALLS_APART = 2000
# Most events are tool calls. The index leaves them out, and serves only a query that says so.
_BY_TYPE = "events INDEXED BY events_by_type WHERE job = ?1 AND type != 'tool_called'"


def events_of_kind(journal: Journal, kinds: Collection[str], *, last: int = -1) -> list[Fields]:
    """Return all such events in order, or the `last` so many. None is a tool call."""
    sql = f"SELECT json FROM {_BY_TYPE} AND type IN ({', '.join('?' * len(kinds))}) ORDER BY seq DESC LIMIT ?"
    return [json.loads(row[0]) for row in reversed(journal.database.read(sql, [journal.job, *kinds, last]))]


def latest_events(journal: Journal, many: int) -> list[Fields]:
    return [json.loads(text) for text in journal.events(journal.last_seq() - many, many)]


def destinations(journal: Journal) -> list[Destination]:
    """Return the refused destinations first, and then the latest."""
    rows = journal.database.read(
        f"""
        SELECT json_extract(json, '$.host') AS host, json_extract(json, '$.port') AS port, type = ?2 AS allowed,
            json_extract(json, '$.reason') AS reason, json_extract(json, '$.allow') AS allow,
            json_extract(json, '$.time') AS time, max(seq) AS latest, count(*) AS connections,
            json_group_array(DISTINCT json_extract(json, '$.role')) AS roles
        FROM {_BY_TYPE} AND type IN (?2, ?3)
        GROUP BY host, port, allowed ORDER BY allowed, latest DESC LIMIT ?4
        """,
        [journal.job, EventType.EGRESS_ALLOWED, EventType.EGRESS_DENIED, _MAX_DESTINATIONS],
    )
    return [Destination(**dict(row, roles=[role for role in json.loads(row["roles"]) if role])) for row in rows]


def spending(journal: Journal) -> Spending:
    (calls,) = journal.database.read("SELECT count(*) FROM calls WHERE job = ?", [journal.job])[0]
    # A time that is cut after its tens of seconds stands for ten seconds of calls.
    moment = "time" if calls <= _MAX_CALLS_APART else "substr(time, 1, 18)"
    sql = (
        "SELECT max(time), total(dollars), model FROM calls WHERE job = ? AND confirmed"
        f" GROUP BY {moment}, model ORDER BY 1"
    )
    points, total = [], 0.0
    models: dict[str, float] = {}
    for time, dollars, model in journal.database.read(sql, [journal.job]):
        total += dollars
        points.append((time, total))
        models[model] = models.get(model, 0) + dollars
    # Counted from the end, so that the line reaches the true total.
    return Spending(points=points[:: -(len(points) // _MAX_POINTS + 1)][::-1], models=models)
