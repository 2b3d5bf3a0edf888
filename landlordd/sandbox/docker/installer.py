"""Keeps what was installed in a Docker container: toolchains as a folder of the host, and packages as an image."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from landlordd.sandbox.docker.containers import DockerContainers
from landlordd.sandbox.images import LABEL
from landlordd.sandbox.protocol import (
    INSTANCE_LABEL,
    JOB_LABEL,
    DiskLimitBroken,
    ImageBuildFailed,
    Sandbox,
    SandboxLost,
    SandboxSpec,
)
from landlordd.spec.paths import show_size
from landlordd.spec.text import digest

_MARK = "/etc/landlord-packages"


@dataclass(frozen=True)
class DockerInstaller:
    """This is the Installer of the Docker backend, from which it gets the calls that it needs."""

    containers: DockerContainers
    instance: str
    open: Callable[[SandboxSpec], AbstractAsyncContextManager[Sandbox]]
    container_name: Callable[[tuple[str, str]], str]
    move_scratch: Callable[[SandboxSpec, Path], Awaitable[None]]

    @asynccontextmanager
    async def into_folder(self, spec: SandboxSpec, destination: Path) -> AsyncIterator[Sandbox]:
        async with self.open(spec) as sandbox:
            yield sandbox
            async with sandbox.paused():  # This enforces the disk limit.
                pass
        await self.move_scratch(spec, destination)

    @asynccontextmanager
    async def into_image(self, spec: SandboxSpec, key: str) -> AsyncIterator[Sandbox]:
        base, tag = await self.containers.inspect_image(spec.image), self._tag(key)
        # A commit keeps the container's settings where none are given. The label of its own keeps `gc` from taking
        # this image for a newer build of its base.
        labels = {LABEL: tag, INSTANCE_LABEL: "", JOB_LABEL: ""}
        config = {"Env": (base.get("Config") or {}).get("Env") or [], "Labels": labels}
        async with self.open(replace(spec, as_root=True)) as sandbox:
            yield sandbox
            await sandbox.run(f": > {_MARK}", timeout=60)
            name = self.container_name((spec.job, spec.name))
            await self.containers.commit(name, tag, config, spec.limits.verify_timeout)
        try:
            await self._check(await self.containers.inspect_image(tag), base, spec)
        except BaseException:
            with suppress(SandboxLost):  # `gc` takes it later.
                await self.remove_image(key)
            raise

    async def _check(self, saved: Mapping[str, Any], base: Mapping[str, Any], spec: SandboxSpec) -> None:
        if saved["Size"] - base["Size"] > spec.limits.disk:
            raise DiskLimitBroken(f"they are larger than the disk limit of {show_size(spec.limits.disk)}")
        async with self.open(replace(spec, image=saved["Id"])) as sandbox:
            was_saved = (await sandbox.run(f"test -e {_MARK}", timeout=60)).ok
        # The container must be gone before its image can be removed.
        await self.containers.remove(self.container_name((spec.job, spec.name)))
        if not was_saved:
            raise ImageBuildFailed(
                "the container's runtime hid its changes from Docker: give gVisor `--overlay2=none`, "
                "or name an `image` that holds the packages"
            )

    async def find_image(self, key: str) -> str | None:
        found = await self.containers.find_image(self._tag(key))
        return str(found["Id"]) if found else None

    async def remove_image(self, key: str) -> None:
        await self.containers.remove_image(self._tag(key))

    def _tag(self, key: str) -> str:
        """Daemons that share an engine do not share these images, so each can remove its own."""
        return f"landlord-packages:{digest(self.instance, key)}"
