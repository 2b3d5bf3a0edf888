"""Keeps the layers that work dirs lie on: chooses one for a job, makes it if need be, and lets go of unused ones.

A layer is made from the store and a setup's archive, in a container where no command runs. So no tenant has touched
it, and it can always be made again. It gets its name only once it is whole and on disk, and never changes after that.
Each belongs to one user and one setup: `layers/OWNER/SETUP-ID`.
"""

import asyncio
import ctypes
import os
import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

from landlordd.sandbox.background_tasks import BackgroundTasks
from landlordd.sandbox.files.layered import Layer, fill_layer, originals_of
from landlordd.sandbox.files.setup import DamagedSetup, Setup
from landlordd.sandbox.protocol import Backend, NoEgress, SandboxSpec
from landlordd.sandbox.threads import in_own_thread
from landlordd.sandbox.workdirs import WorkDir, delete_tree
from landlordd.spec.errors import Unavailable
from landlordd.spec.paths import MAX_BYTES
from landlordd.spec.settings import Settings
from landlordd.store.snapshots import DamagedStore, Snapshots
from landlordd.store.snapshots.packs import sync
from landlordd.store.snapshots.repository import Repository
from landlordd.store.snapshots.trees import compare

MAX_UNUSED = 8
"""A user keeps so many layers that no work dir lies on, with those beneath them."""
_FILE_COST = 8 * 1024
"""Sending a file takes about as long as sending this many more bytes. Costs are counted in bytes."""
_ARCHIVE_FACTOR = 4
"""What setup installs is mostly small files."""
_SMALL_PROJECT = 4 * 2**20
"""Up to this cost, filling a work dir is as quick as mounting layers."""
_SMALL_DIFFERENCE = 2**20
"""Up to this cost, each work dir gets the difference itself, which is quicker than making a layer of it."""
_MAX_DEPTH = 6
_MAX_REMEMBERED = 256
_FOLDER = "new-layers"
"""This stands for a job among the work dirs."""
_LAST_JOB = "last-job"


@dataclass(frozen=True)
class JobLayers:
    """This is one job's access to its owner's layers."""

    cache: "LayerCache"
    owner: int
    job: str


