"""The engine: runs many jobs on one state folder. The daemon and the library are both thin shells around it."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)
from pathlib import Path
from typing import Self, TypeVar

import filelock
import structlog

from landlordd.agent.prompts import translation
from landlordd.agent.tools.toolbox import AnyTool, Toolbox
from landlordd.engine.budget.quotas import Account
from landlordd.engine.containers import network
from landlordd.engine.containers.shells import Shells
from landlordd.engine.gc import GarbageCollector
from landlordd.engine.job import control, submit
from landlordd.engine.job.run import Run, halt_for, record_end
from landlordd.engine.job.submit import Validated
from landlordd.engine.job_files import JobFiles
from landlordd.engine.notifications.notifier import notifying
from landlordd.engine.services import Services
from landlordd.engine.stopping import Activity, Halt
from landlordd.engine.tenant.attempt import Driver
from landlordd.engine.tenant.drivers import LoopDriver
from landlordd.engine.views import results
from landlordd.engine.workflows.tool import WORKFLOW_TOOL
from landlordd.model.protocol import Model
from landlordd.model.registry import ModelRegistry
from landlordd.model.router import Router
from landlordd.sandbox.backends import make_backend
from landlordd.sandbox.protocol import Backend
from landlordd.spec.api import Approval
from landlordd.spec.batch import Batch
from landlordd.spec.errors import Unavailable, WrongState
from landlordd.spec.event_types import JobResumed
from landlordd.spec.events import TranscriptLine
from landlordd.spec.job import Job, Resumption, Submission
from landlordd.spec.network import describe
from landlordd.spec.result import JobResult, JobSummary, Spend
from landlordd.spec.settings import Settings
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.store.disk_errors import JournalDamaged
from landlordd.store.journal import calls
from landlordd.store.journal.audit import AuditLog, Detail
from landlordd.store.journal.database import Database
from landlordd.store.journal.jobs import JobFilter, Jobs
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import Ending
from landlordd.store.snapshots.uploads import Uploads

T = TypeVar("T")

_JOBS_AT_A_TIME = 5
_LAUNCH_TIMEOUT = 60

log = structlog.get_logger()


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


async def _giving_way(items: Iterable[T]) -> AsyncIterator[T]:
    """Let other tasks run now and then, so that a large batch does not hold up the event loop."""
    for number, item in enumerate(items, 1):
        yield item
        if number % _JOBS_AT_A_TIME == 0:
            await asyncio.sleep(0)


class Engine:
    """The engine is the facade of all that runs jobs. A method that takes a job wants its whole id: see `find`."""

    def __init__(self, services: Services, instance: str) -> None:
        self.services = services
        self.settings = services.settings
        self.backend = services.backend
        self.model = services.model
        self.instance = instance
        self.uploads = Uploads(self.settings.state_dir)
        self.audit_log = AuditLog(services.database)
        self.shells = Shells(
            self.backend, self.settings, services.folders, services.setups, services.installs, services.layers
        )
        self._jobs = Jobs(services.database)
        self._limit = submit.UnfinishedJobLimit(self._jobs, self.settings.max_unfinished_jobs)
        self.gc = GarbageCollector(
            self.settings.state_dir, services.database, self._jobs, services.folders, self.backend, services.layers
        )
        self._runs: dict[str, Run] = {}
        self._launching = Activity()
        """Batches whose jobs are stored, and do not all have a run yet."""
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
        driver: Driver | None = None,
    ) -> AsyncIterator[Self]:
        """Resume the jobs that were running. Leaving lets model calls finish and keeps jobs for the next time.

        The backend and the model are made from the settings unless they are given. The engine closes them either way.
        """
        async with AsyncExitStack() as stack:
            stack.enter_context(_own(settings.state_dir))
            database = stack.enter_context(closing(Database(settings.state_dir / "journal.sqlite")))
            instance = database.read("SELECT id FROM instance")[0][0]
            registry = ModelRegistry(settings, api_key, settings.state_dir / "models.json")
            services = Services(
                settings,
                database,
                backend=backend or make_backend(settings, instance),
                model=model or Router(settings, registry, translation),
                registry=registry,
                driver=driver or LoopDriver(),
                tools=Toolbox(settings, tools, [WORKFLOW_TOOL]),
            )
            for part in (services.backend, services.layers, services.model, services.schemas, services.tools):
                stack.push_async_callback(part.aclose)
            engine = cls(services, instance)
            await stack.enter_async_context(notifying(settings.notify, database, engine._jobs))
            stack.push_async_callback(engine._stop)
            await services.tools.connect_named([])
            await engine._recover()
            yield engine

    async def _recover(self) -> None:
        with suppress(Unavailable):
            await self.backend.sweep()
            await self.shells.sweep()
        await self.services.layers.sweep()
        await self.uploads.sweep()
        for job in self._jobs.unfinished():
            journal = self.journal(job)
            account = await self.services.accounts.of(journal.owner)
            journal.emit(JobResumed(reason="the daemon was restarted"))
            self._launch(journal, account)

    async def _stop(self) -> None:
        self.services.shutdown.has_begun = True
        await self.services.shutdown.model_calls.let_finish(self.settings.stop_grace)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _launch(self, journal: Journal, account: Account) -> None:
        self.services.database.keep_ballast()
        try:
            run = self._runs[journal.job] = Run(self.services, journal, account)
        except Exception as error:  # One damaged job must not keep the others from running.
            log.exception("job cannot be opened", job=journal.job)
            task = asyncio.create_task(record_end(journal, halt_for(error), Ending()))
        else:
            task = asyncio.create_task(self._supervise(run), name=journal.job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _supervise(self, run: Run) -> None:
        try:
            await run.supervise(self.gc.with_disk_advice)
            self.services.accounts.totals.endings[run.journal.status] += 1
        except JournalDamaged as damage:  # The job's end cannot be recorded, so those who wait for it must be told.
            self.services.database.fail(damage)
        finally:
            del self._runs[run.journal.job]

    def _running(self, job: str) -> Run:
        if job not in self._runs:
            status = self.journal(job).status
            cure = f"submit --from {job} GOAL" if status is JobStatus.COMPLETE else f"resume {job} [--hint TEXT]"
            raise WrongState(f"job {job} has ended: it is {status} (to continue: landlordctl {cure})")
        return self._runs[job]

    def journal(self, job: str) -> Journal:
        return self._jobs.journal(job)

    async def submit(self, submission: Submission, owner: int) -> str:
        """Returns once the job is on disk. Raises BadInput or Unavailable, and then nothing has started."""
        self._limit.check(owner)
        with self.services.folders.using(*submit.built_on(submission)):
            validated = await submit.validated(self.services, self._jobs, self.uploads, submission, owner, set())
            (job,) = await self._start([validated], owner, None)
        return job

    async def submit_batch(self, batch: Batch, owner: int) -> list[str]:
        """Submit all the jobs or none. An error in one of them is an Invalid that gives its index."""
        self._limit.check(owner, len(batch.jobs))
        earlier = {job for each in (batch.shared, *batch.jobs) for job in submit.built_on(each)}
        with self.services.folders.using(*earlier):
            validated = await submit.validated_batch(self.services, self._jobs, self.uploads, batch, owner)
            return await self._start(validated, owner, batch)

    async def _start(self, validated: Sequence[Validated], owner: int, batch: Batch | None) -> list[str]:
        account = await self.services.accounts.of(owner)
        with self._limit.reserve(owner, len(validated)):
            journals = await submit.store(self.services, self._jobs, self.uploads, validated, owner, batch)
        with self._launching.during():
            async for journal, each in _giving_way(zip(journals, validated, strict=True)):
                if not self.services.shutdown.has_begun:  # Otherwise the next start runs it.
                    self._launch(journal, account)
                job = each.submission.job
                self._record_action(
                    owner,
                    "submit",
                    journal.job,
                    image=job.image,
                    network=describe(job.network),
                    max_dollars=job.budget.max_dollars,
                    follows=each.submission.follows,
                )
        await self.services.database.flush()
        return [journal.job for journal in journals]

    async def audit(self, uid: int | None, action: str, job: str | None = None, **details: Detail) -> None:
        """Record that a user, or with None the daemon, did something. Details are kept for good: give no secret."""
        self._record_action(uid, action, job, **details)
        await self.services.database.flush()

    def _record_action(self, uid: int | None, action: str, job: str | None, **details: Detail) -> None:
        self.audit_log.record(uid, action, job, **details)
        log.info(action, **{name: value for name, value in {"uid": uid, "job": job}.items() if value is not None})

    def find(self, reference: str, owner: int, *, sees_all: bool = False, skip_checks: bool = False) -> str:
        return self._jobs.find(reference, owner, sees_all=sees_all, skip_checks=skip_checks)

    def jobs(self, owner: int | None, limit: int, only: JobFilter | None = None) -> list[JobSummary]:
        summaries = self._jobs.newest(owner, limit, self._in_flight(), only)
        for summary in summaries:
            summary.queued = self._is_queued(summary.id)
        return summaries

    def _is_queued(self, job: str) -> bool:
        return job in self._runs and self._runs[job].is_queued

    def count_by_status(self) -> dict[str, int]:
        return self._jobs.count_by_status()

    def active_jobs(self) -> list[str]:
        return list(self._runs)

    def _in_flight(self) -> list[int]:
        return [number for run in self._runs.values() for number in run.ledger.in_flight]

    def result(self, job: str) -> JobResult:
        result = results.result_of(self.journal(job), self._runs[job].ledger.in_flight if job in self._runs else ())
        result.queued = self._is_queued(job)
        return result

    async def results(self, jobs: Iterable[str]) -> list[JobResult]:
        return [self.result(job) async for job in _giving_way(jobs)]

    def job_file(self, job: str) -> Job:
        return results.job_file_of(self.journal(job))

    def usage(self, owner: int | None, by: calls.Grouping, since: str | None) -> list[Spend]:
        return calls.spend(self.services.database, owner, by, since)

    def events(self, job: str, after: int = 0, follow: bool = False) -> AsyncIterator[list[str]]:
        """Give batches of JSON texts. A follow ends when the job has, and gives an empty batch now and then."""
        return results.events_of(self.journal(job), after, follow)

    def transcript(
        self, job: str, role: str | None = None, after: int = 0, follow: bool = False
    ) -> AsyncIterator[list[TranscriptLine]]:
        return results.transcript_of(self.journal(job), role, after, follow)

    def files(self, job: str, role: str | None = None) -> AbstractAsyncContextManager[JobFiles]:
        """Open the job's result, or one tenant's latest snapshot."""
        return self.services.folders.files(self.journal(job), role)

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
        if job not in self._runs:
            await self._launching.let_finish(_LAUNCH_TIMEOUT)
        if run := self._runs.get(job):
            who = "its user" if uid in (None, run.journal.owner) else "an admin"
            run.stop.request(Halt(JobStatus.CANCELLED, ReasonCode.CANCELLED, f"cancelled by {who}"))
            await self.audit(uid, "cancel", job)
            await self.wait(job)
            await self.services.database.flush()

    async def resume(self, job: str, resumption: Resumption) -> int:
        """Returns the seq after which the events of the new run begin."""
        journal = self.journal(job)
        control.check_resumable(journal)
        self._limit.check(journal.owner)
        account = await self.services.accounts.of(journal.owner)
        fields = control.corrected(self.settings, journal, resumption)
        if resumption.job or resumption.model:
            await self.services.validator.check(fields, reconnect=True)
        await submit.check_available(self.services, journal.state.submission.model_copy(update={"job": fields}))
        # Others may have been quicker meanwhile, so the job is read afresh and the limit is checked again.
        journal = self.journal(job)
        control.check_resumable(journal)
        self._limit.check(journal.owner)
        seq = journal.last_seq()
        control.reopen(journal, resumption, control.corrected(self.settings, journal, resumption))
        self._launch(journal, account)
        await self.services.database.flush()
        return seq

    async def approve(
        self,
        job: str,
        edited: Job | None = None,
        secret_env: Sequence[str] = (),
        values: Mapping[str, str] | None = None,
    ) -> None:
        """`secret_env` and `values` are the approval's `secret_env` and `credential_values`."""
        approval = Approval(job=edited, secret_env=list(secret_env), credential_values=dict(values or {}))
        await control.approve(self.settings, self.services.validator, self._running(job), approval)
        await self.services.database.flush()

    def tell(self, job: str, role: str, text: str) -> None:
        control.tell(self._running(job), role, text)

    def allow(self, job: str, host: str) -> None:
        """For a job that has ended, it counts from when the job is resumed or followed up."""
        network.allow(self.journal(job), network.allowable(self.settings, host))
