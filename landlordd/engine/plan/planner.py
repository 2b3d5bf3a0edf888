"""The planner: a tenant that may read the source, and whose output is the job's contracts."""

from typing import Any

from landlordd.agent.prompts import planner as prompts
from landlordd.engine.containers.network import network_of
from landlordd.engine.tenant.assignment import Assignment, OutputTool
from landlordd.engine.tenant.serve import Tenants
from landlordd.engine.validate import Validator
from landlordd.spec.base import Invalid, parse
from landlordd.spec.contract import AgentType, Contract
from landlordd.spec.errors import BadInput
from landlordd.spec.event_types import ContractOutline, PlanReady, Progress
from landlordd.spec.job import Job
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus
from landlordd.spec.text import one_line
from landlordd.store.journal.journal import Journal
from landlordd.store.snapshots import Snapshots

_PLANNER = AgentType(
    system_prompt=prompts.SYSTEM, tools=["file_read", "file_search"], model="planner", delivers_files=False
)


async def make_plan(tenants: Tenants, validator: Validator, snapshots: Snapshots) -> None:
    """Give the job its contracts, or stop it if the planner finds none."""
    journal = tenants.journal
    journal.set_status(JobStatus.PLANNING)
    journal.emit(Progress(stage="plan", text="splitting the goal into contracts"))
    record = await tenants.serve(await _assignment(tenants, validator, snapshots))
    if record.status is not TenantStatus.COMPLETE:
        reason = f"the planner gave no usable plan: {record.last_error}"
        await tenants.stop.now(JobStatus.FAILED, ReasonCode.PLAN, reason)
    with journal.transaction():
        journal.state.set_job(_with_plan(journal.state.job, record.output))
        announce_plan(journal)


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


async def _assignment(tenants: Tenants, validator: Validator, snapshots: Snapshots) -> Assignment:
    journal, job = tenants.journal, tenants.journal.state.job

    async def validate(plan: Any, _: str) -> str | None:
        try:
            await validator.check(_with_plan(job, plan))
        except (Invalid, BadInput) as error:
            return prompts.cannot_run(error)
        return None

    # The same rules as for a job file decide on the plan, so the schema that is enforced says little.
    schema = prompts.plan_schema({"type": "object"})
    has_files = await snapshots.tree_id(snapshots.source) != await snapshots.tree_id(snapshots.empty)
    network, prologue = network_of(journal), journal.state.prologue()
    return Assignment(
        "planner",
        Contract(role="planner", prompt=job.goal, output_schema=schema, max_retries=1, max_steps=40),
        snapshots.source,
        listed=False,
        agent_type=_PLANNER,
        context=prompts.context(job, tenants.agent_types(), network, prologue, has_files=has_files),
        output_tool=OutputTool("emit_plan", prompts.EMIT_PLAN),
        shown_schema=prompts.SHOWN_SCHEMA,
        validate=validate,
    )
