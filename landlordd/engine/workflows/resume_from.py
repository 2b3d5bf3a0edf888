"""`--resume-from`: takes over the work of an earlier job's calls, where an edit cannot have changed it."""

import math
from collections.abc import Sequence
from pathlib import Path

from landlordd.engine.tenant.roster import Roster
from landlordd.spec.errors import BadInput, WrongState
from landlordd.spec.event_types import JobWarning
from landlordd.spec.job import Job, Workflow
from landlordd.spec.states import TenantStatus
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import ReusableWork, TenantRecord
from landlordd.store.snapshots import Snapshots

_ENVIRONMENT = (
    "image",
    "toolchains",
    "packages",
    "services",
    "setup",
    "setup_env",
    "start",
    "env",
    "credentials",
    "models",
    "agent",
    "agent_types",
)


def with_args_of(old: Journal, workflow: Workflow) -> Workflow:
    """Give the workflow the args of the job that it resumes from, unless it has its own. Raises BadInput."""
    if (before := old.state.submission.workflow) is None:
        raise BadInput(f"job {old.job} ran no workflow (to resume it: landlordctl resume {old.job})")
    if not old.status.has_ended:
        raise WrongState(f"job {old.job} is still {old.status} (see: landlordctl cancel {old.job})")
    return workflow if "args" in workflow.model_fields_set else workflow.model_copy(update={"args": before.args})


async def take_over_files(before: Job, job: Job, old_folder: Path, folder: Path, *, with_source: bool) -> str | None:
    """Copy the old job's snapshots. Returns why none of its calls can be reused, if so."""
    if not await Snapshots.copy(old_folder, folder, with_source=with_source):
        return "the starting files are not the same (leave out --source to start from that job's)"
    has_same_rules = set(job.protect) <= set(before.protect) and job.only in ([], before.only)
    has_same_rules &= set(job.protect_existing) <= {*before.protect_existing, *before.protect}
    return None if has_same_rules else "its work was not held to this job's protect and only"


def take_over_calls(old: Journal, new: Journal, obstacle: str | None) -> None:
    """This includes calls that the old job could have reused and never came to, as when its script failed early."""
    if obstacle:
        new.emit(JobWarning(text=f"nothing of job {old.job} is reused: {obstacle}"))
        return
    then, now = old.state.job, new.state.job
    if changed := ", ".join(name for name in _ENVIRONMENT if getattr(then, name) != getattr(now, name)):
        text = f"what is reused of job {old.job} was done and checked with that job's {changed}, and is not run again"
        new.emit(JobWarning(text=text))
    positions = old.state.call_positions()
    done = [record for record in old.tenants() if record.status is TenantStatus.COMPLETE and record.listed]
    done.sort(key=lambda record: positions.get(record.key, math.inf))
    works = {record.key: ReusableWork.model_validate(record, from_attributes=True) for record in done}
    works |= {work.key: work for work in old.state.all_reusable_work() if work.key not in works}
    new.state.add_reusable(works.values(), old.state.settlements())
    if prologue := old.state.prologue():
        new.state.set_prologue(prologue)
        new.state.set_earlier_summary(old.state.earlier_summary())


class EarlierWork:
    """This decides which calls of a run the earlier job's work can stand in for."""

    def __init__(self, journal: Journal, roster: Roster, snapshots: Snapshots) -> None:
        self._journal = journal
        self._roster = roster
        self._snapshots = snapshots
        self._verdicts: dict[tuple[str, ...], bool] = {}

    def _work(self, key: str) -> ReusableWork | None:
        state = self._journal.state
        return state.reusable_work(key) if state.submission.resume_from and not self._roster.get(key) else None

    def position(self, key: str) -> int | None:
        """Return where this call came among the results of the earlier job, if it was done there."""
        return work.position if (work := self._work(key)) else None

    async def can_stand_in(self, key: str, starts: Sequence[str]) -> bool:
        """Say whether the call would start from all the work that it had then, and from none that is new."""
        if not (work := self._work(key)):
            return False
        case = (work.start, *starts)
        if case not in self._verdicts:
            reused = [record.snapshot for record in self._roster if record.snapshot and not record.attempt]
            settled = self._journal.state.reused_settlements()
            then, now, known = [await self._snapshots.edits_in(each) for each in ([work.start], starts, reused)]
            self._verdicts[case] = then - settled <= now and now - settled <= known
        return self._verdicts[case]

    def adopt(self, record: TenantRecord) -> None:
        """Complete a tenant, with no attempt, as it was completed before."""
        work = self._journal.state.reusable_work(record.key)
        assert work
        with self._journal.transaction():
            self._roster.update(record, **work.model_dump(exclude={"position"}))
            self._roster.move(record, TenantStatus.RUNNING)
            self._roster.move(record, TenantStatus.COMPLETE, reused=True)
