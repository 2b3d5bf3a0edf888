"""Gets a job's image and `setup` ready, so that a broken environment is found before any model call."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from landlordd.engine.containers.checks import OUTPUT_CHARS, in_fresh_container, spec_for
from landlordd.engine.containers.container import KeepsDying, ManagedContainer
from landlordd.engine.containers.network import Network
from landlordd.engine.job.run import Run
from landlordd.engine.tenant.path_rules import unmatched
from landlordd.sandbox.files import CannotSave, Setup, fill, save_setup
from landlordd.sandbox.protocol import DiskLimitBroken, ProtocolBroken, Sandbox
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.events import EventType
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.spec.text import digest, one_line, redact, some_of

_IMAGE_TRIES = 3


async def prepare(run: Run) -> None:
    await run.stop_if_disk_is_low()
    for warning in await run.services.tools.connect():
        run.journal.emit(EventType.WARNING, text=warning)
    run.image = await _image(run)
    if run.job.setup:
        run.setup = await _setup(run, run.job.setup)
    if run.journal.recall("prepared"):
        return
    if run.job.start:
        async with run.slot():
            done = await in_fresh_container(run, "true", run.source, name="start")
        if not done.ok:
            await _fail(run, done.output)
    paths = await run.snapshots.paths(run.source)
    idle = await asyncio.to_thread(unmatched, run.job.protect, paths)
    with run.journal.transaction():
        run.journal.remember("prepared", True)
        if idle:
            text = f"protect: no file matches {some_of(idle)} (a pattern counts from the top of the source)"
            run.journal.emit(EventType.WARNING, text=text)
        for warning in run.setup.warnings if run.setup else ():
            run.journal.emit(EventType.WARNING, text=warning)


async def _fail(run: Run, reason: str) -> NoReturn:
    await run.stop(JobStatus.FAILED, ReasonCode.SETUP, redact(reason, run.job.setup_env.values()))


async def _image(run: Run) -> str:
    loop = asyncio.get_running_loop()
    services = run.services

    def show(line: str) -> None:
        if not run.halt:
            run.progress("image", one_line(line))

    def progress(line: str) -> None:
        loop.call_soon_threadsafe(show, line)

    tries = 0
    while True:
        try:
            if not services.slots.size:
                services.slots.resize(await services.backend.capacity())
            return await services.backend.prepare_image(run.job.image, progress)
        except BadInput as error:
            await _fail(run, str(error))
        except Unavailable as error:
            tries += not await run.wait_for_engine()
            if tries >= _IMAGE_TRIES:
                await run.stop(JobStatus.FAILED, ReasonCode.ENGINE, str(error))


async def _setup(run: Run, command: str) -> Setup:
    job, snapshots = run.job, run.snapshots
    trees = [await snapshots.tree_id(commit) for commit in (run.source, snapshots.base) if commit]
    key = digest(run.image, trees, snapshots.tag, command, job.setup_env, job.env, job.setup_network)
    path = run.services.settings.state_dir / "setups" / str(run.owner) / key
    run.journal.remember("setup", key)
    async with run.services.setups.setdefault(path, asyncio.Lock()):
        if setup := await Setup.load(path):
            run.progress("setup", "reusing the result of an earlier setup with the same inputs")
            return setup
        async with run.slot():
            return await _make_setup(run, command, path)


async def _make_setup(run: Run, command: str, path: Path) -> Setup:
    job = run.job
    secrets = list(job.setup_env.values())
    outlet = Network(run.services.settings, run.journal, None, job.setup_network)
    spec = replace(spec_for(run, "setup"), egress=outlet.gate, env=job.env | job.setup_env)

    async def furnish(sandbox: Sandbox) -> None:
        await fill(sandbox, run.snapshots, run.source)

    async def act(sandbox: Sandbox) -> Setup:
        run.progress("setup", f"running {one_line(redact(command, secrets))}")
        done = await sandbox.run(command, timeout=job.limits.verify_timeout, max_output=OUTPUT_CHARS)
        if not done.ok:
            await _fail(run, f"setup failed:\n{outlet.with_refusals(done.report())}")
        path.parent.mkdir(parents=True, exist_ok=True)
        async with sandbox.paused():
            return await save_setup(
                sandbox, run.snapshots, run.source, path, secrets=secrets, max_bytes=job.limits.disk
            )

    async with ManagedContainer(run, spec, furnish, throwaway=True) as container:
        try:
            setup = await container.repeat(act)
        except (CannotSave, KeepsDying, ProtocolBroken, DiskLimitBroken) as error:
            await _fail(run, f"setup failed: {error}")
    run.progress("setup", "done")
    return setup
