"""Defines the result of a job: how it stands, or how it ended."""

from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from landlordd.spec.network import Policy
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus

Cap = Literal["max_dollars", "max_steps", "max_tokens", "max_minutes", "quota", "batch_dollars"]
Evidence = Literal["proven", "checked", "unchecked", "unchanged"]
Cause = Literal["gave_up", "unproven"]
Need = Literal["approval", "answer", "budget"]


class Cost(BaseModel):
    """A cost is what some model calls used, in dollars and in tokens."""

    dollars: float = 0
    unconfirmed_dollars: float = 0
    """This is an upper bound on the cost of calls whose usage was never learned."""
    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class TenantResult(BaseModel):
    """This says how one tenant stands, or how it ended."""

    status: TenantStatus
    attempts: int = 0
    output: JsonValue = None
    summary: str | None = None
    """This is its own account of what it did or found."""
    gave_up: bool = False
    last_error: str | None = None
    depends_on: list[str] = []
    checkpoints: list[str] = []
    """These are all the checkpoints that it owes. Those that it has passed are keys of its artifact."""
    phase: str | None = None
    """This is the part of its workflow that it belongs to."""
    dollars: float = 0
    agent: str | None = None
    """This is the outside agent of its latest attempt, or null for Landlord's own."""


class FileChange(BaseModel):
    """This describes the change to one file."""

    path: str
    """The path is for display: bytes that are not UTF-8 are replaced."""
    kind: Literal["added", "changed", "deleted"]
    insertions: int = 0
    deletions: int = 0
    binary: bool = False


class Changes(BaseModel):
    """These are the differences between the starting files and the delivered ones."""

    files: int = 0
    insertions: int = 0
    deletions: int = 0
    listed: list[FileChange] = []
    """These are the first 200 changed files."""
    tests_touched: list[str] = []
    """These changed files are tests or their configuration."""


class Check(BaseModel):
    """A check is one `verify` command, run in a fresh container on exactly the delivered files."""

    command: str
    passed: bool
    output: str = ""
    seconds: float = 0
    before: Literal["passed", "failed"] | None = None
    """This is its outcome on the starting files plus the job's changes to tests, or null if it was not run there."""


class JobSource(BaseModel):
    """This says where a job's starting files came from. A follow-up has that of the job before it."""

    repository: str | None = None
    """This is the name of the repository's folder, or of the plain folder."""
    commit: str | None = None


class PullRequest(BaseModel):
    """This is the pull request that holds a job's changes, as its client has recorded it."""

    number: int = Field(ge=1, lt=2**53)
    url: str = Field(pattern=r"^https?://[!-~]+$", max_length=2000)
    branch: str = Field(min_length=1, max_length=1000)


class JobSummary(BaseModel):
    """A summary is the part of a job's result that `ls` shows."""

    id: str
    status: JobStatus
    reason_code: ReasonCode | None = None
    reason: str | None = None
    goal: str = ""
    """This is the goal's first line."""
    name: str | None = None
    labels: list[str] = []
    batch: str | None = None
    """This is the id of the batch that it was submitted in."""
    source: JobSource | None = None
    pull_request: PullRequest | None = None
    owner: int = 0
    created: str = ""
    ended: str | None = None
    cost: Cost = Cost()
    evidence: Evidence | None = None
    """This says what was shown about a complete job."""
    cause: Cause | None = None
    """This says more than `reason_code`. With `gave_up`, `reason` holds the agent's words."""
    queued: bool = False
    """This is true while a running job only waits for a slot."""
    needs: Need | None = None
    """This says what the job needs from its user, if it waits for approval, gave up or ran out of budget."""


def need_of(status: str, reason_code: str | None, cause: Cause | None) -> Need | None:
    if status == JobStatus.WAITING:
        return "approval"
    if cause == "gave_up":
        return "answer"
    return "budget" if reason_code == ReasonCode.BUDGET else None


class JobResult(JobSummary):
    """A result says how a job stands, or how it ended."""

    summary: str | None = None
    """Once the job has ended, this is the agents' account of it. For a question, it is the answer."""
    baseline: Check | None = None
    """This is the run of the job's `verify` on the starting files."""
    tenants: dict[str, TenantResult] = {}
    artifacts: dict[str, dict[str, JsonValue]] = {}
    value: JsonValue = None
    """This says what a workflow returned."""
    is_value_in_summary: bool = False
    """This says whether the summary is the workflow's own account of its value, so that people need not read both."""
    network: Policy = "none"
    max_dollars: float | None = None
    spent_cap: Cap | None = None
    """This is the cap that ended it, if its `reason_code` is `budget`."""
    changes: Changes | None = None
    checks: list[Check] = []
    warnings: list[str] = []
    left_out: list[str] = []
    """These are complete tenants whose files could not be merged into the result."""
    last_seq: int = 0
    """This is the newest event that this result reflects."""


class Spend(Cost):
    """This is the cost of one user, job or model, as a row of `usage`."""

    key: str
    """This is the user, job or model."""
