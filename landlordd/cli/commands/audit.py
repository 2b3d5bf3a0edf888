"""`landlordctl audit`."""

import json
import re
from datetime import datetime
from typing import Any

import click

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.cli.launch import connect
from landlordd.spec.format import table

_PAGE = 10_000


@click.command("audit")
@click.argument("job", required=False)
@click.option("--user", metavar="NAME_OR_UID", help="Only what this user did.")
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="From this day on, in UTC.")
@click.option("-n", "--limit", type=click.IntRange(1), default=1000, metavar="N", help="The newest N (1000).")
@json_option
def command(job: str | None, user: str | None, since: datetime | None, limit: int, as_json: bool) -> None:
    """Show who submitted, steered and removed jobs.

    JOB may have been removed. Root and the admin group see everybody's jobs.
    """
    connection = connect()
    query = {"job": job, "user": user, "since": since.date().isoformat() if since else None}
    found: list[dict[str, Any]] = []
    while len(found) <= limit:
        page = {"before": found[-1]["seq"] if found else None, "limit": min(_PAGE, limit + 1 - len(found))}
        if not (entries := connection.json("GET", "/v1/audit", query=query | page)):
            break
        found += entries
    entries = found[:limit][::-1]
    if as_json:
        print_json(entries)
    elif entries:
        say("\n".join(table([["TIME", "USER", "ACTION", "JOB", "DETAILS"], *map(_row, entries)])))
    else:
        note("Nothing is recorded.")
    if len(found) > limit:
        note("There are older entries: raise --limit to see them.")


def _row(entry: dict[str, Any]) -> list[str]:
    time = datetime.fromisoformat(entry["time"]).astimezone().strftime("%F %T")
    details = " ".join(f"{name}={_word(value)}" for name, value in entry["details"].items())
    return [time, entry["user"] or "(daemon)", entry["action"], entry["job"] or "", details]


def _word(value: object) -> str:
    """Quote the value if need be, so that it cannot be mistaken for a further detail."""
    is_plain = isinstance(value, str) and re.fullmatch(r"[\w.:/*@-]+", value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)
