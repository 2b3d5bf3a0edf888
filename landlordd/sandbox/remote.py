"""Implements the Sandbox protocol over a channel to a shim, whatever backend carries it."""

import asyncio
import re
import signal
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from landlordd.sandbox.channel import Channel
from landlordd.sandbox.protocol import (
    MAX_TEXT_BYTES,
    WATCHED_BYTES,
    WORKSPACE,
    Completed,
    DiskLimitBroken,
    Egress,
    NotText,
    OutputFile,
    ProtocolBroken,
    Refused,
    SandboxError,
    SandboxLost,
    Stream,
    TopLayer,
    Watch,
)
from landlordd.shim import output_logs
from landlordd.spec.job import Limits
from landlordd.spec.paths import show_size
from landlordd.spec.text import defuse, digest, one_line, scrub

SHIM_TIMEOUT = 60.0
"""A shim gets this many seconds beyond what the work itself may take, since its tenant may hog the CPU."""
SEARCH_SECONDS = 20.0
MAX_LOG_BYTES = 16 * 2**20
_MAX_NOTE_BYTES = 1000
"""A reply may hold this much beside its content."""
_CPU_PERIOD = 0.1
_BINARY = re.compile(rb"\0(\d{1,20}) (.*)", re.DOTALL)
_FILE_REFUSED = re.compile(rb"\d File size limit exceeded")
"""Bash says this of a child that the cap on a file's size ended. The status alone could be a plain `exit`."""


class DiskGuard(Protocol):
    """A disk guard is a backend's way to enforce `limits.disk`.

    Both checks fail the channel and raise DiskLimitBroken.
    """

    async def before_command(self) -> None: ...

    async def check_if_suspect(self) -> None:
        """Check only if there is reason to suspect a breach. Otherwise this is nearly free."""

    async def check(self) -> None: ...


class _Log(BaseModel):
    """This is the shim's description of a file in which it keeps output."""

    model_config = ConfigDict(strict=True, extra="forbid")

    name: str = Field(pattern=r"^[0-9a-f-]{1,40}$")
    is_whole: bool
    has_background: bool

    def file(self) -> OutputFile:
        return OutputFile(f"{WORKSPACE}/{output_logs.FOLDER}/{self.name}.log", self.is_whole, self.has_background)


class _CommandResult(BaseModel):
    """This is the shim's report of how a command ended, validated strictly since the shim may lie."""

    model_config = ConfigDict(strict=True, extra="forbid")

    status: int = Field(ge=0, le=255)
    timed_out: bool
    head: int = Field(ge=0)
    dropped: int = Field(ge=0, lt=2**63)
    killed_background: bool
    oom_kills: int
    refused_forks: int
    throttled_periods: int = Field(gt=-(2**63), lt=2**63)
    log: _Log | None = None
    may_have_new_files: bool = True


class _WatchedOutput:
    """This takes a command's watched output off the front of the shim's reply, and passes it on."""

    def __init__(self, channel: Channel, watch: Watch) -> None:
        self._channel = channel
        self._watch = watch
        self._seen = 0
        self._has_ended = False

    def take(self, piece: bytes) -> bytes:
        """Return the part of the piece that belongs to the reply proper."""
        if self._has_ended:
            return piece
        output, end, rest = piece.partition(b"\0")
        self._seen, self._has_ended = self._seen + len(output), bool(end)
        if self._seen > WATCHED_BYTES:
            raise self._channel.fail(ProtocolBroken("the shim sent more than it was asked for"))
        if output:
            self._watch(output, 0)
        return rest

    def pass_tail(self, output: bytes, ending: _CommandResult) -> None:
        if (unseen := len(output) + ending.dropped - self._seen) > 0:
            tail = (output[ending.head :] if ending.dropped else output)[-unseen:]
            self._watch(tail, unseen - len(tail))


