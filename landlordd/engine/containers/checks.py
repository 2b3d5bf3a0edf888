"""Runs a `verify` command in a fresh container that is filled from the store."""

import asyncio
import shlex
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from landlordd.agent.prompts.claims import setup_failed
from landlordd.engine.containers.container import Containers, KeepsDying, ManagedContainer
from landlordd.engine.containers.environment import Container, Contents
from landlordd.engine.containers.network import network_of
from landlordd.engine.containers.setup import JobSetups, SetupFailed
from landlordd.sandbox.files import Setup
from landlordd.sandbox.protocol import Completed, DiskLimitBroken, ProtocolBroken, Sandbox
from landlordd.spec.event_types import CheckFinished
from landlordd.spec.result import Check
from landlordd.spec.text import digest, head_and_tail, redact, without_colour
from landlordd.store.journal.journal import LogName

EVENT_CHARS = 4000


class NotRun(Completed):
    """The command did not run to its end, so this failure says nothing about the command."""


class Checks:
    """This runs a job's checks, and stores each verdict with the files that it was given on.

    The caller of each method holds a slot.
    """

    def __init__(self, containers: Containers, setups: JobSetups) -> None:
        self._containers = containers
        self._setups = setups
        self._journal = containers.journal
        self._snapshots = containers.snapshots

    @property
    def conditions(self) -> str:
        """This is a digest of all that a check's outcome depends on now, beside its command and its files."""
        containers, job = self._containers, self._journal.state.job
        services = {name: service.given() for name, service in job.services.items()}
        environment = containers.software, containers.setup and containers.setup.id, services, job.start, job.env
        access = network_of(self._journal), *self._journal.state.credential_key()
        return digest(environment, job.limits.model_dump(mode="json"), *access)

    async def run(
        self,
        command: str | None,
        snapshot: str,
        *,
        name: str,
        role: str | None = None,
        log: LogName = "checks",
        purpose: str = "",
        first: Callable[[Sandbox], Awaitable[None]] | None = None,
        setup: Setup | None = None,
        has_setup: asyncio.Event | None = None,
    ) -> Completed:
        """Run a command on these files, and store only its log. `first` is called once the container is ready.

        With no command, this shows only whether the container starts. `has_setup` is set once these files have theirs.
        """
        job, command_log = self._journal.state.job, self._containers.command_log

        async def act(container: Container) -> Completed:
            if container.start_failure:
                command_log.add_failure(job.start or "services", container.start_failure, "setup", "start")
                return NotRun(container.start_failure, exit_status=1)
            if first:
                await first(container.sandbox)
            return await command_log.run(container.sandbox, command, log, purpose) if command else Completed("", 0)

        try:
            environment = replace(
                self._containers.environment, setup=setup or await self._setups.for_snapshot(snapshot)
            )
        except SetupFailed as error:
            return NotRun(setup_failed(redact(str(error), job.setup_env.values())), exit_status=1)
        if has_setup:
            has_setup.set()
        network = self._containers.network(role)
        contents = Contents(self._snapshots.source, snapshot, staged=True)
        async with ManagedContainer(
            self._containers, name, network.proxy, lambda: contents, environment=environment, throwaway=True
        ) as fresh:
            try:
                done = await fresh.repeat(act)
            except (KeepsDying, ProtocolBroken, DiskLimitBroken) as error:
                return NotRun(f"The check could not finish: {error}", exit_status=1)
        output = without_colour(done.output)
        if not done.ok and (warning := self._setups.warnings.get(snapshot)):
            output = f"{output.rstrip()}\n[{warning}]"
        return replace(done, output=output if done.ok else network.with_refusals(output))

    async def verify(
        self, command: str, snapshot: str, *, name: str, role: str | None = None, has_setup: asyncio.Event | None = None
    ) -> Check:
        """Run a check, unless it has passed on exactly these files before."""
        journal, tree = self._journal, await self._snapshots.tree_id(snapshot)
        if (known := journal.state.check(tree, command)) and known.passed:
            return known
        began = time.monotonic()
        purpose = f"for {role}" if role else "on the job's files"
        done = await self.run(command, snapshot, name=name, role=role, purpose=purpose, has_setup=has_setup)
        check = check_of(command, done, began)
        shown = head_and_tail(check.output, EVENT_CHARS)
        with journal.transaction():
            journal.state.set_check(tree, check)
            journal.emit(
                CheckFinished(command=command, passed=check.passed, output=shown, seconds=check.seconds, role=role)
            )
        return check

    async def missing_programs(
        self, programs: Sequence[str], snapshot: str, *, name: str, setup: Setup | None
    ) -> list[str]:
        """Return those of the programs that a check of these files would not find."""
        missing: list[str] = []

        async def look(sandbox: Sandbox) -> None:
            missing[:] = await missing_in(sandbox, programs)

        if programs:
            await self.run(None, snapshot, name=name, first=look, setup=setup)
        return missing


def check_of(command: str, done: Completed, began: float) -> Check:
    return Check(command=command, passed=done.ok, output=done.report(), seconds=round(time.monotonic() - began, 3))


async def missing_in(sandbox: Sandbox, programs: Sequence[str]) -> list[str]:
    script = f'for name in {shlex.join(programs)}; do command -v "$name" >/dev/null || echo "missing $name"; done'
    lines = set((await sandbox.run(script, timeout=60)).output.splitlines())
    return [name for name in programs if f"missing {name}" in lines]
