"""Gives the disk back: removes jobs, and collects what no job needs.

A job's row goes first, so a removal that is cut short leaves only folders that belong to no job, and the
next collection takes those. What a job spent, and its part of the audit log, stay.
"""

import asyncio
import os
import secrets
import shutil
import stat
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import structlog

from landlordd.engine.containers import install_cache
from landlordd.engine.job_files import JobFolders
from landlordd.engine.stopping import Halt
from landlordd.sandbox.files import LayerCache
from landlordd.sandbox.protocol import Backend, SandboxError
from landlordd.sandbox.walk import walk
from landlordd.sandbox.workdirs import delete_tree
from landlordd.spec.api import Garbage
from landlordd.spec.errors import NotFound, Unavailable, WrongState
from landlordd.spec.paths import show_size
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.store.journal.audit import AuditLog
from landlordd.store.journal.database import Database, days_ago
from landlordd.store.journal.jobs import Jobs, is_id
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.state import JobState
from landlordd.store.snapshots.uploads import STALE_SECONDS

SETUP_DAYS = 14
"""A cached setup is kept for this long after the last job that used it has ended."""
_PARTIAL_SECONDS = 24 * 3600
_ADVICE_TIMEOUT = 10
_FULL_BYTES = 64 * 2**20
"""A job that fails with less free space than this is taken to have failed of that."""
# Walking and deleting large trees is slow, so it stays out of the thread pool that all jobs share.
_THREADS = ThreadPoolExecutor(2, "gc")

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

log = structlog.get_logger()


