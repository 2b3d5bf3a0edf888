"""How a job stands, or how it ended."""

from typing import Literal

from pydantic import BaseModel, JsonValue

from landlordd.spec.network import Policy
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus


class Cost(BaseModel):
    dollars: float = 0
    unconfirmed_dollars: float = 0
    """The most that calls whose usage was never learned can have cost."""
    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class TenantResult(BaseModel):
    status: TenantStatus
    attempts: int = 0
    output: JsonValue = None
    last_error: str | None = None
    depends_on: list[str] = []
    checkpoints: list[str] = []
    """All that it owes; those passed are keys of its artifact."""
    phase: str | None = None
    """The part of its workflow that it belongs to."""
    dollars: float = 0


class FileChange(BaseModel):
    path: str
    """For showing: bytes that are not UTF-8 are replaced."""
    kind: Literal["added", "changed", "deleted"]
    insertions: int = 0
    deletions: int = 0
    binary: bool = False


class Changes(BaseModel):
    """The delivered files against the starting ones."""

    files: int = 0
    insertions: int = 0
    deletions: int = 0
    listed: list[FileChange] = []
    """The first 200."""
    tests_touched: list[str] = []
    """Tests and test configuration among them."""


class Check(BaseModel):
    """One `verify` command, run in a fresh container on exactly the delivered files."""

    command: str
    passed: bool
    output: str = ""
    seconds: float = 0


class JobSummary(BaseModel):
    """A row of `ls`."""

    id: str
    status: JobStatus
    reason_code: ReasonCode | None = None
    reason: str | None = None
    goal: str = ""
    """One line."""
    owner: int = 0
    created: str = ""
    ended: str | None = None
    cost: Cost = Cost()


class JobResult(JobSummary):
    tenants: dict[str, TenantResult] = {}
    artifacts: dict[str, dict[str, JsonValue]] = {}
    value: JsonValue = None
    """What a workflow returned."""
    network: Policy = "none"
    max_dollars: float | None = None
    changes: Changes | None = None
    checks: list[Check] = []
    warnings: list[str] = []
    left_out: list[str] = []
    """Complete tenants whose files could not be merged into the result."""
    last_seq: int = 0
    """The newest event that this result reflects."""


class Spend(Cost):
    """A row of `usage`."""

    key: str
    """The user, job or model."""
