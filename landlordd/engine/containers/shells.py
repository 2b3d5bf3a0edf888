"""Shells for people, each in a throwaway container that is filled from the store. Nothing flows back."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import structlog

from landlordd.engine.containers.checks import OUTPUT_CHARS
from landlordd.engine.containers.network import network_of
from landlordd.engine.job.run import submission_of
from landlordd.sandbox.egress.proxy import Decision, Proxy
from landlordd.sandbox.files import Setup, fill
from landlordd.sandbox.protocol import Sandbox, SandboxError, SandboxSpec
from landlordd.sandbox.terminal import Terminal, open_terminal
from landlordd.spec.errors import Forbidden, NotFound, TooLarge, Unavailable, WrongState
from landlordd.spec.job import Job
from landlordd.spec.network import lowered
from landlordd.spec.shells import ShellWanted
from landlordd.store.journal.journal import Journal

if TYPE_CHECKING:
    from landlordd.engine.engine import Engine

MAX_PER_USER = 4
MAX_IN_ALL = 32
FOLDER = "open-shells"
"""Stands for a job among the work dirs. Under its real job, a shell would hold up that job's end."""

log = structlog.get_logger()


@dataclass
class Shell:
    job: str
    owner: int
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    notes: list[str] = field(default_factory=list)
    """Where the container is not as a tenant's would be."""
    terminal: Terminal = field(init=False)


class Shells:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._places: dict[str, Shell] = {}
        """Also of those that are still starting, whose ids nobody has been told."""

    async def sweep(self) -> None:
        """Delete the work dirs that a killed daemon left."""
        await self._discard(None)

    def find(self, job: str, shell: str, uid: int) -> Terminal:
        found = self._places.get(shell)
        if not found or (found.job, found.owner) != (job, uid):
            raise NotFound(f"you have no such shell open on job {job}")
        return found.terminal

    @asynccontextmanager
    async def open(self, job: str, wanted: ShellWanted, uid: int) -> AsyncIterator[Shell]:
        """Raises BadInput or Unavailable. Leaving removes the container and its files."""
        journal = self._engine.journal(job)
        if journal.row()["owner"] != uid:
            raise Forbidden(
                f"a shell holds its job's secrets, so only the owner gets one (try: landlordctl export {job} DIR)"
            )
        if wanted.role is None and not journal.status.has_ended:
            raise WrongState(f"job {job} has no result yet: name one of its tenants (see: landlordctl status {job})")
        shell = self._take_place(job, uid)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._discard, shell.id)
            stack.callback(self._places.pop, shell.id)
            try:
                sandbox = await self._furnished(stack, shell, journal, wanted.role)
                shell.terminal = await stack.enter_async_context(open_terminal(sandbox, wanted))
            except SandboxError as error:
                raise Unavailable(f"the shell's container did not start: {error} (see: landlordctl doctor)") from None
            yield shell

    def _take_place(self, job: str, uid: int) -> Shell:
        if sum(shell.owner == uid for shell in self._places.values()) >= MAX_PER_USER:
            raise TooLarge(f"you have {MAX_PER_USER} shells open, which is the limit: leave one first")
        if len(self._places) >= MAX_IN_ALL:
            raise TooLarge(f"the daemon has {MAX_IN_ALL} shells open, which is the limit: try again later")
        shell = Shell(job, uid)
        self._places[shell.id] = shell
        return shell

    async def _furnished(self, stack: AsyncExitStack, shell: Shell, journal: Journal, role: str | None) -> Sandbox:
        backend, job = self._engine.backend, submission_of(journal).job
        files = await stack.enter_async_context(self._engine.files(shell.job, role))
        image = await backend.prepare_image(job.image, lambda line: None)
        spec = SandboxSpec(FOLDER, shell.id, image, self._gate(journal), job.limits, job.env)
        sandbox = await stack.enter_async_context(backend.open(spec))
        setup = await self._setup(shell, journal, job)
        await fill(sandbox, files.snapshots, files.start, files=files.end, setup=setup)
        # Some command must run: only after one does the disk limit count files that are deleted but still open.
        done = await sandbox.run(job.start or "true", timeout=job.limits.command_timeout, max_output=OUTPUT_CHARS)
        if not done.ok:
            shell.notes.append(f"`start` failed:\n{done.report()}")
        return sandbox

    async def _setup(self, shell: Shell, journal: Journal, job: Job) -> Setup | None:
        key = journal.recall("setup")
        folder = self._engine.settings.state_dir / "setups" / str(shell.owner)
        setup = await Setup.load(folder / key) if key else None
        if job.setup and not setup:
            shell.notes.append("`setup` failed, or its result is no longer kept: what it installs is missing here")
        return setup

    def _gate(self, journal: Journal) -> Proxy:
        """Decisions go to the daemon's log, since the job's events are its tenants' alone."""

        def report(decision: Decision) -> None:
            log.info("shell egress", job=journal.job, host=decision.host, port=decision.port, allowed=decision.allowed)

        settings = self._engine.settings
        return Proxy(settings, lambda: lowered(network_of(journal), settings.ceilings.network), report, job=journal.job)

    async def _discard(self, name: str | None) -> None:
        # One that will not go now goes at the next start.
        with suppress(Unavailable, OSError):
            await self._engine.backend.discard(FOLDER, name)
