"""Puts a job's result together: merges the work that is kept, checks it, and sums it up when the run ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from landlordd.engine.containers.checks import Checks
from landlordd.engine.merge.integrator import Integrator
from landlordd.engine.merge.merger import Merger
from landlordd.engine.tenant.serve import Tenants
from landlordd.spec.event_types import Progress
from landlordd.spec.states import TenantStatus
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import Ending
from landlordd.store.snapshots import Snapshots

JOB_WORKFLOW = "wf"
"""This is the key of the workflow that a job was submitted as."""


@dataclass
class Delivery:
    """A delivery is the result of one run as it takes shape."""

    journal: Journal
    snapshots: Snapshots
    tenants: Tenants
    merger: Merger
    integrator: Integrator
    checks: Checks
    snapshot: str | None = None
    value: JsonValue = None

    def kept(self) -> list[str]:
        """Return the snapshots that belong in the result so far."""
        merged = self.journal.state.workflow_files(JOB_WORKFLOW) or self.snapshots.source
        return [merged, *self._complete().values()]

    def _complete(self) -> dict[str, str]:
        done = (each for each in self.tenants.roster if each.kept and each.status is TenantStatus.COMPLETE)
        return {record.role: record.snapshot for record in done if record.snapshot}

    async def deliver(self, commits: Sequence[str], own_checks: Sequence[str] = ()) -> None:
        """Merge these and, if nothing escalated, hold the result to the job's `verify` or else to `own_checks`."""
        self.snapshot = (await self.merger.join(commits)).commit
        verify = self.journal.state.job.verify
        commands = [verify] if verify else own_checks
        if self.tenants.escalated or not commands:
            return
        self.journal.emit(Progress(stage="check", text="checking the merged files"))
        checks = await self.checks.verify_all(commands, self.snapshot)
        if not all(check.passed for check in checks):
            record = await self.integrator.fix(self.snapshot, checks)
            if record.status is TenantStatus.COMPLETE:
                self.snapshot = record.snapshot

    async def ending(self, *, is_whole: bool) -> Ending:
        """A run that was cut short delivers as much as merges with no model."""
        snapshots, complete = self.snapshots, self._complete()
        snapshot = self.snapshot or (await self.merger.clean_merge(self.kept())).commit
        missing = set() if is_whole else await snapshots.not_merged(list(complete.values()), snapshot)
        return Ending(
            snapshot=snapshot,
            value=self.value,
            changes=await snapshots.summarize(snapshots.source, snapshot),
            checks=self.journal.state.checks_on(await snapshots.tree_id(snapshot)),
            left_out=[role for role, commit in complete.items() if commit in missing],
        )
