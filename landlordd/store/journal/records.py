"""The records that the journal stores. A field that is added later needs a default."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel, JsonValue

from landlordd.spec.result import Cap, Changes, Check
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import scrub


def to_json(value: object) -> str:
    return json.dumps(scrub(value), ensure_ascii=False, separators=(",", ":"))


class TenantRecord(BaseModel):
    """A tenant record holds all that is known of one tenant, apart from its conversations."""

    number: int
    key: str
    """Names the same work in every run of the job."""
    role: str
    listed: bool = True
    """False for the planner and judges, which appear in neither the result nor the events."""
    kept: bool = False
    """Whether its files belong in the job's result once it is complete."""
    depends_on: list[str] = []
    checkpoints: list[str] = []
    phase: str | None = None
    task: str = ""
    """A digest of its instructions, if it is a `wf.tenant`. Those with the same one are rivals."""
    passed_over: bool = False
    """Whether its workflow, told that it had escalated, chose a rival's work. Then the job does not need it."""
    status: TenantStatus = TenantStatus.PENDING

    start: str | None = None
    snapshot: str | None = None
    """The latest; once it is complete, the one that was checked."""
    filled: bool = False
    """Whether its work dir was filled to the end."""
    touched: bool = False
    """Whether it has ever used a tool that can change files."""
    trim: bool = False
    """Whether its work dir is over the disk limit."""
    files_lost: bool = False
    """Whether its work dir was deleted from under it, and it has not been told yet."""

    attempt: int = 0
    attempt_open: bool = False
    retries_used: int = 0
    stored_bytes: int = 0
    """What this attempt's snapshots added to the store."""
    rejections: dict[str, int] = {}
    """In this attempt, by tool."""
    last_rejection: str | None = None
    last_eviction: str | None = None
    last_error: str | None = None

    passed: dict[str, JsonValue] = {}
    output: JsonValue = None
    told: list[str] = []
    """What its user has said to it."""
    heard: int = 0
    """How many of those it has been given."""

    @property
    def work_dir(self) -> str:
        return f"t{self.number}"


class Ending(BaseModel):
    """An ending holds what a run of a job delivered."""

    snapshot: str | None = None
    value: JsonValue = None
    changes: Changes | None = None
    checks: list[Check] = []
    left_out: list[str] = []
    spent_cap: Cap | None = None


class Settlement(NamedTuple):
    """A settlement is an integrator's snapshot, which resolves the conflicts between the input snapshots."""

    commit: str
    inputs: list[str]


class CallResult(BaseModel):
    """A call result says how one call of a workflow ended, or a whole workflow."""

    value: JsonValue = None
    error: str | None = None
    escalated: bool = False
    """Whether the error is an escalation."""
    blamed: list[str] = []
    """The keys of the tenants that escalated in it. It is replayed only while all of them stay escalated."""

    position: int = 0
    """Its place among all the results of the job."""
    files: str = ""
    """The workflow's files when it was stored."""
    spent: float = 0


class PendingMerge(NamedTuple):
    """A pending merge is one of a workflow's merges that waits for an integrator."""

    call: str
    commits: list[str]


class LogUse(NamedTuple):
    """This counts how much a job's workflows have logged, in events and in bytes."""

    events: int
    size: int


@dataclass(frozen=True)
class WorkflowScript:
    """A workflow script runs in a container, whoever wrote it."""

    name: str
    text: str
    filename: str
    description: str = ""
    fault: str | None = None
    """Why this file of the operator's cannot run."""
    args: Any = True
    """The JSON Schema of its args."""


class ReusableWork(BaseModel):
    """Reusable work is the part of a complete tenant's record that `--resume-from` takes over."""

    key: str
    start: str
    snapshot: str | None
    passed: dict[str, JsonValue]
    output: JsonValue
    position: int = 0
    """Its place among the results of the earlier job."""
