"""What every workflow is built from: serving contracts, merging their files, and checking the result."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from landlordd.engine.containers.checks import verify_all
from landlordd.engine.job.run import Run
from landlordd.engine.merge import integrator
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.serve import serve
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import digest
from landlordd.store.journal.records import TenantRecord
from landlordd.store.snapshots import Merge

JOB_WORKFLOW = "wf"
"""The key of the workflow that a job was submitted as."""
_MAX_PURPOSES = 20


@dataclass(frozen=True)
class Joined:
    commit: str
    """All that was asked for or, where `failed` is set, the last clean merge."""
    failed: TenantRecord | None = None
    """The integrator that escalated."""


class Flow:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.escalated: dict[str, TenantRecord] = {}
        """The tenants that this run needed and that escalated, by key."""
        self.delivered: str | None = None
        self.value: JsonValue = None
        self._settling = asyncio.Lock()

    @property
    def is_ending(self) -> bool:
        """Whether tasks are cancelled because the run stops, to be resumed, rather than for good."""
        return bool(self.run.halt or self.run.services.stopping)

    def protect(self, patterns: list[str]) -> None:
        """Have every integrator inherit these."""
        if patterns:
            self.run.journal.remember(f"protect:{digest(patterns)}", patterns)

    def explain(self, snapshot: str, purpose: str) -> None:
        """Have an integrator that is given this snapshot told what it was for."""
        self.run.journal.remember(f"purpose:{snapshot}", purpose)

    async def tenant(self, assignment: Assignment) -> TenantRecord:
        self.protect(assignment.contract.protect)
        record = await serve(self.run, assignment)
        if record.status is TenantStatus.ESCALATED:
            self.escalated[record.key] = record
        return record

    def kept(self) -> list[str]:
        """The snapshots that belong in the result so far."""
        done = (each for each in self.run.roster if each.kept and each.status is TenantStatus.COMPLETE)
        merged = self.run.journal.recall(f"files:{JOB_WORKFLOW}") or self.run.source
        return [merged, *(record.snapshot for record in done if record.snapshot)]

    async def clean_merge(self, commits: Sequence[str]) -> Merge:
        """As much as merges with no model, using the conflicts that have been settled before."""
        settlements = [(settled, inputs) for settled, *inputs in self.run.journal.recall_all("settled:")]
        return await self.run.snapshots.merge(commits, settlements)

    async def join(self, commits: Sequence[str]) -> Joined:
        """Merge snapshots, with an integrator where they conflict."""
        merged = await self.clean_merge(commits)
        if not merged.conflicts:
            return Joined(merged.commit)
        # One at a time, so that whoever waits here can use what was settled meanwhile.
        async with self._settling:
            while (merged := await self.clean_merge(commits)).conflicts:
                if failed := await self._settle(merged):
                    return Joined(merged.commit, failed)
            return Joined(merged.commit)

    async def _settle(self, merged: Merge) -> TenantRecord | None:
        """Only those that conflict are settled, so that any merge which holds them can reuse the result."""
        inputs = merged.involved if len(merged.involved) > 1 else [merged.commit, *merged.left_out]
        assignment = await integrator.settling(self.run, inputs)
        purposes = [self.run.journal.recall(f"purpose:{commit}") for commit in inputs[:_MAX_PURPOSES]]
        context = "\n".join(filter(None, [assignment.context, *purposes]))
        record = await self.tenant(replace(assignment, context=context))
        if record.status is TenantStatus.ESCALATED:
            return record
        self.run.journal.remember(f"settled:{record.key}", [record.snapshot, *inputs])
        return None

    async def deliver(self, commits: Sequence[str], own_checks: Sequence[str] = ()) -> None:
        """Merge these and, if nothing escalated, hold it to the job's `verify` or else to `own_checks`."""
        run = self.run
        self.delivered = (await self.join(commits)).commit
        commands = [run.job.verify] if run.job.verify else list(own_checks)
        if self.escalated or not commands:
            return
        run.progress("check", "checking the merged files")
        checks = await verify_all(run, commands, self.delivered)
        if not all(check.passed for check in checks):
            record = await self.tenant(integrator.mending(run, self.delivered, checks))
            if record.status is TenantStatus.COMPLETE:
                self.delivered = record.snapshot
