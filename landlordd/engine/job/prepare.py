"""Gets a job's image, toolchains and `setup` ready, so that a broken environment is found before any model call."""

import asyncio
from functools import partial

from landlordd.engine.containers.checks import Checks
from landlordd.engine.containers.container import Containers
from landlordd.engine.containers.installs import InstallFailed, JobInstalls, with_retries
from landlordd.engine.containers.setup import JobSetups, SetupFailed
from landlordd.engine.containers.slots import JobSlots, Slots
from landlordd.engine.path_rules import unmatched
from landlordd.engine.secrets import rule_out_public_values
from landlordd.engine.services import Services
from landlordd.sandbox.protocol import ImageBuildFailed
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.event_types import JobWarning, Progress
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.spec.text import one_line, some_of

_IMAGE_TRIES = 3


async def prepare(
    services: Services, containers: Containers, setups: JobSetups, checks: Checks, slots: JobSlots
) -> None:
    journal, snapshots, job = containers.journal, containers.snapshots, containers.journal.state.job
    await containers.stop.if_disk_is_low()
    await rule_out_public_values(journal.state, snapshots)
    for warning in await services.validator.wait_for_tools(job):
        journal.emit(JobWarning(text=warning))
    containers.image = await _image(containers, services.slots)
    await _install(containers, JobInstalls(services.installs, services.settings, containers, slots))
    awaits_approval = job.contracts and journal.state.submission.approve and not journal.state.is_approved()
    if not (awaits_approval and journal.state.is_setup_planned()):
        await run_setup(containers, setups)
    if journal.state.is_prepared():
        return
    # Otherwise the baseline tries them.
    if (job.start or job.services) and (not job.verify or journal.state.submission.mode == "check"):
        async with slots.hold():
            done = await checks.run(None, snapshots.source, name="start")
        if not done.ok:
            await containers.fail_setup(done.output)
    protected = [*job.protect, *job.protect_existing]
    paths = await snapshots.paths(snapshots.source) if protected else []
    idle = await asyncio.to_thread(unmatched, protected, paths) if paths else []
    with journal.transaction():
        journal.state.mark_prepared()
        if job.history and not snapshots.history:
            journal.emit(JobWarning(text="history: the source was uploaded with no commits, so tenants get none"))
        if idle:
            text = f"protect: no file matches {some_of(idle)} (a pattern counts from the top of the source)"
            journal.emit(JobWarning(text=text))
        for warning in containers.setup.warnings if containers.setup else ():
            journal.emit(JobWarning(text=warning))


async def run_setup(containers: Containers, setups: JobSetups) -> None:
    """Give the job's containers the result of its `setup`, or stop the job."""
    if command := containers.journal.state.job.setup:
        try:
            containers.setup = await setups.prepare(command)
        except SetupFailed as error:
            await containers.fail_setup(str(error))


async def _install(containers: Containers, installs: JobInstalls) -> None:
    try:
        install = partial(installs.prepare, containers.image)
        installed = await with_retries(containers, install, "the job's toolchains or packages")
    except InstallFailed as error:
        await containers.fail_setup(str(error))
    containers.image, containers.toolchains = installed.image, installed.toolchains


async def _image(containers: Containers, slots: Slots) -> str:
    journal, backend, stop = containers.journal, containers.backend, containers.stop
    loop = asyncio.get_running_loop()

    def show(line: str) -> None:
        if not stop.halt:
            journal.emit(Progress(stage="image", text=one_line(line)))

    def progress(line: str) -> None:
        loop.call_soon_threadsafe(show, line)

    tries = 0
    while True:
        try:
            if not slots.size:
                slots.resize(await backend.capacity())
            return await backend.prepare_image(journal.state.job.image, progress)
        except BadInput as error:
            await containers.fail_setup(str(error))
        except Unavailable as error:
            if await containers.wait_for_backend():
                continue
            tries += 1
            if tries >= _IMAGE_TRIES or isinstance(error, ImageBuildFailed):
                await stop.now(JobStatus.FAILED, ReasonCode.ENGINE, str(error))
