"""`landlordctl resume`."""

import sys
from pathlib import Path
from typing import Any

import click

from landlordd.cli.console import json_option, refuse_together
from landlordd.cli.follow import (
    cancel_on_exit_option,
    detach,
    detach_option,
    follow_to_end,
    open_client,
    out_option,
)
from landlordd.cli.jobflags import BUDGET_FLAGS, Draft, Flag, flag_options
from landlordd.cli.summary import opening
from landlordd.client.download import check_out_dir
from landlordd.spec.base import parse
from landlordd.spec.job import Resumption

_FLAGS = [
    Flag("--hint", "TEXT", ("hint",), "Advice for the tenants that go on, or the answer to one that gave up."),
    Flag("--role", "ROLE", ("role",), "Give fresh retries, and the hint, to this tenant alone."),
    Flag("--verify", "CMD", ("verify",), "Replaces the job's check. Work that now passes needs no model call."),
    Flag("--model", "ID", ("model",), "Replaces the model of the tenants."),
    *BUDGET_FLAGS,
]


@click.command("resume")
@click.argument("job")
@click.option(
    "-f", "--file", metavar="JOB.yaml", help="Replaces the job's fields and unfinished contracts. - is stdin."
)
@flag_options(_FLAGS)
@out_option
@detach_option
@cancel_on_exit_option
@json_option
def command(job: str, out: Path | None, detached: bool, cancel_on_exit: bool, as_json: bool, **given: Any) -> None:
    """Go on with a job that did not complete, and follow it.

    What is done is kept, and tenants that failed get fresh retries. A cap given here is the new total.
    To correct a plan: landlordctl plan --of JOB > job.yaml, edit it, then resume with -f job.yaml.
    """
    refuse_together("--detach", ["--out", "--cancel-on-exit"])
    if out:
        check_out_dir(out)
    draft = _draft(given)
    with draft.locating_errors():
        how = parse(Resumption, draft.fields)
        client = open_client(renew=True)
        resumed = client.resume(job, how, cancel_on_exit=cancel_on_exit)
    result = client.status(resumed.id)
    if detached:
        detach(result, [opening(result)], as_json)
        return
    sys.exit(
        follow_to_end(
            client,
            result.id,
            after=resumed.after,
            opening=[opening(result)],
            out=out,
            as_json=as_json,
            cancel_on_exit=cancel_on_exit,
        )
    )


def _draft(given: dict[str, Any]) -> Draft:
    draft = Draft.of_file(given["file"])
    draft.fields = {"job": draft.written} if draft.file else {}
    draft.set_flags(_FLAGS, given)
    if given["model"]:  # The daemon finds a fault in it under the tiers that it sets.
        draft.origins |= {("models", tier): "--model" for tier in ("default", "planner")}
    return draft
