"""What a job's result must meet before it is delivered: its checks, `require` and `review`."""

from collections.abc import Awaitable, Callable

from landlordd.agent.prompts import claims as prompts
from landlordd.engine.evidence.comparison import Comparisons
from landlordd.engine.tenant.assignment import Assignment, Rejection
from landlordd.engine.tenant.judge import reviewer_assignment
from landlordd.engine.tenant.roster import PLANNER, Roster
from landlordd.spec.event_types import Progress
from landlordd.spec.text import digest
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import TenantRecord
from landlordd.store.snapshots import Snapshots


class Acceptance:
    """This holds a result to the job's terms, in a lone author's claim, in an integrator's, or after the last merge."""

    def __init__(self, journal: Journal, roster: Roster, snapshots: Snapshots, comparisons: Comparisons) -> None:
        self._journal = journal
        self._roster = roster
        self._snapshots = snapshots
        self._comparisons = comparisons

    def commands(self) -> list[str]:
        """Return the final checks. A user's `verify` replaces those of their own contracts, but not a planner's."""
        job = self._journal.state.job
        if landed := self._journal.state.landed_checks():
            return list(dict.fromkeys(filter(None, [job.verify, *landed])))
        if not job.verify:
            return job.contract_checks
        return list(dict.fromkeys([job.verify, *(job.contract_checks if self._roster.get(PLANNER) else ())]))

    async def shortfall(
        self,
        snapshot: str,
        author: TenantRecord | None,
        summary: str | None,
        serve: Callable[[Assignment], Awaitable[TenantRecord]],
    ) -> Rejection | None:
        """Say why files that have passed their checks still cannot be delivered, if so. `serve` runs the reviewer."""
        state, job = self._journal.state, self._journal.state.job
        checks, evidence = await self._comparisons.on(snapshot)
        if job.require and evidence not in (job.require, "proven"):
            return Rejection(prompts.falls_short(job.require, evidence, checks), "unproven")
        tree = await self._snapshots.tree_id(snapshot)
        if not job.review or state.is_reviewed(tree):
            return None
        summaries = self._roster.summaries() | ({author.role: summary} if author else {})
        # An author may answer an objection in words alone, so each of its claims gets a review of its own.
        claim = author and (author.key, author.attempt, author.rejections, len(author.told))
        key = f"review:{digest(tree, claim, summaries)}"
        self._journal.emit(Progress(stage="review", text="a reviewer is reading the changes"))
        reviewer = await serve(await reviewer_assignment(self._snapshots, state, key, summaries, checks, snapshot))
        if not isinstance(reviewer.output, dict):
            return Rejection(prompts.no_verdict("reviewer", reviewer.last_error), "review")
        if not reviewer.output["passed"]:
            return Rejection(prompts.objects("reviewer", reviewer.output["reason"]), "review")
        state.mark_reviewed(tree)
        return None
