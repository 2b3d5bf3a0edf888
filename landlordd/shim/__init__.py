"""The program inside each container. Standard library only, Python 3.8 and later.

The host sends the source of every module here when the container starts, and each is compiled when it
is first imported. The shim signals every process that it can see, so it must never run on a host.

The host asks for a service as `sandbox.open_stream("module.function", arguments)`. Any function in any
module of this package will do, and `arguments` (JSON) become its keyword arguments. There are two kinds:

    def pack(reader: BinaryIO, writer: BinaryIO, *, path: str) -> None:

runs on a thread and may block. `reader` and `writer` are the stream as buffered files, and raise
`streams.Closed` once the host has dropped it.

    async def run(shim: Shim, stream: ShimStream, *, command: str) -> None:

runs on the shim's own small loop (see loop.py; there is no asyncio) and must not block for long. It is
cancelled when the host drops the stream.

Returning ends the stream. An exception reaches the host as `Refused`, after what was written: raise
`streams.ServiceError` to choose the words. The shim reaps every child, so start programs with
`shim.processes`, not `subprocess`.

Modules that every container loads avoid slow imports such as `typing`; they import it for mypy alone.
"""
