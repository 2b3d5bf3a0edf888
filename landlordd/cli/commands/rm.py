"""`landlordctl rm`."""

import click

from landlordd.cli.console import json_option, print_json, say
from landlordd.cli.launch import connect
from landlordd.client.connection import job_path
from landlordd.spec.errors import WrongState
from landlordd.spec.paths import show_size


@click.command("rm")
@click.argument("jobs", metavar="JOB...", nargs=-1, required=True)
@click.option("-f", "--force", is_flag=True, help="Cancel a job that has not ended.")
@json_option
def command(jobs: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Remove jobs, with their files and transcripts.

    What they spent stays in `usage`, and what was done to them in `audit`.
    """
    connection = connect()
    # All are looked up first: a mistake then removes nothing, and "last" keeps its meaning.
    found = {job["id"]: job for job in (connection.json("GET", job_path(reference)) for reference in jobs)}
    for job in found.values():
        if not (job["ended"] or force):
            raise WrongState(f"job {job['id']} is still {job['status']}: cancel it first, or add --force")
    removed = []
    for job_id in found:
        removed.append(connection.json("DELETE", job_path(job_id), query={"force": force}))
        if not as_json:
            say(f"Removed job {job_id} ({show_size(removed[-1]['bytes'])}).")
    if as_json:
        print_json(removed)
