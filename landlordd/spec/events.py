"""Defines what a job tells those who follow it: events, and the lines of each tenant's transcript."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

_HEADING = ("seq", "time", "job", "type")


WHOLE_WORK = "its work"
"""This is the `checkpoint` of a rejection where the tenant had none to claim."""


class EventType(StrEnum):
    """These are the types of event. `spec.event_types` gives the fields of each."""

    JOB_SUBMITTED = "job_submitted"
    JOB_RESUMED = "job_resumed"
    PROGRESS = "progress"
    WARNING = "warning"
    PLAN_READY = "plan_ready"
    APPROVAL_NEEDED = "approval_needed"
    PLAN_APPROVED = "plan_approved"
    TENANT_STARTED = "tenant_started"
    TOOL_CALLED = "tool_called"
    CHECK_FINISHED = "check_finished"
    BASELINE_FINISHED = "baseline_finished"
    CHECKPOINT_PASSED = "checkpoint_passed"
    CHECKPOINT_FAILED = "checkpoint_failed"
    TENANT_EVICTED = "tenant_evicted"
    TENANT_ESCALATED = "tenant_escalated"
    TENANT_CANCELLED = "tenant_cancelled"
    TENANT_COMPLETE = "tenant_complete"
    TENANT_TOLD = "tenant_told"
    WAITING = "waiting"
    EGRESS_ALLOWED = "egress_allowed"
    EGRESS_DENIED = "egress_denied"
    HOST_ALLOWED = "host_allowed"
    PHASE_STARTED = "phase_started"
    LOG = "log"
    JOB_COMPLETE = "job_complete"


class Event(BaseModel):
    """An event is one thing that happened in a job. It may have further fields, which depend on its type."""

    model_config = ConfigDict(extra="allow", frozen=True)

    seq: int
    time: str
    """The time is UTC, in ISO 8601."""
    job: str
    type: str
    role: str | None = None
    checkpoint: str | None = None
    reason: str | None = None
    host: str | None = None
    text: str | None = None

    def __str__(self) -> str:
        """Return one line with only the fields that the event has, for `on_event=print`."""
        fields = (f"{name}={value!r}" for name, value in self if value is not None and name not in _HEADING)
        return " ".join([self.time, self.type, *fields])


class ImageRef(BaseModel):
    """This names an image that a tool returned, and gives its size in pixels after scaling."""

    id: str
    width: int
    height: int


class ImageData(BaseModel):
    """This is the content of an image."""

    media_type: str
    data: str
    """The image is in base64."""


class TranscriptLine(BaseModel):
    """A transcript line is one thing that was said to or by a tenant, or a piece of the log of setup or a check."""

    seq: int
    """This grows within a job, with gaps. Lines that come from one reply share it."""
    time: str
    role: str
    attempt: int
    """This is 0 in a log, whose role is `setup`, `baseline` or `checks`."""
    kind: Literal["prompt", "thinking", "text", "call", "result", "note"]
    text: str = ""
    tool: str | None = None
    input: JsonValue = None
    is_error: bool = False
    images: list[ImageRef] = []
