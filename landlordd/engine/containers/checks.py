"""Runs a `verify` command in a fresh container that is filled from the store."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import replace

from landlordd.engine.containers.container import Containers, KeepsDying, ManagedContainer
from landlordd.engine.containers.environment import OUTPUT_CHARS, Container, Contents
from landlordd.engine.containers.slots import JobSlots
from landlordd.sandbox.protocol import Completed, DiskLimitBroken, ProtocolBroken
from landlordd.spec.event_types import CheckFinished
from landlordd.spec.result import Check
from landlordd.spec.text import digest, head_and_tail

_EVENT_CHARS = 4000


class Checks:
    """This runs a job's checks, and stores each verdict with the files that it was given on."""

    def __init__(self, containers: Containers, slots: JobSlots) -> None:
        self._containers = containers
        self._slots = slots
        self._journal = containers.journal
        self._snapshots = containers.snapshots

    async def run(self, command: str, snapshot: str, *, name: str, role: str | None = None) -> Completed:
        """Run a command on these files, and store nothing. The caller holds a slot."""
        timeout = self._journal.state.job.limits.verify_timeout

        async def act(container: Container) -> Completed:
            if container.start_failure:
                return Completed(container.start_failure, exit_status=1)
            return await container.sandbox.run(command, timeout=timeout, max_output=OUTPUT_CHARS)

        network = self._containers.network(role)
        contents = Contents(self._snapshots.source, snapshot, staged=True)
        async with ManagedContainer(self._containers, name, network.proxy, lambda: contents, throwaway=True) as fresh:
            try:
                done = await fresh.repeat(act)
            except (KeepsDying, ProtocolBroken, DiskLimitBroken) as error:
                return Completed(f"The check could not finish: {error}", exit_status=1)
        return done if done.ok else replace(done, output=network.with_refusals(done.output))

    async def verify(self, command: str, snapshot: str, *, name: str, role: str | None = None) -> Check:
        """The caller holds a slot. A command that has passed on exactly these files is not run again."""
        journal, tree = self._journal, await self._snapshots.tree_id(snapshot)
        if (known := journal.state.check(tree, command)) and known.passed:
            return known
        began = time.monotonic()
        done = await self.run(command, snapshot, name=name, role=role)
        seconds = round(time.monotonic() - began, 3)
        check = Check(command=command, passed=done.ok, output=done.report(), seconds=seconds)
        shown = head_and_tail(check.output, _EVENT_CHARS)
        with journal.transaction():
            journal.state.set_check(tree, check)
            journal.emit(CheckFinished(command=command, passed=done.ok, output=shown, seconds=seconds, role=role))
        return check

    async def verify_all(self, commands: Iterable[str], snapshot: str) -> list[Check]:
        """Run the commands side by side, each in a slot of its own."""

        async def one(command: str) -> Check:
            async with self._slots.hold():
                return await self.verify(command, snapshot, name=f"check-{digest(command, snapshot)}")

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one(command)) for command in dict.fromkeys(commands)]
        return [task.result() for task in tasks]
