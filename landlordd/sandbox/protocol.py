"""Defines what the engine knows of containers. A failed command is a result; a failed sandbox is an exception."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from landlordd.spec.errors import Unavailable
from landlordd.spec.job import Limits

WORKSPACE = "/workspace"
HOME = "/home/tenant"
SCRATCH = "/var/tmp"
"""This is TMPDIR. It is on disk, where /tmp is in memory."""
INSTANCE_LABEL = "landlord.instance"
JOB_LABEL = "landlord.job"
WAIT_NOTICE_SECONDS = 30
MAX_TEXT_BYTES = 50_000
WATCHED_BYTES = 256 * 1024
"""This much of a command's output can be watched while it runs. It is less than a stream's window."""

Watch = Callable[[bytes, int], None]
"""A watch is called with each piece of a command's output, and the number of bytes that were dropped before it."""


class SandboxError(Exception):
    """The sandbox is closed, and every further call on it raises the same."""


class SandboxLost(SandboxError):
    """The container or its stream is gone, or it could not be started. Nobody need be at fault."""


class ProtocolBroken(SandboxError):
    """The shim sent what no honest shim sends, or missed a deadline."""


class DiskLimitBroken(SandboxError):
    """The work dir passed `limits.disk`, in bytes or in files."""


class HostDiskLow(SandboxError):
    """The host's free space fell below `min_free_disk`."""


class ImageBuildFailed(Unavailable):
    """One of our own images could not be built, and another try would fail in the same way."""


class Refused(Exception):
    """The shim could not do what was asked, as with a missing file. The sandbox is still good.

    The message comes from inside the container: it is capped, and only ever text.
    """


class NotText(Refused):
    """The file is binary. The shim gives its size and its first few bytes."""

    def __init__(self, path: str, size: int, start: bytes) -> None:
        super().__init__(f"{path[:300]}: it is a binary file of {size:,} bytes, and not UTF-8 text")
        self.size = size
        self.start = start


class Stream(Protocol):
    """A stream is one of the flow-controlled byte streams in a container's channel. Its calls raise SandboxError."""

    async def read(self) -> bytes:
        """Return the next bytes, or b"" at the end. Raises Refused if the other side gave up."""

    async def write(self, data: bytes) -> None:
        """Waits while the other side's window is full."""

    async def end(self) -> None:
        """No more will be written. Reading goes on."""

    def close(self) -> None:
        """Drop both directions."""


class Egress(Protocol):
    """An egress serves the connections that a container makes to its proxy port."""

    async def serve(self, stream: Stream) -> None:
        """Answer one connection that was made to the container's proxy port."""


class NoEgress:
    """This egress ends every connection at once."""

    async def serve(self, stream: Stream) -> None:
        await stream.end()


@dataclass(frozen=True)
class Additions:
    """The additions are what a job's toolchains and services add to its image."""

    folders: Mapping[str, Path] = field(default_factory=dict)
    """These folders of the host are mounted read-only. The key is the path in the container."""
    path: Sequence[str] = ()
    """These go on PATH, before the image's."""
    last_path: Sequence[str] = ()
    """These go on PATH after the image's."""
    env: Mapping[str, str] = field(default_factory=dict)
    """These override the image's variables, and the job's own override them."""
    hosts: Sequence[str] = ()
    """These are further names of the container itself."""


@dataclass(frozen=True)
class SandboxSpec:
    """A spec holds all that a backend needs to start one sandbox."""

    job: str
    name: str
    """This names the work dir within the job, in letters, digits and dashes. The same name finds the same files."""
    image: str
    """This is the reference that `Backend.prepare_image` returned."""
    egress: Egress
    limits: Limits = field(default_factory=Limits)
    env: Mapping[str, str] = field(default_factory=dict)
    trim: bool = False
    """The work dir broke its disk limit: drop the bulk, and keep the small files."""
    on_wait: Callable[[str], None] = lambda reason: None
    """This is called with the reason while the container cannot start, about every WAIT_NOTICE_SECONDS."""
    additions: Additions = field(default_factory=Additions)
    scratch: str = SCRATCH
    """The work dir's scratch folder is mounted here."""
    as_root: bool = False
    """Run as root on a writable copy of the image, with no work dir. Only an Installer sets this."""
    refill: bool = False
    """The caller will fill the work dir, so it starts afresh: on `layer`, or on nothing."""
    layer: Path | None = None
    """This folder came from `Backend.keep_as_layer`. The work dir stays on it until it is refilled."""
    authority: str | None = None
    """Its programs also trust this certificate, with which the egress ends TLS for some hosts."""


