"""Runs a final check twice, with the job's change and without it, and says what that shows.

"Without the change" is the starting files plus the job's changes to tests, so a new test must really fail first.
"""

import asyncio
import time
from collections.abc import Iterable, Sequence

from landlordd.engine.containers.checks import Checks, NotRun, check_of
from landlordd.engine.evidence.baseline import Baseline
from landlordd.engine.path_rules import matching
from landlordd.spec.commands import paths_named
from landlordd.spec.result import Check, Evidence
from landlordd.spec.testfiles import is_check_script
from landlordd.spec.text import one_line, scrub
from landlordd.store.journal.state import JobState
from landlordd.store.snapshots import Snapshots


def evidence_of(checks: Sequence[Check], *, has_changes: bool) -> Evidence:
    if not has_changes:
        return "unchanged"
    if any(check.passed and check.before == "failed" for check in checks):
        return "proven"
    return "checked" if any(check.passed for check in checks) else "unchecked"


class Comparisons:
    """This runs checks on a snapshot and, beside each, on the same files without the change."""

    def __init__(self, checks: Checks, baseline: Baseline, snapshots: Snapshots, state: JobState) -> None:
        self.checks = checks
        self.baseline = baseline
        self._snapshots = snapshots
        self._state = state

    async def verify(self, command: str, snapshot: str, *, name: str, role: str | None = None) -> Check:
        """Run the check, and fill in `before` if it passes. Both containers use the caller's slot."""
        tree, without = await self._snapshots.tree_id(snapshot), await self._without_change(snapshot)
        is_same = await self._snapshots.tree_id(without) == tree
        has_setup = asyncio.Event()

        async def compare() -> Check | None:
            # Both runs may need the same new setup, and one that is made without the change could lack the new code.
            await has_setup.wait()
            return await self._run_without(command, without, f"{name}-before")

        async with asyncio.TaskGroup() as group:
            comparison = None if is_same else group.create_task(compare())
            check = await self.checks.verify(command, snapshot, name=name, role=role, has_setup=has_setup)
            has_setup.set()
            if comparison and not check.passed:
                comparison.cancel()
        if check.passed and (before := comparison.result() if comparison else check):
            check = check.model_copy(update={"before": "passed" if before.passed else "failed"})
            self._state.set_check(tree, check)
        return check

    async def on(self, snapshot: str) -> tuple[list[Check], Evidence]:
        """Return the checks that have run on exactly these files, the job's own first, and what they show."""
        tree, verify = await self._snapshots.tree_id(snapshot), self._state.job.verify
        checks = sorted(self._state.checks_on(tree), key=lambda check: check.command != verify)
        return checks, evidence_of(checks, has_changes=tree != await self._snapshots.tree_id(self._snapshots.source))

    async def doubts(self, checks: Iterable[Check]) -> list[str]:
        """Return a warning if the job's `verify` failed at the start and the changes to tests alone make it pass."""
        baseline = await self.baseline.wait()
        command = baseline.command if baseline and not baseline.passed else None
        return [
            f"`{one_line(check.command)}` failed at the start, and the changes to tests alone make it pass: read them"
            for check in checks
            if check.command == command and check.before == "passed"
        ]

    async def changed_tests(self, snapshot: str) -> list[str]:
        """Return the paths of the changed files that count as tests."""
        snapshots, job = self._snapshots, self._state.job
        paths = [change.path for change in await snapshots.changed(snapshots.source, snapshot)]
        if job.tests:
            chosen = set(await asyncio.to_thread(matching, list(map(scrub, paths)), job.tests))
            return [path for path in paths if scrub(path) in chosen]
        named = {path for command in (job.verify or "", *job.contract_checks) for path in paths_named(command)}
        usual = await snapshots.changed_tests(snapshots.source, snapshot)
        return [path for path in paths if path in usual or (path in named and is_check_script(path))]

    async def _without_change(self, snapshot: str) -> str:
        source = self._snapshots.source
        return await self._snapshots.cherry_pick(source, snapshot, await self.changed_tests(snapshot))

    async def _run_without(self, command: str, without: str, name: str) -> Check | None:
        state, tree = self._state, await self._snapshots.tree_id(without)
        if without == self._snapshots.source and command == state.job.verify:
            # A failure that another job saw proves nothing, since it may have been a flaky one. A pass can stand.
            baseline = await self.baseline.wait()
            if baseline and baseline.passed:
                return baseline
        # A failure under other conditions, as before a host was allowed, says nothing about the change.
        conditions = self.checks.conditions
        if known := state.comparison(tree, command, conditions):
            return known
        began = time.monotonic()
        done = await self.checks.run(command, without, name=name, log="baseline", purpose="without the change")
        if isinstance(done, NotRun):
            return None
        check = check_of(command, done, began)
        state.set_comparison(tree, check, conditions)
        return check
