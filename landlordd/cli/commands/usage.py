"""`landlordctl usage`."""

from datetime import datetime
from typing import Literal

import click

from landlordd.cli.console import json_option, print_json, say
from landlordd.cli.follow import open_client
from landlordd.spec.format import dollars, table
from landlordd.spec.result import Cost
from landlordd.spec.users import name_of

_COLUMNS = ["COST", "UNCONFIRMED", "CALLS", "INPUT", "CACHE READ", "CACHE WRITE", "OUTPUT"]


@click.command("usage")
@click.option("--by", type=click.Choice(["user", "job", "model"]), default="job", help="One row for each (job).")
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="From this day on, in UTC.")
@json_option
def command(by: Literal["user", "job", "model"], since: datetime | None, as_json: bool) -> None:
    """Show spending by user, job or model."""
    client = open_client()
    spends = client.usage(by, since)
    if as_json:
        print_json([spend.model_dump() for spend in spends])
        return
    total = Cost(**{name: sum(getattr(spend, name) for spend in spends) for name in Cost.model_fields})
    rows = [[name_of(int(spend.key)) if by == "user" else spend.key, *_cells(spend)] for spend in spends]
    say("\n".join(table([[by.upper(), *_COLUMNS], *rows, ["total", *_cells(total)]])))
    quota = client.connection.json("GET", "/v1/quota")
    if quota["dollars"] is not None:
        taken, limit = dollars(quota["taken"]), dollars(quota["dollars"])
        say(f"\nYou have used {taken} of your daily quota of {limit}. It renews at midnight UTC.")


def _cells(cost: Cost) -> list[str]:
    counts = cost.steps, cost.input_tokens, cost.cache_read_tokens, cost.cache_write_tokens, cost.output_tokens
    return [dollars(cost.dollars), dollars(cost.unconfirmed_dollars), *(f"{number:,}" for number in counts)]
