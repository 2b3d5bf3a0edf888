"""Follows many jobs until all have ended, with a row for each, and sums them up."""

import shlex
import shutil
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from landlordd.cli.console import note, print_json, say
from landlordd.cli.job_table import JobRow, job_table, state_of, verdict_of
from landlordd.cli.terminal import console_on
from landlordd.cli.views import Show, is_live
from landlordd.client import Client
from landlordd.spec.format import count, dollars, table
from landlordd.spec.result import JobResult, JobSummary
from landlordd.spec.states import JobStatus
from landlordd.spec.text import defuse, one_line

_SHARED_COLUMNS = ("CREATED", "REPOSITORY", "LABELS")
_MAX_REASONS = 20


def detach_batch(jobs: Sequence[JobResult], as_json: bool) -> None:
    """Stdout gets the ids alone, one on each line."""
    note(f"Started {count(len(jobs), 'job')}.")
    note(f"To follow them: landlordctl wait {label}" if (label := _label_flag(jobs)) else "To see them: landlordctl ls")
    if as_json:
        print_results(jobs)
    else:
        say("\n".join(job.id for job in jobs))


def print_results(results: Iterable[JobResult]) -> None:
    print_json([result.model_dump(mode="json") for result in results])


def follow_batch(client: Client, jobs: Sequence[JobSummary], as_json: bool) -> int:
    """Returns the exit status, which is 0 only if every job is complete."""
    show, latest = note if as_json else say, list(jobs)

    def updates() -> Iterable[list[JobRow]]:
        for current in client.watch(jobs):
            latest[:] = current
            yield _rows(current)

    try:
        (_draw if is_live(show) else _print_changes)(updates(), show)
    except KeyboardInterrupt:
        note("\nDetached: the jobs continue.")
        if label := _label_flag(jobs):
            note(f"  to follow them: landlordctl wait {label}\n  to cancel them: landlordctl cancel {label}")
        exit_status = 128 + signal.SIGINT
    else:
        show("\n".join(_summary(latest)))
        exit_status = 0 if [job.status for job in latest] == [JobStatus.COMPLETE] * len(jobs) else 1
    if as_json:
        print_results(client.status(job.id) for job in latest)
    return exit_status


def _rows(jobs: Iterable[JobSummary]) -> list[JobRow]:
    return [job.model_dump(mode="json") for job in jobs]


def _print_changes(updates: Iterable[list[JobRow]], show: Show) -> None:
    """Print a line whenever a job begins, waits for approval or ends."""
    shown: dict[str, str] = {}
    for rows in updates:
        for row in rows:
            state = "running" if state_of(row) == JobStatus.PLANNING else state_of(row)
            if state not in ("queued", shown.get(row["id"])):
                shown[row["id"]] = state
                outcome = ", ".join(filter(None, [state, verdict_of(row)]))
                show(f"{time.strftime('%T')} [{row['id']}] {outcome}: {one_line(row['name'] or row['goal'], 100)}")


def _draw(updates: Iterable[list[JobRow]], show: Show) -> None:
    """Redraw the table in place. If it does not fit, the jobs that are at work come first."""
    from rich.live import Live
    from rich.text import Text

    console = console_on(sys.stdout if show is say else sys.stderr)
    with Live(console=console, auto_refresh=False, transient=True) as live:
        for rows in updates:
            room = max(shutil.get_terminal_size().lines - 4, 1)
            ranked = sorted(rows, key=lambda row: (bool(row["ended"]), row["queued"]))
            shown = rows if len(rows) <= room else ranked[:room]
            lines = [_tally(rows), *job_table(shown, _SHARED_COLUMNS), "Ctrl-C detaches, and the jobs continue."]
            live.update(Text(defuse("\n".join(lines)), no_wrap=True, overflow="ellipsis"), refresh=True)


def _tally(rows: Sequence[JobRow]) -> str:
    states = Counter(verdict_of(row) or state_of(row) for row in rows)
    parts = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
    return f"{count(len(rows), 'job')}: {parts}. Cost: {dollars(sum(row['cost']['dollars'] for row in rows))}"


def _summary(jobs: Sequence[JobSummary]) -> list[str]:
    if not jobs:
        return ["The jobs were removed."]
    rows, label = _rows(jobs), _label_flag(jobs)
    stopped = [job for job in jobs if job.reason and job.status != JobStatus.CANCELLED]
    stopped.sort(key=lambda job: job.needs != "answer")
    reasons = [
        f"{job.id} {'asks' if job.needs == 'answer' else 'stopped'}: {one_line(job.reason or '', 300)}"
        for job in stopped[:_MAX_REASONS]
    ]
    steps = [("status JOB", "read one job's verdict and summary")]
    if any(job.needs == "answer" for job in jobs):
        steps.append(("resume JOB --hint TEXT", "answer a question"))
    if label and any(job.evidence not in (None, "unchanged") for job in jobs):
        steps.append((f"pr {label}", "open their pull requests"))
    next_steps = ["Next:", *table([[f"landlordctl {words}", f"# {purpose}"] for words, purpose in steps], "  ")]
    parts = [job_table(rows, _SHARED_COLUMNS), reasons, [_tally(rows)], next_steps]
    return [line for part in parts if part for line in ["", *part]]


def _label_flag(jobs: Sequence[JobSummary]) -> str | None:
    shared = (label for label in jobs[0].labels if all(label in job.labels for job in jobs))
    return next((f"--label {shlex.quote(label)}" for label in shared), None)
