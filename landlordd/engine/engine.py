"""The engine: runs many jobs on one state folder. The daemon and the library are both thin shells around it."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import filelock
import structlog

from landlordd.agent.tools.toolbox import AnyTool, Toolbox
from landlordd.engine.budget.quotas import Accounts
from landlordd.engine.containers import network
from landlordd.engine.containers.shells import Shells
from landlordd.engine.containers.slots import Slots
from landlordd.engine.gc import GarbageCollector
from landlordd.engine.job import control
from landlordd.engine.job.run import Halt, Run, submission_of
from landlordd.engine.job.submit import take_in
from landlordd.engine.job.supervisor import halt_for, record_end, supervise
from landlordd.engine.services import Services
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.views import results
from landlordd.engine.workflows.tool import WORKFLOW_TOOL
from landlordd.model.anthropic.client import AnthropicModel
from landlordd.model.prices import Prices
from landlordd.model.protocol import Model
from landlordd.sandbox.backends import make_backend
from landlordd.sandbox.protocol import Backend
from landlordd.spec.errors import TooLarge, Unavailable, WrongState
from landlordd.spec.events import EventType, TranscriptLine
from landlordd.spec.job import Job, Resumption, Submission
from landlordd.spec.network import describe
from landlordd.spec.result import JobResult, JobSummary, Spend
from landlordd.spec.settings import Settings
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.store.journal import calls
from landlordd.store.journal.audit import AuditLog, Detail
from landlordd.store.journal.database import Database
from landlordd.store.journal.jobs import Jobs
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import Ending
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.uploads import Uploads

log = structlog.get_logger()


@dataclass(frozen=True)
class Delivery:
    snapshots: Snapshots
    start: str
    end: str
    source: str
    """What was uploaded: for a follow-up, by the first job of its chain."""


@contextmanager
def _own(state_dir: Path) -> Iterator[None]:
    lock = filelock.FileLock(state_dir / "lock", thread_local=False)
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        state_dir.chmod(0o700)
        (state_dir / "jobs").mkdir(exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise Unavailable(f"another daemon is already using the state folder {state_dir}") from None
    except OSError as error:
        raise Unavailable(f"cannot use the state folder {state_dir}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


class Engine:
    """Methods that take a job want its whole id: see `find`."""

    def __init__(self, services: Services, instance: str) -> None:
        self.services = services
        self.settings = services.settings
        self.backend = services.backend
        self.model = services.model
        self.instance = instance
        self.uploads = Uploads(self.settings.state_dir)
        self.audit_log = AuditLog(services.database)
        self.shells = Shells(self)
        self._jobs = Jobs(services.database)
        self.gc = GarbageCollector(services, self._jobs, self.audit_log)
        self.using = self.gc.using
        self._runs: dict[str, Run] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        settings: Settings,
        api_key: str | None = None,
        tools: Sequence[AnyTool] = (),
        *,
        backend: Backend | None = None,
        model: Model | None = None,
    ) -> AsyncIterator[Self]:
        """Resumes the jobs that were running. Leaving lets model calls finish and keeps jobs for the next time."""
        async with AsyncExitStack() as stack:
            stack.enter_context(_own(settings.state_dir))
            database = stack.enter_context(closing(Database(settings.state_dir / "journal.sqlite")))
            instance = database.read("SELECT id FROM instance")[0][0]
            services = Services(
                settings,
                database,
                backend=backend or make_backend(settings, instance),
                model=model or AnthropicModel(settings, api_key),
                prices=Prices(settings.prices),
                slots=Slots(settings.max_tenants or 0),
                accounts=Accounts(database, settings.quotas),
                tools=Toolbox(settings, tools, [WORKFLOW_TOOL]),
            )
            for part in (services.backend, services.model, services.schemas, services.tools):
                stack.push_async_callback(part.aclose)
            engine = cls(services, instance)
            database.on_failure(lambda: list(map(engine._jobs._watchers.wake, engine.active_jobs())))
            stack.push_async_callback(engine._stop)
            await engine._recover()
            yield engine

    async def _recover(self) -> None:
        with suppress(Unavailable):
            await self.backend.sweep()
            await self.shells.sweep()
        await self.uploads.sweep()
        for job in self._jobs.unfinished():
            journal = self.journal(job)
            journal.emit(EventType.JOB_RESUMED, reason="the daemon was restarted")
            self._launch(journal)

    async def _stop(self) -> None:
        self.services.stopping = True
        await self.services.calls.let_finish(self.settings.stop_grace)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _launch(self, journal: Journal) -> None:
        self.services.database.keep_ballast()
        try:
            run = self._runs[journal.job] = Run(self.services, journal)
        except Exception as error:  # one damaged job must not keep the others from running
            log.exception("job cannot be opened", job=journal.job)
            task = asyncio.create_task(record_end(journal, halt_for(error), Ending()))
        else:
            task = asyncio.create_task(self._supervise(run), name=journal.job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _supervise(self, run: Run) -> None:
        try:
            await supervise(run)
            self.services.accounts.meter.endings[run.journal.status] += 1
        finally:
            del self._runs[run.id]

    def _running(self, job: str) -> Run:
        if job not in self._runs:
            raise WrongState(f"job {job} has ended: it is {self.journal(job).status} (see: landlordctl status {job})")
        return self._runs[job]

    def journal(self, job: str) -> Journal:
        return self._jobs.journal(job)

    async def submit(self, submission: Submission, owner: int) -> str:
        """Returns once the job is on disk. Raises BadInput or Unavailable, and then nothing has started."""
        await self.services.tools.connect(again=True)
        self._check_room(owner)
        with self.using(*filter(None, [submission.follows, submission.resume_from])):
            journal = await take_in(self.services, self._jobs, self.uploads, submission, owner)
        self._launch(journal)
        job = submission_of(journal).job
        await self.audit(
            owner,
            "submit",
            journal.job,
            image=job.image,
            network=describe(job.network),
            max_dollars=job.budget.max_dollars,
            follows=submission.follows,
        )
        return journal.job

    def _check_room(self, owner: int) -> None:
        if self._jobs.count_unfinished(owner) >= (most := self.settings.max_unfinished_jobs):
            raise TooLarge(f"a user may have {most:,} unfinished jobs (max_unfinished_jobs): let one end, or cancel it")

    async def audit(self, uid: int | None, action: str, job: str | None = None, **details: Detail) -> None:
        """Record that a user, or with None the daemon, did something. Details are kept for good: give no secret."""
        self.audit_log.record(uid, action, job, **details)
        log.info(action, **{name: value for name, value in {"uid": uid, "job": job}.items() if value is not None})
        await self.services.database.flush()

    def find(self, reference: str, owner: int, *, sees_all: bool = False) -> str:
        return self._jobs.find(reference, owner, sees_all=sees_all)

    def jobs(self, owner: int | None, limit: int) -> list[JobSummary]:
        return self._jobs.newest(owner, limit, self._in_flight())

    def count_by_status(self) -> dict[str, int]:
        return self._jobs.count_by_status()

    def active_jobs(self) -> list[str]:
        return list(self._runs)

    def _in_flight(self) -> list[int]:
        return [number for run in self._runs.values() for number in run.ledger.in_flight]

    def result(self, job: str) -> JobResult:
        return results.result_of(self.journal(job), self._in_flight())

    def job_file(self, job: str) -> Job:
        """With the planner's contracts once there are some, and without the variables, which may be secret."""
        fields = submission_of(self.journal(job)).job.given()
        return Job.model_validate({name: value for name, value in fields.items() if name not in ("env", "setup_env")})

    def usage(self, owner: int | None, by: calls.Grouping, since: str | None) -> list[Spend]:
        return calls.spend(self.services.database, owner, by, since)

    def events(self, job: str, after: int = 0, follow: bool = False) -> AsyncIterator[list[str]]:
        """Batches of JSON texts. A follow ends when the job has, and gives an empty batch now and then."""
        return results.events_of(self.journal(job), after, follow)

    def transcript(
        self, job: str, role: str | None = None, after: int = 0, follow: bool = False
    ) -> AsyncIterator[list[TranscriptLine]]:
        return results.transcript_of(self.journal(job), role, after, follow)

    @asynccontextmanager
    async def files(self, job: str, role: str | None = None) -> AsyncIterator[Delivery]:
        """The job's result, or one tenant's latest snapshot."""
        journal = self.journal(job)
        record = Roster(journal).find(role) if role else None
        end = (record.snapshot or record.start) if record else results.ending_of(journal).snapshot
        if end is None:
            whose = f'the tenant "{role}"' if role else f"job {job}"
            raise WrongState(f"{whose} has no files yet (see: landlordctl status {job})")
        submission = submission_of(journal)
        has_source = bool(submission.source or submission.follows)
        with self.using(job):
            async with aclosing(await Snapshots.open(self.services.job_dir(job), has_source=has_source)) as snapshots:
                yield Delivery(snapshots, (record and record.start) or snapshots.source, end, snapshots.origin)

    async def wait(self, job: str) -> JobResult:
        journal = self.journal(job)
        with journal.watch() as changed:
            while not journal.status.has_ended:
                await changed.wait()
                changed.clear()
        return self.result(job)

    async def cancel(self, job: str, uid: int | None = None) -> None:
        """Returns once it has ended. A job that has ended already stays as it is.

        `uid` is for the audit log, and None if nobody asked but the job's client is gone.
        """
        if run := self._runs.get(job):
            who = "its user" if uid in (None, run.owner) else "an admin"
            run.end(Halt(JobStatus.CANCELLED, ReasonCode.CANCELLED, f"cancelled by {who}"))
            await self.audit(uid, "cancel", job)
            await self.wait(job)
            await self.services.database.flush()

    async def resume(self, job: str, resumption: Resumption) -> int:
        """Returns the seq after which the events of the new run begin."""
        journal = self.journal(job)
        if journal.status.has_ended and journal.status is not JobStatus.COMPLETE:
            self._check_room(journal.row()["owner"])
            await self.backend.check()
            if submission_of(journal).mode != "check":
                await asyncio.to_thread(self.model.check)
        seq = journal.last_seq()
        control.reopen(self.services, journal, resumption)
        self._launch(journal)
        await self.services.database.flush()
        return seq

    async def approve(self, job: str, edited: Job | None = None) -> None:
        await control.approve(self._running(job), edited)
        await self.services.database.flush()

    def tell(self, job: str, role: str, text: str) -> None:
        control.tell(self._running(job), role, text)

    def allow(self, job: str, host: str) -> None:
        """For a job that has ended, it counts from when the job is resumed or followed up."""
        network.allow(self.journal(job), network.allowable(self.settings, host))
