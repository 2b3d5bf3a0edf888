"""What a user can change of a job that has been submitted: its plan, its caps, and what a tenant is told."""

from collections.abc import Iterable

from landlordd.engine.job.credentials import credential_values, keep_credentials
from landlordd.engine.job.run import Run
from landlordd.engine.plan.amend import update_tenants, with_unfinished_replaced
from landlordd.engine.plan.planner import announce_plan
from landlordd.engine.tenant.roster import PLANNER, Roster
from landlordd.engine.validate import Validator, check_require, resolve
from landlordd.spec.api import Approval
from landlordd.spec.base import Invalid, parse
from landlordd.spec.errors import BadInput, WrongState
from landlordd.spec.event_types import JobResumed, PlanApproved
from landlordd.spec.job import SETUP_FIELDS, Job, Resumption, overlay
from landlordd.spec.settings import Settings
from landlordd.spec.states import JobStatus, TenantStatus
from landlordd.store.journal import batches
from landlordd.store.journal.journal import Journal

MAX_TOLD_CHARS = 20_000
_CHECK_FIELDS = ("verify", "start", "env", "credentials")
_TERMS = (*_CHECK_FIELDS, "require", "review", "tests", "protect", "protect_existing", "only", "limits")


def check_resumable(journal: Journal) -> None:
    """Raises WrongState."""
    if journal.status is JobStatus.COMPLETE:
        raise WrongState(f"job {journal.job} is complete (follow it up with: landlordctl submit --from {journal.job})")
    if not journal.status.has_ended:
        raise WrongState(f"job {journal.job} is still {journal.status} (see: landlordctl wait {journal.job})")


def corrected(settings: Settings, journal: Journal, resumption: Resumption) -> Job:
    """Return the job's fields as the resumption changes them. Raises BadInput."""
    before, roster, submission = journal.state.job, Roster(journal), journal.state.submission
    fields = resumption.job.given() if resumption.job else {}
    contracts = fields.pop("contracts", None)
    fields = overlay(fields, {"budget": resumption.budget.given()})
    if resumption.verify:
        fields["verify"] = resumption.verify
    if resumption.model:
        tiers = ["default", "planner"] if "planner" in before.models and not before.contracts else ["default"]
        fields = overlay(fields, {"models": dict.fromkeys(tiers, resumption.model)})
    job = resolve(parse(Job, fields), settings, before.given())
    if any(record.filled or record.snapshot for record in roster if record.listed):
        _refuse_changes_to_setup(before, job)
    if contracts and submission.workflow:
        raise Invalid([(("contracts",), "cannot go with a workflow, which makes its own")])
    if contracts and submission.land:
        raise Invalid([(("contracts",), "cannot go with a job that lands others")])
    if not contracts and job.goal and job.goal != before.goal and submission.mode == "single":
        contracts = [each.given() | {"objective": job.goal} for each in job.contracts if each.objective == before.goal]
    job = with_unfinished_replaced(job, roster, contracts) if contracts else job
    check_require(job)
    return job


def reopen(journal: Journal, resumption: Resumption, job: Job) -> None:
    """Make a job that has ended ready to run again, with these fields. Raises BadInput."""
    roster, before = Roster(journal), journal.state.job
    if resumption.role and roster.find(resumption.role).status is TenantStatus.COMPLETE:
        raise WrongState(f'the tenant "{resumption.role}" is complete, so there is nothing of it to resume')
    if resumption.role and roster.find(resumption.role).passed_over:
        raise WrongState(f'the job chose other work over that of "{resumption.role}", so it is not needed')
    hint = _checked(resumption.hint) if resumption.hint else None
    values, old_values = credential_values(job, resumption, [journal]), journal.state.credential_values()
    with journal.transaction():
        _set_batch_cap(journal, resumption.batch_dollars)
        journal.state.set_job(job)
        journal.state.add_secrets(resumption.secret_env)
        keep_credentials(journal, values)
        journal.set_status(JobStatus.RUNNING)
        journal.emit(JobResumed(reason="its user resumed it"))
        if job.setup != before.setup:
            journal.state.mark_setup_asked_for()
        if job.contracts != before.contracts:
            update_tenants(roster, before, job)
            announce_plan(journal)
            journal.state.mark_plan_repaired()
        if before.verify not in (job.verify, *job.contract_checks):
            for record in roster:
                if before.verify in record.checks:  # Otherwise an integrator would still be held to it.
                    roster.update(record, checks=[command for command in record.checks if command != before.verify])
        has_new_goal = job.goal != before.goal
        if has_new_goal and (first := roster.get(PLANNER)) and first.status is not TenantStatus.COMPLETE:
            roster.update(first, attempt_open=False)  # Its conversation began with the old goal.
        _mark_rechecks(
            roster, before, job, asks_for_more=bool(hint) or has_new_goal, has_new_values=values != old_values
        )
        roster.revive(resumption.role, hint)


def _set_batch_cap(journal: Journal, max_dollars: float | None) -> None:
    if max_dollars is None:
        return
    if journal.batch is None:
        raise Invalid([(("batch_dollars",), f"job {journal.job} is in no batch: give it max_dollars of its own")])
    batches.set_cap(journal.database, journal.batch, max_dollars)


def _mark_rechecks(roster: Roster, before: Job, job: Job, *, asks_for_more: bool, has_new_values: bool) -> None:
    """Choose the tenants whose work is tried under the corrected terms before the model is asked."""
    has_new_checks = has_new_values or bool(_changed(before, job, _CHECK_FIELDS))
    has_new_terms = has_new_checks or _changed(before, job, _TERMS)
    for record in roster:
        if has_new_terms and record.listed and record.attempt and record.status is not TenantStatus.COMPLETE:
            roster.update(record, recheck=True, has_new_checks=record.has_new_checks or has_new_checks)
        # A tenant that was only interrupted has not yet said that it is done.
        if record.recheck and (asks_for_more or (record.status is TenantStatus.CANCELLED and not record.last_claims)):
            roster.update(record, recheck=False)


def _changed(before: Job, job: Job, fields: Iterable[str]) -> list[str]:
    return [name for name in fields if getattr(job, name) != getattr(before, name)]


def _refuse_changes_to_setup(before: Job, job: Job) -> None:
    if fixed := _changed(before, job, SETUP_FIELDS):
        raise Invalid([((name,), "has taken effect already: submit a new job to change it") for name in fixed])


async def approve(settings: Settings, validator: Validator, run: Run, approval: Approval) -> None:
    """Raises BadInput."""
    journal, edited = run.journal, approval.job
    job = planned = journal.state.job
    if edited:
        job = resolve(edited, settings, planned.given())
        if not job.contracts:
            raise Invalid([(("contracts",), "a plan needs at least one")])
        # A plan's own setup runs only once it is approved, so that can still be edited.
        unused = {"setup": job.setup} if journal.state.is_setup_planned() else {}
        _refuse_changes_to_setup(planned.model_copy(update=unused), job)
        check_require(job)
        await validator.check(job)
    if (status := journal.status) is not JobStatus.WAITING:
        raise WrongState(
            f"job {journal.job} is {status}, and not waiting for approval (see: landlordctl wait {journal.job})"
        )
    values = credential_values(job, approval, [journal])
    with journal.transaction():
        if edited:
            journal.state.set_job(job)
            journal.state.add_secrets(approval.secret_env)
            keep_credentials(journal, values)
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
