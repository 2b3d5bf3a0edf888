"""`landlordctl events`."""

import json

import click

from landlordd.cli.console import job_or_last_argument, print_json, say
from landlordd.cli.follow import open_client


@click.command("events")
@job_or_last_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job ends.")
@click.option("--after", type=click.IntRange(min=0), default=0, metavar="SEQ", help="Only later events.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON list, at the end.")
def command(job: str, follow: bool, after: int, as_json: bool) -> None:
    """Print a job's events as JSON Lines."""
    events = open_client().events(job, after=after, follow=follow)
    documents = (event.model_dump(mode="json", exclude_unset=True) for event in events)
    if as_json:
        print_json(list(documents))
        return
    for document in documents:
        say(json.dumps(document))
