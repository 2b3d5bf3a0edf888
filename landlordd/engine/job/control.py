"""What a user can change of a job that has been submitted: its plan, its caps, and what a tenant is told."""

from landlordd.engine.job.run import Run
from landlordd.engine.plan.planner import announce_plan
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.validate import Validator, resolve
from landlordd.spec.base import Invalid
from landlordd.spec.errors import BadInput, WrongState
from landlordd.spec.event_types import JobResumed, PlanApproved
from landlordd.spec.job import Job, Resumption
from landlordd.spec.settings import Settings
from landlordd.spec.states import JobStatus, TenantStatus
from landlordd.store.journal.journal import Journal

MAX_TOLD_CHARS = 20_000
_ALREADY_USED = ("image", "setup", "setup_env", "setup_network")


def check_resumable(journal: Journal) -> None:
    """Raises WrongState."""
    if journal.status is JobStatus.COMPLETE:
        raise WrongState(f"job {journal.job} is complete (follow it up with: landlordctl submit --from {journal.job})")
    if not journal.status.has_ended:
        raise WrongState(f"job {journal.job} is still {journal.status} (see: landlordctl wait {journal.job})")


def reopen(settings: Settings, journal: Journal, resumption: Resumption) -> None:
    """Make a job that has ended ready to run again. Raises BadInput."""
    check_resumable(journal)
    job = resolve(Job(budget=resumption.budget), settings, journal.state.job.given())
    roster = Roster(journal)
    if resumption.role and roster.find(resumption.role).status is TenantStatus.COMPLETE:
        raise WrongState(f'the tenant "{resumption.role}" is complete, so there is nothing of it to resume')
    if resumption.role and roster.find(resumption.role).passed_over:
        raise WrongState(f'the workflow chose other work over that of "{resumption.role}", so it is not needed')
    with journal.transaction():
        journal.state.set_job(job)
        journal.set_status(JobStatus.RUNNING)
        journal.emit(JobResumed(reason="its user resumed it"))
        roster.revive(resumption.role, _checked(resumption.hint) if resumption.hint else None)


async def approve(settings: Settings, validator: Validator, run: Run, edited: Job | None) -> None:
    """Raises BadInput."""
    journal = run.journal
    job = planned = journal.state.job
    if edited:
        job = resolve(edited, settings, planned.given())
        if not job.contracts:
            raise Invalid([(("contracts",), "a plan needs at least one")])
        if fixed := [name for name in _ALREADY_USED if getattr(job, name) != getattr(planned, name)]:
            raise Invalid([((name,), "has taken effect already: submit a new job to change it") for name in fixed])
        await validator.check(job)
    if (status := journal.status) is not JobStatus.WAITING:
        raise WrongState(
            f"job {journal.job} is {status}, and not waiting for approval (see: landlordctl wait {journal.job})"
        )
    with journal.transaction():
        if edited:
            journal.state.set_job(job)
            run.ledger.budget = job.budget
            announce_plan(journal)
        journal.state.mark_approved()
        journal.set_status(JobStatus.RUNNING)
        journal.emit(PlanApproved())


def tell(run: Run, role: str, text: str) -> None:
    record = run.roster.find(role)
    if record.status not in (TenantStatus.PENDING, TenantStatus.RUNNING):
        see = f"see: landlordctl status {run.journal.job}"
        raise WrongState(f'the tenant "{role}" is {record.status}, so it can be told nothing more ({see})')
    run.roster.tell(record, _checked(text))


def _checked(text: str) -> str:
    if not text.strip() or len(text) > MAX_TOLD_CHARS:
        raise BadInput(f"a message to a tenant takes from 1 to {MAX_TOLD_CHARS:,} characters")
    return text
