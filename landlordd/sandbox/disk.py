"""Enforces the disk limit of a work dir on this host, and the host's own minimum of free space.

A bind mount has no quota, so the limit is soft: it is enforced by walking the work dir. The file system's
free space costs nearly nothing to ask, and says when a walk may be worth it.
"""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from landlordd.sandbox.channel import Channel
from landlordd.sandbox.protocol import (
    HOME,
    SCRATCH,
    WORKSPACE,
    DiskLimitBroken,
    HostDiskLow,
    ProtocolBroken,
    Refused,
    SandboxError,
    SandboxLost,
)
from landlordd.sandbox.remote import call
from landlordd.sandbox.threads import in_own_thread
from landlordd.sandbox.workdirs import ENTRY_BYTES, MAX_ENTRIES, DiskUsage, WorkDir
from landlordd.spec.paths import show_size

_TICK = 0.25
_MIN_WALK_INTERVAL = 2.0
"""Walks are at least this many seconds apart when nothing points to a breach."""
_INTERVAL_PER_SECOND_WALKED = 20
_AMPLE_HEADROOM = 4 * 2**30
_ON_DISK = (WORKSPACE, HOME, SCRATCH)
"""On layers, each of these can be a file system of its own."""


def check_floor(folder: Path, floor: int) -> os.statvfs_result:
    space = os.statvfs(folder)
    if (free := space.f_bavail * space.f_frsize) < floor:
        raise HostDiskLow(
            f"the disk of the state folder has {show_size(free)} free, under min_free_disk ({show_size(floor)})"
        )
    return space


class DiskWatch:
    """This watcher fails a channel when its work dir passes the limit or the host runs low on space."""

    def __init__(self, work: WorkDir, channel: Channel, limit: int, floor: int) -> None:
        self._work = work
        self._channel = channel
        self._limit = limit
        self._floor = floor
        self._has_run = False
        self._free = self._free_space()
        self._headroom = 0
        """This is what was left at the last walk, less all the space that anybody has used since."""
        self._walked_at = self._walk_seconds = 0.0
        self._one_walk = asyncio.Lock()

    async def before_command(self) -> None:
        if not self._has_run:
            await in_own_thread(self._work.note_command)
            self._has_run = True

    async def check_if_suspect(self) -> None:
        if self._may_be_over():
            await self._enforce()

    async def check(self) -> None:
        """What others delete can hide some growth, so the walk is spared only where the limit is far off."""
        if self._may_be_over() or self._headroom < _AMPLE_HEADROOM:
            await self._enforce()

    async def _enforce(self) -> None:
        async with self._one_walk:
            usage = await self._walk()
            unlinked = 0 if usage.exceeds(self._limit) else await self._unlinked_bytes()
            if unlinked and usage.size + unlinked > self._limit:
                usage = await self._walk()  # A file that was deleted meanwhile must not count twice.
            self._headroom -= unlinked
            if usage.exceeds(self._limit - unlinked):
                raise self._channel.fail(DiskLimitBroken(self._describe(usage, unlinked)))

    async def keep_watching_limit(self) -> None:
        with suppress(SandboxError):
            while True:
                await asyncio.sleep(max(_TICK, self._walk_seconds))
                rest = max(_MIN_WALK_INTERVAL, self._walk_seconds * _INTERVAL_PER_SECOND_WALKED)
                if self._may_be_over() or time.monotonic() > self._walked_at + rest:
                    await self._enforce()

    async def keep_watching_floor(self) -> None:
        """This runs separately from the walk, which a tenant can make slow."""
        with suppress(SandboxError):
            while True:
                await asyncio.sleep(_TICK)
                self._free_space()

    def _may_be_over(self) -> bool:
        before, self._free = self._free, self._free_space()
        self._headroom -= max(before - self._free, 0)
        return self._headroom < 0

    def _free_space(self) -> int:
        try:
            space = check_floor(self._work.root, self._floor)
        except HostDiskLow as error:
            raise self._channel.fail(error) from None
        except OSError as error:
            raise self._unreadable(error) from None
        return space.f_bfree * space.f_frsize + space.f_ffree * ENTRY_BYTES

    async def _walk(self) -> DiskUsage:
        self._may_be_over()
        started = time.monotonic()
        headroom_before = self._headroom
        try:
            usage = await in_own_thread(self._work.measure, self._limit)
        except OSError as error:
            raise self._unreadable(error) from None
        self._walked_at = time.monotonic()
        self._walk_seconds = self._walked_at - started
        self._headroom += self._limit - usage.size - headroom_before
        return usage

    async def _unlinked_bytes(self) -> int:
        if not self._has_run:
            return 0
        try:
            return max(int(await call(self._channel, "gauges.unlinked_bytes", {"folders": _ON_DISK}, 20)), 0)
        except (Refused, ValueError):
            raise self._channel.fail(ProtocolBroken("the shim did not measure its deleted files")) from None

    def _unreadable(self, error: OSError) -> SandboxError:
        return self._channel.fail(SandboxLost(f"the work dir cannot be measured: {error.strerror}"))

    def _describe(self, usage: DiskUsage, unlinked: int) -> str:
        if usage.entries > MAX_ENTRIES:
            return f"/workspace and $HOME passed the disk limit of {MAX_ENTRIES:,} files"
        breach = f"/workspace and $HOME passed the disk limit of {show_size(self._limit)}"
        if unlinked:
            return f"{breach}, counting files that are deleted but still open"
        if usage.entries * ENTRY_BYTES > usage.size / 2:
            return f"{breach} with {usage.entries:,} files or more, each of which counts as {show_size(ENTRY_BYTES)}"
        return breach