class LayerCache:
    """This cache holds the layers of one state folder."""

    def __init__(self, settings: Settings, backend: Backend) -> None:
        self._mode = settings.copy_on_write
        self._folder = settings.state_dir / "layers"
        self._work = settings.state_dir / "work"
        self._backend = backend
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._chosen: dict[tuple[str, Path], Layer] = {}
        """The key is a job, and the start of the names of its setup's layers."""
        self._users: Counter[Path] = Counter()
        self._last_used: dict[Path, float] = {}
        self._tasks = BackgroundTasks()

    async def describe(self) -> str:
        """Say in a line how work dirs get their files. Raises SandboxError or Unavailable."""
        why = "copy_on_write is false" if self._mode is False else await self._backend.why_no_layers(None)
        if why:
            return f"not used, so each work dir is filled with a copy: {why}"
        return "work dirs are copy-on-write layers" + ("" if self._mode is True else ", where a project is large")

    @asynccontextmanager
    async def using(
        self, user: JobLayers, spec: SandboxSpec, snapshots: Snapshots, setup: Setup | None
    ) -> AsyncIterator[Layer | None]:
        """Yield a layer that is close to the job's source, or None if the work dir should be filled instead."""
        family = self._folder / str(user.owner) / (setup.id if setup else "source")
        while True:
            layer = self._chosen.get((user.job, family)) or await self._choose(user, family, spec, snapshots, setup)
            if layer is None or WorkDir(layer.folder).is_whole():
                break
            self._chosen.pop((user.job, family), None)
        with self._holding(layer):
            yield layer

    @contextmanager
    def _holding(self, layer: Layer | None) -> Iterator[None]:
        stack = layer.stack if layer else []
        self._users += Counter(stack)
        try:
            yield
        finally:
            self._users -= Counter(stack)
            self._last_used |= dict.fromkeys(stack, time.monotonic())

    async def _choose(
        self, user: JobLayers, family: Path, spec: SandboxSpec, snapshots: Snapshots, setup: Setup | None
    ) -> Layer | None:
        if self._mode is False:
            return None
        wanted = await snapshots.reading(_Wanted.of, snapshots.source, family, setup)
        if (wanted.cost <= _SMALL_PROJECT and self._mode == "auto") or await self._backend.why_no_layers(spec.image):
            return None
        # Sources with no setup are of any project, and one need not wait for another.
        async with self._locks.setdefault(family if setup else family / wanted.tree, asyncio.Lock()):
            layer, difference = await snapshots.reading(wanted.nearest, setup)
            if layer and difference > _SMALL_DIFFERENCE and len(layer.stack) >= _MAX_DEPTH:
                layer, difference = await snapshots.reading(wanted.nearest, setup, True)
            if layer is None or difference > _SMALL_DIFFERENCE:
                layer = await self._make(replace(wanted, history=None), spec, snapshots, setup, layer)
            if layer.history != wanted.history:
                layer = await self._make(wanted, spec, snapshots, setup, layer)
        self._last_used[layer.folder] = time.monotonic()
        with suppress(OSError):
            await in_own_thread((layer.folder / _LAST_JOB).write_text, user.job)
        if len(self._chosen) >= _MAX_REMEMBERED:
            del self._chosen[next(iter(self._chosen))]
        self._chosen[user.job, family] = layer
        return layer

    async def _make(
        self, wanted: "_Wanted", spec: SandboxSpec, snapshots: Snapshots, setup: Setup | None, parent: Layer | None
    ) -> Layer:
        if parent and not WorkDir(parent.folder).is_whole():  # It has been released since it was chosen.
            parent = None
        name, family = secrets.token_hex(8), wanted.family
        draft = family.with_name(f".new-{name}")
        below = parent.folder if parent else None
        # The job's limit has to cover only the setup, as the source has limits of its own.
        limits = spec.limits.model_copy(update={"disk": spec.limits.disk + 3 * MAX_BYTES})
        spec = SandboxSpec(_FOLDER, name, spec.image, NoEgress(), limits, refill=True, layer=below)

        def finish(repository: Repository, layer: Layer) -> None:
            layer.save(repository, draft, parent)
            _sync_file_system(draft)
            draft.rename(layer.folder)
            sync(draft.parent)

        try:
            with self._holding(parent):
                originals = await snapshots.reading(originals_of, wanted.tree, setup, parent)
                layer = Layer(family.with_name(f"{family.name}-{name}"), wanted.tree, originals, wanted.history)
                async with self._backend.open(spec) as sandbox:
                    await fill_layer(sandbox, snapshots, layer, setup, parent)
                await in_own_thread(draft.parent.mkdir, mode=0o700, parents=True, exist_ok=True)
                await self._backend.keep_as_layer(_FOLDER, name, draft)
                await snapshots.reading(finish, layer)
        finally:
            self._tasks.start(self._clean_up(name, draft))
        return layer

    async def _clean_up(self, name: str, draft: Path) -> None:
        await self._backend.discard(_FOLDER, name)
        await in_own_thread(delete_tree, draft)
        for folder in await self.release(int(draft.parent.name), lambda job: True, dry_run=False):
            await in_own_thread(delete_tree, folder)

    async def release(self, owner: int | None, is_wanted: Callable[[str], bool], *, dry_run: bool) -> list[Path]:
        """Put the layers that nothing needs out of use, and return their folders for the caller to delete.

        A layer is needed while a work dir lies on it, and is kept as a cache while the last job on it `is_wanted`.
        """
        began = time.monotonic()
        needed, found = await in_own_thread(self._survey, owner)
        kept: Counter[Path] = Counter()
        for stack, job in found:
            # A work dir that was made during the survey is not in it, but its layer has been used since.
            is_busy = self._users[stack[0]] or self._last_used.get(stack[0], began) > began
            if is_busy or stack[0] in needed:
                needed.update(stack)
            elif kept[stack[0].parent] < MAX_UNUSED and is_wanted(job):
                kept[stack[0].parent] += 1
                needed.update(stack)
        released = []
        for folder in (stack[0] for stack, _ in found if stack[0] not in needed):
            with suppress(FileNotFoundError):
                released.append(folder if dry_run else folder.rename(folder.with_name(f".gone-{folder.name}")))
                self._last_used.pop(folder, None)
        return released

    def _survey(self, owner: int | None) -> tuple[set[Path], list[tuple[list[Path], str]]]:
        """Return the layers beneath work dirs, and each layer's stack and last job, the latest first."""
        needed: set[Path] = set()
        for parent in self._work.glob("*"):
            with suppress(FileNotFoundError, NotADirectoryError):  # A job may end meanwhile.
                works = [WorkDir(work) for work in parent.iterdir() if work.is_dir()]
                needed.update(layer.root for work in works for layer in work.layers())
        found = []
        for folder in self._folder.glob(f"{'[0-9]*' if owner is None else owner}/[!.]*"):
            job = ""
            with suppress(OSError):
                job = (folder / _LAST_JOB).read_text()
            found.append((_last_use(folder), [folder, *(layer.root for layer in WorkDir(folder).layers())], job))
        return needed, [(stack, job) for _, stack, job in sorted(found, reverse=True)]

    async def sweep(self) -> None:
        """Delete what a killed daemon left half made or half deleted. Call it before any job runs."""
        with suppress(Unavailable, OSError):
            await self._backend.discard(_FOLDER)
        for folder in await in_own_thread(lambda: [*self._folder.glob(".*"), *self._folder.glob("[0-9]*/.*")]):
            self._tasks.start(in_own_thread(delete_tree, folder))

    async def aclose(self) -> None:
        await self._tasks.finish()


