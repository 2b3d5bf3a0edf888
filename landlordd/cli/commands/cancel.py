"""`landlordctl cancel`."""

import click

from landlordd.cli.console import json_option
from landlordd.cli.follow import open_client, report
from landlordd.spec.states import JobStatus


@click.command("cancel")
@click.argument("job")
@json_option
def command(job: str, as_json: bool) -> None:
    """Stop a job. What is done is kept."""
    result = open_client().cancel(job)
    if result.status == JobStatus.CANCELLED:
        sentence = f"Job {result.id} is cancelled. To go on with it: landlordctl resume {result.id}"
    else:
        sentence = f"Job {result.id} had already ended: it is {result.status}."
    report(result, sentence, as_json)
