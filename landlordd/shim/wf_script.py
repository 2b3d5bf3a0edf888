"""Runs a workflow script in a process of its own, and relays its messages to and from the engine."""

from __future__ import annotations

import asyncio
import contextlib
import io
import json
import linecache
import os
import signal
import socket
import sys
from types import ModuleType

from landlordd.shim import frames
from landlordd.shim.loop import WRITABLE, Task
from landlordd.shim.streams import Closed, ServiceError
from landlordd.shim.wf import MAX_TEXT_CHARS, Escalated, Line, Wf, WorkflowError, started

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from landlordd.shim.loop import Loop
    from landlordd.shim.main import Shim
    from landlordd.shim.streams import ShimStream


async def run(shim: Shim, stream: ShimStream, *, script: str, filename: str, opening: str) -> None:
    """The host drops the stream once it has heard how the script ended, so this ends only if the process dies."""
    ours, theirs = socket.socketpair()
    with theirs:
        child = shim.processes.fork(lambda: _main(theirs, script, filename, json.loads(opening)), theirs.fileno())
    ours.setblocking(False)
    with ours, ours.dup() as answers:
        answering = Task(shim.loop, _pass_on_answers(shim.loop, stream, answers))
        try:
            with contextlib.suppress(ConnectionError):
                while await _pass_on_calls(shim.loop, ours, stream):
                    pass
            while child.status is None:
                await child.exited
        finally:
            answering.cancel()
    cause = "ran out of memory" if shim.gauges.oom_kills.rise() else f"ended with status {child.status}"
    raise ServiceError(f"its process {cause}")


async def _pass_on_calls(loop: Loop, connection: socket.socket, stream: ShimStream) -> bool:
    await loop.ready(connection.fileno())
    data = connection.recv(frames.CHUNK)
    await stream.write(data)
    return bool(data)


async def _pass_on_answers(loop: Loop, stream: ShimStream, answers: socket.socket) -> None:
    with contextlib.suppress(OSError, Closed):
        while data := await stream.read():
            while data:
                await loop.ready(answers.fileno(), WRITABLE)
                data = data[answers.send(data) :]


class _Printed(io.TextIOBase):
    """This is a stand-in for stdout that logs what a script prints."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._rest = ""

    def write(self, text: str) -> int:
        *lines, rest = (self._rest + text).split("\n")
        self._rest = rest[:MAX_TEXT_CHARS]
        for line in filter(None, lines):
            self._line.say("log", line)
        return len(text)


def _main(connection: socket.socket, script: str, filename: str, opening: dict[str, Any]) -> None:
    signal.set_wakeup_fd(-1)
    nothing = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(nothing, fd)
    answers = connection.makefile("rb")

    def load_and_run(wf: Wf) -> Any:
        module = sys.modules["workflow"] = ModuleType("workflow")
        for names in (vars(module), vars(sys.modules["landlordd"])):
            names.update(Wf=Wf, Escalated=Escalated, WorkflowError=WorkflowError)
        linecache.cache[filename] = len(script), None, [f"{line}\n" for line in script.split("\n")], filename
        exec(compile(script, filename, "exec", dont_inherit=True), vars(module))
        if not hasattr(module, "run"):
            raise WorkflowError(f"{filename} has no `async def run(wf)`")
        return module.run(wf)

    async def drive() -> None:
        line = Line(opening, lambda message: connection.sendall(message + b"\n"))
        sys.stdout = sys.stderr = printed = _Printed(line)

        async def run_to_its_end(wf: Wf) -> Any:
            try:
                return await started(load_and_run(wf))
            finally:
                printed.write("\n")

        await line.drive(run_to_its_end, lambda: asyncio.get_running_loop().run_in_executor(None, answers.readline))

    asyncio.run(drive())
