"""The states of jobs and tenants, and the moves between them."""

from enum import StrEnum


class JobStatus(StrEnum):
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
    PENDING = "pending"
    RUNNING = "running"
    COMPLETE = "complete"
    ESCALATED = "escalated"
    CANCELLED = "cancelled"


class ReasonCode(StrEnum):
    ESCALATED = "escalated"
    BUDGET = "budget"
    PLAN = "plan"
    SETUP = "setup"
    SCRIPT = "script"
    MODEL = "model"
    ENGINE = "engine"
    CANCELLED = "cancelled"


# A move back to PENDING is a resume.
TENANT_MOVES: dict[TenantStatus, frozenset[TenantStatus]] = {
    TenantStatus.PENDING: frozenset({TenantStatus.RUNNING, TenantStatus.CANCELLED}),
    TenantStatus.RUNNING: frozenset({TenantStatus.COMPLETE, TenantStatus.ESCALATED, TenantStatus.CANCELLED}),
    TenantStatus.COMPLETE: frozenset(),
    TenantStatus.ESCALATED: frozenset({TenantStatus.PENDING}),
    TenantStatus.CANCELLED: frozenset({TenantStatus.PENDING}),
}
