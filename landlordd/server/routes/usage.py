"""What users have spent and done. Both outlive the jobs."""

from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from landlordd.server.bodies import LAST_SEQ
from landlordd.server.context import TheCaller, TheEngine
from landlordd.server.threads import USER_DATABASE
from landlordd.spec import users
from landlordd.spec.api import AuditEntry, QuotaUse
from landlordd.spec.errors import NotFound
from landlordd.spec.result import Spend
from landlordd.spec.text import one_line

Since = Annotated[date | None, Query(description="The first day to count, in UTC.")]

router = APIRouter(tags=["accounts"])


@router.get("/usage")
async def usage(
    engine: TheEngine, caller: TheCaller, by: Literal["user", "job", "model"] = "job", since: Since = None
) -> list[Spend]:
    """The most expensive come first."""
    return engine.usage(caller.scope, by, since.isoformat() if since else None)


@router.get("/quota")
async def quota(engine: TheEngine, caller: TheCaller) -> QuotaUse:
    """The caller's own."""
    return (await engine.services.accounts.of(caller.uid)).use()


@router.get("/audit")
async def audit(
    engine: TheEngine,
    caller: TheCaller,
    job: Annotated[str | None, Query(max_length=200, description="It may have been removed.")] = None,
    user: Annotated[str | None, Query(max_length=200, description="Who acted: a name or a uid.")] = None,
    since: Since = None,
    before: Annotated[int, Query(ge=1, le=LAST_SEQ, description="A seq, to page back from.")] = LAST_SEQ,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> list[AuditEntry]:
    """Newest first. Admins see it all, and others what was done to their own jobs."""
    if job is not None:
        job = engine.audit_log.find_job(job, caller.uid, caller.scope)
    uid = None if user is None else await USER_DATABASE.run(lambda: users.uid_of(user))
    if user is not None and uid is None:
        raise NotFound(f'no user "{one_line(user, 80)}": give the uid of one who is gone')
    day = since.isoformat() if since else None
    entries = engine.audit_log.newest(caller.scope, job=job, uid=uid, since=day, before=before, limit=limit)
    return await USER_DATABASE.run(lambda: _with_names(entries))


def _with_names(entries: list[AuditEntry]) -> list[AuditEntry]:
    names = {uid: users.name_of(uid) for uid in {entry.uid for entry in entries} if uid is not None}
    return [entry if entry.uid is None else entry.model_copy(update={"user": names[entry.uid]}) for entry in entries]
