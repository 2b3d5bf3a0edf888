"""Runs a job's `setup`, keeps what it made, and runs it again for files whose dependencies have changed.

Only files that the user sent get `setup_network` and `setup_env`. Files that a model wrote are hostile, and with
those they could send the source away. So on them `setup` runs under the job's own network, with no secret of its own,
and what it makes serves only this job and its follow-ups.
"""

import asyncio
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from landlordd.engine.containers.container import Containers, KeepsDying, ManagedContainer
from landlordd.engine.containers.environment import Container, Contents
from landlordd.engine.containers.network import network_of
from landlordd.engine.containers.slots import JobSlots
from landlordd.engine.job_files import JobFolders
from landlordd.sandbox.files import CannotSave, Setup, save_setup
from landlordd.sandbox.protocol import DiskLimitBroken, ProtocolBroken
from landlordd.spec.commands import with_install_advice
from landlordd.spec.event_types import JobWarning, Progress
from landlordd.spec.patterns import setup_input_matcher
from landlordd.spec.text import digest, one_line, redact, scrub, some_of, without_colour
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import TrustedSetup
from landlordd.store.snapshots import Item


class SetupFailed(Exception):
    """The job's `setup` failed, or what it made cannot be kept. The message may hold a value of `setup_env`."""


class _HostRefused(SetupFailed):
    """The job's `setup` asked for a host that its network does not allow."""


class SetupCache:
    """The cache holds the results of `setup`: a user's for all their jobs, and a job's own in that job's folder."""

    def __init__(self, state_dir: Path, folders: JobFolders) -> None:
        self._shared = state_dir / "setups"
        self._folders = folders
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    def shared_path(self, owner: int, key: str) -> Path:
        return self._shared / str(owner) / key

    def own_folder(self, job: str) -> Path:
        return self._folders.path(job) / "setups"

    def lock(self, path: Path) -> asyncio.Lock:
        """Whoever holds this makes the setup, so that it is made once."""
        return self._locks.setdefault(path, asyncio.Lock())

    async def of(self, journal: Journal) -> Setup | None:
        """Return the setup that this job's tenants last had, if it is still there."""
        if own := journal.state.own_setup_key():
            return await Setup.load(self.own_folder(journal.job) / own)
        key = journal.state.setup_key()
        return await Setup.load(self.shared_path(journal.owner, key)) if key else None

    async def inherit(self, earlier: str, job: str) -> None:
        """Give a follow-up the setups that the job before it made of its own files."""

        def link() -> None:
            for path in self.own_folder(earlier).glob("[!.]*"):
                self.own_folder(job).mkdir(exist_ok=True)
                with suppress(OSError):  # It is made again if it is needed.
                    os.link(path, self.own_folder(job) / path.name)

        await asyncio.to_thread(link)


