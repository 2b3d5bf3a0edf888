"""Runs the demo's job on an engine in this process, so that nothing can outlive the command."""

import asyncio
import logging
import os
import signal
import tempfile
from pathlib import Path

import platformdirs

from landlordd.cli.summary import opening, summary
from landlordd.cli.views import Show, View, open_view
from landlordd.client.download import write_folder
from landlordd.engine.engine import Engine
from landlordd.server.logs import start_logging
from landlordd.spec.errors import LandlordError, Unavailable
from landlordd.spec.events import Event
from landlordd.spec.job import Submission
from landlordd.spec.result import JobResult
from landlordd.spec.settings import Settings
from landlordd.spec.states import JobStatus
from landlordd.testing import ScriptedModel, demo


def run_demo(out: Path, show: Show) -> JobResult:
    start_logging()
    logging.getLogger("landlordd").setLevel(logging.WARNING)
    try:
        with ScriptedModel() as model, _state_folder() as state_dir:
            demo.script(model)
            os.environ.update(model.env)
            return asyncio.run(_run(Settings(state_dir=Path(state_dir), stop_grace=0), out, show))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    except AssertionError as error:
        raise LandlordError(f"the job went a way that the demo has no replies for: {error}") from None


def _state_folder() -> tempfile.TemporaryDirectory[str]:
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
        job = await engine.submit(Submission(job=demo.JOB), os.getuid())
        show(f"Goal: {demo.JOB.goal}\n{opening(engine.result(job))}")
        with open_view(show, engine.result(job), "Ctrl-C stops the demo.") as view:
            drawing = asyncio.create_task(_refresh_forever(view, engine, job))
            try:
                async for batch in engine.events(job, follow=True):
                    view.show_events([Event.model_validate_json(event) for event in batch])
            finally:
                drawing.cancel()
        result = await engine.wait(job)
        written = (out, await _export(engine, job, out)) if result.status == JobStatus.COMPLETE else None
    # The next steps of a summary name the job, which goes with its state folder.
    lines = summary(result, written=written, with_next_steps=False)
    show("\n".join(["", *lines]).rstrip())
    return result


async def _refresh_forever(view: View, engine: Engine, job: str) -> None:
    while True:
        view.update(engine.result(job))
        view.refresh()
        await asyncio.sleep(0.11)


async def _export(engine: Engine, job: str, out: Path) -> int:
    async with engine.files(job) as delivery:
        return await delivery.snapshots.export(delivery.end, lambda files: write_folder(files, out))
