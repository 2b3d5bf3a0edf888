"""Carries a folder from one container to others, as an archive that the host stores and never unpacks."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from landlordd.sandbox.files.tree_stream import DEADLINE_SECONDS
from landlordd.sandbox.protocol import DiskLimitBroken, ProtocolBroken, Refused, Sandbox, SandboxLost, Stream
from landlordd.spec.paths import show_size
from landlordd.spec.text import defuse, one_line

_PIECE_BYTES = 2**20


async def save_archive(sandbox: Sandbox, folder: str, target: Path, *, max_bytes: int) -> None:
    """Raises SandboxError, and OSError if the host cannot write the file."""
    with await asyncio.to_thread(target.open, "wb") as file:
        async with _transfer(sandbox, "pack", folder) as stream:
            while piece := await stream.read():
                if file.tell() + len(piece) > max_bytes:
                    raise DiskLimitBroken(f"it is larger than the disk limit of {show_size(max_bytes)}")
                await asyncio.to_thread(file.write, piece)
        file.flush()
        await asyncio.to_thread(os.fsync, file.fileno())


async def send_archive(sandbox: Sandbox, archive: Path, folder: str) -> None:
    """Raises SandboxError, and OSError if the host cannot read the file."""
    with await asyncio.to_thread(archive.open, "rb") as file:
        async with _transfer(sandbox, "unpack", folder) as stream:
            while piece := await asyncio.to_thread(file.read, _PIECE_BYTES):
                await stream.write(piece)
            await stream.end()
            await stream.read()


@asynccontextmanager
async def _transfer(sandbox: Sandbox, service: str, folder: str) -> AsyncIterator[Stream]:
    try:
        async with (
            asyncio.timeout(DEADLINE_SECONDS),
            sandbox.open_stream(f"archives.{service}", {"folder": folder}) as stream,
        ):
            yield stream
    except TimeoutError:
        raise ProtocolBroken(f"the shim did not finish a transfer of files in {DEADLINE_SECONDS} s") from None
    except Refused as refusal:
        raise SandboxLost(f"the shim could not {service} {folder}: {defuse(one_line(str(refusal), 600))}") from None
