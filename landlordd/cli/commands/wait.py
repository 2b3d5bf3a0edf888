"""`landlordctl wait`."""

import sys
from pathlib import Path

import click

from landlordd.cli.console import json_option, label_option, refuse_together, require_job_or_label
from landlordd.cli.follow import follow_to_end, open_client, out_option
from landlordd.cli.follow_batch import follow_batch
from landlordd.cli.help import examples
from landlordd.cli.progress import approval_hints, plan_lines, typed_fields
from landlordd.cli.summary import opening
from landlordd.client.download import check_out_dir
from landlordd.spec.event_types import PlanReady
from landlordd.spec.states import JobStatus


@click.command("wait", epilog=examples("wait last --out result", "wait --label night"))
@click.argument("job", required=False)
@label_option
@out_option
@json_option
def command(job: str | None, labels: tuple[str, ...], out: Path | None, as_json: bool) -> None:
    """Follow a job until it ends. Exits 0 only if it is complete.

    With --label, follow all such jobs, and exit 0 only if all are complete.
    """
    refuse_together("--label", ["--out"])
    if labels:
        require_job_or_label(job, labels)
        client = open_client()
        sys.exit(follow_batch(client, client.labelled(labels), as_json))
    if out:
        check_out_dir(out)
    client = open_client()
    result = client.status("last" if job is None else job)
    lines = [] if result.status.has_ended else [opening(result)]
    if result.status == JobStatus.WAITING:
        *_, plan = (fields for fields in map(typed_fields, client.events(result.id)) if isinstance(fields, PlanReady))
        lines += ["Its plan waits for approval:", *plan_lines(plan.contracts)]
        lines += approval_hints(result.id)
    sys.exit(follow_to_end(client, result.id, after=result.last_seq, opening=lines, out=out, as_json=as_json))
