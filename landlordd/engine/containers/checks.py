"""Runs a `verify` command in a fresh container that is filled from the store."""

import asyncio
import time
from dataclasses import replace

from landlordd.engine.containers.container import KeepsDying, ManagedContainer
from landlordd.engine.containers.network import Network
from landlordd.engine.job.run import Run
from landlordd.sandbox.files import fill
from landlordd.sandbox.protocol import Completed, DiskLimitBroken, ProtocolBroken, Sandbox, SandboxSpec
from landlordd.spec.events import EventType
from landlordd.spec.result import Check
from landlordd.spec.text import digest, head_and_tail

OUTPUT_CHARS = 12_000
_EVENT_CHARS = 4000


def spec_for(run: Run, name: str, role: str | None = None) -> SandboxSpec:
    """A container as the job describes it."""
    gate = Network(run.services.settings, run.journal, role).gate
    return SandboxSpec(run.id, name, run.image, gate, run.job.limits, run.job.env)


async def run_start(run: Run, sandbox: Sandbox) -> str | None:
    """Run the job's `start`, if it has one. Returns what went wrong, if anything did."""
    if run.job.start is None:
        return None
    done = await sandbox.run(run.job.start, timeout=run.job.limits.command_timeout, max_output=OUTPUT_CHARS)
    return None if done.ok else f"`start` failed:\n{done.report()}"


async def in_fresh_container(
    run: Run, command: str, snapshot: str, *, name: str, role: str | None = None, head: str | None = None
) -> Completed:
    """`head` is what the throwaway .git has committed, where that is not the snapshot itself."""

    async def furnish(sandbox: Sandbox) -> None:
        await fill(sandbox, run.snapshots, head or snapshot, files=snapshot, staged=True, setup=run.setup)

    async def act(sandbox: Sandbox) -> Completed:
        if failure := await run_start(run, sandbox):
            return Completed(failure, exit_status=1)
        return await sandbox.run(command, timeout=run.job.limits.verify_timeout, max_output=OUTPUT_CHARS)

    outlet = Network(run.services.settings, run.journal, role)
    spec = replace(spec_for(run, name), egress=outlet.gate)
    async with ManagedContainer(run, spec, furnish, throwaway=True) as container:
        try:
            done = await container.repeat(act)
        except (KeepsDying, ProtocolBroken, DiskLimitBroken) as error:
            return Completed(f"The check could not finish: {error}", exit_status=1)
    return done if done.ok else replace(done, output=outlet.with_refusals(done.output))


async def _prefix(run: Run, snapshot: str) -> str:
    return f"check:{await run.snapshots.tree_id(snapshot)}:"


async def verify(run: Run, command: str, snapshot: str, *, name: str, role: str | None = None) -> Check:
    """The caller holds a slot. A command that has passed on exactly these files is not run again."""
    key = await _prefix(run, snapshot) + digest(command)
    known = run.journal.recall(key)
    if known and known["passed"]:
        return Check(**known)
    began = time.monotonic()
    done = await in_fresh_container(run, command, snapshot, name=name, role=role, head=run.source)
    check = Check(command=command, passed=done.ok, output=done.report(), seconds=round(time.monotonic() - began, 3))
    shown = check.model_dump() | {"output": head_and_tail(check.output, _EVENT_CHARS)}
    with run.journal.transaction():
        run.journal.remember(key, check.model_dump())
        run.journal.emit(EventType.CHECK_FINISHED, **shown, **({"role": role} if role else {}))
    return check


async def verify_all(run: Run, commands: list[str], snapshot: str) -> list[Check]:
    """Side by side, each in a slot of its own."""

    async def one(command: str) -> Check:
        async with run.slot():
            return await verify(run, command, snapshot, name=f"check-{digest(command, snapshot)}")

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(one(command)) for command in dict.fromkeys(commands)]
    return [task.result() for task in tasks]


async def checks_on(run: Run, snapshot: str) -> list[Check]:
    """The latest verdict of each command that has run on exactly these files."""
    return [Check(**known) for known in run.journal.recall_all(await _prefix(run, snapshot))]


def failure_of(check: Check) -> str:
    return f"`{check.command}` failed in a fresh container that holds only the saved files:\n{check.output}"
