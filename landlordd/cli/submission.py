"""Turns the arguments of `submit` and `plan` into a running job."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from landlordd.cli.allowed_hosts import allowed_hosts_file, always_allowed
from landlordd.cli.console import note
from landlordd.cli.follow import detach, follow_to_end, open_client
from landlordd.cli.jobflags import JOB_FLAGS, Document, Draft, F, flag_options
from landlordd.cli.project import mention_unused_project, source_instead_of_nothing, trusted_project
from landlordd.cli.summary import opening
from landlordd.cli.terminal import spinner
from landlordd.cli.views import Show
from landlordd.client import Client
from landlordd.client.upload import upload_source
from landlordd.spec.base import parse
from landlordd.spec.credentials import values_for
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.job import Submission
from landlordd.spec.network import HostRule
from landlordd.spec.result import JobResult
from landlordd.spec.text import some_of


def _one_goal(context: click.Context, argument: click.Parameter, words: tuple[str, ...]) -> str | None:
    # The words are not joined, since they may be the files that the shell made of an unquoted GLOB.
    if len(words) > 1:
        raise click.UsageError(f"a goal or a GLOB goes in quotes, and these stand alone: {some_of(words, 5)}")
    return words[0] if words else None


_OPTIONS: list[Callable[[Any], Any]] = [
    click.argument("goal", nargs=-1, callback=_one_goal, metavar="[GOAL]"),
    click.option("-f", "--file", metavar="JOB.yaml", help="A job file, in YAML or JSON. - is stdin."),
    click.option("--source", metavar="DIR", help="The starting files: all that git does not ignore."),
    click.option("--ref", metavar="REV", help="Take the source from this commit, not from the disk."),
    click.option("--base", metavar="REV", help="Also give tenants this commit, tagged base."),
    click.option("--from", "follows", metavar="JOB", help="Start from that job's files and settings."),
    click.option("--role", metavar="ROLE", help="With --from: start from that tenant's files."),
    click.option("--checkpoint", metavar="NAME", help="With --role: take them as they passed this checkpoint."),
    click.option("--no-project", is_flag=True, help="Do not use the repository's landlord.yaml."),
    click.option("--name", metavar="NAME", help="What lists and notifications call the job."),
    click.option("--label", "labels", metavar="LABEL", multiple=True, help="A label to find the job by. Repeatable."),
    flag_options(JOB_FLAGS),
    click.option("--allow-host", metavar="HOST", multiple=True, help="Add a host to the network. Repeatable."),
]


def job_options(function: F) -> F:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@dataclass(frozen=True)
class Started:
    """A started job comes with its client, the lines that introduce it and the draft that it was made from."""

    client: Client
    result: JobResult
    opening: list[str]
    draft: Draft
    has_source: bool


def start(given: dict[str, Any], how: dict[str, Any], show: Show, *, cancel_on_exit: bool = False) -> Started:
    """Submit a job. `given` holds the values of `job_options`, and `how` holds further fields of the Submission.

    All that can be checked here is checked before a daemon is started or a file is sent.
    """
    draft, given = draft_of(given, how, show)
    return submit_draft(draft, given, how, show, cancel_on_exit=cancel_on_exit)


def draft_of(
    given: dict[str, Any], how: dict[str, Any], show: Show, *, needs_goal: bool = True
) -> tuple[Draft, dict[str, Any]]:
    """Return the job that the file and the flags give, and `given` with the source that is to be uploaded."""
    stands_alone = not (given["follows"] or how.get("resume_from") or given["no_project"])
    project = trusted_project(given["source"]) if stands_alone and given["file"] is None else None
    if project and given["source"] is None:
        given = given | {"source": str(project.path.parent)}
    draft = Draft.of_document(Document(project.name, project.data)) if project else Draft.of_file(given["file"])
    _add_arguments(draft, given)
    has_work = how.get("workflow") or how["mode"] == "check" or draft.fields.keys() & {"goal", "contracts"}
    if needs_goal and not has_work:
        raise BadInput('there is nothing to do: give a "GOAL", or -f with a job file that has a goal or contracts')
    if given["source"] is None and (given["ref"] or given["base"]):
        raise BadInput("--ref and --base name commits of the source: add --source DIR")
    if given["source"] is not None and not os.path.isdir(given["source"]):
        raise BadInput(f'--source: "{given["source"]}" is not a folder')
    if stands_alone and given["source"] is None and how["mode"] != "check":
        draft.job()  # An error comes before a question.
        given = given | {"source": source_instead_of_nothing()}
    if stands_alone and given["file"] is not None:
        mention_unused_project(given["source"], given["file"])
    if project:
        show(f"Using {project.name}.")
    return draft, given


def submission_fields(draft: Draft, given: dict[str, Any], how: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of the Submission, all but its source."""
    fields = how | {"job": draft.job(), "follows": given["follows"]}
    with draft.locating_errors():
        values_for(fields["job"].credentials, os.environ)  # The client would find an error only after the upload.
    fields["allow_hosts"] = _hosts(draft, given["allow_host"], _remembered_hosts(draft))
    for key, flag in (("name", "--name"), ("labels", "--label"), ("role", "--role"), ("checkpoint", "--checkpoint")):
        if given.get(key) not in (None, ()):
            fields[key], draft.origins[(key,)] = given[key], flag
    return fields


