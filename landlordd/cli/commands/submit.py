"""`landlordctl submit`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from landlordd.cli.batch import entries_in, run_batch, start_entry
from landlordd.cli.console import json_option, note, refuse_together, say
from landlordd.cli.follow import cancel_on_exit_option, detach_option, out_option
from landlordd.cli.help import GroupedFlags, examples
from landlordd.cli.jobflags import Document
from landlordd.cli.submission import detach_or_follow, job_options, read_stdin_once, start
from landlordd.client.download import check_out_dir
from landlordd.spec.errors import BadInput
from landlordd.spec.jobfile import read_json


@click.command(
    "submit",
    cls=GroupedFlags,
    epilog=examples(
        'submit "Fix the crash on empty reports"  # after init',
        'submit "Fix the parser" --source . --verify "pytest -q"',
        'submit "Write a Markdown to HTML converter" --out converter',
        'submit --from last "Document the fix"',
    ),
)
@job_options
@click.option("--each", metavar="FILE", help="A job for each line: a goal, or a JSON object. - is stdin.")
@click.option("--issue", metavar="N_OR_URL", multiple=True, help="Take the goal from this issue. Repeatable.")
@click.option("--feedback", is_flag=True, help="With --from: answer the review and failed checks of its pull request.")
@click.option("--batch-dollars", metavar="N", type=float, help="The cap on what the jobs spend together.")
@out_option
@click.option("--no-plan", is_flag=True, help="Give the goal to one tenant, with no planner.")
@click.option("--approve", is_flag=True, help="Wait for the plan to be approved.")
@click.option("--check", is_flag=True, help="Run only setup and verify, with no model.")
@click.option("--workflow", metavar="FILE_OR_NAME", help="A script that drives the agents.")
@click.option("--args", metavar="JSON_OR_@FILE", help="The workflow's arguments.")
@click.option("--resume-from", metavar="JOB", help="Reuse the unchanged calls of that workflow job.")
@detach_option
@cancel_on_exit_option
@json_option
def command(out: Path | None, detached: bool, cancel_on_exit: bool, as_json: bool, **given: Any) -> None:
    """Run a job and follow it.

    GOAL says what to build or change; - reads it from stdin. Each flag overrides the job file's value.
    Ctrl-C detaches, and the job keeps running.
    """
    refuse_together("--detach", ["--out", "--cancel-on-exit"])
    refuse_together("--workflow", ["--no-plan", "--approve"])
    refuse_together("--each", ["--out", "--cancel-on-exit", "--check", "--resume-from"])
    refuse_together("--issue", ["--each", "--feedback", "--check", "--resume-from"])
    refuse_together("--feedback", ["--each", "--source", "--check", "--resume-from"])
    is_batch = given["each"] is not None or len(given["issue"]) > 1
    if is_batch:
        refuse_together("--issue", ["--out", "--cancel-on-exit"])
    elif given["batch_dollars"] is not None:
        raise BadInput("--batch-dollars is for a batch: add --each FILE, or cap one job with --max-dollars")
    args_file = "-" if given["args"] == "@-" else None
    read_stdin_once(given["goal"], given["file"], given["workflow"], given["each"], args_file)
    if out:
        check_out_dir(out)
    how = {
        "mode": "check" if given["check"] else "single" if given["no_plan"] else "run",
        "approve": given["approve"],
        "workflow": _workflow(given["workflow"], given["args"], given["resume_from"]),
        "resume_from": given["resume_from"],
    }
    entries = [] if given["each"] is None else entries_in(given["each"])
    if given["issue"] or given["feedback"]:
        from landlordd.cli.forge_jobs import entries_from_forge

        entries, given = entries_from_forge(given)
    if is_batch:
        sys.exit(run_batch(entries, given, how, detached=detached, as_json=as_json))
    show = note if as_json or detached else say
    if entries:
        started = start_entry(entries[0], given, how, show, cancel_on_exit=cancel_on_exit)
    else:
        started = start(given, how, show, cancel_on_exit=cancel_on_exit)
    # A check writes nothing, so the same line can then be run without --check into a still empty folder.
    out = None if given["check"] else out
    sys.exit(detach_or_follow(started, detached=detached, out=out, as_json=as_json, cancel_on_exit=cancel_on_exit))


def _workflow(file_or_name: str | None, args: str | None, resume_from: str | None) -> dict[str, Any] | None:
    if file_or_name is None:
        if args is not None or resume_from is not None:
            raise BadInput("--args and --resume-from are for a workflow: add --workflow FILE_OR_NAME")
        return None
    workflow: dict[str, Any] = {"name": file_or_name}
    if file_or_name == "-" or file_or_name.endswith(".py") or "/" in file_or_name or os.path.isfile(file_or_name):
        script = Document.read(file_or_name)
        workflow = {"script": script.text(), "name": Path(script.name).name}
    if args is not None:
        document = Document.read(args[1:]) if args.startswith("@") else Document("--args", os.fsencode(args))
        workflow["args"] = read_json(document.data, document.name)
    return workflow
