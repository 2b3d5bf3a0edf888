"""Runs every try of an evaluation as a job, under one cap, and grades each once it has ended.

The daemon knows what has been started: each job carries the evaluation's label and the key of its try. So a command
that is killed at any moment loses no job, and the next one pays for none twice. The folder keeps only the grades.
"""

import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from math import inf
from pathlib import Path

from pydantic import BaseModel, Field

from landlordd.client.api import Client
from landlordd.client.connection import Disconnected
from landlordd.client.evaluation import state
from landlordd.client.evaluation.grading import CHECKS_AT_ONCE, Grader, discard_uploads
from landlordd.client.evaluation.scores import Try
from landlordd.client.evaluation.tries import PlannedTry, graded, is_cut_off, record_of
from landlordd.spec.base import Invalid, parse
from landlordd.spec.batch import Batch
from landlordd.spec.errors import BadInput
from landlordd.spec.format import count, dollars
from landlordd.spec.job import Resumption
from landlordd.spec.result import JobResult, JobSummary
from landlordd.spec.states import JobStatus
from landlordd.spec.text import some_of

_STATE_FILE = "tries.json"
_MAX_UPLOADS, _MAX_JOBS = 50, 500
"""One batch stays well within the daemon's limits on unused uploads and on unfinished jobs."""
_ALL_JOBS = 1_000_000
_NO_CAP = 1e12
_POLL_SECONDS = 0.25
_DAEMON_TIMEOUT = 120


class Grade(BaseModel):
    """This is a try that has been graded, with the digest of the terms on which it was."""

    terms: str
    name: str
    result: Try


class Results(BaseModel):
    """This is what the folder of an evaluation keeps between commands."""

    label: str = Field(default_factory=lambda: f"eval-{secrets.token_hex(4)}")
    cap: float | None = None
    """The jobs that were started last run under this cap."""
    grades: dict[str, Grade] = {}
    """The key is that of the try."""


