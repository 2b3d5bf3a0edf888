"""One workflow within a run. It outlives a script's container, so calls go on while that is replaced."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from landlordd.engine.workflows.files import WorkflowFiles
from landlordd.engine.workflows.messages import WorkflowCall
from landlordd.engine.workflows.runtime import Runtime
from landlordd.spec.states import TenantStatus
from landlordd.store.journal.records import CallResult

Perform = Callable[["Scope", WorkflowCall], Coroutine[Any, Any, CallResult]]


class Scope:
    """A scope holds one workflow's calls that are under way, and stores their results."""

    def __init__(
        self, runtime: Runtime, key: str, depth: int, files: WorkflowFiles, tasks: asyncio.TaskGroup, perform: Perform
    ) -> None:
        self.runtime = runtime
        self.key = key
        self.depth = depth
        """This says how deeply it is nested. The job's own workflow has 0."""
        self.files = files
        self.running: dict[str, asyncio.Task[CallResult]] = {}
        self.blamed: dict[str, None] = {}
        """The keys of escalated tenants that the workflow has been told of."""
        self.candidates: set[str] = set()
        """These are those of them that came from `wf.tenant`, for which it may choose a rival."""
        self._tasks = tasks
        self._perform = perform

    def start(self, call: WorkflowCall) -> asyncio.Task[CallResult]:
        if call.key not in self.running or self.running[call.key].done():
            task = self.running[call.key] = self._tasks.create_task(self._perform(self, call), name=call.key)
            task.add_done_callback(self._forget)
        return self.running[call.key]

    def _forget(self, task: asyncio.Task[CallResult]) -> None:
        if self.running.get(task.get_name()) is task:
            del self.running[task.get_name()]

    def cancel_calls(self) -> None:
        for task in self.running.values():
            task.cancel()

    def record(self, key: str, result: CallResult) -> CallResult:
        """Store a result, with how the files and the spending stand at this moment."""
        stamped = result.model_copy(update={"files": self.files.head, "spent": self.runtime.ledger.spent})
        return self.runtime.journal.state.add_call_result(key, stamped)

    def recorded(self, key: str) -> CallResult | None:
        """Return the result to replay. Errors other than escalations cost nothing to meet again, and may be gone."""
        if key in self.runtime.timeouts or (result := self.runtime.journal.state.call_result(key)) is None:
            return None
        if result.error is not None and not result.escalated:
            return None
        records = map(self.runtime.roster.get, result.blamed)
        return result if all(record and record.status is TenantStatus.ESCALATED for record in records) else None
