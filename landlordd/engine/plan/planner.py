"""The first agent, which does a small job itself or plans it, and the planner that repairs a plan."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from landlordd.agent.choice import program_for
from landlordd.agent.prompts import briefing
from landlordd.agent.prompts import planner as prompts
from landlordd.engine.containers.network import network_of
from landlordd.engine.containers.setup import JobSetups, SetupFailed
from landlordd.engine.plan.amend import complete_contracts, update_tenants, with_unfinished_replaced
from landlordd.engine.plan.scheduler import key_of
from landlordd.engine.secrets import secrets_in
from landlordd.engine.tenant.assignment import Assignment, JobTerms, PlanTool
from landlordd.engine.tenant.roster import PLANNER
from landlordd.engine.tenant.serve import Tenants
from landlordd.engine.validate import Validator
from landlordd.spec.base import Invalid, parse
from landlordd.spec.commands import programs_of
from landlordd.spec.contract import Contract
from landlordd.spec.errors import BadInput
from landlordd.spec.event_types import ContractOutline, JobWarning, PlanReady, Progress
from landlordd.spec.job import Job
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus
from landlordd.spec.text import one_line, some_of
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import TenantRecord

_MAX_PROGRAMS = 200
_ONLY_PLANNING_STEPS = 40


class Planner:
    """The planner serves a goal with the first agent, and may repair that agent's plan once if a tenant gives up."""

    def __init__(self, tenants: Tenants, validator: Validator, setups: JobSetups, terms: JobTerms) -> None:
        self._tenants = tenants
        self._validator = validator
        self._setups = setups
        self._terms = terms
        self._snapshots = tenants.containers.snapshots
        self._journal = tenants.journal
        self._roster = tenants.roster

    async def do_or_plan(self) -> None:
        """Return once the job has contracts, or the first agent has ended as `main`. Otherwise stop the job."""
        journal, job, submission = self._journal, self._journal.state.job, self._journal.state.submission
        only_plans = submission.approve or submission.mode == "plan" or self._needs_own_agent()
        if not ((begun := self._roster.get(PLANNER)) and begun.listed):
            journal.set_status(JobStatus.PLANNING)
            text = "splitting the goal into contracts" if only_plans else "the first agent does the job or splits it"
            journal.emit(Progress(stage="plan", text=text))
        assignment = self._assignment(PLANNER, self._snapshots.source, partial(_with_plan, job), only_plans=only_plans)
        record = await self._tenants.serve(replace(assignment, context=journal.state.prologue()))
        if record.listed and not record.gave_up:
            return
        if record.status is not TenantStatus.COMPLETE:
            words = record.last_words and f"the planner gave no plan, and said: {record.last_words}"
            reason = record.gave_up or words or f"the planner gave no usable plan: {record.last_error}"
            await self._tenants.comparisons.baseline.wait_briefly()
            await self._tenants.stop.now(
                JobStatus.FAILED, ReasonCode.PLAN, reason, cause="gave_up" if record.gave_up else None
            )
        with journal.transaction():
            journal.state.set_job(planned := _with_plan(job, record.output))
            if planned.setup != job.setup:
                journal.state.mark_setup_planned()
            announce_plan(journal)

    def _needs_own_agent(self) -> bool:
        """Say whether the job's outside agent cannot use the planner's model. Landlord's own agent then only plans."""
        job = self._journal.state.job
        program = program_for(_contract(job), self._tenants.agent_types(), job)
        return bool(program and "planner" in job.models and self._validator.why_unfit(program, job.model_id("planner")))

    def announce(self) -> None:
        """Announce the contracts once. If the user gave them at a resume, they replace the first agent's work."""
        if first := self._roster.get(PLANNER):
            self._roster.unlist(first)
        if not self._journal.state.is_planned():
            announce_plan(self._journal)

    def can_repair(self) -> bool:
        """A plan that the user approved or corrected is theirs to change, and no plan changes the job's terms."""
        state = self._journal.state
        if state.is_plan_repaired() or state.submission.approve or not self._roster.get(PLANNER):
            return False
        return any(not record.candidate for record in self._gave_up())

    async def repair(self, snapshot: str) -> bool:
        """Let the planner replace the unfinished contracts, and say whether it did. `snapshot` is the finished work."""
        journal, roster, job = self._journal, self._roster, self._journal.state.job
        journal.emit(Progress(stage="plan", text="a tenant gave up, so the planner may repair the plan"))
        done = complete_contracts(job, roster)
        records = {contract.role: record for contract in job.contracts if (record := roster.get(key_of(contract)))}
        told = briefing.joined(
            prompts.repair(job, records, [contract.role for contract in done]),
            briefing.authors(roster.summaries()),
        )

        def repaired(plan: Any) -> Job:
            return with_unfinished_replaced(job, roster, plan["contracts"])

        assignment = self._assignment("planner:repair", snapshot, repaired, only_plans=True)
        record = await self._tenants.serve(replace(assignment, briefing=briefing.joined(assignment.briefing, told)))
        after = repaired(record.output) if record.status is TenantStatus.COMPLETE else job
        is_changed = {each.role: each for each in after.contracts} != {each.role: each for each in job.contracts}
        with journal.transaction():
            journal.state.mark_plan_repaired()
            if is_changed:
                self._apply(job, after)
        return is_changed

    def _apply(self, before: Job, after: Job) -> None:
        journal, roster = self._journal, self._roster
        whose = some_of(record.role for record in self._gave_up())
        journal.state.set_job(after)
        changed = update_tenants(roster, before, after)
        for record in roster:
            if (
                record.listed
                and not record.passed_over
                and (record in changed or record.status is TenantStatus.CANCELLED)
            ):
                roster.reopen(record)
        self._tenants.escalated.clear()
        announce_plan(journal)
        gone, new = _checks_only_in(before, after), _checks_only_in(after, before)
        kept = {contract.role for contract in after.contracts}
        roles = some_of(contract.role for contract in before.contracts if contract.role not in kept)
        dropped = f", and dropped these contracts: {roles}" if roles else ""
        dropped += f", and dropped or replaced these checks: {gone}" if gone else ""
        added = f". The new checks are: {new}" if new else ""
        journal.emit(JobWarning(text=f"the planner repaired the plan after {whose} gave up{dropped}{added}"))

    def _gave_up(self) -> list[TenantRecord]:
        planned = set(map(key_of, self._journal.state.job.contracts))
        return [record for record in self._tenants.escalated.values() if record.gave_up and record.key in planned]

    def _assignment(self, key: str, snapshot: str, job_with: Callable[[Any], Job], *, only_plans: bool) -> Assignment:
        job, types, network = self._journal.state.job, self._tenants.agent_types(), network_of(self._journal)

        async def validate(plan: Any) -> str | None:
            if variables := secrets_in(plan, self._journal.state.secrets()):
                return prompts.holds_secrets(variables)
            try:
                planned = job_with(plan)
                self._validator.check_providers(planned.contracts, job)
                self._validator.check_agents(planned.contracts, job)
                await self._validator.check(planned)
            except (Invalid, BadInput) as error:
                return prompts.cannot_run(error)
            return await self._fault_in_checks(key, planned, snapshot, may_use_network=not only_plans)

        # The same rules as for a job file decide on the plan, so the schema that is enforced says little.
        may_give_setup = key == PLANNER and not job.setup
        tool = PlanTool(prompts.plan_schema({"type": "object"}), prompts.shown_schema(may_give_setup), validate)
        contract = _contract(job)
        told = prompts.how_to_plan(job, types, network, only_plans=only_plans, may_give_setup=may_give_setup)
        assignment = Assignment(key, contract, snapshot, listed=False, briefing=told, plan_tool=tool)
        if only_plans:
            reader = types["default"].model_copy(update={"system_prompt": prompts.SYSTEM, "delivers_files": False})
            contract = contract.model_copy(update={"max_steps": _ONLY_PLANNING_STEPS})
            return replace(assignment, contract=contract, agent_type=reader, is_confined=True)
        verify = tuple(filter(None, [job.verify]))
        return replace(assignment, verify=verify, terms=self._terms, is_lone_author=True, serves_whole_goal=True)

    async def _fault_in_checks(self, key: str, job: Job, snapshot: str, *, may_use_network: bool) -> str | None:
        if job.require and not (job.verify or job.contract_checks):
            return prompts.NEEDS_A_CHECK
        setup = None
        if job.setup and job.setup != self._journal.state.job.setup:
            if not may_use_network:
                return None
            try:
                setup = await self._setups.planned(job.setup)
            except SetupFailed as error:
                return prompts.cannot_run(error)
        programs = list(dict.fromkeys(name for command in job.contract_checks for name in programs_of(command)))
        checks = self._tenants.checks
        missing = await checks.missing_programs(programs[:_MAX_PROGRAMS], snapshot, name="plan-check", setup=setup)
        # A planner that has been told, and hands in the same programs again, knows that the work will add them.
        record = self._roster.get(key)
        fault = prompts.missing_programs(missing) if missing else None
        return None if record and record.last_rejection == fault else fault


def announce_plan(journal: Journal) -> None:
    outline = [
        ContractOutline(
            role=contract.role,
            objective=one_line(contract.objective or contract.instructions),
            depends_on=contract.depends_on,
            checkpoints=[checkpoint.name for checkpoint in contract.checkpoints],
        )
        for contract in journal.state.job.contracts
    ]
    with journal.transaction():
        journal.state.mark_planned()
        journal.emit(PlanReady(contracts=outline))


def _contract(job: Job) -> Contract:
    return Contract(role=PLANNER, prompt=job.goal, model="planner" if "planner" in job.models else None)


def _with_plan(job: Job, plan: Any) -> Job:
    """A plan gives contracts, and a `setup` where the job has none. So it cannot change a limit. Raises Invalid."""
    setup = {"setup": plan["setup"]} if plan.get("setup") and not job.setup else {}
    return parse(Job, job.given() | {"contracts": plan["contracts"]} | setup)


def _checks_only_in(job: Job, other: Job) -> str:
    shared = set(other.contract_checks)
    return some_of(f"`{one_line(command)}`" for command in job.contract_checks if command not in shared)
