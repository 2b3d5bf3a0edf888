"""Fresh shells for commands. Starting bash is most of what a short command costs, so one is started ahead."""

from __future__ import annotations

import contextlib
import os
import signal

from landlordd.shim.captured_process import CapturedProcess
from landlordd.shim.loop import Loop, Task
from landlordd.shim.processes import Processes

# The command comes in a file. As an argument its size would be capped, and `pkill -f` would match its shell.
_AWAIT_COMMAND = (
    "read -u 4 _ || exit; IFS= read -rd '' -u 3 BASH_EXECUTION_STRING; exec 3<&- 4<&-; SECONDS=0; "
    'eval "$BASH_EXECUTION_STRING"'
)
_SPARE_DELAY = 0.002
"""The spare starts this many seconds late, so that it does not compete for a CPU with the last reply."""


class _Shell:
    """This bash process waits for its one command."""

    def __init__(self, loop: Loop, processes: Processes, env: dict[str, str]) -> None:
        with contextlib.ExitStack() as files:
            nothing = files.enter_context(open(os.devnull, "rb", 0))
            self._script = files.enter_context(open(os.memfd_create("command"), "r+b"))
            wait, go = os.pipe()
            files.callback(os.close, wait)
            self._go = files.enter_context(open(go, "wb", 0))
            fds = {0: nothing.fileno(), 3: self._script.fileno(), 4: wait}
            self.run = CapturedProcess(
                loop,
                processes,
                lambda output: processes.spawn(["bash", "-c", _AWAIT_COMMAND], env, {1: output, 2: output, **fds}),
            )
            self.files = files.pop_all()

    def begin(self, command: str) -> CapturedProcess:
        with self.files:
            self._script.write(command.encode())
            self._script.seek(0)
            self._go.write(b"\n")
        os.kill(self.run.child.pid, signal.SIGCONT)  # It may have been stopped while it waited.
        return self.run


class ShellPool:
    """This pool keeps one spare shell ready for the next command."""

    def __init__(self, loop: Loop, processes: Processes, env: dict[str, str]) -> None:
        self._loop = loop
        self._processes = processes
        self._env = env
        self._spare: _Shell | None = None

    def start(self, command: str) -> CapturedProcess:
        shell, self._spare = self._spare, None
        if shell and shell.run.child.status is not None:
            shell.files.close()
            shell = None
        return (shell or self._new()).begin(command)

    def prepare_spare(self) -> None:
        """No spare is started while a command runs, which would see it and might kill it."""
        # Bash reads the file that BASH_ENV names as it starts, and that may yet change.
        if not self._env.get("BASH_ENV"):
            Task(self._loop, self._make_spare())

    async def _make_spare(self) -> None:
        await self._loop.sleep(_SPARE_DELAY)
        if self._spare is None and not self._processes.has_children:
            with contextlib.suppress(OSError):
                self._spare = self._new()

    def _new(self) -> _Shell:
        return _Shell(self._loop, self._processes, self._env)
