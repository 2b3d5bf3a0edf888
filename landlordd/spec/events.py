"""What a job tells those who follow it: events, and the lines of each tenant's transcript."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

_HEADING = ("seq", "time", "job", "type")


WHOLE_WORK = "its work"
"""The `checkpoint` of a rejection where the tenant had none to claim."""


class EventType(StrEnum):
    """Each comment names the fields that the event adds."""

    JOB_SUBMITTED = "job_submitted"  # goal, network, max_dollars
    JOB_RESUMED = "job_resumed"  # reason
    PROGRESS = "progress"  # stage (image, setup, plan, merge, check), text
    WARNING = "warning"  # text, maybe role
    PLAN_READY = "plan_ready"  # contracts: role, objective, depends_on and checkpoints of each
    APPROVAL_NEEDED = "approval_needed"
    PLAN_APPROVED = "plan_approved"
    TENANT_STARTED = "tenant_started"  # role, attempt, maybe phase
    TOOL_CALLED = "tool_called"  # role, tool, text
    CHECK_FINISHED = "check_finished"  # command, passed, seconds, output, maybe role
    CHECKPOINT_PASSED = "checkpoint_passed"  # role, checkpoint
    CHECKPOINT_FAILED = "checkpoint_failed"  # role, checkpoint, reason
    TENANT_EVICTED = "tenant_evicted"  # role, attempt, reason
    TENANT_ESCALATED = "tenant_escalated"  # role, reason
    TENANT_CANCELLED = "tenant_cancelled"  # role, reason
    TENANT_COMPLETE = "tenant_complete"  # role, maybe reused
    TENANT_TOLD = "tenant_told"  # role, text
    WAITING = "waiting"  # reason, seconds: the model API or the container engine is in trouble
    EGRESS_ALLOWED = "egress_allowed"  # host, port, maybe role
    EGRESS_DENIED = "egress_denied"  # host, port, reason, maybe role, and `allow`: the rule that would open it
    HOST_ALLOWED = "host_allowed"  # host
    PHASE_STARTED = "phase_started"  # title
    LOG = "log"  # text
    JOB_COMPLETE = "job_complete"  # status, reason_code, reason


class Event(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)

    seq: int
    time: str
    """UTC, in ISO 8601."""
    job: str
    type: str
    role: str | None = None
    checkpoint: str | None = None
    reason: str | None = None
    host: str | None = None
    text: str | None = None

    def __str__(self) -> str:
        """One line with only the fields that it has, for `on_event=print`."""
        fields = (f"{name}={value!r}" for name, value in self if value is not None and name not in _HEADING)
        return " ".join([self.time, self.type, *fields])


class TranscriptLine(BaseModel):
    """One thing that was said to or by a tenant."""

    seq: int
    """Grows within a job, with gaps. Lines that come from one reply share it."""
    time: str
    role: str
    attempt: int
    kind: Literal["prompt", "thinking", "text", "call", "result", "note"]
    text: str = ""
    tool: str | None = None
    input: JsonValue = None
    is_error: bool = False