@dataclass(frozen=True)
class TopLayer:
    """This says where on the host a copy-on-write /workspace keeps what was written to it."""

    folder: Path
    beneath: Sequence[Path]
    """These are the folders of the shared layers, uppermost first."""
    made_at: int
    """This is in nanoseconds, by the file system's clock."""


@dataclass(frozen=True)
class OutputFile:
    """An output file holds output that did not fit in a result. It is in the workspace, and is never delivered."""

    path: str
    is_whole: bool
    has_background: bool
    """This is true if processes that the command left behind write to it."""


@dataclass(frozen=True)
class Completed:
    """This is the result of a command that has ended."""

    output: str
    """This is stdout and stderr in order. Past the cap, a line with the size dropped replaces the middle."""
    exit_status: int
    timed_out: bool = False
    limit_hit: str | None = None
    """This sentence names the limit, if the command ran into one."""
    log: OutputFile | None = None

    @property
    def ok(self) -> bool:
        return self.exit_status == 0 and not self.timed_out

    @property
    def ending(self) -> str:
        """These lines say how the command ended. There are none if all went well."""
        ending = [f"[{self.limit_hit}]"] if self.limit_hit else []
        if self.timed_out:
            ending.append("[timed out, and was killed with all its children]")
        elif self.exit_status:
            ending.append(f"[exit status {self.exit_status}]")
        return "\n".join(ending)

    def report(self) -> str:
        """Return the output and how the command ended, for a model or a person. It is never blank."""
        if not self.ending:
            return self.output if self.output.strip() else "[no output]"
        return "\n".join(filter(None, [self.output.removesuffix("\n"), self.ending]))


class Sandbox(Protocol):
    """A sandbox is a running container. Every call has its own deadline, and may raise SandboxError.

    Paths are relative to /workspace or absolute, and stay inside it with links resolved.
    """

    may_have_new_files: bool
    """A call sets this if it may have added a file to the workspace, and whoever has looked for those clears it."""

    @property
    def failure(self) -> SandboxError | None:
        """This is why the sandbox closed, if it has."""

    @property
    def top_layer(self) -> TopLayer | None:
        """This is set if the work dir is on layers, and its top one shows all that differs from those beneath."""

    async def run(
        self,
        command: str,
        *,
        timeout: float,
        max_output: int = 30_000,
        watch: Watch | None = None,
        keep_output: bool = False,
    ) -> Completed:
        """Run a fresh bash in /workspace. Cancelling the call kills the command.

        `watch` gets the first WATCHED_BYTES of the output as they come, and the tail once the command has ended.
        With `keep_output`, a file holds output that passes `max_output`, and that of background processes.
        """

    async def save_output(self, text: str) -> OutputFile | None:
        """Keep the text as `run` keeps a command's output, if there is room."""

    async def read_text(
        self, path: str, *, offset: int = 1, limit: int = 2000, numbered: bool = False, max_bytes: int = MAX_TEXT_BYTES
    ) -> str:
        """Return up to `limit` lines from line `offset`, or a folder's listing. Raises Refused, such as NotText."""

    async def read_bytes(self, path: str, *, max_bytes: int) -> bytes:
        """Raises Refused."""

    async def write_bytes(self, path: str, data: bytes) -> None:
        """Makes parent folders. Raises Refused."""

    async def write_text(self, path: str, text: str) -> str:
        """Keep the encoding and line endings of a file that is there, and name any that needed work. Raises Refused."""

    async def edit(self, path: str, old: str, new: str, *, replace_all: bool = False) -> int:
        """Replace the one exact match of `old`, or all, and return how many there were. Raises Refused."""

    async def search(
        self,
        pattern: str | None,
        path: str = ".",
        *,
        glob: str | None = None,
        context: int = 0,
        max_bytes: int = MAX_TEXT_BYTES,
    ) -> str:
        """Return the lines that match a regular expression as path:number:text, or else paths. Raises Refused."""

    async def open_gateway(self, gateway: Egress) -> int:
        """Have `gateway` serve a free port of the container's loopback from now on, and return its number."""

    def paused(self) -> AbstractAsyncContextManager[None]:
        """Stop every process but the shim meanwhile."""

    def open_stream(self, service: str, arguments: Mapping[str, Any]) -> AbstractAsyncContextManager[Stream]:
        """Start one of the shim's services. The caller keeps the deadline and caps what it reads."""


