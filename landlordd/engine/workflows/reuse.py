"""`--resume-from`: takes over the work of an earlier job's calls, where an edit cannot have changed it."""

from collections.abc import Sequence
from typing import Any

from landlordd.engine.job.run import Run
from landlordd.spec.states import TenantStatus
from landlordd.store.journal.records import TenantRecord

WORK = {"key", "start", "snapshot", "passed", "output"}
"""What is taken over of a tenant's record."""


class Earlier:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._verdicts: dict[tuple[str, ...], bool] = {}

    def _work(self, key: str) -> Any:
        run = self._run
        return run.journal.recall(f"earlier:{key}") if run.submission.resume_from and not run.roster.get(key) else None

    def position(self, key: str) -> int | None:
        """Where this call came among the results of the earlier job, if it was done there."""
        return work["position"] if (work := self._work(key)) else None

    async def can_stand_in(self, key: str, starts: Sequence[str]) -> bool:
        """Whether the call would start from all the work that it had then, and from none that is new."""
        run = self._run
        if not (work := self._work(key)):
            return False
        case = (work["start"], *starts)
        if case not in self._verdicts:
            reused = [record.snapshot for record in run.roster if record.snapshot and not record.attempt]
            settled = {each[0] for each in run.journal.recall_all("settled:earlier:")}
            then, now, known = [await run.snapshots.edits_in(each) for each in ([work["start"]], starts, reused)]
            self._verdicts[case] = then - settled <= now and now - settled <= known
        return self._verdicts[case]

    def adopt(self, record: TenantRecord) -> None:
        """Complete a tenant, with no attempt, as it was completed before."""
        run = self._run
        work = run.journal.recall(f"earlier:{record.key}")
        with run.journal.transaction():
            run.roster.update(record, **{name: work[name] for name in WORK})
            run.roster.move(record, TenantStatus.RUNNING)
            run.roster.move(record, TenantStatus.COMPLETE, reused=True)
