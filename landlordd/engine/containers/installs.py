"""Installs a job's `packages`, its `toolchains`, servers and agent programs, or finds them in the cache.

Install scripts are code, so all of it happens in containers, through the egress proxy. Those containers get none of the
job's files or variables. That is why they may reach any public host within the operator's ceiling.
"""

import asyncio
import io
import re
import time
import zipfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import TypeVar

from landlordd.agent.programs import Program
from landlordd.engine.containers.container import Containers
from landlordd.engine.containers.databases import FIND_SERVERS
from landlordd.engine.containers.install_cache import FILES, InstallCache, InstallRecord
from landlordd.engine.containers.network import Network
from landlordd.engine.containers.slots import JobSlots
from landlordd.engine.containers.toolchains import (
    ARCHIVE,
    MOUNT,
    InstalledProgram,
    Toolchain,
    conda_arguments,
    conda_forge_address,
)
from landlordd.sandbox.files.archives import save_archive
from landlordd.sandbox.images import flavours
from landlordd.sandbox.protocol import (
    SCRATCH,
    Backend,
    DiskLimitBroken,
    HostDiskLow,
    ImageBuildFailed,
    Installer,
    NoEgress,
    ProtocolBroken,
    Refused,
    Sandbox,
    SandboxError,
    SandboxSpec,
)
from landlordd.sandbox.scripts import script_command
from landlordd.sandbox.threads import in_own_thread
from landlordd.spec.environment import LATEST, with_runtimes
from landlordd.spec.errors import Unavailable
from landlordd.spec.event_types import Progress
from landlordd.spec.job import Job, Limits
from landlordd.spec.paths import show_size
from landlordd.spec.settings import Settings
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.spec.text import defuse, one_line, some_of, without_colour
from landlordd.store.journal.journal import Journal

_NAME = "install"
_TRIES = 3
_OUTPUT_CHARS = 3000
_PROGRESS_SECONDS = 5
_SPARE_PIP = "pip.zip"
_SIZE = re.compile(r"^(\d{1,15})\s*\Z", re.MULTILINE)
_NO_SUCH_VERSION = re.compile(r"^It has .*", re.MULTILINE)
_NO_SUCH_PACKAGE = re.compile(
    r"^E: (?:Unable to locate package|Package '.*' has no inst|Version '.*' for ).*", re.MULTILINE
)

T = TypeVar("T")


class InstallFailed(Exception):
    """Something that the job names could not be installed, and another try would fail in the same way."""


@dataclass(frozen=True)
class Installed:
    """This is what a job's containers start from: the image with its packages, and the toolchains."""

    image: str
    toolchains: tuple[Toolchain, ...] = ()


