"""The one primitive: run this contract on these files, and give back its artifact and snapshot."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from landlordd.agent.choice import program_for
from landlordd.agent.loop import Evicted, GaveUp
from landlordd.agent.programs import Program
from landlordd.agent.prompts import briefing, opening
from landlordd.agent.tools.offer import with_mcp_on_demand
from landlordd.agent.tools.toolbox import Toolbox
from landlordd.agent.types import merged_types, tools_for
from landlordd.engine.budget.model_call import ModelCaller
from landlordd.engine.containers.checks import Checks
from landlordd.engine.containers.container import Containers
from landlordd.engine.containers.environment import Environment
from landlordd.engine.containers.installs import InstallFailed
from landlordd.engine.containers.programs import JobPrograms
from landlordd.engine.containers.slots import JobSlots, Slot
from landlordd.engine.evidence.comparison import Comparisons
from landlordd.engine.schemas import Schemas
from landlordd.engine.stopping import StopSignal
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.attempt import Attempt, Driver
from landlordd.engine.tenant.claims import Claims
from landlordd.engine.tenant.examiner import Examiner
from landlordd.engine.tenant.instructions import Instructions, JobInstructions
from landlordd.engine.tenant.outside.driver import ProgramDriver
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.tenant.tool_versions import ToolVersions
from landlordd.engine.tenant.workspace import Workspace
from landlordd.spec.contract import OWN_AGENT, AgentType
from landlordd.spec.event_types import TenantEvicted, TenantStarted
from landlordd.spec.result import Check
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus
from landlordd.spec.text import digest
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import TenantRecord

_PLANNER_RETRIES = 1
_OVER = (TenantStatus.COMPLETE, TenantStatus.ESCALATED)


@dataclass
class Tenants:
    """This serves the contracts of one run, attempt after attempt, each in a slot."""

    journal: Journal
    roster: Roster
    slots: JobSlots
    containers: Containers
    programs: JobPrograms
    comparisons: Comparisons
    caller: ModelCaller
    stop: StopSignal
    driver: Driver
    """This drives Landlord's own agent."""
    tools: Toolbox
    schemas: Schemas
    tool_versions: ToolVersions
    operator_types: Mapping[str, AgentType]
    escalated: dict[str, TenantRecord] = field(default_factory=dict)
    """The listed tenants that this run needed and that escalated, by key."""

    def __post_init__(self) -> None:
        self._instructions = JobInstructions(self.journal, self.containers.snapshots)

    @property
    def checks(self) -> Checks:
        return self.comparisons.checks

    async def verify_all(
        self, commands: Iterable[str], snapshot: str, verify: Callable[..., Awaitable[Check]] | None = None
    ) -> list[Check]:
        """Run checks that belong to no tenant side by side, each in a slot of its own."""

        async def one(command: str) -> Check:
            async with self.slots.hold():
                return await (verify or self.checks.verify)(
                    command, snapshot, name=f"check-{digest(command, snapshot)}"
                )

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one(command)) for command in dict.fromkeys(commands)]
        return [task.result() for task in tasks]

    def agent_types(self) -> dict[str, AgentType]:
        return merged_types(self.operator_types, self.journal.state.job.agent_types)

    def program_for(self, assignment: Assignment) -> Program | None:
        """Whoever only plans, judges or reviews has an agent type of its own, and is Landlord's own agent."""
        if assignment.agent_type:
            return None
        return program_for(assignment.contract, self.agent_types(), self.journal.state.job)

    async def environment_with(self, program: Program) -> Environment:
        """Install the program if need be, or stop the job. The caller holds no slot."""
        try:
            return await self.programs.environment(program)
        except InstallFailed as error:
            await self.stop.now(JobStatus.FAILED, ReasonCode.SETUP, str(error))

    async def serve(self, assignment: Assignment) -> TenantRecord:
        """Return the tenant's record once it is complete or escalated. What the journal holds is not done again."""
        self.journal.state.add_protected(assignment.contract.protect)
        record = self._record_of(assignment)
        if record.status not in _OVER:
            program = self.program_for(assignment)
            environment = await self.environment_with(program) if program else None
            async with self.slots.hold() as slot:
                await self._serve_in(slot, assignment, environment)
        if record.status is TenantStatus.ESCALATED and record.listed:
            self.escalated[record.key] = record
        return record

    def _record_of(self, assignment: Assignment) -> TenantRecord:
        record = self.roster.get_or_create(
            assignment.key, assignment.contract, listed=assignment.listed, kept=assignment.kept
        )
        if record.start is None:
            self.roster.update(record, start=assignment.start)
        return record

    async def _serve_in(
        self, slot: Slot, assignment: Assignment, environment: Environment | None = None
    ) -> TenantRecord:
        record, program = self._record_of(assignment), self.program_for(assignment)
        await self._wait_for_its_tools(record)
        while record.status not in _OVER:
            await self.stop.hold_if_ending()
            self._open_attempt(record, program.name if program else OWN_AGENT)
            try:
                instructions = await self._instructions.for_attempt(self.roster, record, assignment.start)
                last_attempt = await self._last_attempt(record)
                attempt = self._attempt(assignment, record, slot, last_attempt, instructions, environment)
                await attempt.run(ProgramDriver() if program else self.driver)
            except GaveUp as reason:
                self.roster.move(record, TenantStatus.ESCALATED, str(reason))
            except Evicted as eviction:
                only_plans = assignment.plan_tool and not record.listed
                self._evict(record, eviction, _PLANNER_RETRIES if only_plans else assignment.contract.max_retries)
        # An escalated tenant keeps its work dir for a resume, unless it never changed anything.
        if record.status is TenantStatus.COMPLETE or not record.touched:
            self.containers.discard_soon(record.work_dir)
        return record

    async def _wait_for_its_tools(self, record: TenantRecord) -> None:
        """After a restart, an MCP server whose tools a conversation already has may still be starting."""
        if record.attempt_open and self.tools.warnings():
            entries = self.journal.attempt_entries(record.number, record.attempt)
            names = {tool["name"] for entry in entries if entry.kind == "opening" for tool in entry.data["tools"]}
            await self.tools.connect_named(names)

    async def _last_attempt(self, record: TenantRecord) -> str:
        if record.attempt == 1:
            return ""
        start, snapshot = record.start, record.snapshot
        changes = await self.containers.snapshots.summarize(start, snapshot) if start and snapshot else None
        return briefing.last_attempt(record.findings, changes)

    def _attempt(
        self,
        assignment: Assignment,
        record: TenantRecord,
        slot: Slot,
        last_attempt: str,
        instructions: Instructions,
        environment: Environment | None,
    ) -> Attempt:
        agent_type = assignment.agent_type or self.agent_types()[assignment.contract.agent_type]
        artifacts, files = opening.artifacts(assignment.inputs)
        extra, delivers_files = (
            {**assignment.extra_files, **files, **instructions.extra_files},
            agent_type.delivers_files is not False,
        )
        workspace = Workspace(
            self.containers,
            self.roster,
            record,
            extra,
            delivers_files=delivers_files,
            offline=assignment.is_confined,
            environment=environment,
        )
        state, snapshots = self.journal.state, self.containers.snapshots
        examiner = Examiner(assignment, record, state, snapshots, self.comparisons, partial(self._serve_in, slot))
        tools = tools_for(assignment.contract, agent_type, self.tools)
        tools = [tool for tool in tools if tool.in_sandbox or not assignment.is_confined]
        tools = with_mcp_on_demand(tools, {*(agent_type.tools or ()), *(assignment.contract.tools_allowed or ())})
        claims = Claims(assignment, record, self.roster, workspace, examiner, self.schemas, {one.name for one in tools})
        tools += claims.tools()
        return Attempt(
            assignment=assignment,
            record=record,
            agent_type=agent_type,
            tools={tool.name: tool for tool in tools},
            artifacts=artifacts,
            workspace=workspace,
            claims=claims,
            slot=slot,
            roster=self.roster,
            journal=self.journal,
            caller=self.caller,
            stop=self.stop,
            baseline=self.comparisons.baseline,
            last_attempt=last_attempt,
            instructions=instructions,
            tool_versions=self.tool_versions,
            program=self.program_for(assignment),
        )

    def _open_attempt(self, record: TenantRecord, agent: str) -> None:
        goes_on = record.attempt_open and record.agent == agent
        if goes_on and record.status is TenantStatus.RUNNING:
            return
        roster = self.roster
        with self.journal.transaction():
            if record.status is TenantStatus.PENDING:
                roster.move(record, TenantStatus.RUNNING)
            if not goes_on:
                roster.update(record, attempt=record.attempt + 1, attempt_open=True, rejections={}, stored_bytes=0)
                roster.update(record, last_words=None, agent=agent)
            roster.emit(record, TenantStarted(role=record.role, attempt=record.attempt, phase=record.phase))

    def _evict(self, record: TenantRecord, eviction: Evicted, max_retries: int) -> None:
        roster, reason = self.roster, str(eviction)
        with self.journal.transaction():
            roster.update(record, attempt_open=False, last_eviction=reason, last_error=reason)
            roster.emit(record, TenantEvicted(role=record.role, attempt=record.attempt, reason=reason))
            if eviction.final or record.retries_used >= max_retries:
                roster.update(record, summary=record.last_words or record.summary)
                roster.move(record, TenantStatus.ESCALATED, reason)
            else:
                roster.update(record, retries_used=record.retries_used + 1)
