"""Removing jobs, and collecting garbage."""

from typing import Annotated

from fastapi import APIRouter, Query

from landlordd.server.context import JobId, TheCaller, TheEngine
from landlordd.spec.api import Garbage
from landlordd.spec.errors import Forbidden
from landlordd.spec.settings import MAX_DAYS

router = APIRouter(tags=["upkeep"])


@router.delete("/jobs/{job}")
async def remove(
    job: JobId,
    engine: TheEngine,
    caller: TheCaller,
    force: Annotated[bool, Query(description="Cancel it first if it has not ended.")] = False,
) -> Garbage:
    """Its files, events and transcripts go. What it spent stays in `usage`, and what was done to it in `audit`."""
    if force:
        await engine.cancel(job, caller.uid)
    return await engine.gc.remove(job, caller.uid)


@router.post("/gc")
async def collect_garbage(
    engine: TheEngine,
    caller: TheCaller,
    dry_run: Annotated[bool, Query(description="Only say what would go.")] = False,
    older_than: Annotated[
        float | None,
        Query(ge=0, le=MAX_DAYS, description="Days, in place of `retention_days`, for the caller's own jobs."),
    ] = None,
    all_users: Annotated[bool, Query(description="Apply `older_than` to everybody's jobs. For admins.")] = False,
) -> list[Garbage]:
    """Remove the jobs that are past their retention, and whatever no job needs."""
    if all_users and not caller.sees_all:
        raise Forbidden("only root and the admin group may remove the jobs of other users")
    owner = caller.scope if older_than is None or all_users else caller.uid
    days = engine.settings.retention_days if older_than is None else older_than
    return await engine.gc.collect(caller.uid, owner, days=days, shared=caller.is_staff, dry_run=dry_run)
