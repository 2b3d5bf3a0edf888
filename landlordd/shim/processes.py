"""Starts, reaps, stops and kills the tenant's processes. Killing needs no new process or thread.

Each child starts a family: itself and all that descends from it. A family is known by a mark, which is its
hard limit on resident memory. Linux does not enforce that limit, passes it on through fork, exec and
setsid, and lets nobody raise it. Every family gets a lower mark than the one before, so none can pass for
an earlier one.
"""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import time

from landlordd.shim.loop import Loop, Wakeup

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

_FIRST_MARK = 2**60
_UNKNOWN_MARK = 0
"""This stands for the mark of a process that has lowered its own."""
_IGNORED = [number for number in range(1, 32) if number not in (signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD)] + list(
    range(signal.SIGRTMIN, signal.SIGRTMAX + 1)
)
_SETTLE_SECONDS = 2


class Child:
    """A child is a process that the shim itself started."""

    def __init__(self, pid: int, mark: int) -> None:
        self.pid = pid
        self.mark = mark
        self.status: int | None = None
        """The status is as a shell gives it: for a signal, 128 plus its number."""
        self.exited = Wakeup()


class Processes:
    """This is the manager of all the tenant's processes."""

    def __init__(self, loop: Loop, max_file_bytes: int) -> None:
        self._loop = loop
        self._children: dict[int, Child] = {}
        self._mark = _FIRST_MARK
        self._pauses = 0
        # Opened now, since a process that is not dumpable may not.
        self._oom_score = os.open("/proc/self/oom_score_adj", os.O_RDWR)
        self._own_oom_score = os.read(self._oom_score, 16)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # The kernel spares PID 1 a signal with no handler, but not while one of its threads blocks it.
        for number in _IGNORED:
            signal.signal(number, signal.SIG_IGN)
        self._wakeup_read, wakeup_write = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup_write, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        loop.watch(self._wakeup_read, self._reap)

    @property
    def has_children(self) -> bool:
        """Say whether a process that the shim itself started is still running."""
        return bool(self._children)

    def spawn(self, argv: list[str], env: dict[str, str], fds: dict[int, int]) -> Child:
        """Run a program in a session of its own. `fds` maps its descriptors to ours."""
        actions = [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in fds.items()]
        return self._start(
            lambda: os.posix_spawnp(argv[0], argv, env, file_actions=actions, setsid=True, setsigdef=_IGNORED)
        )

    def fork(self, work: Callable[[], None], output: int) -> Child:
        """Do `work` in a copy of the shim, which can be killed. It writes to descriptor 1."""

        def start() -> int:
            pid = os.fork()
            if pid:
                return pid
            try:
                os.dup2(output, 1)
                os.close(0)
                work()
                os._exit(0)
            finally:
                os._exit(1)

        return self._start(start)

    def kill_family(self, mark: int) -> None:
        # Once stopped, a fork bomb cannot refill the places of those that are killed.
        _signal_all(signal.SIGSTOP)
        killed: set[int] = set()
        while True:
            found = {pid for pid, theirs in self._marks().items() if theirs in (mark, _UNKNOWN_MARK)} - killed
            if not found:
                break
            for pid in found:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            killed |= found
        if not self._pauses:
            _signal_all(signal.SIGCONT)

    async def kill_largest_family(self) -> None:
        marks = list(self._marks().values())
        largest = max(set(marks), key=marks.count, default=_UNKNOWN_MARK)
        self.kill_family(largest)
        await self._settle(lambda: largest not in self._marks().values())

    def kill_all(self) -> None:
        _signal_all(signal.SIGKILL)

    async def pause(self) -> None:
        """Stop every process. The caller must call `resume`, even if this is cancelled."""
        self._pauses += 1
        await self._settle(lambda: not _signal_all(signal.SIGSTOP) or all(map(_is_still, self._marks())))

    def resume(self) -> None:
        self._pauses -= 1
        if not self._pauses:
            _signal_all(signal.SIGCONT)

    def _start(self, start: Callable[[], int]) -> Child:
        """The child inherits its mark, and a score that makes it die first when memory runs out."""
        self._mark -= 1
        resource.setrlimit(resource.RLIMIT_RSS, (self._mark, self._mark))
        os.pwrite(self._oom_score, b"1000", 0)
        try:
            child = Child(start(), self._mark)
        finally:
            os.pwrite(self._oom_score, self._own_oom_score, 0)
        self._children[child.pid] = child
        return child

    def _reap(self) -> None:
        os.read(self._wakeup_read, 4096)
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return
                child = self._children.pop(pid, None)
                if child:
                    child.status = os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
                    child.exited.fire()

    def _marks(self) -> dict[int, int]:
        """Return the mark of each descendant of the shim, by pid."""
        marks = {}
        for pid in other_pids():
            with contextlib.suppress(OSError):
                mark = resource.prlimit(pid, resource.RLIMIT_RSS)[1]
                if 0 <= mark < _FIRST_MARK:
                    marks[pid] = mark if mark >= self._mark else _UNKNOWN_MARK
        return marks

    async def _settle(self, is_done: Callable[[], bool]) -> None:
        """A signal takes a moment to act, and a process that waits in the kernel may never show it."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        while not is_done() and time.monotonic() < deadline:
            await self._loop.sleep(0.002)


def other_pids() -> list[int]:
    own = str(os.getpid())
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != own]


def _signal_all(number: int) -> bool:
    """Returns whether there was any process to signal."""
    try:
        os.kill(-1, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _is_still(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat.read().rpartition(b") ")[2][:1] in b"TtZX"
    except OSError:
        return True
