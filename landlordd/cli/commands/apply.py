"""`landlordctl apply`."""

import dataclasses
import shlex

import click

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.cli.help import examples
from landlordd.cli.launch import connect
from landlordd.client.git.apply import apply_job


@click.command("apply", epilog=examples("apply last", "apply last --branch fix-reports"))
@click.argument("job")
@click.option("--branch", metavar="NAME", help="The branch.  [default: landlord/JOB]")
@click.option("--update", is_flag=True, help="Add a follow-up's commits to the branch of the job before it.")
@json_option
def command(job: str, branch: str | None, update: bool, as_json: bool) -> None:
    """Put a job's result on a new branch of the current repository.

    The branch starts at the commit that was submitted, and source that was not committed becomes a commit of
    its own. With --update, an existing branch is fast-forwarded instead. Nothing is checked out, and no hook runs.
    """
    applied = apply_job(connect(), job, branch=branch, update=update)
    for warning in applied.warnings:
        note(f"Warning: {warning}")
    if as_json:
        print_json(dataclasses.asdict(applied))
        return
    start = f" on top of {applied.parent[:7]}" if applied.parent else ""
    if applied.updated:
        say(
            f"Added to the branch {applied.branch}:"
            if applied.commits
            else f"The branch {applied.branch} is up to date"
        )
    else:
        say(f"Made the branch {applied.branch}{start}{':' if applied.commits else ', with no changes'}")
    for commit in applied.commits:
        say(f"  {commit.id[:7]} {commit.subject} ({commit.files:,} file{'' if commit.files == 1 else 's'})")
    note(f"Next: git switch {shlex.quote(applied.branch)}")
