"""The states of jobs and tenants, and the moves between them."""

from enum import StrEnum


class JobStatus(StrEnum):
    """A job's status says what it is doing, or how it ended."""

    PLANNING = "planning"
    WAITING = "waiting"
    RUNNING = "running"
    COMPLETE = "complete"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def has_ended(self) -> bool:
        return self not in (JobStatus.PLANNING, JobStatus.WAITING, JobStatus.RUNNING)


class TenantStatus(StrEnum):
    """A tenant's status says whether it has started, and how it ended."""

    PENDING = "pending"
    RUNNING = "running"
    COMPLETE = "complete"
    ESCALATED = "escalated"
    CANCELLED = "cancelled"


class ReasonCode(StrEnum):
    """A reason code says why a job did not end `complete`."""

    ESCALATED = "escalated"
    BUDGET = "budget"
    PLAN = "plan"
    SETUP = "setup"
    SCRIPT = "script"
    MODEL = "model"
    ENGINE = "engine"
    CANCELLED = "cancelled"


_STOPPED = frozenset({JobStatus.PARTIAL, JobStatus.FAILED, JobStatus.CANCELLED})

# A resume moves a job back to RUNNING, from where one that has no plan yet goes on to PLANNING.
JOB_MOVES: dict[JobStatus, frozenset[JobStatus]] = {
    JobStatus.PLANNING: _STOPPED | {JobStatus.WAITING, JobStatus.RUNNING, JobStatus.COMPLETE},
    JobStatus.WAITING: _STOPPED | {JobStatus.RUNNING},
    JobStatus.RUNNING: _STOPPED | {JobStatus.PLANNING, JobStatus.WAITING, JobStatus.COMPLETE},
    JobStatus.COMPLETE: frozenset(),
    **dict.fromkeys(_STOPPED, frozenset({JobStatus.RUNNING})),
}

# A move back to PENDING is a resume.
TENANT_MOVES: dict[TenantStatus, frozenset[TenantStatus]] = {
    TenantStatus.PENDING: frozenset({TenantStatus.RUNNING, TenantStatus.CANCELLED}),
    TenantStatus.RUNNING: frozenset({TenantStatus.COMPLETE, TenantStatus.ESCALATED, TenantStatus.CANCELLED}),
    TenantStatus.COMPLETE: frozenset(),
    TenantStatus.ESCALATED: frozenset({TenantStatus.PENDING}),
    TenantStatus.CANCELLED: frozenset({TenantStatus.PENDING}),
}
