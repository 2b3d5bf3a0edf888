"""Defines a job arranged for reading, as the dashboard and reports show it. Times are UTC, in ISO 8601."""

from typing import Literal

from pydantic import BaseModel, JsonValue

from landlordd.spec.branch import Branch
from landlordd.spec.events import Event, TranscriptLine
from landlordd.spec.result import Check, FileChange, JobResult
from landlordd.spec.verdict import Verdict


class Span(BaseModel):
    """A span is a stretch of time: one attempt of a tenant, or a stage of the job such as its setup."""

    role: str | None = None
    stage: str | None = None
    attempt: int = 0
    start: str
    end: str | None = None
    outcome: Literal["running", "complete", "evicted", "escalated", "cancelled"] = "running"
    reason: str | None = None
    critical: bool = False
    """This says whether it is in the chain of waits that decided how long the job took."""


class Claim(BaseModel):
    """A claim is a tenant's try at passing a checkpoint."""

    role: str
    checkpoint: str
    time: str
    passed: bool


class Sketch(BaseModel):
    """A sketch outlines a tenant, or a contract that has no tenant yet."""

    role: str
    objective: str = ""
    depends_on: list[str] = []
    checkpoints: list[str] = []
    doing: str | None = None
    """This is its latest tool call, while it runs."""


class Destination(BaseModel):
    """A destination sums up the connections to one host and port that were decided the same way."""

    host: str
    port: int
    allowed: bool
    reason: str | None = None
    allow: str | None = None
    """This is the rule that would open it, if the job's network still lacks one."""
    connections: int
    roles: list[str]
    time: str
    """This is the time of the latest connection."""


class Overview(BaseModel):
    """An overview is a job's result with its graph, its timeline and its network decisions."""

    result: JobResult
    verdict: Verdict = Verdict()
    now: str
    notice: str | None = None
    """This says what the job as a whole is busy with or waits for."""
    tenants: list[Sketch]
    staff: list[str]
    """The planner, the judges and the reviewer have transcripts, but are not in the result."""
    logs: list[str] = []
    """These are the roles under which the transcript has output of `setup` or of checks."""
    spans: list[Span]
    claims: list[Claim]
    destinations: list[Destination]


class Spending(BaseModel):
    """This is a job's spending, over time and by model."""

    points: list[tuple[str, float]]
    """These are dollars spent so far, by the time at which a call began."""
    models: dict[str, float]


class CheckRun(Check):
    """A check run is one run of a `verify` command, with its time and its tenant."""

    time: str
    role: str | None = None


class FileDiff(FileChange):
    """This is the change to one file, with its hunks."""

    mode: str | None = None
    """This says what it has become, where its lines do not show that: a link, say, or an executable."""
    hunks: str = ""
    cut: bool = False
    """This says whether some or all of its hunks are left out for their size."""


class Review(BaseModel):
    """A review is a diff by file, cut to a size that can be read."""

    files: list[FileDiff]
    more: int = 0
    """This many changed files are not listed."""


class Report(BaseModel):
    """A report holds every view of a job at one moment, with the values of its `env` and `setup_env` hidden."""

    overview: Overview
    plan: dict[str, JsonValue]
    spend: Spending
    checks: list[CheckRun]
    activity: list[Event]
    review: Review | None
    transcripts: dict[str, list[TranscriptLine]]
    branch: Branch | None = None
    """This is null until the job has files."""