class JobSetups:
    """This gives each snapshot of one job the setup that fits its manifests and lock files."""

    def __init__(self, cache: SetupCache, containers: Containers, slots: JobSlots) -> None:
        self._cache = cache
        self._containers = containers
        self._slots = slots
        self._journal = containers.journal
        self._snapshots = containers.snapshots
        self._folder = cache.own_folder(containers.journal.job)
        self._impossible: dict[str, str] = {}
        """This is why this run could not make a setup, by its key. The first setup stands in for it."""
        self.warnings: dict[str, str] = {}
        """The same words by snapshot, for whoever reads a failure of its checks."""
        self._used: defaultdict[str, set[str]] = defaultdict(set)
        """The keys of the job's own setups, by the snapshots that used them."""

    async def prepare(self, command: str) -> Setup:
        """Return the setup for the starting files, which the tenants get. Raises SetupFailed."""
        snapshots, state = self._snapshots, self._journal.state
        state.set_own_setup_key(None)
        if state.is_setup_planned():
            async with self._slots.hold():
                setup = await self.planned(command)
            state.set_own_setup_key(setup.file.name)
            return setup
        if snapshots.source == snapshots.origin:
            return await self._trusted(command, snapshots.setup_source or snapshots.source)
        # The starting files of a follow-up were written by a model.
        inputs = await self._inputs(command, snapshots.source)
        if state.is_setup_asked_for():
            first = await self._trusted(command, snapshots.source)
            state.set_trusted_setup(TrustedSetup(self._recipe(command), first.file.name, inputs))
            return first
        first, first_inputs = await self._inherited(command)
        if inputs == first_inputs:
            return first
        async with self._slots.hold():
            setup = await self._made_again(command, snapshots.source, inputs, first, "the dependency files")
        state.set_own_setup_key(None if setup is first else setup.file.name)
        return setup

    async def planned(self, command: str) -> Setup:
        """Run a plan's own `setup`, as the code of a tenant. The caller holds a slot. Raises SetupFailed."""
        source = self._snapshots.source
        path = self._folder / self._own_key(command, await self._inputs(command, source))
        async with self._cache.lock(path):
            try:
                return await Setup.load(path) or await self._run(command, source, path, is_trusted=False)
            except _HostRefused as error:
                raise SetupFailed(f"setup failed: the job's network does not allow {error}") from None

    def _own_key(self, command: str, inputs: str) -> str:
        state, network = self._journal.state, network_of(self._journal)
        return digest(self._containers.software, command, state.job.env, inputs, network, *state.credential_key())

    async def for_snapshot(self, snapshot: str) -> Setup | None:
        """Return the setup for a check of these files. The caller holds a slot. Raises SetupFailed."""
        command, first, snapshots = self._journal.state.job.setup, self._containers.setup, self._snapshots
        if not (command and first):
            return None
        changes = await snapshots.changed(snapshots.source, snapshot)
        if not (changed := scrub(await self._inputs_among(command, (change.path for change in changes)))):
            return first
        return await self._made_again(command, snapshot, await self._inputs(command, snapshot), first, some_of(changed))

    async def keep_only(self, snapshot: str | None) -> None:
        """Delete the job's own setups, but for those of its starting files and of its result."""
        kept = {self._journal.state.own_setup_key(), *self._used[snapshot or ""]}

        def delete() -> None:
            for path in self._folder.glob("*"):
                if path.name not in kept:
                    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)

        if self._journal.state.job.setup:
            await asyncio.to_thread(delete)

    async def _inputs(self, command: str, snapshot: str) -> str:
        return _digest_of(await self._input_files(command, snapshot))

    async def _input_files(self, command: str, snapshot: str) -> list[Item]:
        return await self._snapshots.select(
            snapshot, await asyncio.to_thread(setup_input_matcher, command, self._patterns)
        )

    async def _inputs_among(self, command: str, paths: Iterable[str]) -> list[str]:
        patterns = self._patterns
        return await asyncio.to_thread(lambda: list(filter(setup_input_matcher(command, patterns), paths)))

    @property
    def _patterns(self) -> Sequence[str]:
        return self._journal.state.job.setup_inputs

    async def _files_key(self, command: str, snapshot: str) -> list[object]:
        """Return what a setup in the user's cache must have had of these files, for it to be reused.

        With `setup_inputs` it serves other trees too, so that is only for files that the user sent. A model's could
        otherwise plant code in every later job. An upload with separate files for setup gets the setup of just those.
        """
        snapshots, patterns = self._snapshots, self._journal.state.job.setup_inputs
        if patterns and snapshot == snapshots.origin:
            if files := await self._input_files(command, snapshot):
                return [_digest_of(files)]
            text = f"setup_inputs: no file matches {some_of(patterns)}, so setup is reused only for the very same files"
            self._journal.emit(JobWarning(text=text))
        return [[await snapshots.tree_id(commit) for commit in (snapshot, snapshots.base) if commit], snapshots.tag]

    def _recipe(self, command: str) -> str:
        return digest(self._containers.software, command, *self._access())

    def _access(self) -> list[object]:
        """Return all that a setup on the user's own files can use and reach."""
        state = self._journal.state
        return [state.job.setup_env, state.job.env, state.job.setup_network, *state.credential_key()]

    async def _inherited(self, command: str) -> tuple[Setup, str]:
        """Return the last setup that the user vouched for, and the inputs that it was made from."""
        journal, origin = self._journal, self._snapshots.origin
        known = journal.state.trusted_setup()
        if known and known.recipe == self._recipe(command):
            journal.state.set_setup_key(known.key)
            if setup := await Setup.load(self._cache.shared_path(journal.owner, known.key)):
                return setup, known.inputs
        return await self._trusted(command, origin), await self._inputs(command, origin)

    async def _trusted(self, command: str, snapshot: str) -> Setup:
        journal, files = self._journal, await self._files_key(command, snapshot)
        key = digest(self._containers.software, *files, command, *self._access())
        path = self._cache.shared_path(journal.owner, key)
        journal.state.set_setup_key(key)
        lock = self._cache.lock(path)
        with self._slots.waiting():  # The job that holds the lock may itself be waiting for a slot.
            await lock.acquire()
        try:
            if setup := await Setup.load(path):
                self._progress("reusing the result of an earlier setup with the same inputs")
                return setup
            async with self._slots.hold():
                return await self._run(command, snapshot, path, is_trusted=True)
        finally:
            lock.release()

    async def _made_again(self, command: str, snapshot: str, inputs: str, first: Setup, changed: str) -> Setup:
        """Run `setup` on files that a model wrote. Where it cannot work on them, `first` stands in, with a warning."""
        journal, job = self._journal, self._journal.state.job
        key = self._own_key(command, inputs)
        path = self._folder / key
        self._used[snapshot].add(key)
        async with self._cache.lock(path):
            if key in self._impossible:
                self.warnings[snapshot] = self._impossible[key]
                return first
            self.warnings.pop(snapshot, None)
            if setup := await Setup.load(path):
                return setup
            try:
                return await self._run(command, snapshot, path, is_trusted=False)
            except _HostRefused as error:
                why = f"the job's network does not allow {error}"
            except SetupFailed:
                if not (job.setup_env and await self._needs_its_secrets(command)):
                    raise
                why = "it needs setup_env, which files that a model wrote do not get"
        text = f"{changed} changed, but setup could not run again, so the old dependencies were used: {why}"
        self._impossible[key] = self.warnings[snapshot] = text
        journal.emit(JobWarning(text=text))
        return first

    async def _needs_its_secrets(self, command: str) -> bool:
        """If it fails without them on the user's own files too, the model's changes are not to blame."""
        path = self._folder / digest(self._recipe(command), network_of(self._journal))
        async with self._cache.lock(path):
            try:
                if not await Setup.load(path):
                    await self._run(command, self._snapshots.origin, path, is_trusted=False)
            except SetupFailed:
                return True
        return False

    async def _run(self, command: str, snapshot: str, path: Path, *, is_trusted: bool) -> Setup:
        containers, snapshots, job = self._containers, self._snapshots, self._journal.state.job
        secrets = list(job.setup_env.values())
        network = containers.network(policy=job.setup_network if is_trusted else None)
        env = job.env | job.setup_env if is_trusted else job.env
        environment = replace(containers.environment, env=env, start=None, setup=None, services={}, layers=None)

        async def act(container: Container) -> Setup:
            sandbox = container.sandbox
            is_repeat = not is_trusted and bool(containers.setup)
            self._progress(f"running {one_line(redact(command, secrets))}", again=is_repeat)
            purpose = "again, under the job's network" if is_repeat else "on the starting files"
            done = await containers.command_log.run(sandbox, command, "setup", purpose)
            # A tool may ask for a host that it can do without. With no network at all, nothing was downloaded.
            if not is_trusted and network.refused and (not done.ok or network_of(self._journal) == "none"):
                raise _HostRefused(some_of(network.refused))
            if not done.ok:
                report = network.with_refusals(without_colour(done.report()))
                raise SetupFailed(with_install_advice(f"setup failed:\n{report}"))
            async with sandbox.paused():
                return await save_setup(sandbox, snapshots, snapshot, path, secrets=secrets, max_bytes=job.limits.disk)

        name = "setup" if is_trusted else f"setup-{path.name}"
        async with ManagedContainer(
            containers, name, network.proxy, lambda: Contents(snapshot), environment=environment, throwaway=True
        ) as fresh:
            try:
                setup = await fresh.repeat(act)
            except (CannotSave, KeepsDying, ProtocolBroken, DiskLimitBroken) as error:
                raise SetupFailed(f"setup failed: {error}") from None
        self._progress("done")
        return setup

    def _progress(self, text: str, *, again: bool = False) -> None:
        why = " again, under the job's network, since its inputs have changed" if again else ""
        self._journal.emit(Progress(stage="setup", text=text + why))


def _digest_of(files: Iterable[Item]) -> str:
    return digest(sorted((item.path, item.oid) for item in files))
