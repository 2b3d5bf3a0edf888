"""What all the workflows of one run share, and the limits that hold for them together."""

import asyncio
from collections import defaultdict
from contextvars import ContextVar

from landlordd.engine.budget.ledger import Ledger
from landlordd.engine.merge.merger import Merger
from landlordd.engine.plan.scheduler import Scheduler
from landlordd.engine.tenant.serve import Tenants
from landlordd.engine.validate import Validator
from landlordd.engine.workflows.catalog import Catalog, WorkflowFunction
from landlordd.engine.workflows.files import WorkflowFiles
from landlordd.engine.workflows.messages import LogKind
from landlordd.engine.workflows.resume_from import EarlierWork
from landlordd.engine.workflows.timeouts import Timeouts
from landlordd.shim.wf import MAX_CALLS
from landlordd.spec.base import Invalid
from landlordd.spec.contract import Contract
from landlordd.spec.errors import TooLarge
from landlordd.spec.event_types import JobWarning, Log, PhaseStarted
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import digest
from landlordd.store.journal.records import LogUse, WorkflowScript

MAX_NESTING = 3
SCRIPTS_PER_LEVEL = 8
"""This many scripts run at one depth of nesting. Each depth has its own limit, so no parent waits for itself."""
MAX_CALL_BYTES = 128 * 2**20
MAX_EVENTS = 5000
MAX_EVENT_BYTES = 2**20


class Runtime:
    """The runtime gives a run's workflows their tenants and merges, and keeps them within their limits."""

    def __init__(
        self,
        tenants: Tenants,
        merger: Merger,
        scheduler: Scheduler,
        ledger: Ledger,
        validator: Validator,
        catalog: Catalog,
    ) -> None:
        self.tenants = tenants
        self.scheduler = scheduler
        self.ledger = ledger
        self.catalog = catalog
        self.journal = journal = tenants.journal
        self.roster = tenants.roster
        self.stop = tenants.stop
        self.snapshots = tenants.containers.snapshots
        self.earlier = EarlierWork(journal, self.roster, self.snapshots)
        self.timeouts = Timeouts(journal)
        self.scripts: dict[int, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(SCRIPTS_PER_LEVEL))
        self._merger = merger
        self._validator = validator
        self._calls: set[str] = set()
        self._call_bytes = 0
        self._admitting = asyncio.Lock()
        self._admitted: set[str] = set()
        self._log_use = journal.state.log_use()
        # A replay does not go into calls that are over, so it would not come upon these again.
        for record in filter(None, map(self.roster.get, journal.state.blamed_tenants())):
            if record.status is TenantStatus.ESCALATED and not record.passed_over:
                tenants.escalated[record.key] = record

    def files(self, key: str, start: str, *, delivered: bool) -> WorkflowFiles:
        return WorkflowFiles(self.journal, self._merger, self.stop, key, start, delivered=delivered)

    def count_call(self, key: str, size: int) -> None:
        """Raises TooLarge."""
        if key in self._calls:
            return
        if len(self._calls) >= MAX_CALLS:
            raise TooLarge(f"it passed the limit of {MAX_CALLS:,} calls in one job")
        self.count_bytes(size)
        self._calls.add(key)

    def count_bytes(self, size: int) -> None:
        """Count the size of a call, or of a result that no model was paid for. Raises TooLarge."""
        if self._call_bytes + size > MAX_CALL_BYTES:
            raise TooLarge(f"its calls and their results passed the limit of {MAX_CALL_BYTES >> 20} MiB in one job")
        self._call_bytes += size

    async def admit(self, contract: Contract) -> None:
        """Check a contract as a job file's. They take turns, to keep repeated labels in order. Raises Invalid."""
        checked = digest(contract.model_dump(mode="json", exclude={"role", "objective", "prompt"}))
        job = self.journal.state.job
        async with self._admitting:
            try:
                if STARTED_BY_MODEL.get():
                    self._validator.check_providers([contract], job)
                    self._validator.check_agents([contract], job)
                if checked not in self._admitted:
                    await self._validator.check(job.model_copy(update={"contracts": [contract]}))
                    self._admitted.add(checked)
            except Invalid as error:
                raise Invalid([(place[2:], cause) for place, cause in error.problems]) from None

    async def find(self, name: str) -> WorkflowScript | WorkflowFunction:
        """A job keeps the script that it first found under a name, so that it can be replayed. Raises BadInput."""
        state = self.journal.state
        if kept := state.script(name):
            return kept
        found = await self.catalog.find(name)
        if isinstance(found, WorkflowScript) and not state.script(name):
            state.set_script(name, found)
        return state.script(name) or found

    @property
    def is_muted(self) -> bool:
        return self._log_use.events >= MAX_EVENTS or self._log_use.size >= MAX_EVENT_BYTES

    def log(self, key: str, kind: LogKind, text: str) -> None:
        """Emit an event, unless it was given before under this key, as it will have been in a replay."""
        journal = self.journal
        if self.is_muted or journal.state.was_logged(key):
            return
        self._log_use = LogUse(self._log_use.events + 1, self._log_use.size + len(text.encode()))
        events = {"log": Log(text=text), "warning": JobWarning(text=text), "phase_started": PhaseStarted(title=text)}
        with journal.transaction():
            journal.state.mark_logged(key, self._log_use)
            journal.emit(events[kind])
            if self.is_muted:
                limit = f"{MAX_EVENTS:,} lines or {MAX_EVENT_BYTES >> 20} MiB"
                journal.emit(JobWarning(text=f"the workflow's log is at its limit of {limit}: the rest is lost"))


RUNTIME: ContextVar[Runtime] = ContextVar("runtime")
"""This holds the runtime of the current task's run, for the `workflow` tool, which all runs share."""
STARTED_BY_MODEL = ContextVar("started_by_model", default=False)
"""This says whether the current task serves a call of the `workflow` tool, whose script a model wrote or chose."""
