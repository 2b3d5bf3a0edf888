"""Runs the job's `verify` on the starting files, beside the first model call."""

import asyncio
import time

from landlordd.engine.containers.checks import EVENT_CHARS, Checks, NotRun, check_of, missing_in
from landlordd.engine.containers.container import Containers
from landlordd.engine.containers.network import network_of
from landlordd.engine.containers.slots import JobSlots
from landlordd.sandbox.protocol import Sandbox
from landlordd.spec.commands import first_program, install_advice
from landlordd.spec.event_types import BaselineFinished, JobWarning
from landlordd.spec.result import Check
from landlordd.spec.text import digest, head_and_tail

_GRACE_SECONDS = 5


class FoundPrograms:
    """This remembers which programs an environment has, so that its later jobs need not wait to look for them."""

    _MAX_KEPT = 1000

    def __init__(self) -> None:
        self._keys: dict[str, None] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def add(self, key: str) -> None:
        self._keys[key] = None
        if len(self._keys) > self._MAX_KEPT:
            del self._keys[next(iter(self._keys))]


class Baseline:
    """The baseline is the outcome of the job's `verify` before any work. It shares the slot of the first tenant."""

    def __init__(self, containers: Containers, checks: Checks, slots: JobSlots, found: FoundPrograms) -> None:
        self._found = found
        self._containers = containers
        self._checks = checks
        self._slots = slots
        self._journal = containers.journal
        self._key: str | None = None
        self._task: asyncio.Task[None] | None = None
        self.check: Check | None = None
        """This is the outcome, once it is known."""

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Return once the check has begun. If it is mistyped or `start` fails, stop the job instead.

        Call it again after the job's fields have changed.
        """
        state, command = self._journal.state, self._journal.state.job.verify
        key = await self._inputs(command) if command else None
        if key == self._key:
            return
        self.cancel()
        self._key, self.check = key, state.baseline_for(key) if key else None
        state.set_baseline(self.check)
        if not (command and key) or self.check:
            return
        if cached := state.baseline_of_another_job(self._journal.owner, key):
            self._finish(key, cached, is_cached=True, is_reusable=True)
            return
        has_begun = asyncio.Event()
        self._task = tasks.create_task(self._run(command, key, has_begun))
        await has_begun.wait()

    async def wait(self, timeout: float | None = None) -> Check | None:
        if self._task:
            await asyncio.wait([self._task], timeout=timeout)
        return self.check

    async def wait_briefly(self) -> None:
        """A job that stops early gives a running baseline a moment, since it may show that the check is at fault."""
        await self.wait(_GRACE_SECONDS)

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def _inputs(self, command: str) -> str:
        snapshots = self._containers.snapshots
        trees = [await snapshots.tree_id(commit) for commit in (snapshots.source, snapshots.base) if commit]
        trees += [f"{snapshots.history.head}~{snapshots.history.commits}"] if snapshots.history else []
        return digest(command, trees, snapshots.tag, self._checks.conditions)

    async def _run(self, command: str, key: str, has_begun: asyncio.Event) -> None:
        snapshots, program = self._containers.snapshots, first_program(command)
        containers, job = self._containers, self._journal.state.job
        where = digest(
            self._journal.owner, containers.software, containers.setup and containers.setup.id, job.env, program
        )
        is_missing = False

        async def first(sandbox: Sandbox) -> None:
            nonlocal is_missing
            if program and (is_missing := bool(await missing_in(sandbox, [program]))):
                await self._report_missing(program)
            else:
                self._found.add(where)
            has_begun.set()

        async with self._slots.hold_shared():
            if not ((program and where not in self._found) or job.start or job.services):
                has_begun.set()
            began, conditions = time.monotonic(), self._checks.conditions
            done = await self._checks.run(
                command, snapshots.source, name="baseline", log="baseline", purpose="on the starting files", first=first
            )
        if isinstance(done, NotRun):
            if not has_begun.is_set():
                await self._containers.fail_setup(done.output)
            return
        check = check_of(command, done, began)
        self._journal.state.set_comparison(await snapshots.tree_id(snapshots.source), check, conditions)
        self._finish(key, check, is_cached=False, is_reusable=not (is_missing or done.timed_out or done.limit_hit))

    async def _report_missing(self, program: str) -> None:
        """With a network, a plan's own `setup` can install it, and so can one that runs again for new dependencies."""
        job, workflow = self._journal.state.job, self._journal.state.submission.workflow
        text = f'the check begins with "{program}", and the container has no such program'
        if not ((job.setup or not (job.contracts or workflow)) and network_of(self._journal) != "none"):
            await self._containers.fail_setup(f"{text}: correct verify, or {install_advice(program)}")
        self._journal.emit(JobWarning(text=f"{text}: it can pass only if the job adds that to its dependencies"))

    def _finish(self, key: str, check: Check, *, is_cached: bool, is_reusable: bool) -> None:
        journal, self.check = self._journal, check
        shown = head_and_tail(check.output, EVENT_CHARS)
        with journal.transaction():
            journal.state.set_baseline(check, key if is_reusable else None)
            journal.emit(
                BaselineFinished(
                    command=check.command, passed=check.passed, output=shown, seconds=check.seconds, cached=is_cached
                )
            )
