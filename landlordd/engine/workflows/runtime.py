"""What all the workflows of one run share, and the limits that hold for them together."""

import asyncio
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import asdict

from landlordd.engine.merge.merger import Flow
from landlordd.engine.validate import check_contracts
from landlordd.engine.workflows import catalog
from landlordd.engine.workflows.catalog import Defined, Script
from landlordd.engine.workflows.reuse import Earlier
from landlordd.engine.workflows.timeouts import Timeouts
from landlordd.shim.wf import MAX_CALLS
from landlordd.spec.base import Invalid
from landlordd.spec.contract import Contract
from landlordd.spec.errors import TooLarge
from landlordd.spec.events import EventType
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import digest

MAX_NESTING = 3
SCRIPTS_PER_LEVEL = 8
"""Script containers at one depth of nesting. Each depth has its own, so no parent waits for room that it holds."""
MAX_CALL_BYTES = 128 * 2**20
MAX_EVENTS = 5000
MAX_EVENT_BYTES = 2**20


class Runtime:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.run = run = flow.run
        self.earlier = Earlier(run)
        self.timeouts = Timeouts(run.journal)
        self.containers: dict[int, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(SCRIPTS_PER_LEVEL))
        self._calls: set[str] = set()
        self._call_bytes = 0
        self._admitting = asyncio.Lock()
        self._admitted: set[str] = set()
        said: list[int] = run.journal.recall("said") or [0, 0]
        self._events, self._event_bytes = said
        # A replay does not go into calls that are over, so it would not come upon these again.
        for record in filter(None, map(run.roster.get, run.journal.recall_all("blamed:"))):
            if record.status is TenantStatus.ESCALATED and not record.passed_over:
                flow.escalated[record.key] = record

    def count_call(self, key: str, size: int) -> None:
        """Raises TooLarge."""
        if key in self._calls:
            return
        if len(self._calls) >= MAX_CALLS:
            raise TooLarge(f"it passed the limit of {MAX_CALLS:,} calls in one job")
        self.count_bytes(size)
        self._calls.add(key)

    def count_bytes(self, size: int) -> None:
        """Of a call, or of a result that no model was paid for. Raises TooLarge."""
        if self._call_bytes + size > MAX_CALL_BYTES:
            raise TooLarge(f"its calls and their results passed the limit of {MAX_CALL_BYTES >> 20} MiB in one job")
        self._call_bytes += size

    async def admit(self, contract: Contract) -> None:
        """By the rules for a job file, and in order, so that repeated labels are numbered in order. Raises Invalid."""
        run = self.run
        checked = digest(contract.model_dump(mode="json", exclude={"role", "objective", "prompt"}))
        async with self._admitting:
            if checked not in self._admitted:
                try:
                    await check_contracts(run.services, run.job.model_copy(update={"contracts": [contract]}))
                except Invalid as error:
                    raise Invalid([(place[2:], cause) for place, cause in error.problems]) from None
                self._admitted.add(checked)

    def find(self, name: str) -> Script | Defined:
        """A job keeps the script that it first found under a name, so that it can be replayed. Raises BadInput."""
        services, journal = self.run.services, self.run.journal
        if kept := journal.recall(f"script:{name}"):
            return Script(**kept)
        found = catalog.find(name, services.settings.workflows_dir, services.workflows)
        if isinstance(found, Script):
            journal.remember(f"script:{name}", asdict(found))
        return found

    @property
    def is_muted(self) -> bool:
        return self._events >= MAX_EVENTS or self._event_bytes >= MAX_EVENT_BYTES

    def say(self, key: str, kind: EventType, text: str) -> None:
        """An event, unless it was given before under this key, as it will have been in a replay."""
        journal = self.run.journal
        if self.is_muted or journal.recall(f"said:{key}"):
            return
        self._events += 1
        self._event_bytes += len(text.encode())
        with journal.transaction():
            journal.remember(f"said:{key}", True)
            journal.remember("said", [self._events, self._event_bytes])
            journal.emit(kind, **{"title" if kind is EventType.PHASE_STARTED else "text": text})
            if self.is_muted:
                limit = f"{MAX_EVENTS:,} lines or {MAX_EVENT_BYTES >> 20} MiB"
                journal.emit(EventType.WARNING, text=f"the workflow's log is at its limit of {limit}: the rest is lost")


RUNTIME: ContextVar[Runtime] = ContextVar("runtime")
"""That of the run which the current task belongs to. The `workflow` tool, which all runs share, finds it here."""
