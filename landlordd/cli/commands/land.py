"""`landlordctl land`."""

import sys
from pathlib import Path
from typing import Any

import click

from landlordd.cli.console import json_option, note, refuse_together, say
from landlordd.cli.follow import cancel_on_exit_option, detach_option, open_client, out_option
from landlordd.cli.help import GroupedFlags, examples
from landlordd.cli.jobflags import JOB_FLAGS, Draft, flag_options
from landlordd.cli.submission import detach_or_follow, submit_draft
from landlordd.client.download import check_out_dir
from landlordd.client.landing import landing_target


@click.command("land", cls=GroupedFlags, epilog=examples("land k3x9qa m7p2wd --onto main"))
@click.argument("jobs", nargs=-1, required=True, metavar="JOB...")
@click.option("--onto", metavar="REV", default="HEAD", show_default=True, help="The commit to merge onto.")
@click.option("--name", metavar="NAME", help="What lists and notifications call the job.")
@click.option("--label", "labels", metavar="LABEL", multiple=True, help="To find the job by. Repeatable.")
@flag_options(JOB_FLAGS)
@out_option
@detach_option
@cancel_on_exit_option
@json_option
def command(
    jobs: tuple[str, ...],
    onto: str,
    out: Path | None,
    detached: bool,
    cancel_on_exit: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Merge jobs onto a newer commit, and check the result.

    This is a new job, with the settings and checks of those that it lands. It calls a model only to resolve a
    conflict or to fix a failing check. Your branches stay as they are: apply or pr then gives one commit for each job.
    """
    refuse_together("--detach", ["--out", "--cancel-on-exit"])
    if out:
        check_out_dir(out)
    draft = Draft()
    draft.set_flags(JOB_FLAGS, flags)
    draft.job()
    target = landing_target(open_client(renew=True).connection, jobs, ".", onto, gave_setup="setup" in draft.fields)
    if target.history and "history" not in draft.fields:
        draft.set(("history",), target.history, "history")
    started = submit_draft(
        draft,
        {"source": str(target.folder), "ref": target.ref, "name": flags["name"], "labels": flags["labels"]},
        {"land": target.landing},
        note if as_json or detached else say,
        cancel_on_exit=cancel_on_exit,
    )
    sys.exit(detach_or_follow(started, detached=detached, out=out, as_json=as_json, cancel_on_exit=cancel_on_exit))