class GarbageCollector:
    """The collector removes jobs, and the folders, setups, layers, uploads and images that no job needs."""

    def __init__(
        self, state_dir: Path, database: Database, jobs: Jobs, folders: JobFolders, backend: Backend, layers: LayerCache
    ) -> None:
        self._layers = layers
        self._state_dir = state_dir
        self._database = database
        self._jobs = jobs
        self._folders = folders
        self._backend = backend
        self._audit_log = AuditLog(database)
        self._measures: dict[str, asyncio.Future[int]] = {}
        self._collecting = asyncio.Lock()

    async def with_disk_advice(self, journal: Journal, halt: Halt) -> Halt:
        """If a job has stopped for want of space, add which of its user's jobs holds the most, and how to free that."""
        try:
            async with asyncio.timeout(_ADVICE_TIMEOUT):
                return await self._with_disk_advice(journal, halt) if halt.code is ReasonCode.ENGINE else halt
        except Exception as error:  # The job must end whether or not there is advice.
            log.warning("the jobs on the disk could not be measured", error=repr(error))
            cure = f"; `landlordctl rm {journal.job}` frees what this job holds" if halt.disk_is_low else ""
            return replace(halt, reason=halt.reason + cure)

    async def _with_disk_advice(self, journal: Journal, halt: Halt) -> Halt:
        if not halt.disk_is_low and (await _in_thread(shutil.disk_usage, self._state_dir)).free > _FULL_BYTES:
            return halt
        # Only these have work dirs, and measuring every stored job would take too long.
        others = await _in_thread(_ids_in, self._state_dir / "work") & self._jobs.ids(journal.owner)
        measures = {job: self._measure(job) for job in sorted(others | {journal.job})}
        sizes = {job: await asyncio.shield(measure) for job, measure in measures.items()}
        largest = max(sizes, key=sizes.__getitem__)
        is_running = largest != journal.job and not self._jobs.journal(largest).status.has_ended
        advice = (
            f"job {largest} holds {show_size(sizes[largest])}, the most of your unfinished and stopped jobs: "
            f"`landlordctl rm {'--force ' * is_running}{largest}` frees that, and `landlordctl gc` what no job needs"
        )
        return replace(halt, reason=f"{halt.reason}; {advice}")

    def _measure(self, job: str) -> asyncio.Future[int]:
        """A full disk stops all jobs at once, so they share each walk."""
        if job not in self._measures:
            self._measures[job] = asyncio.ensure_future(_in_thread(self._size_of_job, job))
            self._measures[job].add_done_callback(lambda _: self._measures.pop(job))
        return self._measures[job]

    def _size_of_job(self, job: str) -> int:
        try:
            return _size_of(self._state_dir / "work" / job) + _size_of(self._folders.path(job))
        except OSError:
            return 0

    async def remove(self, job: str, uid: int | None) -> Garbage:
        """Raises WrongState for a job that has not ended."""
        removed = await self._remove(job, uid, "rm")
        await self._database.compact()
        return removed

    async def collect(
        self, uid: int | None, owner: int | None, *, days: float | None, shared: bool, dry_run: bool = False
    ) -> list[Garbage]:
        """Take the garbage of one owner, or with None of all, and their jobs that ended over `days` ago.

        `shared` adds what belongs to nobody: old images, and folders whose job is gone.
        """
        async with self._collecting:
            found = [each async for each in self._old_jobs(uid, owner, days, dry_run)]
            found += [each async for each in self._leftovers(owner, shared, dry_run)]
            found += [each async for each in self._setups(owner, days, dry_run)]
            found += [each async for each in self._installs(owner, days, dry_run)]
            found += [each async for each in self._unused_layers(owner, days, dry_run)]
            found += [each async for each in self._uploads(owner, shared, dry_run)]
            found += await self._images(dry_run) if shared else []
            if not dry_run:
                await self._database.compact()
            return found

    async def _remove(self, job: str, uid: int | None, action: str) -> Garbage:
        journal, database = self._jobs.journal(job), self._database
        if not journal.status.has_ended:
            raise WrongState(f"job {job} is still {journal.status}: cancel it first, or use landlordctl rm --force")
        before = database.used_bytes()
        with database.transaction():
            self._audit_log.record(uid, action, job)
            self._jobs.remove(job)
        rows = max(0, before - database.used_bytes())
        log.info("job removed", job=job, uid=uid)
        # Or a power cut could bring back a job that has no files.
        await database.flush()
        return Garbage(kind="job", name=job, bytes=rows + await self._take_files(job, dry_run=False))

    async def _old_jobs(
        self, uid: int | None, owner: int | None, days: float | None, dry_run: bool
    ) -> AsyncIterator[Garbage]:
        if days is None:
            return
        cutoff = days_ago(days)
        for job in self._jobs.ended_by(cutoff, owner):
            with suppress(NotFound):
                # It may have been resumed while those before it were removed.
                if (ended := self._jobs.journal(job).row()["ended"]) is None or ended > cutoff:
                    continue
                if dry_run:
                    yield Garbage(kind="job", name=job, bytes=await self._take_files(job, dry_run=True))
                else:
                    yield await self._remove(job, uid, "gc")

    async def _leftovers(self, owner: int | None, shared: bool, dry_run: bool) -> AsyncIterator[Garbage]:
        """Take the work dirs of complete jobs, which nothing resumes, and all the folders of jobs that are gone."""
        with_work = await _in_thread(_ids_in, self._state_dir / "work")
        stored = await _in_thread(_ids_in, self._state_dir / "jobs")
        for job in sorted(with_work | (stored - self._jobs.ids())):
            try:
                row = self._jobs.journal(job).row()
            except NotFound:
                if shared and not self._folders.readers[job] and not self._is_being_made(job):
                    yield Garbage(kind="leftover", name=job, bytes=await self._take_files(job, dry_run=dry_run))
            else:
                if (
                    row["status"] == JobStatus.COMPLETE
                    and owner in (None, row["owner"])
                    and not self._folders.readers[job]
                ):
                    yield Garbage(kind="leftover", name=job, bytes=await self._take_work(job, dry_run=dry_run))

    def _is_being_made(self, job: str) -> bool:
        """A new job has its folder before it has its row."""
        folder = self._folders.path(job)
        return folder.exists() and not self._audit_log.knows(job) and not _is_older(folder, STALE_SECONDS)

    async def _take_files(self, job: str, *, dry_run: bool) -> int:
        if self._folders.readers[job]:
            return 0
        return await self._take_work(job, dry_run=dry_run) + await _take(self._folders.path(job), dry_run)

    async def _take_work(self, job: str, *, dry_run: bool) -> int:
        size = await _in_thread(_size_of, self._state_dir / "work" / job)
        try:
            if not dry_run:
                await self._backend.discard(job)
        except (Unavailable, OSError) as error:
            log.warning("a work dir could not be deleted", job=job, error=str(error))
            return 0
        return size

    async def _setups(self, owner: int | None, days: float | None, dry_run: bool) -> AsyncIterator[Garbage]:
        cutoff = days_ago(SETUP_DAYS if days is None else min(days, SETUP_DAYS))
        for path in await self._matching(f"setups/{'[0-9]*' if owner is None else owner}/*"):
            if path.name.startswith("."):
                is_wanted = not _is_older(path, _PARTIAL_SECONDS)
            else:
                is_wanted = JobState.is_setup_needed(
                    self._database, int(path.parent.name), path.name, cutoff, self._folders.readers
                )
            if not is_wanted:
                with suppress(FileNotFoundError):
                    # Out of the way at once, so that no job can load it while it is being deleted.
                    gone = path if dry_run else path.rename(path.with_name(f".gone-{secrets.token_hex(8)}"))
                    yield Garbage(kind="setup", name=path.name, bytes=await _take(gone, dry_run))

    async def _installs(self, owner: int | None, days: float | None, dry_run: bool) -> AsyncIterator[Garbage]:
        """Toolchains, agent programs and images with packages are kept for as long as setups are."""
        cutoff = days_ago(SETUP_DAYS if days is None else min(days, SETUP_DAYS))
        for path in await self._matching(f"{install_cache.FOLDER}/{'[0-9]*' if owner is None else owner}/*"):
            record = await _in_thread(install_cache.InstallRecord.read, path)
            if path.name.startswith("."):
                if _is_older(path, _PARTIAL_SECONDS):
                    yield Garbage(kind="leftover", name=path.name, bytes=await _take(path, dry_run))
            elif not JobState.is_install_needed(self._database, path.name, cutoff, self._folders.readers):
                with suppress(FileNotFoundError, SandboxError, Unavailable):  # It is left for next time.
                    yield await self._take_install(path, record, dry_run)

    async def _take_install(self, path: Path, record: install_cache.InstallRecord | None, dry_run: bool) -> Garbage:
        if record and record.kind == "packages":
            if not dry_run and (installer := self._backend.installer):
                await installer.remove_image(path.name)
            await _take(path, dry_run)
            return Garbage(kind="image", name=f"packages {record.name}", bytes=None)
        gone = path if dry_run else path.rename(path.with_name(f".gone-{secrets.token_hex(8)}"))
        name = f"{record.kind} {record.name} {record.version}" if record else path.name
        return Garbage(kind="setup", name=name, bytes=await _take(gone, dry_run))

    async def _unused_layers(self, owner: int | None, days: float | None, dry_run: bool) -> AsyncIterator[Garbage]:
        cutoff = days_ago(SETUP_DAYS if days is None else min(days, SETUP_DAYS))

        def is_recent(job: str) -> bool:
            try:
                ended = self._jobs.journal(job).row()["ended"]
            except NotFound:
                return False
            return ended is None or bool(ended > cutoff)

        for path in await self._layers.release(owner, is_recent, dry_run=dry_run):
            # Released clients know no other kind of cache.
            yield Garbage(kind="setup", name=f"layer-{path.name[-16:]}", bytes=await _take(path, dry_run))

    async def _uploads(self, owner: int | None, shared: bool, dry_run: bool) -> AsyncIterator[Garbage]:
        for path in await self._matching("uploads/*" if shared and owner is None else f"uploads/{owner}-*"):
            if _is_older(path, STALE_SECONDS):
                yield Garbage(kind="upload", name=path.name, bytes=await _take(path, dry_run))
        for link in [] if dry_run else await self._matching(f"sources/{'*' if owner is None else owner}/*"):
            if not link.exists() and _is_older(link, STALE_SECONDS):
                link.unlink(missing_ok=True)

    async def _matching(self, pattern: str) -> list[Path]:
        return await _in_thread(lambda: sorted(self._state_dir.glob(pattern)))

    async def _images(self, dry_run: bool) -> list[Garbage]:
        try:
            tags = await self._backend.prune_images(dry_run=dry_run)
        except Unavailable as error:
            log.warning("old images could not be removed", error=str(error))
            return []
        return [Garbage(kind="image", name=tag, bytes=None) for tag in tags]


