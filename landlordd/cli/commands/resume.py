"""`landlordctl resume`."""

import sys
from pathlib import Path
from typing import Any

import click

from landlordd.cli.console import json_option, label_option, refuse_together, require_job_or_label
from landlordd.cli.follow import (
    cancel_on_exit_option,
    detach,
    detach_option,
    follow_to_end,
    open_client,
    out_option,
)
from landlordd.cli.follow_batch import detach_batch, follow_batch
from landlordd.cli.help import examples
from landlordd.cli.jobflags import BUDGET_FLAGS, Draft, Flag, flag_options
from landlordd.cli.summary import opening
from landlordd.client import Client
from landlordd.client.download import check_out_dir
from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput, WrongState
from landlordd.spec.job import Resumption
from landlordd.spec.states import ReasonCode
from landlordd.spec.text import some_of

_INTERRUPTIONS = (ReasonCode.BUDGET, ReasonCode.CANCELLED, ReasonCode.MODEL, ReasonCode.ENGINE)
_FLAGS = [
    Flag("--hint", "TEXT", ("hint",), "Advice for the resumed tenants, or the answer to one that gave up."),
    Flag("--role", "ROLE", ("role",), "Give fresh retries, and the hint, to this tenant alone."),
    Flag("--verify", "CMD", ("verify",), "Replaces the job's check. Work that now passes needs no model call."),
    Flag("--model", "ID", ("model",), "Replaces the model of the tenants."),
    Flag("--agent", "NAME", ("job", "agent"), "Replaces the job's agent."),
    *BUDGET_FLAGS,
    Flag("--batch-dollars", "N", ("batch_dollars",), "The cap on the spending of its whole batch.", float),
]


@click.command(
    "resume", epilog=examples('resume last --hint "Yes, use the existing table"', "resume last --max-dollars 20")
)
@click.argument("job", required=False)
@label_option
@click.option(
    "-f", "--file", metavar="JOB.yaml", help="Replaces the job's fields and unfinished contracts. - is stdin."
)
@flag_options(_FLAGS)
@out_option
@detach_option
@cancel_on_exit_option
@json_option
def command(
    job: str | None,
    labels: tuple[str, ...],
    out: Path | None,
    detached: bool,
    cancel_on_exit: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Continue an unfinished job, or answer its question.

    What is done is kept, and tenants that failed get fresh retries. A cap given here is the new total.
    To correct a plan: landlordctl plan --of JOB > job.yaml, edit it, then resume with -f job.yaml.
    With --label, it resumes the jobs that ran out of budget, were cancelled or hit an outage.
    """
    require_job_or_label(job, labels)
    refuse_together("--label", ["--out", "--cancel-on-exit", "--role"])
    refuse_together("--detach", ["--out", "--cancel-on-exit"])
    if out:
        check_out_dir(out)
    draft = _draft(given)
    with draft.locating_errors():
        how = parse(Resumption, draft.fields)
        client = open_client(renew=True)
        if job is None:
            sys.exit(_resume_labelled(client, labels, how, detached, as_json))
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


def _resume_labelled(client: Client, labels: tuple[str, ...], how: Resumption, detached: bool, as_json: bool) -> int:
    jobs = client.labelled(labels)
    stopped = [job for job in jobs if job.reason_code in _INTERRUPTIONS]
    if not stopped:
        asking = [job.id for job in jobs if job.needs == "answer"]
        cure = f": answer {some_of(asking)} with landlordctl resume JOB --hint TEXT" if asking else ""
        raise WrongState(f"no job with that label ran out of budget, was cancelled or met an outage{cure}")
    batches = {job.batch for job in stopped}
    if how.batch_dollars is not None and len(batches) > 1:  # Each batch would get the whole amount.
        raise BadInput(
            "--batch-dollars is one total, and the jobs with that label are not all of one batch: "
            "raise each batch's cap with resume JOB --batch-dollars N, and then resume the label without it"
        )
    results = [client.status(client.resume(job.id, how).id) for job in stopped]
    if detached:
        detach_batch(results, as_json)
        return 0
    return follow_batch(client, results, as_json)


def _draft(given: dict[str, Any]) -> Draft:
    draft = Draft.of_file(given["file"])
    draft.fields = {"job": draft.written} if draft.file else {}
    draft.set_flags(_FLAGS, given)
    if given["agent"]:
        draft.origins[("agent",)] = "--agent"
    if given["model"]:  # The daemon finds a fault in it under the tiers that it sets.
        draft.origins |= {("models", tier): "--model" for tier in ("default", "planner")}
    return draft
