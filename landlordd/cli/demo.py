"""Runs the demo's two jobs on an engine in this process, so that nothing can outlive the command."""

import asyncio
import logging
import os
import shutil
import signal
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import platformdirs

from landlordd.cli.summary import opening, summary
from landlordd.cli.views import Show, View, open_view
from landlordd.client.download import write_folder
from landlordd.client.upload import Upload
from landlordd.engine.engine import Engine
from landlordd.server.logs import start_logging
from landlordd.spec.errors import LandlordError, Unavailable
from landlordd.spec.events import Event
from landlordd.spec.job import Submission
from landlordd.spec.result import JobResult
from landlordd.spec.settings import Settings
from landlordd.spec.states import JobStatus
from landlordd.testing import ScriptedModel, demo
from landlordd.testing.demo import bills

_BUILD_HEADING = """\
== Part 1 of 2: build a project ==
A planner splits the goal among four agents. Each works in a container of its own.
"""
_FIX_HEADING = """
== Part 2 of 2: fix a bug ==
This agent is scripted to get the fix wrong at first, and to claim that all tests pass.
"""
_EXPLANATION = """
== What happened in part 2 ==
A false claim was refused. The agent said "All tests pass", but Landlord ran the tests itself,
  in a fresh container. They failed, so the work went back to the agent.
The second fix was proven. Landlord ran the agent's new test with the fix and without it.
  The test passes only with the fix."""


def run_demo(out: Path, show: Show) -> JobResult:
    """Return the result of the first job, whose files go to `out`."""
    start_logging()
    logging.getLogger("landlordd").setLevel(logging.WARNING)
    try:
        with ScriptedModel() as model, state_folder() as state_dir:
            demo.script(model)
            bills.script(model)
            os.environ.update(model.env)
            return asyncio.run(_run(Settings(state_dir=Path(state_dir), stop_grace=0), out, show))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    except AssertionError as error:
        raise LandlordError(f"the job went a way that the demo has no replies for: {error}") from None


def state_folder() -> tempfile.TemporaryDirectory[str]:
    """Make a state folder outside /tmp, which Docker in a snap or a virtual machine may not see."""
    try:
        cache = platformdirs.user_cache_path("landlord", ensure_exists=True)
        return tempfile.TemporaryDirectory(prefix="demo-", dir=cache)
    except OSError as error:
        raise Unavailable(f"cannot use the cache folder ({error}): set XDG_CACHE_HOME to one of yours") from None


async def _run(settings: Settings, out: Path, show: Show) -> JobResult:
    # SIGTERM acts like Ctrl-C: the containers and the state folder are removed.
    if task := asyncio.current_task():
        task.get_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with Engine.open(settings) as engine:
        show(_BUILD_HEADING)
        built = await _run_job(engine, Submission(job=demo.JOB), show, out)
        if built.status != JobStatus.COMPLETE:
            return built
        show(_FIX_HEADING)
        source = await engine.uploads.receive(_upload_of(bills.SOURCE), os.getuid(), keep_free=settings.min_free_disk)
        fixed = await _run_job(engine, Submission(job=bills.FIX, source=source), show)
    if fixed.evidence != "proven":
        raise LandlordError("the demo's second job did not prove its fix: see its output above")
    show(_EXPLANATION)
    return built


async def _run_job(engine: Engine, submission: Submission, show: Show, out: Path | None = None) -> JobResult:
    job = await engine.submit(submission, os.getuid())
    show(f"Goal: {submission.job.goal}\n{opening(engine.result(job))}")
    with open_view(show, engine.result(job), "Ctrl-C stops the demo.") as view:
        drawing = asyncio.create_task(_refresh_forever(view, engine, job))
        try:
            async for batch in engine.events(job, follow=True):
                view.show_events([Event.model_validate_json(event) for event in batch])
        finally:
            drawing.cancel()
    result = await engine.wait(job)
    written = (out, await _export(engine, job, out)) if out and result.status == JobStatus.COMPLETE else None
    # The next steps of a summary name the job, which goes with its state folder.
    lines = summary(result, written=written, with_next_steps=False)
    show("\n".join(["", *lines]).rstrip())
    return result


async def _upload_of(project: Path) -> AsyncIterator[bytes]:
    """Upload a copy, since the package may be installed inside a git repository that ignores it."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(project, Path(folder, "bills"), ignore=shutil.ignore_patterns("__pycache__"))
        for chunk in Upload(copy).chunks():
            yield chunk


async def _refresh_forever(view: View, engine: Engine, job: str) -> None:
    while True:
        view.update(engine.result(job))
        view.refresh()
        await asyncio.sleep(0.11)


async def _export(engine: Engine, job: str, out: Path) -> int:
    async with engine.files(job) as delivery:
        return await delivery.snapshots.export(delivery.end, lambda files: write_folder(files, out))
