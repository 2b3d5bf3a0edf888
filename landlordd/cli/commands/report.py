"""`landlordctl report`."""

from pathlib import Path

import click

from landlordd.cli.console import job_or_last_argument, json_option, note, print_json, say
from landlordd.cli.help import examples
from landlordd.cli.job_report import render_report
from landlordd.cli.launch import connect
from landlordd.client.connection import job_path
from landlordd.spec.errors import BadInput

_FORMATS = {".html": "html", ".htm": "html", ".md": "md", ".markdown": "md"}


@click.command("report", epilog=examples("report last -o report.html"))
@job_or_last_argument
@click.option("-o", "--output", metavar="FILE", required=True, help='A .html or .md file, or "-" for stdout.')
@click.option(
    "--format", "kind", type=click.Choice(["html", "md"]), help="By default, by FILE's ending; md for stdout."
)
@json_option
def command(job: str, output: str, kind: str | None, as_json: bool) -> None:
    """Write a job's report, as a web page or as Markdown.

    The page is one file with all the dashboard's views. The Markdown fits the body of a pull request.
    Neither holds the values of the job's env or setup_env.
    """
    kind = kind or ("md" if output == "-" else _FORMATS.get(Path(output).suffix.lower()))
    if kind is None:
        raise BadInput(f"cannot tell the format of {output}: end its name in .html or .md, or give --format")
    if as_json and output == "-":
        raise BadInput("--json needs stdout for itself: give -o a file")
    report = connect().json("GET", job_path(job, "report"))
    text = render_report(report, kind)
    if output == "-":
        say(text.removesuffix("\n"))
        return
    try:
        size = Path(output).write_bytes(text.encode())
    except OSError as error:
        raise BadInput(f"cannot write {output} ({error.strerror}): give -o another path") from None
    found = report["overview"]["result"]["id"]
    if as_json:
        print_json({"job": found, "path": output, "format": kind, "bytes": size})
    else:
        note(f"Wrote the report of job {found} to {output}")