@dataclass
class Runner:
    """A runner brings the planned tries to their grades. The caller has the sole use of `folder`."""

    client: Client
    folder: Path
    planned: Sequence[PlannedTry]
    cap: float | None
    """This caps what the planned tries spend together, in this command and the earlier ones."""
    show: Callable[[str], None]

    def __post_init__(self) -> None:
        self.results = state.load(Results, self.folder / _STATE_FILE)
        self._grader = Grader(self.client, f"{self.results.label}-grading")
        self._listed: list[JobSummary] = []
        self._jobs: dict[str, JobSummary] = {}
        """This holds the job of each try that has one, by the try's key."""
        self._ended: dict[tuple[str, str | None], JobResult] = {}
        self._started: set[str] = set()
        """These tries have been started or resumed by this command, which does so only once."""
        self._followed: set[str] = set()
        """This command has seen these jobs at work."""
        self._grading: dict[PlannedTry, Future[Try]] = {}
        self._done = {each: grade.result for each in self.planned if (grade := self._stored_grade(each))}

    def run(self) -> dict[PlannedTry, Try]:
        """Return a record of every try. Raises BadInput or Unavailable."""
        self._save()
        self._list_jobs()
        self._introduce()
        self._stop_under_a_higher_cap()
        with ThreadPoolExecutor(CHECKS_AT_ONCE) as pool:
            try:
                while True:
                    began = time.monotonic()
                    if not self._step_patiently(pool):
                        break
                    time.sleep(min(max(_POLL_SECONDS, 5 * (time.monotonic() - began)), 2))
            finally:
                self._grader.stop()
                pool.shutdown(cancel_futures=True)
        return {each: self._done.get(each) or self._not_run(each) for each in self.planned}

    def _step_patiently(self, pool: ThreadPoolExecutor) -> bool:
        try:
            return self._step(pool)
        except Disconnected:
            self.show("The daemon went away. Waiting for it to come back (to start it: landlordctl ls).")
            deadline = time.monotonic() + _DAEMON_TIMEOUT
            while not self.client.connection.is_listening():
                if time.monotonic() > deadline:
                    raise Disconnected("the daemon did not come back: run this command again to continue") from None
                time.sleep(_POLL_SECONDS)
            return True

    def _step(self, pool: ThreadPoolExecutor) -> bool:
        """Do what can be done now, and say whether there is more to wait for."""
        for each in [each for each, grading in self._grading.items() if grading.done()]:
            self._record(each, self._grading.pop(each).result())
        self._list_jobs()
        open_tries = [each for each in self.planned if each not in self._done and each not in self._grading]
        is_busy, waiting = False, []
        for each in open_tries:
            job = self._jobs.get(each.key)
            if job and not job.status.has_ended:
                is_busy = True
                self._followed.add(job.id)
                continue
            ended = self._result(job) if job else None
            if each.control or (ended and not is_cut_off(ended)):
                self._grading[each] = pool.submit(graded, self.client, self._grader, each, ended)
            elif not (each.key in self._started or (job and self._was_just_cancelled(job))):
                waiting.append(each)
        # Each batch has a cap of its own, so only one runs at a time, and it gets all that is left.
        if waiting and not is_busy and (left := self._dollars_left()) > 0:
            self._start_some(waiting, left)
            is_busy = True
        return is_busy or bool(self._grading)

    def _was_just_cancelled(self, job: JobSummary) -> bool:
        return job.id in self._followed and job.status is JobStatus.CANCELLED

    def _list_jobs(self) -> None:
        """Find the job of each try, and cancel any whose grade nobody will ask for."""
        self._listed = self.client.jobs(_ALL_JOBS, label=self.results.label, mine=True)[::-1]
        keys, names = {each.key for each in self.planned}, {each.name for each in self.planned}
        self._jobs = {}
        for job in self._listed:
            key = job.labels[-1]
            # A second job for one try comes of a command that was killed while the daemon was still storing its batch.
            is_wanted = self._jobs.setdefault(key, job) is job if key in keys else job.name not in names
            if not (is_wanted or job.status.has_ended):
                self.client.cancel(job.id)

    def _result(self, job: JobSummary) -> JobResult:
        if (job.id, job.ended) not in self._ended:
            self._ended[job.id, job.ended] = self.client.status(job.id)
        return self._ended[job.id, job.ended]

    def _introduce(self) -> None:
        earlier = {job.name for job in self._listed} | {grade.name for grade in self.results.grades.values()}
        new = [each for each in self.planned if not (each.control or each in self._done or each.key in self._jobs)]
        if changed := [each.name for each in new if each.name in earlier]:
            self.show(f"These tries run again, since their task or configuration has changed: {some_of(changed, 3)}")
        if known := len(self._done) + sum(each.key in self._jobs for each in self.planned if each not in self._done):
            self.show(f"Going on: {known:,} of {len(self.planned):,} tries were started before.")

    def _stop_under_a_higher_cap(self) -> None:
        """Jobs from an earlier command are stopped if this one has a lower cap, and then continue under that."""
        if (self.cap or inf) < (self.results.cap or inf):
            self.client.cancel_all([job for job in self._jobs.values() if not job.status.has_ended])

    def _dollars_left(self) -> float:
        keys = {each.key for each in self.planned}
        removed = [each for each in self.planned if each.key not in self._jobs and each.key in self.results.grades]
        spent = _spent_by(job for job in self._listed if job.labels[-1] in keys)
        return (self.cap or _NO_CAP) - spent - sum(self.results.grades[each.key].result.dollars for each in removed)

    def _start_some(self, waiting: Sequence[PlannedTry], left: float) -> None:
        """Tries that were cut off go first, since part of their work is paid for."""
        self.results.cap = self.cap
        self._save()
        stopped = {each: self._jobs[each.key] for each in waiting if each.key in self._jobs}
        if not stopped:
            self._submit(_first_batch(waiting), left)
            return
        batch = next(iter(stopped.values())).batch
        how = Resumption(batch_dollars=left + _spent_by(job for job in self._listed if job.batch == batch))
        chosen = {each: job for each, job in stopped.items() if job.batch == batch}
        self.show(f"Resuming {count(len(chosen), 'job')} that had been cut off.")
        for each, job in chosen.items():
            self.client.resume(job.id, how)
            self._started.add(each.key)

    def _submit(self, chosen: Sequence[PlannedTry], left: float) -> None:
        uploads: dict[tuple[str, int | None], str] = {}
        try:
            for each in chosen:
                if each.source not in uploads:
                    uploads[each.source] = each.task.upload(self.client.connection, each.fields.get("history"))
            jobs = [each.submission() | {"source": uploads[each.source], "labels": [each.key]} for each in chosen]
            batch = {"shared": {"labels": [self.results.label]}, "jobs": jobs, "max_dollars": self.cap and left}
            self.client.submit_batch(parse(Batch, batch))
        except BaseException as error:
            discard_uploads(self.client, uploads.values())
            if isinstance(error, Invalid):
                raise _with_names(error, chosen) from None
            raise
        self._started |= {each.key for each in chosen}
        cap = (
            f"Cap on them all: {dollars(left)}." if self.cap else "Each has its own cap, and there is none on them all."
        )
        self.show(f"Started {count(len(chosen), 'job')} with the label {self.results.label}. {cap}")

    def _stored_grade(self, planned: PlannedTry) -> Grade | None:
        grade = self.results.grades.get(planned.key)
        return grade if grade and grade.terms == planned.task.grading else None

    def _record(self, planned: PlannedTry, result: Try) -> None:
        """A control with the wrong grade is not kept, so that it is tried again once the cause is fixed."""
        self._done[planned] = result
        is_wrong = (planned.control, result.outcome) in (("true_patch", "failed"), ("nothing", "solved"))
        if result.is_graded and not is_wrong:
            self.results.grades[planned.key] = Grade(terms=planned.task.grading, name=planned.name, result=result)
            self._save()
        self.show(f"[{len(self._done):,} of {len(self.planned):,}] {planned.name}: {result.outcome.replace('_', ' ')}")

    def _not_run(self, planned: PlannedTry) -> Try:
        job = self._result(self._jobs[planned.key]) if planned.key in self._jobs else None
        if job and job.spent_cap != "batch_dollars":
            return record_of(planned, "not_run", job.reason, job)
        if job is None and planned.key in self._started:
            return record_of(planned, "not_run", "its job was removed", None)
        reason = f"the cap of {dollars(self.cap or 0)} is spent: raise --max-dollars to continue"
        return record_of(planned, "not_run", reason, job)

    def _save(self) -> None:
        state.save(self.results, self.folder / _STATE_FILE)


def _spent_by(jobs: Iterable[JobSummary]) -> float:
    return sum(job.cost.dollars + job.cost.unconfirmed_dollars for job in jobs)


def _first_batch(waiting: Sequence[PlannedTry]) -> list[PlannedTry]:
    sources = set(list(dict.fromkeys(each.source for each in waiting))[:_MAX_UPLOADS])
    return [each for each in waiting if each.source in sources][:_MAX_JOBS]


def _with_names(error: Invalid, chosen: Sequence[PlannedTry]) -> BadInput:
    """Name the configuration and the task of each job that the daemon refused."""
    match error.problems[0]:
        case (("jobs", int(index), *place), cause):
            fault = Invalid([(tuple(place[1:] if place[:1] == ["job"] else place), cause)])
            return BadInput(f"{chosen[index].configuration.origin}, on the task {chosen[index].task.name}: {fault}")
    return error
