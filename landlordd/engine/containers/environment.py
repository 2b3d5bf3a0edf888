"""The one way to start a container: for a tenant, a check, setup, a workflow's script or a person's shell."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from landlordd.agent.prompts.opening import EXTRA_FILES
from landlordd.engine.containers.databases import start_command, with_services
from landlordd.engine.containers.toolchains import ARCHIVE, InstalledProgram, Toolchain, additions_of
from landlordd.sandbox.egress.proxy import Proxy
from landlordd.sandbox.files import JobLayers, Layer, Setup, fill, fill_on_layer
from landlordd.sandbox.files.archives import send_archive
from landlordd.sandbox.protocol import Backend, Egress, Refused, Sandbox, SandboxSpec
from landlordd.spec.commands import with_install_advice
from landlordd.spec.environment import Service
from landlordd.spec.job import Job, Limits
from landlordd.spec.text import without_colour
from landlordd.store.snapshots import Snapshots

OUTPUT_CHARS = 12_000
"""This much is kept of the output of `setup`, `start` and `verify`."""
_SERVICE_SECONDS = 120

ExtraFiles = Mapping[str, bytes | Callable[[], Awaitable[bytes]]]
"""Files to put under EXTRA_FILES, by name. A function is called only when its file is needed."""


@dataclass(frozen=True)
class Contents:
    """The contents are what a work dir is filled with."""

    head: str
    """This is the snapshot that its throwaway .git has committed."""
    files: str | None = None
    """This is the snapshot that its files hold, if that is another."""
    staged: bool = False
    extra: ExtraFiles = field(default_factory=dict)


@dataclass(frozen=True)
class Container:
    """A container is a sandbox that has been filled, and in which the job's services and `start` have run."""

    sandbox: Sandbox
    start_failure: str | None


@dataclass(frozen=True)
class Environment:
    """An environment is what a job's containers have in common. `replace` makes the variants."""

    backend: Backend
    snapshots: Snapshots
    folder: str
    """Names the folder of its work dirs, which is usually the job's id."""
    image: str
    limits: Limits
    env: Mapping[str, str]
    start: str | None
    setup: Setup | None
    services: Mapping[str, Service] = field(default_factory=dict)
    toolchains: Sequence[Toolchain] = ()
    layers: JobLayers | None = None
    """With these, a large project's work dirs lie on a shared layer."""
    program: InstalledProgram | None = None

    @classmethod
    def of(cls, job: Job, backend: Backend, snapshots: Snapshots, folder: str, image: str, setup: Setup | None) -> Self:
        return cls(backend, snapshots, folder, image, job.limits, job.env, job.start, setup, job.services)

    @asynccontextmanager
    async def open(
        self,
        name: str,
        egress: Egress,
        contents: Contents | None,
        *,
        trim: bool = False,
        on_wait: Callable[[str], None] = lambda reason: None,
    ) -> AsyncIterator[Container]:
        """Start a container on the named work dir. With no contents, that stays as it is. Raises SandboxError."""
        additions = with_services(additions_of(self.toolchains), self.services)
        additions = self.program.added_to(additions) if self.program else additions
        spec = SandboxSpec(self.folder, name, self.image, egress, self.limits, self.env, trim, on_wait, additions)
        spec = replace(spec, authority=egress.authority if isinstance(egress, Proxy) else None)
        async with AsyncExitStack() as stack:
            layer = None
            if contents and self.layers:
                using = self.layers.cache.using(self.layers, spec, self.snapshots, self.setup)
                layer = await stack.enter_async_context(using)
            spec = replace(spec, refill=contents is not None, layer=layer.folder if layer else None)
            sandbox = await stack.enter_async_context(self.backend.open(spec))
            if contents:
                await self._fill(sandbox, contents, layer)
            if self.program and self.program.is_packed:
                await send_archive(sandbox, self.program.folder / ARCHIVE, self.program.place)
            failure = await self._start_services(sandbox)
            if isinstance(egress, Proxy):
                await egress.forward_ports(sandbox)
            yield Container(sandbox, failure or await self._run_start(sandbox))

    async def _fill(self, sandbox: Sandbox, contents: Contents, layer: Layer | None) -> None:
        send = partial(fill_on_layer, layer=layer) if layer else fill
        await send(
            sandbox, self.snapshots, contents.head, files=contents.files, staged=contents.staged, setup=self.setup
        )
        for name, content in contents.extra.items():
            with suppress(Refused):  # The starting files may have taken the folder's name.
                await sandbox.write_bytes(f"{EXTRA_FILES}/{name}", await content() if callable(content) else content)

    async def _start_services(self, sandbox: Sandbox) -> str | None:
        for name, service in self.services.items():
            done = await sandbox.run(start_command(name, service), timeout=_SERVICE_SECONDS, max_output=OUTPUT_CHARS)
            if not done.ok:
                return f"the service {name} did not start:\n{without_colour(done.report())}"
        return None

    async def _run_start(self, sandbox: Sandbox) -> str | None:
        if self.start is None:
            return None
        done = await sandbox.run(self.start, timeout=self.limits.command_timeout, max_output=OUTPUT_CHARS)
        return None if done.ok else with_install_advice(f"`start` failed:\n{without_colour(done.report())}")
