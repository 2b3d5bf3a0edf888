"""One run of a job, from its submission or resumption to its end.

This is where the parts of the engine are put together. No module beneath this one knows of a run.
"""

import asyncio
import math
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import structlog

from landlordd.agent.choice import programs_of
from landlordd.agent.prompts.claims import check_failed
from landlordd.engine.budget.ledger import Ledger
from landlordd.engine.budget.model_call import ModelCaller
from landlordd.engine.budget.quotas import Account
from landlordd.engine.containers.checks import Checks
from landlordd.engine.containers.container import Containers
from landlordd.engine.containers.installs import JobInstalls
from landlordd.engine.containers.programs import JobPrograms
from landlordd.engine.containers.setup import JobSetups
from landlordd.engine.containers.slots import JobSlots
from landlordd.engine.evidence.baseline import Baseline
from landlordd.engine.evidence.comparison import Comparisons
from landlordd.engine.job.outcome import escalation, summary_of
from landlordd.engine.job.prepare import prepare, run_setup
from landlordd.engine.merge.acceptance import Acceptance
from landlordd.engine.merge.delivery import Delivery
from landlordd.engine.merge.integrator import Integrator
from landlordd.engine.merge.landing import land
from landlordd.engine.merge.merger import Merger
from landlordd.engine.plan.planner import Planner
from landlordd.engine.plan.scheduler import Scheduler
from landlordd.engine.secrets import rule_out_public_values
from landlordd.engine.services import Services
from landlordd.engine.stopping import Halt, StopSignal
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.tenant.serve import Tenants
from landlordd.engine.workflows.runner import run_job_workflow
from landlordd.engine.workflows.runtime import RUNTIME, Runtime
from landlordd.sandbox.files.setup import DamagedSetup
from landlordd.spec.commands import with_install_advice
from landlordd.spec.event_types import ApprovalNeeded, JobComplete
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.spec.text import one_line, redact
from landlordd.store.disk_errors import disk_trouble
from landlordd.store.journal.calls import Calls
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import Ending
from landlordd.store.snapshots import DamagedStore, Snapshots

_SECONDS_TO_ACT = 3
"""Once the money is spent, tenants get this long to act on replies that were paid for."""
_CLOCK_TICK = 10
_BATCH_TURNS = 16
"""So many jobs of a batch are under way at once, unless `max_tenants` is set."""

log = structlog.get_logger()


