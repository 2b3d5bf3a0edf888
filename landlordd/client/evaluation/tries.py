"""Plans the tries of an evaluation, and turns the job of one into its record."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from landlordd.client.api import Client
from landlordd.client.evaluation.grading import Grader, changes_of_job, job_name
from landlordd.client.evaluation.scores import Control, Outcome, Try
from landlordd.client.evaluation.tasks import Task, without_secrets
from landlordd.spec.errors import BadInput
from landlordd.spec.job import overlay
from landlordd.spec.result import JobResult
from landlordd.spec.states import ReasonCode
from landlordd.spec.text import digest, one_line
from landlordd.spec.views import Span

_OUTAGES = (ReasonCode.CANCELLED, ReasonCode.MODEL, ReasonCode.ENGINE, ReasonCode.SETUP)
_CONTAINER_TOOLS = ["bash", "file_read", "file_write", "file_edit", "file_search"]
_WORK_STAGES = ("plan", "merge", "check")
_REASON_CHARS = 2000


@dataclass(frozen=True, eq=False)
class Configuration:
    """A configuration is a set of job fields to measure, or one of the free controls."""

    name: str
    origin: str
    """Errors name it by this."""
    fields: dict[str, Any]
    mode: str = "run"
    control: Control | None = None


CONTROLS = [
    Configuration("true patch", "--controls", {}, control="true_patch"),
    Configuration("do nothing", "--controls", {}, control="nothing"),
]


@dataclass(frozen=True, eq=False)
class PlannedTry:
    """This is one try at one task under one configuration."""

    task: Task
    configuration: Configuration
    number: int

    @property
    def control(self) -> Control | None:
        return self.configuration.control

    @cached_property
    def name(self) -> str:
        number = f" (try {self.number})" if self.number > 1 else ""
        return job_name(f"{one_line(self.configuration.name, 80)} on {one_line(self.task.name, 100)}{number}")

    @cached_property
    def fields(self) -> dict[str, Any]:
        """An agent could fetch the true change over a network, or with a tool that runs on the host."""
        fields = overlay(self.task.fields, self.configuration.fields)
        default = {"tools": _CONTAINER_TOOLS} | fields.get("agent_types", {}).get("default", {})
        return overlay(fields, {"network": "none", "agent_types": {"default": default}})

    @cached_property
    def key(self) -> str:
        """This changes with all that the agent is given, and not with the hidden tests or a renewed secret."""
        which = self.task.name, self.configuration.name, self.control, self.number
        given = self.task.starting_point, without_secrets(self.fields), self.configuration.mode
        return f"try-{digest(which, given)[:16]}"

    @property
    def source(self) -> tuple[str, int | None]:
        """Tries that are equal in this can share an upload."""
        return self.task.name, self.fields.get("history")

    def submission(self) -> dict[str, Any]:
        return {"job": self.fields, "mode": self.configuration.mode, "name": self.name}


def plan_tries(tasks: Sequence[Task], configurations: Sequence[Configuration], tries: int) -> list[PlannedTry]:
    """The configurations take turns, so that a cap cuts them all off at about the same task."""
    return [
        PlannedTry(task, each, number)
        for number in range(1, tries + 1)
        for task in tasks
        for each in configurations
        if number == 1 or not each.control
    ]


def is_cut_off(job: JobResult) -> bool:
    """Say whether a job that has ended was stopped by something other than its agent or its own budget."""
    return job.reason_code in _OUTAGES or job.spent_cap in ("batch_dollars", "quota")


def record_of(planned: PlannedTry, outcome: Outcome, reason: str | None, job: JobResult | None) -> Try:
    record = Try(task=planned.task.name, number=planned.number, outcome=outcome, reason=reason)
    if job:
        record.job, record.status, record.evidence = job.id, job.status, job.evidence
        record.summary, record.dollars = job.summary, job.cost.dollars
    return record


def graded(client: Client, grader: Grader, planned: PlannedTry, job: JobResult | None) -> Try:
    """Grade what the job delivered, however it ended. A control has no job. Raises Unavailable."""
    task = planned.task
    if planned.control == "true_patch" and task.solution is None:
        return record_of(planned, "not_graded", "the task has no true patch", None)
    try:
        changes = changes_of_job(client, job.id) if job else task.solution if planned.control == "true_patch" else []
        run = grader.grade(task, changes or [], f"grade of {planned.name}")
        minutes = minutes_at_work(client.overview(job.id).spans) if job else 0
    except BadInput as error:
        return record_of(planned, "not_graded", str(error), job)
    if not run.has_run:
        return record_of(planned, "not_graded", run.output[-_REASON_CHARS:], job)
    reason = "\n".join(filter(None, [one_line(job.reason or "", 500) if job else "", run.output[-_REASON_CHARS:]]))
    record = record_of(planned, "solved" if run.passed else "failed", None if run.passed else reason, job)
    return record.model_copy(update={"minutes": minutes})


def minutes_at_work(spans: Sequence[Span]) -> float:
    """Count the time in which any agent or check was at work. Spans are in the order in which they began."""
    seconds, reached = 0.0, 0.0
    for span in spans:
        if span.end and (span.role or span.stage in _WORK_STAGES):
            start, end = (datetime.fromisoformat(each).timestamp() for each in (span.start, span.end))
            seconds += max(0, end - max(start, reached))
            reached = max(reached, end)
    return seconds / 60
