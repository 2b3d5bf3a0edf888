"""The fields of each type of event, as the engine writes them and the command line reads them.

A field with a default is left out of the stored event while it is None. A field that is added later needs a default,
since stored events lack it.
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, Literal, TypedDict, dataclass_transform

from landlordd.spec.events import EventType
from landlordd.spec.network import Policy
from landlordd.spec.result import Cause, Evidence
from landlordd.spec.states import JobStatus, ReasonCode

Stage = Literal["image", "setup", "plan", "merge", "check", "review"]


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True)
class TypedEvent:
    """This is the base of the event classes. Each subclass is a frozen dataclass for one type of event."""

    type: ClassVar[EventType]

    def __init_subclass__(cls, event_type: EventType) -> None:
        cls.type = event_type
        _CLASSES[event_type] = dataclass(frozen=True, kw_only=True)(cls)

    def stored_fields(self) -> dict[str, Any]:
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value is not None or field.default is MISSING}


_CLASSES: dict[str, type[TypedEvent]] = {}


def typed(event: Mapping[str, Any]) -> TypedEvent | None:
    """Read a stored event's fields. Returns None for a type that only a later release knows."""
    if (kind := _CLASSES.get(event["type"])) is None:
        return None
    given: dict[str, Any] = {field.name: event.get(field.name) for field in fields(kind)}
    return kind(**given)


class ContractOutline(TypedDict):
    """An outline is what the `plan_ready` event says of one contract."""

    role: str
    objective: str
    depends_on: list[str]
    checkpoints: list[str]


class JobSubmitted(TypedEvent, event_type=EventType.JOB_SUBMITTED):
    """The job has been stored."""

    goal: str
    network: Policy
    max_dollars: float | None


class JobResumed(TypedEvent, event_type=EventType.JOB_RESUMED):
    """The job goes on, after a restart of the daemon or at its user's request."""

    reason: str


class Progress(TypedEvent, event_type=EventType.PROGRESS):
    """The job has taken a step that belongs to no tenant."""

    stage: Stage
    text: str


class JobWarning(TypedEvent, event_type=EventType.WARNING):
    """Something happened that the user should know of. The result lists these too."""

    role: str | None = None
    text: str


class PlanReady(TypedEvent, event_type=EventType.PLAN_READY):
    """The job's contracts are known."""

    contracts: list[ContractOutline]


class ApprovalNeeded(TypedEvent, event_type=EventType.APPROVAL_NEEDED):
    """The job waits for its user to approve the plan."""


class PlanApproved(TypedEvent, event_type=EventType.PLAN_APPROVED):
    """The user has approved the plan."""


class TenantStarted(TypedEvent, event_type=EventType.TENANT_STARTED):
    """A tenant has begun an attempt, or has gone on with one after a resume."""

    role: str
    attempt: int
    phase: str | None = None


class ToolCalled(TypedEvent, event_type=EventType.TOOL_CALLED):
    """A tenant's tool call is about to run."""

    role: str
    tool: str
    text: str


class CheckFinished(TypedEvent, event_type=EventType.CHECK_FINISHED):
    """A `verify` command has run in a fresh container."""

    command: str
    passed: bool
    output: str
    seconds: float
    role: str | None = None


class BaselineFinished(TypedEvent, event_type=EventType.BASELINE_FINISHED):
    """The job's `verify` has run on the starting files, in this job or in an earlier one with the same inputs."""

    command: str
    passed: bool
    output: str
    seconds: float
    cached: bool


class CheckpointPassed(TypedEvent, event_type=EventType.CHECKPOINT_PASSED):
    """A tenant's claim of a checkpoint was accepted."""

    role: str
    checkpoint: str


class CheckpointFailed(TypedEvent, event_type=EventType.CHECKPOINT_FAILED):
    """A tenant's claim was rejected."""

    role: str
    checkpoint: str
    reason: str


class TenantEvicted(TypedEvent, event_type=EventType.TENANT_EVICTED):
    """An attempt has failed."""

    role: str
    attempt: int
    reason: str


class TenantEscalated(TypedEvent, event_type=EventType.TENANT_ESCALATED):
    """A tenant has failed with no retry left, or has given up."""

    role: str
    reason: str
    gave_up: bool | None = None


class TenantCancelled(TypedEvent, event_type=EventType.TENANT_CANCELLED):
    """A tenant was stopped, or will not start."""

    role: str
    reason: str
    planned: bool | None = None
    """This is true if it was the first agent, which has split the work instead. It is then no tenant of the job."""


class TenantComplete(TypedEvent, event_type=EventType.TENANT_COMPLETE):
    """A tenant's last claim was accepted, or its work was reused from an earlier job."""

    role: str
    reused: bool | None = None


class TenantTold(TypedEvent, event_type=EventType.TENANT_TOLD):
    """The user has sent a tenant a message."""

    role: str
    text: str


class Waiting(TypedEvent, event_type=EventType.WAITING):
    """The job waits for the model API or the container engine."""

    reason: str
    seconds: float
    role: str | None = None


class EgressAllowed(TypedEvent, event_type=EventType.EGRESS_ALLOWED):
    """The proxy let a connection through."""

    host: str
    port: int
    role: str | None = None


class EgressDenied(TypedEvent, event_type=EventType.EGRESS_DENIED):
    """The proxy refused a connection."""

    host: str
    port: int
    role: str | None = None
    reason: str
    allow: str | None
    """This is the rule that would open it, if one would."""


class HostAllowed(TypedEvent, event_type=EventType.HOST_ALLOWED):
    """The user has added a host to the job's network."""

    host: str


class PhaseStarted(TypedEvent, event_type=EventType.PHASE_STARTED):
    """A workflow has begun a phase."""

    title: str


class Log(TypedEvent, event_type=EventType.LOG):
    """A workflow has logged a line."""

    text: str


class JobComplete(TypedEvent, event_type=EventType.JOB_COMPLETE):
    """The job has ended, in whatever status."""

    status: JobStatus
    reason_code: ReasonCode | None
    reason: str | None
    evidence: Evidence | None = None
    cause: Cause | None = None