class Run:
    """A run sees a job through, and records how it ended whatever happens in it."""

    def __init__(self, services: Services, journal: Journal, account: Account) -> None:
        self.journal = journal
        self.roster = Roster(journal)
        self.stop = StopSignal(services.shutdown, services.settings)
        batch, turns = journal.batch, services.settings.max_tenants or _BATCH_TURNS
        batch_account = services.accounts.of_batch(batch, turns) if batch else None
        calls = Calls(services.database, journal.job, journal.owner, batch)
        self.ledger = Ledger(calls, journal.state.job.budget, account, batch_account)
        # A job that waits for approval would keep its turn from the others.
        self._turns = batch_account.turns if batch_account and not journal.state.submission.approve else None
        self._awaits_turn = self._turns is not None
        self._services = services
        self._slots = JobSlots(services.slots, journal.owner, journal.job)

    @property
    def is_queued(self) -> bool:
        return self._awaits_turn or (self._slots.is_queued and self.journal.status is not JobStatus.WAITING)

    async def supervise(self, explain: Callable[[Journal, Halt], Awaitable[Halt]]) -> None:
        """Cancelling this leaves the job unfinished in the journal, for the next engine to resume.

        `explain` may add a cure to the reason for a halt.
        """
        try:
            async with self._turn(), self._services.folders.open(self.journal) as snapshots:
                halt, ending = await self._run_on(snapshots)
        except Exception as error:
            halt, ending = self._fail(error), Ending()
        await record_end(self.journal, halt and await explain(self.journal, halt), ending)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Wait until the job's batch lets it run, or until it is stopped. Meanwhile it has no file open."""
        if self._turns is None:
            yield
            return
        taking, stopped = asyncio.create_task(self._turns.acquire()), asyncio.create_task(self.stop.is_over.wait())
        try:
            await asyncio.wait([taking, stopped], return_when=asyncio.FIRST_COMPLETED)
            self._awaits_turn = False
            yield
        finally:
            stopped.cancel()
            if not taking.cancel() and not taking.cancelled():
                self._turns.release()

    def _fail(self, error: Exception) -> Halt | None:
        log.exception("job stopped by an error", job=self.journal.job)
        self.stop.request(halt_for(error))
        return self.stop.halt

    async def _run_on(self, snapshots: Snapshots) -> tuple[Halt | None, Ending]:
        work = _Work(self._services, self, self._slots, snapshots)
        try:
            await self._work_until_halted(work)
        except Exception as error:
            self._fail(error)
            self.roster.reload()  # What is in memory may be ahead of a write that failed.
        escalated = list(work.tenants.escalated.values())
        ending = await work.delivery.ending(is_whole=not (self.stop.halt or escalated))
        halt = self.stop.halt or (escalation(escalated, ending.left_out) if escalated else None)
        await work.setups.keep_only(ending.snapshot)
        if halt is None:
            await work.containers.discard()
        return halt, ending

    async def _work_until_halted(self, work: "_Work") -> None:
        stop = self.stop
        async with work.containers.cleanup, asyncio.TaskGroup() as group:
            tasks = [group.create_task(work.do()), group.create_task(self._keep_time())]
            await stop.is_over.wait()
            if stop.halt and stop.halt.code is ReasonCode.BUDGET:
                await stop.acting.let_finish(_SECONDS_TO_ACT)
            if stop.halt and stop.halt.code is ReasonCode.ENGINE:
                await stop.shutdown.model_calls.let_finish(_SECONDS_TO_ACT)
            for task in tasks:
                task.cancel()

    async def _keep_time(self) -> None:
        """Count the time that the job runs, over all its runs, but not while it only waits for a slot or approval."""
        state, slots = self.journal.state, self._slots
        used = state.seconds_used()
        while True:
            cap = state.job.budget.max_minutes
            if cap is not None and used >= cap * 60:
                reason = f"the budget is spent: the job has run for its max_minutes of {cap:g}"
                await self.stop.for_budget("max_minutes", reason)
            slots.changed.clear()
            if slots.is_queued:
                await slots.changed.wait()
                continue
            began = time.monotonic()
            self.ledger.deadline = began + (cap or math.inf) * 60 - used
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(_CLOCK_TICK, cap * 60 - used) if cap else _CLOCK_TICK):
                        await slots.changed.wait()
            finally:
                used += time.monotonic() - began
                state.set_seconds_used(used)


