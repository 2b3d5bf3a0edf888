"""One run of a job, from its submission or resumption to its end: what its tenants and checks share."""

import asyncio
import shutil
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NoReturn

import structlog

from landlordd.agent.types import merged_types
from landlordd.engine.budget.ledger import Ledger
from landlordd.engine.containers.slots import Slot
from landlordd.engine.services import Activity, Services, until_cancelled
from landlordd.engine.tenant.roster import Roster
from landlordd.sandbox.files import Setup
from landlordd.spec.errors import Unavailable
from landlordd.spec.events import EventType
from landlordd.spec.job import Job, Submission
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.store.journal.calls import Calls
from landlordd.store.journal.journal import Journal
from landlordd.store.snapshots import Snapshots

BACKEND_TIMEOUT = 30 * 60
"""Seconds that a job waits for the container engine to come back."""
_DISCARD_PAUSES = (0.5, 1, 2, 4, 8, 0)

log = structlog.get_logger()


@dataclass(frozen=True)
class Halt:
    """Why a run ended in any way but `complete`."""

    status: JobStatus
    code: ReasonCode
    reason: str


def submission_of(journal: Journal) -> Submission:
    return Submission.model_validate(journal.recall("submission"))


class Run:
    def __init__(self, services: Services, journal: Journal) -> None:
        self.services = services
        self.journal = journal
        self.id = journal.job
        self.owner: int = journal.row()["owner"]
        self.submission = submission_of(journal)
        self.roster = Roster(journal)
        self.ledger = Ledger(
            Calls(services.database, self.id, self.owner), self.job.budget, services.accounts.of(self.owner)
        )
        self.agent_types = merged_types(services.settings.agent_types, self.job.agent_types)
        self.snapshots = Snapshots(services.job_dir(self.id))
        self.source = self.snapshots.source
        self.image = ""
        self.setup: Setup | None = None
        self.acting = Activity()
        """Tenants that are acting on a reply which has been paid for."""
        self.chores = asyncio.TaskGroup()
        """Work that nobody waits for, but that is done before the run ends."""
        self.halt: Halt | None = None
        self.halted = asyncio.Event()
        self.wait_shown_until = 0.0
        self._engine_is_down = False

    async def open_snapshots(self) -> None:
        has_source = bool(self.submission.source or self.submission.follows)
        self.snapshots = await Snapshots.open(self.snapshots.path, has_source=has_source)
        self.source = self.snapshots.source

    @property
    def job(self) -> Job:
        return self.submission.job

    def amend(self, job: Job) -> None:
        """Go on with other job fields, as after planning."""
        self.submission = self.submission.model_copy(update={"job": job})
        self.ledger.budget = job.budget
        self.agent_types = merged_types(self.services.settings.agent_types, job.agent_types)
        record_submission(self.journal, self.submission)

    def slot(self) -> AbstractAsyncContextManager[Slot]:
        return self.services.slots.hold((self.owner, self.id))

    def progress(self, stage: str, text: str) -> None:
        self.journal.emit(EventType.PROGRESS, stage=stage, text=text)

    def end(self, halt: Halt) -> None:
        """Have the run's tasks cancelled. The first reason stands."""
        self.halt = self.halt or halt
        self.halted.set()

    async def stop(self, status: JobStatus, code: ReasonCode, reason: str) -> NoReturn:
        """End the run from within. It raises nothing but the cancellation, so no script can catch the stop."""
        self.end(Halt(status, code, reason))
        await until_cancelled()

    async def hold_if_ending(self) -> None:
        if self.halt or self.services.stopping:
            await until_cancelled()

    async def stop_if_disk_is_low(self) -> None:
        settings = self.services.settings
        if shutil.disk_usage(settings.state_dir).free < settings.min_free_disk:
            floor = settings.min_free_disk.human_readable()
            reason = f"the disk of the state folder has less free space than min_free_disk ({floor}): free some"
            await self.stop(JobStatus.FAILED, ReasonCode.ENGINE, reason)

    async def discard(self, name: str | None = None) -> None:
        """Delete a work dir, or all of the job's. One that will not go fails no job: `gc` takes it later."""
        for pause in _DISCARD_PAUSES:
            try:
                await self.services.backend.discard(self.id, name)
            except (Unavailable, OSError) as error:
                log.warning("a work dir could not be deleted", job=self.id, error=str(error))
                await asyncio.sleep(pause)
            else:
                return

    async def wait_for_engine(self) -> bool:
        """Returns once the container engine answers: True if it had to be waited for."""
        began, pause = time.monotonic(), 0.0
        while True:
            try:
                await self.services.backend.check()
            except Unavailable as error:
                if time.monotonic() - began > BACKEND_TIMEOUT:
                    await self.stop(JobStatus.FAILED, ReasonCode.ENGINE, str(error))
                if not self._engine_is_down:
                    self._engine_is_down = True
                    self.journal.emit(EventType.WAITING, reason=str(error), seconds=BACKEND_TIMEOUT)
                await asyncio.sleep(pause := min(pause + 0.5, 5))
            else:
                self._engine_is_down = False
                return pause > 0


def record_submission(journal: Journal, submission: Submission) -> None:
    """What is read often is also kept apart, since a submission can be megabytes long."""
    with journal.transaction():
        journal.remember("submission", submission.given())
        journal.remember("network", submission.job.network)
        journal.remember("max_dollars", submission.job.budget.max_dollars)
