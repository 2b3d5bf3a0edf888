"""`landlordctl approve`."""

import click

from landlordd.cli.console import json_option
from landlordd.cli.follow import open_client, report
from landlordd.cli.help import examples
from landlordd.cli.jobflags import Draft, approve_edited


@click.command("approve", epilog=examples("approve last", "approve last -f plan.yaml"))
@click.argument("job")
@click.option("-f", "--file", metavar="JOB.yaml", help="An edited plan to run instead. - is stdin.")
@json_option
def command(job: str, file: str | None, as_json: bool) -> None:
    """Let a job that waits for approval run its plan.

    `landlordctl plan --of JOB` prints the plan, ready to edit.
    """
    draft, client = Draft.of_file(file), open_client()
    result = client.approve(job) if file is None else approve_edited(client, job, draft)
    report(result, f"Approved. To follow it: landlordctl wait {result.id}", as_json)