class JobInstalls:
    """This gets one job what it names, and records that, so that `gc` keeps it."""

    def __init__(self, cache: InstallCache, settings: Settings, containers: Containers, slots: JobSlots) -> None:
        self._cache = cache
        self._settings = settings
        self._containers = containers
        self._slots = slots
        self._journal = containers.journal
        self._job = containers.journal.state.job
        self._limits = _roomy(self._job.limits, settings.ceilings.limits)
        self._shown_at = 0.0

    async def prepare(self, image: str) -> Installed:
        """Raises InstallFailed, or SandboxError and Unavailable where another try may help."""
        job, owner, entries = self._job, self._journal.owner, []
        custom = _if_custom(job, image)
        try:
            if job.packages:
                entries.append(self._cache.packages_entry(owner, image, job.packages))
                self._journal.state.set_installs([entry.name for entry in entries])
                image = await self._with_packages(image, entries[0])
            wanted = with_runtimes(job.toolchains) | await self._missing_servers(image)
            places = {name: self._cache.toolchain_entry(owner, custom, name, wanted[name]) for name in wanted}
            if entries or places:
                self._journal.state.set_installs([entry.name for entry in [*entries, *places.values()]])
            return Installed(image, await self._toolchains(image, wanted, places))
        except (DiskLimitBroken, ProtocolBroken) as error:
            raise InstallFailed(f"the job's toolchains or packages could not be installed: {error}") from None

    async def _with_packages(self, image: str, entry: Path) -> str:
        installer, packages = self._installer("packages"), self._job.packages
        listed, mirror = some_of(packages), self._settings.apt_mirror or ""
        async with self._holding([entry]):
            await in_own_thread(InstallRecord(kind="packages", name=listed).write, entry)
            if found := await installer.find_image(entry.name):
                return found
            async with self._container(image) as (spec, network), installer.into_image(spec, entry.name) as sandbox:
                failure = f"packages: {listed} could not be installed"
                self._progress("reading the distribution's list of packages")
                await self._run(sandbox, network, script_command("install_packages.sh", "update", mirror), failure)
                self._progress(f"installing {listed}")
                command = script_command("install_packages.sh", "install", mirror, *packages)
                await self._run(sandbox, network, command, failure)
                self._progress("saving the image with the packages")
            if found := await installer.find_image(entry.name):
                return found
        raise InstallFailed("packages: the engine did not keep the image: is its disk full?")

    async def _missing_servers(self, image: str) -> dict[str, str]:
        """Return the versions of the servers that have to be installed. One that the image has is used as it is."""
        services, known = self._job.services, self._cache.servers_in
        if image not in known and any(service.version is None for service in services.values()):
            async with self._container(image) as (spec, _):
                spec = replace(spec, egress=NoEgress(), limits=self._job.limits)
                async with self._containers.backend.open(spec) as sandbox:
                    known[image] = (await sandbox.run(FIND_SERVERS, timeout=60, max_output=100)).output.split()
        missing = {name: each for name, each in services.items() if each.version or name not in known[image]}
        return {name: service.version or LATEST for name, service in missing.items()}

    async def _toolchains(
        self, image: str, wanted: Mapping[str, str], entries: Mapping[str, Path]
    ) -> tuple[Toolchain, ...]:
        cache = self._cache

        async def missing() -> dict[str, str]:
            return {name: wanted[name] for name, entry in entries.items() if not await cache.toolchain(entry)}

        # Only the missing ones are held, so a job that needs nothing new waits for no other.
        if absent := await missing():
            async with self._holding(entries[name] for name in absent):
                if absent := {name: version for name, version in (await missing()).items() if name in absent}:
                    await self._install(image, absent, entries)
        return tuple(filter(None, [await cache.toolchain(entry) for entry in entries.values()]))

    async def _install(self, image: str, wanted: Mapping[str, str], entries: Mapping[str, Path]) -> None:
        """One container installs them all, so that the channel's index is downloaded once."""
        installer, records, failure = self._installer(some_of(wanted)), {}, None
        async with self._cache.staging(self._journal.owner) as staging, self._container(image) as (spec, network):
            async with installer.into_folder(replace(spec, scratch=MOUNT), staging) as sandbox:
                try:
                    for name, version in wanted.items():
                        records[entries[name]] = await self._install_one(sandbox, network, name, version)
                except InstallFailed as error:
                    if not records:
                        raise
                    failure = error  # Those before it are kept, so the next try does not wait for them again.
                # Without the sync, a power cut could leave a record whose files are cut short.
                tidy = f"rm -rf {MOUNT}/.downloads && sync --file-system {MOUNT}"
                await self._run(sandbox, network, tidy, "the toolchains could not be saved")
            try:
                await self._cache.publish(staging, records)
            except OSError as error:
                raise InstallFailed(f"the toolchains could not be saved: {error}") from None
        self._progress(f"installed {some_of(f'{each.name} {each.version}' for each in records.values())}")
        if failure:
            raise failure

    async def _install_one(self, sandbox: Sandbox, network: Network, name: str, version: str) -> InstallRecord:
        channel = self._settings.conda_channel or await asyncio.to_thread(conda_forge_address)
        self._progress(f"installing {name} {version} from {channel}")
        command = script_command("install_toolchain.py", channel, name, *conda_arguments(name, version))
        failure = f"{name} {version} could not be installed from {channel}"
        output = await self._run(sandbox, network, f"cd {MOUNT} && {command}", failure)
        found = defuse(one_line(output.strip().rpartition("\n")[2], 40))
        return InstallRecord(kind="toolchain", name=name, version=found)

    async def program(self, image: str, program: Program) -> InstalledProgram:
        """Raises as `prepare` does."""
        assert program.package
        state, is_packed = self._journal.state, self._containers.backend.installer is None
        # Libraries are chosen for one image's Python. A native program serves every flavour.
        fits = image if program.libraries or _if_custom(self._job, image) else None
        entry = self._cache.program_entry(self._journal.owner, fits, [program.package, *program.libraries])
        if entry.name not in state.installs():
            state.set_installs([*state.installs(), entry.name])
        if not (record := await self._cache.record(entry)):
            try:
                async with self._holding([entry]):
                    record = await self._cache.record(entry) or await self._install_program(image, program, entry)
            except (DiskLimitBroken, ProtocolBroken, Refused, OSError) as error:
                raise InstallFailed(f"{program.name} could not be installed: {error}") from None
        if is_packed and record.size >= (disk := self._job.limits.disk):
            raise InstallFailed(
                f"{program.name} takes {show_size(record.size)} of each tenant's disk on the backend "
                f"{self._settings.backend}, and limits.disk is {show_size(disk)}: raise that limit"
            )
        return InstalledProgram(entry / FILES, is_packed)

    async def _install_program(self, image: str, program: Program, entry: Path) -> InstallRecord:
        backend, name = self._containers.backend, program.name
        async with (
            self._cache.staging(self._journal.owner) as staging,
            self._container(image, f"{_NAME}-{name}") as (spec, network),
        ):
            installer = backend.installer
            async with installer.into_folder(spec, staging) if installer else backend.open(spec) as sandbox:
                record = await self._run_pip(sandbox, network, program)
                if installer is None:
                    self._progress(f"saving {name}")
                    await in_own_thread((staging / name).mkdir, parents=True)
                    await save_archive(
                        sandbox, f"{SCRATCH}/{name}", staging / name / ARCHIVE, max_bytes=spec.limits.disk
                    )
            await self._cache.publish(staging, {entry: record})
        self._progress(f"installed {name}")
        return record

    async def _run_pip(self, sandbox: Sandbox, network: Network, program: Program) -> InstallRecord:
        assert program.package
        folder, index = f"{SCRATCH}/{program.name}", self._settings.pip_index or ""
        self._progress(f"installing {program.name} from the package {program.package}")
        if not (await sandbox.run("python3 -m pip --version", timeout=120)).ok:
            await sandbox.write_bytes(_SPARE_PIP, await asyncio.to_thread(_own_pip))
        command = script_command("install_program.py", folder, _SPARE_PIP, index, program.package, *program.libraries)
        failure = f"{program.name} could not be installed from the package {program.package}"
        output = await self._run(sandbox, network, f"{command} && sync -f {folder}", failure)
        size = _SIZE.search(output)
        version = program.package.partition("==")[2]
        return InstallRecord(kind="program", name=program.name, version=version, size=int(size[1]) if size else 0)

    def _installer(self, wanted: str) -> Installer:
        if installer := self._containers.backend.installer:
            return installer
        raise InstallFailed(
            f"{wanted} cannot be installed on the backend {self._settings.backend}: give an `image` that holds what "
            "the job needs, and name no `toolchains`, `packages` or version of a service"
        )

    @asynccontextmanager
    async def _holding(self, entries: Iterable[Path]) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            with self._slots.waiting():  # The job that holds an entry may itself be waiting for a slot.
                await stack.enter_async_context(self._cache.locked(entries))
            yield

    @asynccontextmanager
    async def _container(self, image: str, name: str = _NAME) -> AsyncIterator[tuple[SandboxSpec, Network]]:
        """Hold a slot and an empty work dir for one container."""
        containers, journal = self._containers, self._journal
        network = containers.network(policy="public", has_credentials=False)
        async with self._slots.hold():
            await containers.discard(name)
            try:
                yield SandboxSpec(journal.job, name, image, network.proxy, self._limits), network
            finally:
                await containers.discard(name)

    async def _run(self, sandbox: Sandbox, network: Network, command: str, failure: str) -> str:
        timeout = self._limits.verify_timeout
        done = await sandbox.run(command, timeout=timeout, max_output=_OUTPUT_CHARS, watch=self._watch)
        if done.ok:
            return done.output
        report = without_colour(done.report())
        if unknown := _NO_SUCH_PACKAGE.findall(report):
            failure, report = f"{failure}, since the distribution has no such package or version", "\n".join(unknown)
        elif versions := _NO_SUCH_VERSION.search(report):
            failure, report = f"{failure}, which has no such version", versions[0]
        raise InstallFailed(f"{failure}:\n{network.with_refusals(report)}")

    def _watch(self, output: bytes, dropped: int) -> None:
        """Show the latest line now and then, as a sign of life."""
        if time.monotonic() > self._shown_at + _PROGRESS_SECONDS:
            line = without_colour(output[-1000:].decode(errors="replace")).strip().rpartition("\n")[2]
            if line:
                self._progress(defuse(one_line(line, 100)))

    def _progress(self, text: str) -> None:
        self._shown_at = time.monotonic()
        self._journal.emit(Progress(stage="image", text=text))


