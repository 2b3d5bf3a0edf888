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
from landlordd.cli.jobflags import BUDGET_FLAGS, Draft, flag_options
from landlordd.cli.summary import opening
from landlordd.client.download import check_out_dir
from landlordd.spec.base import parse
from landlordd.spec.job import Resumption


@click.command("resume")
@click.argument("job")
@flag_options(BUDGET_FLAGS)
@click.option("--role", metavar="ROLE", help="Give fresh retries, and the hint, to this tenant alone.")
@click.option("--hint", metavar="TEXT", help="Advice for the tenants that go on.")
@out_option
@detach_option
@cancel_on_exit_option
@json_option
def command(job: str, out: Path | None, detached: bool, cancel_on_exit: bool, as_json: bool, **given: Any) -> None:
    """Go on with a job that did not complete, and follow it.

    What is done is kept, and escalated tenants get fresh retries. A cap given here is the new total.
    """
    refuse_together("--detach", ["--out", "--cancel-on-exit"])
    if out:
        check_out_dir(out)
    draft = Draft()
    draft.set_flags(BUDGET_FLAGS, given)
    for name in ("role", "hint"):
        draft.set((name,), given[name], f"--{name}")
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
