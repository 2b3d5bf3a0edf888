"""What the journal keeps of a tenant and of a job's end. A field that is added later needs a default."""

from pydantic import BaseModel, JsonValue

from landlordd.spec.result import Changes, Check
from landlordd.spec.states import TenantStatus


class TenantRecord(BaseModel):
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
    """What a run of a job delivered."""

    snapshot: str | None = None
    value: JsonValue = None
    changes: Changes | None = None
    checks: list[Check] = []
    left_out: list[str] = []