async def _in_thread(work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


def _ids_in(folder: Path) -> set[str]:
    """Probes and shells have folders here too, under names that are no ids."""
    return {path.name for path in folder.glob("*") if is_id(path.name)}


def _is_older(path: Path, seconds: float) -> bool:
    try:
        return path.lstat().st_mtime < time.time() - seconds
    except FileNotFoundError:
        return False


def _size_of(path: Path) -> int:
    """A file that has a name elsewhere too, as a pack that jobs share does, is not freed and does not count."""
    names: Counter[int] = Counter()

    def is_last_name(status: os.stat_result) -> bool:
        if status.st_nlink == 1 or stat.S_ISDIR(status.st_mode):
            return True
        names[status.st_ino] += 1
        return names[status.st_ino] == status.st_nlink

    try:
        found = walk(path) if path.is_dir() else ()
        inside = sum(each.status.st_blocks for each in found if is_last_name(each.status))
        return (path.lstat().st_blocks + inside) * 512
    except FileNotFoundError:
        return 0


async def _take(path: Path, dry_run: bool) -> int:
    """Delete a file or a folder, and return the bytes that it held. What will not go is left for next time."""

    def take() -> int:
        size = _size_of(path)
        if not dry_run:
            delete_tree(path) if path.is_dir() else path.unlink(missing_ok=True)
        return size

    try:
        return await _in_thread(take)
    except OSError as error:
        log.warning("garbage could not be deleted", path=str(path), error=str(error))
        return 0
