"""`landlordctl logs`."""

import os
import shutil
from pathlib import Path

import click

from landlordd.cli.console import job_or_last_argument, json_option, note, print_json, say
from landlordd.cli.follow import open_client
from landlordd.cli.help import examples
from landlordd.cli.transcript import TranscriptLayout, lay_out


@click.command("logs", epilog=examples("logs --follow", "logs last checks"))
@job_or_last_argument
@click.argument("role", required=False)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job ends.")
@click.option("--full", is_flag=True, help="Leave nothing out, as when the output is piped.")
@click.option("-n", "--tail", type=click.IntRange(min=0), metavar="N", help="Begin with the last N entries.")
@click.option(
    "--format", "kind", type=click.Choice(["text", "atif"]), default="text", help="atif is Harbor's trajectory format."
)
@click.option("-o", "--output", metavar="FILE", help="Write the trajectory to FILE, and its images beside it.")
@json_option
def command(
    job: str, role: str | None, follow: bool, tail: int | None, full: bool, kind: str, output: str | None, as_json: bool
) -> None:
    """Print a job's transcripts and the output of its checks.

    A transcript holds what a tenant was told, said and did.
    ROLE picks one tenant, or one of these logs: setup, baseline, checks.
    """
    if kind == "atif":
        if follow or tail is not None:
            raise click.UsageError("a trajectory is one whole document, so --format atif takes no --follow or --tail")
        _export(job, role, output, as_json)
        return
    if output is not None:
        raise click.UsageError("--output needs --format atif")
    lines = open_client().transcript(job, role, follow=follow, tail=tail)
    if as_json:
        print_json([line.model_dump(mode="json") for line in lines])
        return
    layout = (
        TranscriptLayout(fold=not full, width=shutil.get_terminal_size().columns)
        if os.isatty(1)
        else TranscriptLayout()
    )
    for text, style in lay_out(lines, layout):
        say(text, style=style)


def _export(job: str, role: str | None, output: str | None, as_json: bool) -> None:
    from landlordd.cli.trajectory_file import write_trajectory

    if output is None or output == "-":
        print_json(open_client().trajectory(job, role))
        return
    written = write_trajectory(open_client(), job, role, Path(output))
    if as_json:
        print_json(written)
    else:
        note(f"Wrote the trajectory of job {written['job']} to {output}")
