"""What a user can change of a job that has been submitted: its plan, its caps, and what a tenant is told."""

from landlordd.engine.job.run import Run, record_submission, submission_of
from landlordd.engine.plan.scheduler import announce_plan
from landlordd.engine.services import Services
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.validate import check_contracts, resolve
from landlordd.spec.base import Invalid
from landlordd.spec.errors import BadInput, WrongState
from landlordd.spec.events import EventType
from landlordd.spec.job import Job, Resumption
from landlordd.spec.states import JobStatus, TenantStatus
from landlordd.store.journal.journal import Journal

MAX_TOLD_CHARS = 20_000
_ALREADY_USED = ("image", "setup", "setup_env", "setup_network")


def reopen(services: Services, journal: Journal, resumption: Resumption) -> None:
    """Make a job that has ended ready to run again. Raises BadInput."""
    if journal.status is JobStatus.COMPLETE:
        raise WrongState(f"job {journal.job} is complete (follow it up with: landlordctl submit --from {journal.job})")
    if not journal.status.has_ended:
        raise WrongState(f"job {journal.job} is still {journal.status} (see: landlordctl wait {journal.job})")
    submission = submission_of(journal)
    job = resolve(Job(budget=resumption.budget), services.settings, submission.job.given())
    roster = Roster(journal)
    if resumption.role and roster.find(resumption.role).status is TenantStatus.COMPLETE:
        raise WrongState(f'the tenant "{resumption.role}" is complete, so there is nothing of it to resume')
    if resumption.role and roster.find(resumption.role).passed_over:
        raise WrongState(f'the workflow chose other work over that of "{resumption.role}", so it is not needed')
    with journal.transaction():
        record_submission(journal, submission.model_copy(update={"job": job}))
        journal.set_status(JobStatus.RUNNING)
        journal.emit(EventType.JOB_RESUMED, reason="its user resumed it")
        roster.revive(resumption.role, _short(resumption.hint) if resumption.hint else None)


async def approve(run: Run, edited: Job | None) -> None:
    """Raises BadInput."""
    job = run.job
    if edited:
        job = resolve(edited, run.services.settings, run.job.given())
        if not job.contracts:
            raise Invalid([(("contracts",), "a plan needs at least one")])
        if fixed := [name for name in _ALREADY_USED if getattr(job, name) != getattr(run.job, name)]:
            raise Invalid([((name,), "has taken effect already: submit a new job to change it") for name in fixed])
        await check_contracts(run.services, job)
    if run.journal.status is not JobStatus.WAITING:
        raise WrongState(
            f"job {run.id} is {run.journal.status}, and not waiting for approval (see: landlordctl wait {run.id})"
        )
    with run.journal.transaction():
        if edited:
            run.amend(job)
            announce_plan(run)
        run.journal.remember("approved", True)
        run.journal.set_status(JobStatus.RUNNING)
        run.journal.emit(EventType.PLAN_APPROVED)


def tell(run: Run, role: str, text: str) -> None:
    record = run.roster.find(role)
    if record.status not in (TenantStatus.PENDING, TenantStatus.RUNNING):
        raise WrongState(
            f'the tenant "{role}" is {record.status}, so it can be told nothing more (see: landlordctl status {run.id})'
        )
    run.roster.tell(record, _short(text))


def _short(text: str) -> str:
    if not text.strip() or len(text) > MAX_TOLD_CHARS:
        raise BadInput(f"a message to a tenant takes from 1 to {MAX_TOLD_CHARS:,} characters")
    return text
