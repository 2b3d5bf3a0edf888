"""Shells for people, each in a throwaway container that is filled from the store. Nothing flows back."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

import structlog

from landlordd.engine.containers.environment import Contents, Environment
from landlordd.engine.containers.install_cache import InstallCache
from landlordd.engine.containers.installs import Installed, still_installed
from landlordd.engine.containers.network import credentials_of, network_of
from landlordd.engine.containers.setup import SetupCache
from landlordd.engine.job_files import JobFolders
from landlordd.sandbox.egress.proxy import Decision, Proxy
from landlordd.sandbox.files import JobLayers, LayerCache
from landlordd.sandbox.protocol import Backend, Sandbox, SandboxError
from landlordd.sandbox.terminal import Terminal, open_terminal
from landlordd.spec.errors import Forbidden, NotFound, TooLarge, Unavailable, WrongState
from landlordd.spec.network import lowered
from landlordd.spec.settings import Settings
from landlordd.spec.shells import ShellWanted
from landlordd.store.journal.journal import Journal

MAX_PER_USER = 4
MAX_IN_ALL = 32
FOLDER = "open-shells"
"""This stands for a job among the work dirs. Under its real job, a shell would hold up that job's end."""

log = structlog.get_logger()


@dataclass
class Shell:
    """A shell is one person's open terminal on a job's files."""

    job: str
    owner: int
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    notes: list[str] = field(default_factory=list)
    """Each note says where the container is not as a tenant's would be."""
    terminal: Terminal = field(init=False)


class Shells:
    """This opens shells, within a limit for each user and for the daemon."""

    def __init__(
        self,
        backend: Backend,
        settings: Settings,
        folders: JobFolders,
        setups: SetupCache,
        installs: InstallCache,
        layers: LayerCache,
    ) -> None:
        self._layers = layers
        self._backend = backend
        self._settings = settings
        self._folders = folders
        self._setups = setups
        self._installs = installs
        self._open: dict[str, Shell] = {}
        """This includes those that are still starting, whose ids nobody has been told."""

    async def sweep(self) -> None:
        """Delete the work dirs that a killed daemon left."""
        await self._discard(None)

    def find(self, job: str, shell: str, uid: int) -> Terminal:
        found = self._open.get(shell)
        if not found or (found.job, found.owner) != (job, uid):
            raise NotFound(f"you have no such shell open on job {job}")
        return found.terminal

    @asynccontextmanager
    async def open(self, journal: Journal, wanted: ShellWanted, uid: int) -> AsyncIterator[Shell]:
        """Raises BadInput or Unavailable. Leaving removes the container and its files."""
        job = journal.job
        if journal.owner != uid:
            raise Forbidden(
                f"a shell holds its job's secrets, so only the owner gets one (try: landlordctl export {job} DIR)"
            )
        if wanted.role is None and not journal.status.has_ended:
            raise WrongState(f"job {job} has no result yet: name one of its tenants (see: landlordctl status {job})")
        shell = self._register(job, uid)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._discard, shell.id)
            stack.callback(self._open.pop, shell.id)
            try:
                sandbox = await self._start(stack, shell, journal, wanted.role)
                shell.terminal = await stack.enter_async_context(open_terminal(sandbox, wanted))
            except SandboxError as error:
                raise Unavailable(f"the shell's container did not start: {error} (see: landlordctl doctor)") from None
            yield shell

    def _register(self, job: str, uid: int) -> Shell:
        if sum(shell.owner == uid for shell in self._open.values()) >= MAX_PER_USER:
            raise TooLarge(f"you have {MAX_PER_USER} shells open, which is the limit: leave one first")
        if len(self._open) >= MAX_IN_ALL:
            raise TooLarge(f"the daemon has {MAX_IN_ALL} shells open, which is the limit: try again later")
        shell = Shell(job, uid)
        self._open[shell.id] = shell
        return shell

    async def _start(self, stack: AsyncExitStack, shell: Shell, journal: Journal, role: str | None) -> Sandbox:
        job = journal.state.job
        files = await stack.enter_async_context(self._folders.files(journal, role))
        image = await self._backend.prepare_image(job.image, lambda line: None)
        if not (installed := await still_installed(self._installs, self._backend, journal, image)):
            shell.notes.append(
                "the job's toolchains or packages are not installed, or no longer kept: they are missing"
            )
            installed = Installed(image)
        setup = await self._setups.of(journal)
        if job.setup and not setup:
            shell.notes.append("`setup` failed, or its result is no longer kept: what it installs is missing here")
        environment = Environment.of(job, self._backend, files.snapshots, FOLDER, installed.image, setup)
        layers = JobLayers(self._layers, journal.owner, journal.job)
        # Some command must run: only after one does the disk limit count files that are deleted but still open.
        environment = replace(environment, toolchains=installed.toolchains, start=job.start or "true", layers=layers)
        opening = environment.open(shell.id, self._proxy(journal), Contents(files.start, files.end))
        container = await stack.enter_async_context(opening)
        if container.start_failure:
            shell.notes.append(container.start_failure)
        return container.sandbox

    def _proxy(self, journal: Journal) -> Proxy:
        """Decisions go to the daemon's log, since the job's events are its tenants' alone."""

        def report(decision: Decision) -> None:
            log.info("shell egress", job=journal.job, host=decision.host, port=decision.port, allowed=decision.allowed)

        settings = self._settings
        return Proxy(
            settings,
            lambda: lowered(network_of(journal), settings.ceilings.network),
            report,
            job=journal.job,
            credentials=credentials_of(journal),
        )

    async def _discard(self, name: str | None) -> None:
        # One that will not go now goes at the next start.
        with suppress(Unavailable, OSError):
            await self._backend.discard(FOLDER, name)
