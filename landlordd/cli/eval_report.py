"""Prints the report of an evaluation, and writes it into a folder with a page for each job."""

import json
from contextlib import suppress
from pathlib import Path

from landlordd.cli.console import note, print_json, say
from landlordd.cli.job_report import render_report
from landlordd.client.api import Client
from landlordd.client.evaluation.findings import as_text
from landlordd.client.evaluation.scores import Evaluation
from landlordd.dashboard.evaluation import evaluation_page
from landlordd.spec.errors import LandlordError
from landlordd.spec.text import identifier


def show_report(evaluation: Evaluation, folder: Path, client: Client, *, as_json: bool) -> None:
    """Write report.html, report.json and jobs/ into `folder`, and print the report.

    A folder that cannot be written is only a warning, since the scores have been paid for.
    """
    page = folder / "report.html"
    try:
        _write_job_pages(evaluation, folder, client)
        page.write_text(evaluation_page(evaluation).html, encoding="utf-8")
        (folder / "report.json").write_text(json.dumps(evaluation.model_dump(), indent=2) + "\n", encoding="utf-8")
        ending = f"The full report is in {page}"
    except OSError as error:
        ending = f"landlordctl: cannot write the report into {folder} ({error.strerror})"
    if as_json:
        print_json(evaluation.model_dump())
    else:
        say("\n".join(as_text(evaluation)))
    note(ending)


def _write_job_pages(evaluation: Evaluation, folder: Path, client: Client) -> None:
    """Sets each try's `transcript`. A job that the daemon no longer has keeps the page from an earlier run."""
    (folder / "jobs").mkdir(parents=True, exist_ok=True)
    for score in evaluation.configurations:
        for each in score.tries:
            if each.job:
                path = f"jobs/{identifier(each.job, 64)}.html"
                with suppress(LandlordError):
                    report = client.report(each.job).model_dump(mode="json")
                    (folder / path).write_text(render_report(report, "html"), encoding="utf-8")
                each.transcript = path if (folder / path).exists() else None
