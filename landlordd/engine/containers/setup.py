"""Runs a job's `setup` once, and keeps what it made for every job of that user with the same inputs."""

import asyncio
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from landlordd.engine.containers.container import Containers, KeepsDying, ManagedContainer
from landlordd.engine.containers.environment import OUTPUT_CHARS, Container, Contents
from landlordd.engine.containers.slots import JobSlots
from landlordd.sandbox.files import CannotSave, Setup, save_setup
from landlordd.sandbox.protocol import DiskLimitBroken, ProtocolBroken
from landlordd.spec.event_types import Progress
from landlordd.spec.text import digest, one_line, redact
from landlordd.store.journal.journal import Journal


class SetupFailed(Exception):
    """The job's `setup` failed, or what it made cannot be kept. The message may hold a value of `setup_env`."""


class SetupCache:
    """The cache holds the results of `setup`, one file each, in a folder for each user."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "setups"
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    async def of(self, journal: Journal) -> Setup | None:
        """Return the setup that this job last used, if it is still there."""
        key = journal.state.setup_key()
        return await Setup.load(self._path(journal, key)) if key else None

    async def load_or_make(self, command: str, containers: Containers, slots: JobSlots) -> Setup:
        """Raises SetupFailed."""
        journal, snapshots, job = containers.journal, containers.snapshots, containers.journal.state.job
        trees = [await snapshots.tree_id(commit) for commit in (snapshots.source, snapshots.base) if commit]
        key = digest(containers.image, trees, snapshots.tag, command, job.setup_env, job.env, job.setup_network)
        path = self._path(journal, key)
        journal.state.set_setup_key(key)
        # Jobs with the same inputs make it once. The one that holds the lock may itself be waiting for a slot.
        lock = self._locks.setdefault(path, asyncio.Lock())
        with slots.waiting():
            await lock.acquire()
        try:
            if setup := await Setup.load(path):
                journal.emit(
                    Progress(stage="setup", text="reusing the result of an earlier setup with the same inputs")
                )
                return setup
            async with slots.hold():
                return await _make(command, containers, path)
        finally:
            lock.release()

    def _path(self, journal: Journal, key: str) -> Path:
        return self._folder / str(journal.owner) / key


async def _make(command: str, containers: Containers, path: Path) -> Setup:
    journal, snapshots, job = containers.journal, containers.snapshots, containers.journal.state.job
    secrets = list(job.setup_env.values())
    network = containers.network(policy=job.setup_network)
    environment = replace(containers.environment, env=job.env | job.setup_env, start=None, setup=None)

    async def act(container: Container) -> Setup:
        sandbox = container.sandbox
        journal.emit(Progress(stage="setup", text=f"running {one_line(redact(command, secrets))}"))
        done = await sandbox.run(command, timeout=job.limits.verify_timeout, max_output=OUTPUT_CHARS)
        if not done.ok:
            raise SetupFailed(f"setup failed:\n{network.with_refusals(done.report())}")
        async with sandbox.paused():
            return await save_setup(
                sandbox, snapshots, snapshots.source, path, secrets=secrets, max_bytes=job.limits.disk
            )

    async with ManagedContainer(
        containers, "setup", network.proxy, lambda: Contents(snapshots.source), environment=environment, throwaway=True
    ) as fresh:
        try:
            setup = await fresh.repeat(act)
        except (CannotSave, KeepsDying, ProtocolBroken, DiskLimitBroken) as error:
            raise SetupFailed(f"setup failed: {error}") from None
    journal.emit(Progress(stage="setup", text="done"))
    return setup
