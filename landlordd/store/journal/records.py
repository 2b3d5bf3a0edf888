"""The records that the journal stores. A field that is added later needs a default."""

import json
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, JsonValue

from landlordd.spec.branch import Contribution
from landlordd.spec.contract import OWN_AGENT
from landlordd.spec.result import Cap, Cause, Changes, Check, Evidence
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import scrub

RejectionKind = Literal["claim", "check", "unproven", "review"]


def to_json(value: object) -> str:
    return str(scrub(json.dumps(value, ensure_ascii=False, separators=(",", ":"))))


class TenantRecord(BaseModel):
    """A tenant record holds all that is known of one tenant, apart from its conversations."""

    number: int
    key: str
    """Names the same work in every run of the job."""
    role: str
    listed: bool = True
    """False for the planner and judges, which appear in neither the result nor the events."""
    kept: bool = False
    """This says whether its files belong in the job's result once it is complete."""
    depends_on: list[str] = []
    checkpoints: list[str] = []
    phase: str | None = None
    task: str = ""
    """This is a digest of its instructions, if it is a `wf.tenant`. Those with the same one are rivals."""
    passed_over: bool = False
    """This says whether the job no longer needs it: its workflow chose a rival's work, or its contract was dropped."""
    status: TenantStatus = TenantStatus.PENDING

    start: str | None = None
    snapshot: str | None = None
    """The latest; once it is complete, the one that was checked."""
    filled: bool = False
    """This says whether its work dir was filled to the end."""
    touched: bool = False
    """This says whether it has ever used a tool that can change files."""
    trim: bool = False
    """This says whether its work dir is over the disk limit."""
    files_lost: bool = False
    """This says whether its work dir was deleted from under it, and it has not been told yet."""

    attempt: int = 0
    attempt_open: bool = False
    agent: str = OWN_AGENT
    """This is the agent of its latest attempt. No other can go on with that attempt's conversation."""
    retries_used: int = 0
    refused_attempts: list[int] = []
    """The attempts that ended because the model refused."""
    stored_bytes: int = 0
    """This is what this attempt's snapshots added to the store."""
    rejections: dict[str, int] = {}
    """This counts the rejections of this attempt, by tool."""
    last_rejection: str | None = None
    rejected_for: RejectionKind | None = None
    failed_check: Check | None = None
    """This is the check that its last claim was rejected for."""
    last_claims: dict[str, JsonValue] = {}
    """This is the data of its rejected claims, by name, with which they can be made again."""
    recheck: bool = False
    """This says whether its terms have been corrected, so that its claims are to be tried before the model is asked."""
    has_new_checks: bool = False
    """This says whether its checks themselves have been corrected, and it has still to be told what they are now."""
    candidate: str | None = None
    """This is a lone author's snapshot that met its contract but not the job's terms. A partial result delivers it."""
    gave_up: str | None = None
    """Its reason, from when it gives up until it is resumed."""
    last_words: str | None = None
    """This is what it said, if its last attempt ended because it kept ending its turn."""
    findings: str | None = None
    """This is what its last attempt said and did, for the next one."""
    last_eviction: str | None = None
    last_error: str | None = None

    passed: dict[str, JsonValue] = {}
    passed_on: dict[str, str] = {}
    """This holds the snapshot that passed each checkpoint."""
    output: JsonValue = None
    summary: str | None = None
    checks: list[str] = []
    """The commands that passed on its last snapshot, once it is complete."""
    notices: list[str] = []
    """These are the notes that the engine has still to give it."""
    baseline_told: str | None = None
    """This is the command of the baseline that its conversation knows of."""
    folders_entered: list[str] = []
    """The folders with instructions of their own in which it has worked."""
    folders_told: int = 0
    """Of how many of those it has been given the instructions."""
    told: list[str] = []
    """These are the messages that its user has sent it."""
    heard: int = 0
    """This is how many of those messages it has been given."""

    @property
    def work_dir(self) -> str:
        return f"t{self.number}"


class Ending(BaseModel):
    """An ending holds what a run of a job delivered."""

    snapshot: str | None = None
    value: JsonValue = None
    is_value_in_summary: bool = False
    changes: Changes | None = None
    checks: list[Check] = []
    left_out: list[str] = []
    spent_cap: Cap | None = None
    summary: str | None = None
    evidence: Evidence | None = None
    cause: Cause | None = None


class StoredWork(BaseModel):
    """Stored work is one commit of a job's branch: what it is, and the snapshot of the files after it."""

    about: Contribution
    snapshot: str


class WorkToLand(StoredWork):
    """This is another job's work, with the snapshot of the files that it was done on."""

    base: str


class TrustedSetup(NamedTuple):
    """This names the setup that a user asked for on files that a model wrote, so that follow-ups can reuse it."""

    recipe: str
    """This is a digest of the image, the command, its variables and its network."""
    key: str
    inputs: str
    """This is a digest of the manifests and lock files that it was made from."""


class Settlement(NamedTuple):
    """A settlement is an integrator's snapshot, which resolves the conflicts between the input snapshots."""

    commit: str
    inputs: list[str]


class CallResult(BaseModel):
    """A call result says how one call of a workflow ended, or a whole workflow."""

    value: JsonValue = None
    summary: str | None = None
    """This is a whole workflow's value, in its own words."""
    error: str | None = None
    escalated: bool = False
    """This says whether the error is an escalation."""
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
    """This is why this file of the operator's cannot run."""
    args: Any = True
    """This is the JSON Schema of its args."""


class ReusableWork(BaseModel):
    """Reusable work is the part of a complete tenant's record that `--resume-from` takes over."""

    key: str
    start: str
    snapshot: str | None
    passed: dict[str, JsonValue]
    output: JsonValue
    summary: str | None = None
    checks: list[str] = []
    position: int = 0
    """Its place among the results of the earlier job."""
