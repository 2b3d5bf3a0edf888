"""The host's end of a shell in a sandbox. shim/terminal.py is the other."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from landlordd.sandbox.protocol import ProtocolBroken, Sandbox, Stream
from landlordd.sandbox.remote import SHIM_TIMEOUT
from landlordd.shim import frames
from landlordd.spec.shells import ShellLine, ShellWanted, Window

_OUTPUTS = {1: "stdout", 2: "stderr"}


class Terminal:
    """This is the host's end of an interactive shell.

    Calls raise SandboxError or Refused. Only `resize` has a deadline, since a person sets the pace.
    """

    def __init__(self, sandbox: Sandbox, stream: Stream) -> None:
        self._sandbox = sandbox
        self._stream = stream

    async def type(self, data: bytes) -> None:
        await self._stream.write(data)

    async def end_input(self) -> None:
        await self._stream.end()

    async def resize(self, window: Window) -> None:
        async with self._sandbox.open_stream("terminal.resize", window.model_dump()) as stream:
            try:
                await asyncio.wait_for(stream.read(), SHIM_TIMEOUT)
            except TimeoutError:
                raise ProtocolBroken("the shim did not answer in time") from None

    async def lines(self) -> AsyncIterator[ShellLine]:
        """Yield the output, and finally the exit status."""
        reader = frames.FrameReader(frames.CHUNK)
        try:
            while data := await self._stream.read():
                for kind, number, payload in reader.feed(data):
                    if kind == frames.END and number <= 255:
                        yield ShellLine(exit_status=number)
                        return
                    if kind != frames.DATA or number not in _OUTPUTS:
                        raise frames.BadFrame("a frame that no shell makes")
                    yield ShellLine.model_validate({_OUTPUTS[number]: payload})
        except frames.BadFrame as error:
            raise ProtocolBroken(f"the shim sent {error}") from None
        raise ProtocolBroken("the shim gave no exit status")


@asynccontextmanager
async def open_terminal(sandbox: Sandbox, wanted: ShellWanted) -> AsyncIterator[Terminal]:
    """When the shell ends, so does every other process in the sandbox."""
    arguments = {"command": wanted.command, "term": wanted.term, **wanted.window.model_dump()}
    async with sandbox.open_stream("terminal.run", arguments) as stream:
        yield Terminal(sandbox, stream)