async def with_retries(containers: Containers, install: Callable[[], Awaitable[T]], what: str) -> T:
    """Wait out trouble with the backend, or stop the job. Raises InstallFailed."""
    tries = 0
    while True:
        try:
            return await install()
        except HostDiskLow as error:
            await containers.stop.now(JobStatus.FAILED, ReasonCode.ENGINE, str(error), disk_is_low=True)
        except (SandboxError, Unavailable) as error:
            tries += not await containers.wait_for_backend()
            if tries >= _TRIES or isinstance(error, ImageBuildFailed):
                reason = f"{what} could not be installed: {error}"
                await containers.stop.now(JobStatus.FAILED, ReasonCode.ENGINE, reason)


def _own_pip() -> bytes:
    """Return the daemon's pip as a zip file, for an image that has none. Blocks."""
    folder, packed = Path(str(resources.files("pip"))), io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in folder.rglob("*"):
            if path.is_file() and path.suffix not in (".pyc", ".exe"):
                archive.write(path, path.relative_to(folder.parent))
    return packed.getvalue()


def _if_custom(job: Job, image: str) -> str | None:
    return None if job.image in flavours() else image


def _roomy(limits: Limits, ceilings: Limits) -> Limits:
    """A job's limits fit its own commands, so an installer gets at least the defaults, within the ceilings."""
    amounts = {name: max(getattr(limits, name), default) for name, default in Limits()}
    return limits.model_copy(
        update=amounts | {name: min(amounts[name], getattr(ceilings, name)) for name in ceilings.model_fields_set}
    )


async def still_installed(cache: InstallCache, backend: Backend, journal: Journal, image: str) -> Installed | None:
    """Return what the job's last run had, if all of that is still there. This installs nothing."""
    job = journal.state.job
    custom = _if_custom(job, image)
    if job.packages:
        key = cache.packages_entry(journal.owner, image, job.packages).name
        if not (found := backend.installer and await backend.installer.find_image(key)):
            return None
        image = found
    servers = {name: service.version or LATEST for name, service in job.services.items()}
    toolchains = []
    for name, version in (with_runtimes(job.toolchains) | servers).items():
        entry = cache.toolchain_entry(journal.owner, custom, name, version)
        if name in servers and entry.name not in journal.state.installs():
            continue  # The image has this server.
        if not (toolchain := await cache.toolchain(entry)):
            return None
        toolchains.append(toolchain)
    return Installed(image, tuple(toolchains))