class _Work:
    """This is the work of a run: its parts, and the order in which it uses them."""

    def __init__(self, services: Services, run: Run, slots: JobSlots, snapshots: Snapshots) -> None:
        journal, stop = run.journal, run.stop
        self._services, self._journal, self._stop = services, journal, stop
        self._slots, self._snapshots = slots, snapshots
        self.containers = Containers(services.backend, services.settings, journal, snapshots, stop, services.layers)
        self.setups = JobSetups(services.setups, self.containers, slots)
        self._checks = Checks(self.containers, self.setups)
        self._baseline = Baseline(self.containers, self._checks, slots, services.found_programs)
        comparisons = Comparisons(self._checks, self._baseline, snapshots, journal.state)
        self.tenants = Tenants(
            journal=journal,
            roster=run.roster,
            slots=slots,
            containers=self.containers,
            programs=JobPrograms(
                self.containers, JobInstalls(services.installs, services.settings, self.containers, slots)
            ),
            comparisons=comparisons,
            caller=ModelCaller(services.model, services.registry, services.backoffs, run.ledger, journal, stop),
            stop=stop,
            driver=services.driver,
            tools=services.tools,
            schemas=services.schemas,
            tool_versions=services.tool_versions,
            operator_types=services.settings.agent_types,
        )
        integrator = Integrator(snapshots, self.tenants)
        merger = Merger(snapshots, journal.state, integrator.settle)
        self._acceptance = Acceptance(journal, run.roster, snapshots, comparisons)
        self._scheduler = Scheduler(self.tenants, merger, self._acceptance.shortfall)
        self._planner = Planner(self.tenants, services.validator, self.setups, self._acceptance.shortfall)
        self.delivery = Delivery(journal, snapshots, self.tenants, merger, integrator, comparisons, self._acceptance)
        self._runtime = Runtime(self.tenants, merger, self._scheduler, run.ledger, services.validator, services.catalog)

    async def do(self) -> None:
        submission = self._journal.state.submission
        await prepare(self._services, self.containers, self.setups, self._checks, self._slots)
        RUNTIME.set(self._runtime)
        if submission.mode == "check":
            await self._check_environment()
        else:
            await self._install_programs()
            async with asyncio.TaskGroup() as background:
                await self._baseline.start(background)
                if submission.workflow:
                    await run_job_workflow(self._runtime, self.delivery, submission.workflow)
                elif submission.land:
                    await land(self.delivery)
                else:
                    await self._run_contracts(background)
                self._baseline.cancel()
        self._stop.is_over.set()

    async def _install_programs(self) -> None:
        """An agent that cannot be installed stops the job before any other has been paid for."""
        job, submission = self._journal.state.job, self._journal.state.submission
        if not (submission.land or submission.mode == "plan"):
            for program in programs_of(job, self.tenants.agent_types()):
                await self.tenants.environment_with(program)

    async def _check_environment(self) -> None:
        files = self.delivery.snapshot = self._snapshots.proposed or self._snapshots.source
        for check in await self.tenants.verify_all(self._acceptance.commands(), files):
            if not check.passed:
                reason = with_install_advice(one_line(check_failed(check), 1000), check.output)
                await self._stop.now(JobStatus.FAILED, ReasonCode.SETUP, reason)

    async def _run_contracts(self, background: asyncio.TaskGroup) -> None:
        journal, state = self._journal, self._journal.state
        if not state.job.contracts:
            await self._planner.do_or_plan()
        if not state.job.contracts:
            await self.delivery.deliver(self.delivery.kept())
            return
        self._planner.announce()
        if state.submission.mode == "plan":
            return
        if state.submission.approve and not state.is_approved():
            await self._wait_for_approval()
            await rule_out_public_values(state, self._snapshots)  # An edit may have named more.
        if not self.containers.setup:
            await run_setup(self.containers, self.setups)
        await self._baseline.start(background)  # The plan may have a setup, and the user may have edited the check.
        journal.set_status(JobStatus.RUNNING)
        await self._scheduler.run_plan(self._snapshots.source)
        if self._planner.can_repair():
            finished = await self.delivery.merger.clean_merge(self.delivery.kept())
            if await self._planner.repair(finished.commit):
                await self._scheduler.run_plan(self._snapshots.source)
        await self.delivery.deliver(self.delivery.kept())

    async def _wait_for_approval(self) -> None:
        journal = self._journal
        if journal.status is not JobStatus.WAITING:
            with journal.transaction():
                journal.set_status(JobStatus.WAITING)
                journal.emit(ApprovalNeeded())
        with self._slots.waiting(), journal.watch() as changed:
            while not journal.state.is_approved():
                await changed.wait()
                changed.clear()


def halt_for(error: BaseException) -> Halt:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    reason = str(error) if isinstance(error, DamagedStore | DamagedSetup) else disk_trouble(error)
    reason = reason or f"Landlord met an error of its own: {one_line(str(error)) or type(error).__name__}"
    return Halt(JobStatus.FAILED, ReasonCode.ENGINE, reason)


async def record_end(journal: Journal, halt: Halt | None, ending: Ending) -> None:
    """Store how the job ended, and keep trying while the disk is full."""
    status, code, reason = (halt.status, halt.code, halt.reason) if halt else (JobStatus.COMPLETE, None, None)
    if halt:
        ending = ending.model_copy(update={"spent_cap": halt.spent_cap, "cause": halt.cause, "evidence": None})
    while True:
        try:
            with journal.transaction():
                roster = Roster(journal)
                reason = reason and redact(reason, journal.state.secrets().values())
                roster.cancel_unfinished(one_line(reason or "it is no longer needed"))
                ending.summary = ending.summary or summary_of(roster, ending.changes, halt)
                journal.state.set_ending(ending)
                journal.set_status(status, code, reason)
                journal.emit(
                    JobComplete(
                        status=status, reason_code=code, reason=reason, evidence=ending.evidence, cause=ending.cause
                    )
                )
        except sqlite3.OperationalError as error:
            log.error("cannot record the end of a job", job=journal.job, error=str(error))
            await asyncio.sleep(2)
        else:
            log.info("job ended", job=journal.job, status=str(status))
            return
