"""Reads how near the container is to its limits. A gauge that the runtime does not show reads 0."""

from __future__ import annotations

import contextlib
import os
import stat

from landlordd.shim.processes import other_pids

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO


class Gauge:
    """A gauge is a number in a cgroup file, whose path differs between cgroup versions 2 and 1."""

    def __init__(self, paths: tuple[str, str], key: bytes = b"") -> None:
        self._key = key
        self._fd: int | None = None
        for path in paths:
            with contextlib.suppress(OSError):
                self._fd = os.open(f"/sys/fs/cgroup/{path}", os.O_RDONLY)
        self._last = self.read()

    def read(self) -> int:
        words = [b"", *os.pread(self._fd, 4096, 0).split()] if self._fd is not None else []
        value = dict(zip(words, words[1:])).get(self._key, b"")
        return int(value) if value.isdigit() else 0

    def rise(self) -> int:
        """Return the increase since the last call."""
        before, self._last = self._last, self.read()
        return self._last - before


class Gauges:
    """These are the container's gauges for memory, pids and CPU."""

    def __init__(self) -> None:
        self.oom_kills = Gauge(("memory.events", "memory/memory.oom_control"), b"oom_kill")
        self.refused_forks = Gauge(("pids.events", "pids/pids.events"), b"max")
        self.throttled_periods = Gauge(("cpu.stat", "cpu/cpu.stat"), b"nr_throttled")
        self._pids = Gauge(("pids.current", "pids/pids.current"))
        self._max_pids = Gauge(("pids.max", "pids/pids.max")).read()

    def is_near_pid_limit(self) -> bool:
        """Say whether so few pids are left that a new command could do nothing."""
        return self._max_pids > 0 and self._max_pids - self._pids.read() < 2 + self._max_pids // 20


def unlinked_bytes(reader: BinaryIO, writer: BinaryIO, *, folders: list[str]) -> None:
    """Report the size of the work dir's files that are deleted but still open, which no walk can see."""
    devices = {os.stat(folder).st_dev for folder in folders if os.path.isdir(folder)}
    sizes = {}
    for pid in other_pids():
        with contextlib.suppress(OSError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    found = os.stat(f"/proc/{pid}/fd/{fd}")
                    if found.st_nlink == 0 and found.st_dev in devices and stat.S_ISREG(found.st_mode):
                        sizes[found.st_ino] = max(found.st_size, found.st_blocks * 512)
    writer.write(b"%d" % sum(sizes.values()))
