"""`landlordctl plan`."""

import os
from typing import Any

import click
import yaml

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.cli.follow import follow, open_client
from landlordd.cli.help import GroupedFlags, examples
from landlordd.cli.submission import job_options, read_stdin_once, start
from landlordd.cli.summary import summary
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.format import dollars
from landlordd.spec.job import Job
from landlordd.spec.jobfile import write_job
from landlordd.spec.states import JobStatus


@click.command(
    "plan",
    cls=GroupedFlags,
    epilog=examples('plan "Add a REST API and a client for it" > job.yaml', "plan --of last > job.yaml"),
)
@job_options
@click.option("--of", metavar="JOB", help="Print the plan of a job that exists.")
@json_option
def command(of: str | None, as_json: bool, **given: Any) -> None:
    """Print a plan for a goal, ready to edit and submit.

    No tenant runs. Progress goes to stderr, so: landlordctl plan GOAL > job.yaml
    """
    if of is not None and any(given.values()):
        raise BadInput("--of prints a plan as it stands, and takes no goal or job fields")
    job, variables = _plan(given) if of is None else (open_client().plan(of), {})
    if as_json:
        print_json(job.given() | variables)
    else:
        say((write_job(job) + (yaml.safe_dump(variables) if variables else "")).removesuffix("\n"))


def _plan(given: dict[str, Any]) -> tuple[Job, dict[str, Any]]:
    read_stdin_once(given["goal"], given["file"])
    # Nobody would read a plan whose client is gone.
    started = start(given, {"mode": "plan"}, note, cancel_on_exit=True)
    result = follow(started.client, started.result.id, note, opening=started.opening, hold=True)
    if result.status != JobStatus.COMPLETE:
        note("\n".join(["", *summary(result)]))
        raise LandlordError(f"job {result.id} ended with no plan")
    again = {"--source DIR": started.has_source, "--from JOB": given["follows"], "--env ...": given["env"]}
    again["--setup-env ..."] = given["setup_env"]
    flags = "".join(f" {flag}" for flag, was_given in again.items() if was_given)
    note(f"Planned for {dollars(result.cost.dollars)}. To run it: landlordctl submit -f FILE{flags}")
    return started.client.plan(result.id), _variables(started.draft.written)


def _variables(written: dict[str, Any]) -> dict[str, Any]:
    """Return the file's variables, which the daemon never gives back.

    A value from the environment may be secret, so it is left out.
    """
    return {
        table: {name: None if value == os.environ.get(name) else value for name, value in written[table].items()}
        for table in ("env", "setup_env")
        if table in written
    }