def _remembered_hosts(draft: Draft) -> list[str]:
    """An explicit `none` overrides the hosts that are always allowed."""
    return [] if draft.fields.get("network") == "none" else always_allowed()


def submit_draft(
    draft: Draft, given: dict[str, Any], how: dict[str, Any], show: Show, *, cancel_on_exit: bool = False
) -> Started:
    """Upload the source that `given` names, and submit the draft. `given` needs only the options that are set."""
    given = {"source": None, "ref": None, "base": None, "follows": None, "allow_host": ()} | given
    fields, remembered = submission_fields(draft, given, how), _remembered_hosts(draft)
    with draft.locating_errors():
        parse(Submission, fields)
        client = open_client(renew=True)
        submission = parse(Submission, fields | {"source": upload(client, given, fields["job"].history, show)})
        try:
            result = client.submit(submission, cancel_on_exit=cancel_on_exit)
        except KeyboardInterrupt:
            raise LandlordError("interrupted, perhaps after the job had started (see: landlordctl ls)") from None
    is_listed = remembered and isinstance(result.network, list)
    reminder = [f"Always allowed, by {allowed_hosts_file()}: {', '.join(remembered)}"] if is_listed else []
    files = f"the files of job {given['follows']}" if given["follows"] else "no files"
    if submission.role:
        files = f"the files of {submission.role} in job {given['follows']}"
    if submission.resume_from:
        files = f"the same files as job {submission.resume_from}"
    beginning = [] if submission.source else [f"Nothing uploaded: starting from {files}."]
    return Started(client, result, [*beginning, opening(result), *reminder], draft, submission.source is not None)


def detach_or_follow(started: Started, *, detached: bool, out: Path | None, as_json: bool, cancel_on_exit: bool) -> int:
    """Leave a job that has just started, or follow it to its end. Returns the exit status."""
    if detached:
        detach(started.result, started.opening, as_json)
        return 0
    return follow_to_end(
        started.client,
        started.result.id,
        opening=started.opening,
        out=out,
        as_json=as_json,
        cancel_on_exit=cancel_on_exit,
        has_source=started.has_source,
    )


def _add_arguments(draft: Draft, given: dict[str, Any]) -> None:
    if (goal := given["goal"]) == "-":
        draft.set(("goal",), Document.read("-").text().strip(), "the goal on stdin")
    elif goal is not None:
        if len(goal.split()) == 1 and Path(goal).suffix in (".yaml", ".yml", ".json"):
            raise BadInput(f'"{goal}" looks like a job file rather than a goal: write -f {goal}')
        if len(goal.split()) == 1 and Path(goal).suffix and os.path.isfile(goal) and not given.get("workflow"):
            raise BadInput(
                f'"{goal}" is a file rather than a goal: write --each {goal} for a job for each line, '
                f"or - < {goal} for its text as one goal"
            )
        draft.set(("goal",), goal, "the goal")
    draft.set_flags(JOB_FLAGS, given)


def _hosts(draft: Draft, flagged: tuple[str, ...], remembered: list[str]) -> list[str]:
    try:
        origins = {str(HostRule.parse(host)): "--allow-host" for host in flagged}
    except ValueError as error:
        raise BadInput(f"--allow-host: {error}") from None
    origins = dict.fromkeys(remembered, str(allowed_hosts_file())) | origins
    draft.origins |= {("allow_hosts", index): origin for index, origin in enumerate(origins.values())}
    return list(origins)


def upload(client: Client, given: dict[str, Any], history: int | None, show: Show) -> str | None:
    if given["source"] is None:
        return None
    with spinner("Uploading") as meter:
        uploaded = upload_source(client.connection, given["source"], given["ref"], given["base"], note, meter, history)
    show(f"Uploaded {uploaded.description}.")
    for warning in uploaded.warnings:
        show(f"Warning: {warning}")
    return uploaded.id


def read_stdin_once(*paths: str | None) -> None:
    if paths.count("-") > 1:
        raise BadInput("- is given twice, and there is only one stdin")
