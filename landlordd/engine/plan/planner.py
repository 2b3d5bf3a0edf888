"""The planner: a tenant that may read the source, and whose output is the job's contracts."""

from collections.abc import Callable
from functools import partial
from typing import Any

from landlordd.agent.prompts import briefing
from landlordd.agent.prompts import planner as prompts
from landlordd.engine.containers.network import network_of
from landlordd.engine.merge.acceptance import PLANNER
from landlordd.engine.plan.amend import complete_contracts, update_tenants, with_unfinished_replaced
from landlordd.engine.plan.scheduler import key_of
from landlordd.engine.tenant.assignment import Assignment, OutputTool
from landlordd.engine.tenant.serve import Tenants
from landlordd.engine.validate import Validator
from landlordd.spec.base import Invalid, parse
from landlordd.spec.commands import programs_of
from landlordd.spec.contract import AgentType, Contract
from landlordd.spec.errors import BadInput
from landlordd.spec.event_types import ContractOutline, JobWarning, PlanReady, Progress
from landlordd.spec.job import Job
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus
from landlordd.spec.text import one_line, some_of
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import TenantRecord
from landlordd.store.snapshots import Snapshots

_TYPE = AgentType(
    system_prompt=prompts.SYSTEM, tools=["file_read", "file_search"], model="planner", delivers_files=False
)
_MAX_PROGRAMS = 200


class Planner:
    """The planner gives a job its contracts, and may repair them once if a tenant gives up."""

    def __init__(self, tenants: Tenants, validator: Validator, snapshots: Snapshots) -> None:
        self._tenants = tenants
        self._validator = validator
        self._snapshots = snapshots
        self._journal = tenants.journal
        self._roster = tenants.roster

    async def plan(self) -> None:
        """Give the job its contracts, or stop it if the planner finds none."""
        journal, snapshots, job = self._journal, self._snapshots, self._journal.state.job
        journal.set_status(JobStatus.PLANNING)
        journal.emit(Progress(stage="plan", text="splitting the goal into contracts"))
        has_files = await snapshots.tree_id(snapshots.source) != await snapshots.tree_id(snapshots.empty)
        context = prompts.context(
            job, self._tenants.agent_types(), network_of(journal), journal.state.prologue(), has_files=has_files
        )
        record = await self._serve(PLANNER, snapshots.source, partial(_with_plan, job), context=context)
        if record.status is not TenantStatus.COMPLETE:
            words = record.last_words and f"the planner gave no plan, and said: {record.last_words}"
            reason = record.gave_up or words or f"the planner gave no usable plan: {record.last_error}"
            await self._tenants.stop.now(
                JobStatus.FAILED, ReasonCode.PLAN, reason, cause="gave_up" if record.gave_up else None
            )
        with journal.transaction():
            journal.state.set_job(_with_plan(job, record.output))
            announce_plan(journal)

    def can_repair(self) -> bool:
        """A plan that the user approved is theirs to change, and the job's own terms are beyond any plan."""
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

        context = prompts.context(job, self._tenants.agent_types(), network_of(journal), "", has_files=True)
        record = await self._serve("planner:repair", snapshot, repaired, context=context, told=told)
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
            if record.listed and not record.passed_over and (record in changed or record.status == "cancelled"):
                roster.reopen(record)
        self._tenants.escalated.clear()
        announce_plan(journal)
        gone = [f"`{one_line(command)}`" for command in _checks_of(before) if command not in _checks_of(after)]
        dropped = f", and dropped or replaced these checks: {some_of(gone)}" if gone else ""
        journal.emit(JobWarning(text=f"the planner repaired the plan after {whose} gave up{dropped}"))

    def _gave_up(self) -> list[TenantRecord]:
        planned = set(map(key_of, self._journal.state.job.contracts))
        return [record for record in self._tenants.escalated.values() if record.gave_up and record.key in planned]

    async def _serve(
        self, key: str, snapshot: str, job_with: Callable[[Any], Job], *, context: str, told: str = ""
    ) -> TenantRecord:
        async def validate(plan: Any, _: str) -> str | None:
            try:
                job = job_with(plan)
                await self._validator.check(job)
            except (Invalid, BadInput) as error:
                return prompts.cannot_run(error)
            return await self._fault_in_checks(key, job, snapshot)

        # The same rules as for a job file decide on the plan, so the schema that is enforced says little.
        schema, goal = prompts.plan_schema({"type": "object"}), self._journal.state.job.goal
        assignment = Assignment(
            key,
            Contract(role="planner", prompt=goal, output_schema=schema, max_retries=1, max_steps=40),
            snapshot,
            listed=False,
            agent_type=_TYPE,
            context=context,
            briefing=told,
            output_tool=OutputTool("emit_plan", prompts.EMIT_PLAN),
            shown_schema=prompts.SHOWN_SCHEMA,
            validate=validate,
        )
        return await self._tenants.serve(assignment)

    async def _fault_in_checks(self, key: str, job: Job, snapshot: str) -> str | None:
        if job.require and not (job.verify or _checks_of(job)):
            return prompts.NEEDS_A_CHECK
        programs = list(dict.fromkeys(name for command in _checks_of(job) for name in programs_of(command)))
        missing = await self._tenants.checks.missing_programs(programs[:_MAX_PROGRAMS], snapshot, name="plan-check")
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


def _with_plan(job: Job, plan: Any) -> Job:
    """A plan gives contracts and nothing else, so it cannot change the job's limits. Raises Invalid."""
    return parse(Job, job.given() | {"contracts": plan["contracts"]})


def _checks_of(job: Job) -> dict[str, None]:
    return dict.fromkeys(command for contract in job.contracts for command in contract.verify_commands)