class Installer(Protocol):
    """An installer starts the sandboxes in which software is installed, and keeps the result for other sandboxes.

    Each keeps it when its block is left without an error. Calls raise SandboxError or Unavailable.
    """

    def into_folder(self, spec: SandboxSpec, destination: Path) -> AbstractAsyncContextManager[Sandbox]:
        """Move what was written at `spec.scratch` to `destination`, once the container is gone."""

    def into_image(self, spec: SandboxSpec, key: str) -> AbstractAsyncContextManager[Sandbox]:
        """Run as root, and save the changes to the image under `key`."""

    async def find_image(self, key: str) -> str | None:
        """Return a fixed reference to the image that was saved under `key`, if it is still there."""

    async def remove_image(self, key: str) -> None: ...


class Backend(Protocol):
    """A backend starts sandboxes and owns their work dirs. A work dir holds /workspace and $HOME."""

    @property
    def keeps_files(self) -> bool:
        """This is true if a work dir outlives its container."""

    @property
    def installer(self) -> Installer | None:
        """This is None where no toolchain or package can be added to an image."""

    async def try_container(self) -> str | None:
        """Start a container on an image that is there already, and say how that went. Raises Unavailable."""

    async def check(self) -> str:
        """Describe Docker or the cluster in a line. Raises Unavailable, naming the endpoint and the cure."""

    async def capacity(self) -> int:
        """Say how many tenants should run at once if the operator has not."""

    async def prepare_image(self, name: str, progress: Callable[[str], None]) -> str:
        """Build or pull what is missing, prove that a sandbox works on it, and return a fixed reference.

        Raises BadInput if the image cannot be had or used, and Unavailable if the backend is at fault.
        """

    def open(self, spec: SandboxSpec) -> AbstractAsyncContextManager[Sandbox]:
        """Start a container on the named work dir, which is made if need be. Leaving ends the container.

        Raises SandboxError, or Unavailable where trying again cannot help.
        """

    def has_files(self, job: str, name: str) -> bool:
        """Say whether that work dir exists."""

    async def why_no_layers(self, image: str | None) -> str | None:
        """Return None if work dirs can lie on layers, and otherwise the reason. It is found out once.

        With no image, one that is at hand is used. Raises SandboxError or Unavailable if it cannot be found out now.
        """

    async def keep_as_layer(self, job: str, name: str, target: Path) -> None:
        """Move a work dir to `target` once its container is gone. Only a backend that has layers is asked."""

    async def discard(self, job: str, name: str | None = None) -> None:
        """Delete a work dir, or all of a job's, once their containers are gone."""

    async def sweep(self) -> None:
        """Remove the containers and volumes that an earlier daemon on this state folder left behind."""

    async def prune_images(self, *, dry_run: bool) -> list[str]:
        """Remove images of ours that are out of date and not in use, and name them. Raises Unavailable."""

    async def aclose(self) -> None:
        """Wait for containers that are being removed, and close all connections."""
