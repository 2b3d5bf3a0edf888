"""One workflow within a run. It outlives a script's container, so calls go on while that is replaced."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from landlordd.engine.workflows.files import Files
from landlordd.engine.workflows.messages import CallResult, WorkflowCall
from landlordd.engine.workflows.runtime import Runtime
from landlordd.spec.states import TenantStatus

Perform = Callable[["Scope", WorkflowCall], Coroutine[Any, Any, CallResult]]


class Scope:
    def __init__(self, runtime: Runtime, key: str, files: Files, tasks: asyncio.TaskGroup, perform: Perform) -> None:
        self.runtime = runtime
        self.run = runtime.run
        self.key = key
        self.files = files
        self.running: dict[str, asyncio.Task[CallResult]] = {}
        self.blamed: dict[str, None] = {}
        """The keys of escalated tenants that the workflow has been told of."""
        self.candidates: set[str] = set()
        """Those of them that came from `wf.tenant`, for which it may choose a rival."""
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

    def record(self, key: str, reply: CallResult) -> CallResult:
        """Store a reply, with how the files and the spending stand at this moment."""
        journal = self.run.journal
        with journal.transaction():
            position = (journal.recall("replies") or 0) + 1
            stamp = {"position": position, "files": self.files.head, "spent": self.run.ledger.spent}
            reply = reply.model_copy(update=stamp)
            journal.remember("replies", position)
            journal.remember(f"reply:{key}", {"key": key, **reply.model_dump()})
            for blamed in reply.blamed:
                journal.remember(f"blamed:{blamed}", blamed)
        return reply

    def recorded(self, key: str) -> CallResult | None:
        """The reply to give again. Errors other than escalations cost nothing to meet again, and may be gone."""
        if key in self.runtime.timeouts or (stored := self.run.journal.recall(f"reply:{key}")) is None:
            return None
        reply = CallResult.model_validate(stored)
        if reply.error is not None and not reply.escalated:
            return None
        records = map(self.run.roster.get, reply.blamed)
        return reply if all(record and record.status is TenantStatus.ESCALATED for record in records) else None
