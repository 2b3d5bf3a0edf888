"""`landlordctl cancel`."""

import click

from landlordd.cli.console import json_option, label_option, note, require_job_or_label, say
from landlordd.cli.follow import open_client, report
from landlordd.cli.follow_batch import print_results
from landlordd.cli.help import examples
from landlordd.spec.format import count
from landlordd.spec.states import JobStatus


@click.command("cancel", epilog=examples("cancel last", "cancel --label night"))
@click.argument("job", required=False)
@label_option
@json_option
def command(job: str | None, labels: tuple[str, ...], as_json: bool) -> None:
    """Stop a job, or all that have a label. What is done is kept."""
    require_job_or_label(job, labels)
    if job is None:
        _cancel_labelled(labels, as_json)
        return
    result = open_client().cancel(job)
    if result.status == JobStatus.CANCELLED:
        sentence = f"Job {result.id} is cancelled. To resume it: landlordctl resume {result.id}"
    else:
        sentence = f"Job {result.id} had already ended: it is {result.status}."
    report(result, sentence, as_json)


def _cancel_labelled(labels: tuple[str, ...], as_json: bool) -> None:
    client = open_client()
    jobs = client.labelled(labels)
    results = client.cancel_all(jobs)
    cancelled = sum(not job.ended and now.status == JobStatus.CANCELLED for job, now in zip(jobs, results, strict=True))
    rest = f" {len(jobs) - cancelled:,} had already ended." if cancelled < len(jobs) else ""
    (note if as_json else say)(f"Cancelled {count(cancelled, 'job')}.{rest}")
    if as_json:
        print_results(results)
