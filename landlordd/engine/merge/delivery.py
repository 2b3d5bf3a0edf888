"""Puts a job's result together: merges the work that is kept, checks it, and sums it up when the run ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from landlordd.agent.prompts.integrator import failures
from landlordd.engine.evidence.comparison import Comparisons
from landlordd.engine.merge.acceptance import Acceptance
from landlordd.engine.merge.integrator import Integrator
from landlordd.engine.merge.merger import Merger
from landlordd.engine.tenant.serve import Tenants
from landlordd.spec.event_types import JobWarning, Progress
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus
from landlordd.spec.text import scrub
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
    comparisons: Comparisons
    acceptance: Acceptance
    snapshot: str | None = None
    value: JsonValue = None
    summary: str | None = None
    """This is a workflow's own account of its value, or what a landing did."""

    def kept(self) -> list[str]:
        """Return the snapshots that belong in the result so far."""
        state, landed = self.journal.state, self.journal.state.landed_work()
        merged = landed[-1].snapshot if landed else state.workflow_files(JOB_WORKFLOW) or self.snapshots.source
        unfinished = (each for each in self.tenants.roster if each.status is not TenantStatus.COMPLETE)
        return [merged, *self._complete().values(), *(each.candidate for each in unfinished if each.candidate)]

    def _complete(self) -> dict[str, str]:
        done = (each for each in self.tenants.roster if each.kept and each.status is TenantStatus.COMPLETE)
        return {record.role: record.snapshot for record in done if record.snapshot}

    async def deliver(self, commits: Sequence[str]) -> None:
        """Merge these and, if nothing escalated, hold the result to the job's terms."""
        self.snapshot = (await self.merger.join(commits)).commit
        if not self.tenants.escalated:
            await self._accept_or_fix(self.snapshot)
        if self.tenants.escalated:
            await self.comparisons.baseline.wait_briefly()
            return
        checks, evidence = await self.comparisons.on(self.snapshot)
        for doubt in await self.comparisons.doubts([] if evidence == "unchanged" else checks):
            self.journal.emit(JobWarning(text=doubt))

    async def _accept_or_fix(self, merged: str, fixes: int = 0) -> None:
        tenants, known = self.tenants, (await self.comparisons.on(merged))[0]
        # A workflow may have no final check, and yet an agent's check may have passed on exactly these files.
        commands = self.acceptance.commands() or [check.command for check in known if check.passed]
        if not commands and (require := self.journal.state.job.require):
            reason = f"the result cannot be {require}, since no check ran on it: resume the job with --verify"
            await tenants.stop.now(JobStatus.PARTIAL, ReasonCode.ESCALATED, reason, cause="unproven")
        if commands and not fixes:
            self.journal.emit(Progress(stage="check", text="checking the merged files"))
        checks = await tenants.verify_all(commands, merged, self.comparisons.verify)
        problem = failures(checks)
        if not problem and (shortfall := await self.acceptance.shortfall(merged, None, None, tenants.serve)):
            problem = shortfall.text
        if not problem:
            return
        others = [command for command in tenants.roster.passed_checks() if command not in commands]
        held = [check.command for check in await tenants.verify_all(others, merged) if check.passed]
        record = await self.integrator.fix(merged, problem, [*commands, *held], self.acceptance.shortfall, fixes)
        if record.status is TenantStatus.COMPLETE and record.snapshot:
            self.snapshot = record.snapshot
            # It may have ended in an earlier run, under other terms. If not, all the outcomes are known already.
            await self._accept_or_fix(record.snapshot, fixes + 1)

    async def ending(self, *, is_whole: bool) -> Ending:
        """A run that was cut short delivers as much as merges with no model."""
        snapshots, complete = self.snapshots, self._complete()
        snapshot = self.snapshot or (await self.merger.clean_merge(self.kept())).commit
        missing = set() if is_whole else await snapshots.not_merged(list(complete.values()), snapshot)
        checks, evidence = await self.comparisons.on(snapshot)
        changes = await snapshots.summarize(snapshots.source, snapshot)
        changes.tests_touched = scrub(await self.comparisons.changed_tests(snapshot))
        return Ending(
            snapshot=snapshot,
            value=self.value,
            summary=self.summary,
            is_value_in_summary=bool(self.summary and not self.journal.state.submission.land),
            changes=changes,
            checks=checks,
            evidence=evidence if is_whole else None,
            left_out=[role for role, commit in complete.items() if commit in missing],
        )
