"""Runs one call of the library: a state folder, an engine and a job, of which only the result is kept."""

import asyncio
import inspect
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import structlog

from landlordd.client.download import check_out_dir, write_folder
from landlordd.client.upload import Upload
from landlordd.client.user_instructions import with_user_instructions
from landlordd.engine.engine import Engine
from landlordd.engine.workflows.catalog import WorkflowFunction
from landlordd.engine.workflows.tool import workflow_tool
from landlordd.library.logs import send_logs_to_logging
from landlordd.library.options import Options
from landlordd.library.registry import defined_workflows
from landlordd.library.state_folder import StateFolder
from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.event_types import JobWarning
from landlordd.spec.events import Event
from landlordd.spec.job import Job, Submission, overlay, with_secrets_named
from landlordd.spec.result import JobResult
from landlordd.spec.settings import Settings, load_settings
from landlordd.spec.states import JobStatus

T = TypeVar("T")

log = structlog.get_logger()


@dataclass(frozen=True)
class FinishedJob:
    """This is what is kept of a job once its state folder is gone."""

    result: JobResult
    job: Job
    """This includes the planner's contracts."""


async def run_job(submission: Submission, options: Options, workflows: Sequence[WorkflowFunction] = ()) -> FinishedJob:
    """Raises BadInput or Unavailable before anything is spent. If it is cancelled, it cleans up first."""
    call = _Call(submission, options, workflows)
    return await _uncancellable(call.run(), on_cancel=call.stop)


async def _uncancellable(work: Awaitable[T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """A cancellation, however often it comes, is passed on only once `work` has ended."""
    task = asyncio.ensure_future(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    if cancelled:
        raise cancelled from (None if task.cancelled() else task.exception())
    return task.result()


class _Call:
    """This is one call of the library, which owns its state folder, engine and job."""

    def __init__(self, submission: Submission, options: Options, workflows: Sequence[WorkflowFunction]) -> None:
        self._submission = submission
        self._options = options
        self._workflows = {**defined_workflows(), **{each.name: each for each in workflows}}
        if not isinstance(tools := options.get("tools") or (), Iterable):
            raise BadInput("tools should be a list: tools=[my_tool]")
        self._tools = [workflow_tool() if each is workflow_tool else each for each in tools]
        self._settings = _settings_of(options)
        self._out = None if (out := options.get("out")) is None else Path(out).absolute()
        self._source = None if (source := options.get("source")) is None else Path(source).absolute()
        self._work: asyncio.Task[FinishedJob] | None = None
        self._is_stopped = False
        if self._out:
            check_out_dir(self._out)
        if not self._source and (options.get("ref") or options.get("base")):
            raise BadInput("ref and base name commits of the source: add source=")
        if (on_event := options.get("on_event")) is not None and not callable(on_event):
            raise BadInput("on_event should be a function that takes an event")

    def stop(self) -> None:
        """Only the work is cancelled, never the set-up or the clean-up around it."""
        if self._work and not self._is_stopped:
            self._work.cancel()
        self._is_stopped = True

    async def run(self) -> FinishedJob:
        send_logs_to_logging()
        folder = await asyncio.to_thread(StateFolder.make, self._settings.state_dir)
        try:
            # Nothing could resume the job, so there is no use in waiting for its model calls.
            # Notifications are the daemon's: the caller gets the result.
            settings = self._settings.model_copy(update={"state_dir": folder.path, "stop_grace": 0, "notify": []})
            async with Engine.open(settings, self._options.get("api_key"), self._tools) as engine:
                engine.services.catalog.functions.update(self._workflows)
                source, warnings = await self._upload(engine)
                self._leave_if_stopped()
                self._work = asyncio.create_task(self._run_to_end(engine, source, warnings))
                return await self._work
        finally:
            await asyncio.to_thread(folder.remove)

    def _leave_if_stopped(self) -> None:
        if self._is_stopped:
            raise asyncio.CancelledError

    async def _upload(self, engine: Engine) -> tuple[str | None, list[str]]:
        if self._source is None:
            return None, []
        ref, base = self._options.get("ref"), self._options.get("base")
        upload = await asyncio.to_thread(Upload, self._source, ref, base, self._submission.job.history)

        async def chunks() -> AsyncIterator[bytes]:
            pieces = upload.chunks()
            while chunk := await asyncio.to_thread(next, pieces, b""):
                self._leave_if_stopped()
                yield chunk

        received = await engine.uploads.receive(chunks(), os.geteuid(), keep_free=self._settings.min_free_disk)
        return received, upload.warnings

    async def _run_to_end(self, engine: Engine, source: str | None, warnings: list[str]) -> FinishedJob:
        await engine.services.tools.connect()  # They were started for this job, so it waits for slow ones too.
        submission = await asyncio.to_thread(with_user_instructions, with_secrets_named(self._submission, os.environ))
        job = await engine.submit(submission.model_copy(update={"source": source}), os.geteuid())
        for warning in warnings:
            engine.journal(job).emit(JobWarning(text=warning))
        if on_event := self._options.get("on_event"):
            async for batch in engine.events(job, follow=True):
                for text in batch:
                    await _call_on_event(on_event, Event.model_validate_json(text))
        result = await engine.wait(job)
        if self._out and result.status in (JobStatus.COMPLETE, JobStatus.PARTIAL):
            await self._deliver(engine, job, self._out)
        return FinishedJob(result, engine.job_file(job))

    async def _deliver(self, engine: Engine, job: str, out: Path) -> None:
        try:
            await _export(engine, job, out)
        except LandlordError as error:
            # The work was paid for, and the state folder that holds it is about to go.
            rescue = Path(tempfile.mkdtemp(prefix=f"rescued-{job}-", dir=self._settings.state_dir))
            await _export(engine, job, rescue)
            raise LandlordError(f"{error}; the job's files are in {rescue} instead") from None


def _settings_of(options: Options) -> Settings:
    settings = load_settings()
    if given := options.get("settings"):
        return parse(Settings, overlay(settings.given(), parse(Settings, given).given()))
    return settings


async def _call_on_event(on_event: Callable[[Event], object], event: Event) -> None:
    """An error in showing progress must not cost the work."""
    try:
        if inspect.isawaitable(told := on_event(event)):
            await told
    except Exception:
        log.exception("on_event raised, and the job goes on", type=event.type)


async def _export(engine: Engine, job: str, out: Path) -> None:
    async with engine.files(job) as delivery:
        await _uncancellable(delivery.snapshots.export(delivery.end, lambda files: write_folder(files, out)))