class RemoteSandbox:
    """This is a sandbox whose every call is a request to the shim."""

    def __init__(self, channel: Channel, limits: Limits, disk: DiskGuard, top_layer: TopLayer | None = None) -> None:
        self.top_layer = top_layer
        self._channel = channel
        self._limits = limits
        self._disk = disk
        self.may_have_new_files = True

    @property
    def failure(self) -> SandboxError | None:
        return self._channel.failure

    async def run(
        self,
        command: str,
        *,
        timeout: float,
        max_output: int = 30_000,
        watch: Watch | None = None,
        keep_output: bool = False,
    ) -> Completed:
        arguments = {"command": scrub(command).replace("\0", "\ufffd"), "timeout": timeout, "max_output": max_output}
        if watched := watch and _WatchedOutput(self._channel, watch):
            arguments["watched"] = WATCHED_BYTES
        if keep_output:
            arguments["log"] = self._log_for(scrub(command))
        await self._disk.before_command()
        started = time.monotonic()
        try:
            reply = await call(
                self._channel,
                "commands.run",
                arguments,
                max_output,
                seconds=timeout,
                sift=watched.take if watched else None,
            )
        except Refused as error:
            return Completed(f"the command could not be started: {error}", 126)
        line, _, output = reply.partition(b"\n")
        try:
            ending = _CommandResult.model_validate_json(line)
        except ValidationError:
            raise self._channel.fail(ProtocolBroken("the shim's account of a command made no sense")) from None
        if watched:
            watched.pass_tail(output, ending)
        self.may_have_new_files |= ending.may_have_new_files
        file_refused = bool(_FILE_REFUSED.search(output))
        if file_refused and ending.status == 128 + signal.SIGXFSZ:
            raise self._channel.fail(DiskLimitBroken(_file_too_large(self._limits)))
        limit_hit = _name_limit(ending, self._limits, time.monotonic() - started, file_refused)
        await self._disk.check_if_suspect()
        return Completed(
            _join(output, ending), ending.status, ending.timed_out, limit_hit, ending.log.file() if ending.log else None
        )

    def _log_for(self, subject: str) -> dict[str, Any]:
        """Logs count toward the disk limit, so they get a small share of it."""
        return {"name": digest(subject[:100_000])[:8], "max_bytes": min(MAX_LOG_BYTES, self._limits.disk // 32)}

    async def save_output(self, text: str) -> OutputFile | None:
        arguments = self._log_for(text)
        data = text[: arguments["max_bytes"] + 1].encode()
        try:
            return _Log.model_validate_json(
                await call(self._channel, "output_logs.save", arguments, 0, data=data)
            ).file()
        except ValidationError:
            return None

    async def read_text(
        self, path: str, *, offset: int = 1, limit: int = 2000, numbered: bool = False, max_bytes: int = MAX_TEXT_BYTES
    ) -> str:
        arguments = {"path": path, "offset": max(offset, 1), "limit": max(limit, 1), "max_bytes": max_bytes}
        reply = await call(self._channel, "files.read_text", scrub(arguments | {"numbered": numbered}), max_bytes)
        if binary := _BINARY.fullmatch(reply):
            raise NotText(path, int(binary[1]), binary[2])
        return _text(reply)

    async def read_bytes(self, path: str, *, max_bytes: int) -> bytes:
        data = await call(self._channel, "files.read_bytes", {"path": scrub(path), "max_bytes": max_bytes}, max_bytes)
        if len(data) > max_bytes:
            raise self._channel.fail(ProtocolBroken("the shim sent more than it was asked for"))
        return data

    async def write_bytes(self, path: str, data: bytes) -> None:
        self.may_have_new_files = True
        await call(self._channel, "files.write", {"path": scrub(path)}, 0, data=data)
        await self._disk.check_if_suspect()

    async def write_text(self, path: str, text: str) -> str:
        self.may_have_new_files = True
        kept = await call(self._channel, "files.write_text", {"path": scrub(path)}, 0, data=scrub(text).encode())
        await self._disk.check_if_suspect()
        return one_line(_text(kept))

    async def edit(self, path: str, old: str, new: str, *, replace_all: bool = False) -> int:
        arguments = {"path": path, "old": old, "new": new, "replace_all": replace_all}
        count = await call(self._channel, "files.edit", scrub(arguments), 0)
        if not count.isdigit():
            raise self._channel.fail(ProtocolBroken("the shim's account of an edit made no sense"))
        return int(count)

    async def search(
        self,
        pattern: str | None,
        path: str = ".",
        *,
        glob: str | None = None,
        context: int = 0,
        max_bytes: int = MAX_TEXT_BYTES,
    ) -> str:
        query = {"pattern": pattern, "path": path, "glob": glob, "context": context}
        arguments = scrub(query) | {"timeout": SEARCH_SECONDS, "max_bytes": max_bytes}
        return _text(await call(self._channel, "search.run", arguments, max_bytes, seconds=SEARCH_SECONDS))

    async def open_gateway(self, gateway: Egress) -> int:
        self._channel.gateway = gateway
        try:
            port = await call(self._channel, "ports.open_gateway", {}, 0)
        except Refused as error:
            raise self._channel.fail(SandboxLost(f"the gateway got no port: {defuse(one_line(str(error)))}")) from None
        if not (port.isdigit() and 0 < int(port) < 2**16):
            raise self._channel.fail(ProtocolBroken("the shim's account of the gateway's port made no sense"))
        return int(port)

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        async with self.open_stream("commands.pause", {}) as stream:
            try:
                async with asyncio.timeout(SHIM_TIMEOUT):
                    await stream.read()
            except (TimeoutError, Refused):
                raise self._channel.fail(ProtocolBroken("the shim did not stop its tenant's processes")) from None
            await self._disk.check()
            yield

    @asynccontextmanager
    async def open_stream(self, service: str, arguments: Mapping[str, Any]) -> AsyncIterator[Stream]:
        stream = self._channel.open(service, arguments)
        try:
            yield stream
        finally:
            stream.close()


async def start_shim(channel: Channel, program: bytes) -> None:
    channel.send(program)
    try:
        async with asyncio.timeout(SHIM_TIMEOUT * 2):
            await channel.wait_ready()
    except TimeoutError:
        raise channel.fail(SandboxLost("the shim did not start in time")) from None


async def call(
    channel: Channel,
    service: str,
    arguments: Mapping[str, Any],
    max_bytes: int,
    *,
    data: bytes | None = None,
    seconds: float = 0,
    sift: Callable[[bytes], bytes] | None = None,
) -> bytes:
    """Send one request and return its whole reply. A shim that is late, or sends too much, fails the channel.

    `sift` gets each piece as it arrives, and returns the part of it to keep.
    """
    stream = channel.open(service, arguments)
    reply = bytearray()
    try:
        async with asyncio.timeout(seconds + SHIM_TIMEOUT):
            if data is not None:
                await stream.write(data)
                await stream.end()
            while piece := await stream.read():
                reply += sift(piece) if sift else piece
                if len(reply) > max_bytes + _MAX_NOTE_BYTES:
                    raise channel.fail(ProtocolBroken("the shim sent more than it was asked for"))
    except TimeoutError:
        raise channel.fail(ProtocolBroken("the shim did not answer in time")) from None
    finally:
        stream.close()
    return bytes(reply)


def _text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "\ufffd")


def _join(output: bytes, ending: _CommandResult) -> str:
    if not ending.dropped:
        return _text(output)
    head, tail = output[: ending.head], output[ending.head :]
    return f"{_text(head)}\n[… {ending.dropped:,} bytes dropped …]\n{_text(tail)}"


def _file_too_large(limits: Limits) -> str:
    return f"a file would have passed the disk limit of {show_size(limits.disk)}"


def _name_limit(ending: _CommandResult, limits: Limits, seconds: float, file_refused: bool) -> str | None:
    hit = [_file_too_large(limits)] if file_refused else []
    if ending.oom_kills > 0:
        hit.append(f"out of memory: a process was killed at the memory limit of {show_size(limits.memory)}")
    if ending.killed_background:
        hit.append(
            f"background processes had reached the pids limit of {limits.pids}, "
            "so those of the command that left the most were killed first"
        )
    elif ending.refused_forks > 0:
        hit.append(f"the pids limit of {limits.pids} processes and threads was reached")
    if ending.timed_out and ending.throttled_periods * _CPU_PERIOD > seconds / 2:
        hit.append(f"the command was slowed by the CPU limit of {limits.cpus:g}")
    return "; ".join(hit) or None