@dataclass(frozen=True)
class _Wanted:
    """This is what a job would like a layer to hold. Its methods block."""

    family: Path
    """The folders of the layers that have the job's setup begin with this."""
    tree: str
    history: str | None
    """This is None if the job has no history, or so little that each work dir can get it."""
    cost: int

    @classmethod
    def of(cls, repository: Repository, source: str, family: Path, setup: Setup | None) -> Self:
        commits = (source, repository.ref("history") or repository.empty())
        root, history = (repository.objects.commit(commit).root for commit in commits)
        try:
            archive = setup.file.stat().st_size if setup else 0
        except FileNotFoundError as error:
            raise DamagedSetup(Path(error.filename)) from None
        cost = root.size + root.files * _FILE_COST + archive * _ARCHIVE_FACTOR + history.size
        return cls(family, root.oid, history.oid if history.size > _SMALL_DIFFERENCE else None, cost)

    def nearest(self, repository: Repository, setup: Setup | None, lowest: bool = False) -> tuple[Layer | None, int]:
        """Return the layer that differs least, if any saves half of the work, and the cost of the difference.

        With `lowest`, only layers that lie on no other are compared.
        """
        folders = sorted(self.family.parent.glob(f"{self.family.name}-*"), key=_last_use, reverse=True)
        layers = [layer for folder in folders if (layer := Layer.load(folder))]
        for history in (self.history, None):
            if same := [layer for layer in layers if (layer.tree, layer.history) == (self.tree, history)]:
                return same[0], 0
        best, least = None, self.cost // 2
        usable = [layer for layer in layers if not (layer.history or (lowest and len(layer.stack) > 1))]
        for layer in usable[:MAX_UNUSED]:
            cost = 0
            # A layer can be deleted meanwhile. If it is the job's own store that is damaged, the next read says so.
            with suppress(DamagedStore, OSError, sqlite3.Error), layer.trees() as trees:
                for change in compare(repository.objects, layer.tree, self.tree, old_store=trees):
                    cost += _FILE_COST + (change.new.size if change.new else 0)
                    if setup and not change.new and any(setup.made_around([change.path])):
                        cost = least  # The layer lacks what setup made there, since its own file took the place.
                    if cost >= least:
                        break
                if cost < least:
                    best, least = layer, cost
        return best, least


def _last_use(folder: Path) -> float:
    for path in (folder / _LAST_JOB, folder):
        with suppress(OSError):
            return path.stat().st_mtime
    return 0


def _sync_file_system(folder: Path) -> None:
    """One call covers all of a layer's files, and opens none of them."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
    finally:
        os.close(descriptor)
