"""Landlord's sandbox and the two plain ways to run a command, in the shape that a trial takes."""

import io
import secrets
import subprocess
import tarfile
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from aiodocker import Docker
from aiodocker.containers import DockerContainer

from benchmarks.peers.trial import Box, Trial
from landlordd.sandbox.docker.backend import DockerBackend
from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.protocol import JOB_LABEL, NoEgress, Sandbox, SandboxSpec
from landlordd.spec.settings import Settings

OURS, BARE, EXEC = "Landlord", "bare subprocess", "aiodocker exec"


def fresh_spec(image: str, job: str = "bench") -> SandboxSpec:
    return SandboxSpec(job, secrets.token_hex(4), image, NoEgress())


async def run_true(sandbox: Sandbox) -> None:
    assert (await sandbox.run("true", timeout=60)).ok


class Ours:
    def __init__(self, sandbox: Sandbox, job: str) -> None:
        self._sandbox, self._job = sandbox, job

    @property
    def container(self) -> str:
        command = ["docker", "ps", "--quiet", f"--filter=label={JOB_LABEL}={self._job}"]
        return subprocess.check_output(command, text=True).strip()

    async def true(self) -> None:
        await run_true(self._sandbox)

    async def write_and_read(self, text: str) -> str:
        await self._sandbox.write_bytes("file", text.encode())
        return (await self._sandbox.read_bytes("file", max_bytes=len(text))).decode()


@asynccontextmanager
async def ours(backend: DockerBackend, image: str) -> AsyncIterator[Box]:
    job = secrets.token_hex(6)
    async with backend.open(fresh_spec(image, job)) as sandbox:
        yield Ours(sandbox, job)


class Bare:
    container = None

    def __init__(self, folder: str) -> None:
        self._file = Path(folder, "file")

    async def true(self) -> None:
        subprocess.run(["bash", "-c", "true"], capture_output=True, check=True)  # noqa: ASYNC221

    async def write_and_read(self, text: str) -> str:
        self._file.write_text(text)
        return self._file.read_text()


@asynccontextmanager
async def bare() -> AsyncIterator[Box]:
    with tempfile.TemporaryDirectory() as folder:
        yield Bare(folder)


class Exec:
    def __init__(self, container: DockerContainer) -> None:
        self._container, self.container = container, container.id

    async def true(self) -> None:
        execution = await self._container.exec(["bash", "-c", "true"])
        async with execution.start() as stream:
            while await stream.read_out():
                pass
        assert (await execution.inspect())["ExitCode"] in (0, None)

    async def write_and_read(self, text: str) -> str:
        packed, member = io.BytesIO(), tarfile.TarInfo("file")
        member.size = len(text)
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.addfile(member, io.BytesIO(text.encode()))
        await self._container.put_archive("/tmp", packed.getvalue())
        return (await self._container.get_archive("/tmp/file")).extractfile("file").read().decode()


@asynccontextmanager
async def by_exec(docker: Docker, image: str) -> AsyncIterator[Box]:
    request = {"Image": image, "Entrypoint": ["sleep", "3600"], "HostConfig": {"NetworkMode": "none"}}
    container = await docker.containers.create(request)
    try:
        await container.start()
        yield Exec(container)
    finally:
        await container.delete(force=True)


@asynccontextmanager
async def own_trials() -> AsyncIterator[tuple[dict[str, Trial], Docker, str]]:
    """The three trials, the engine, and the image that they use."""
    async with AsyncExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        backend = DockerBackend(Settings(state_dir=state), f"bench-{secrets.token_hex(4)}")
        stack.push_async_callback(backend.aclose)
        docker = await stack.enter_async_context(find_endpoint().async_client())
        stack.push_async_callback(docker.connector.close)
        image = await backend.prepare_image("slim", print)
        openers = {OURS: partial(ours, backend, image), BARE: bare, EXEC: partial(by_exec, docker, image)}
        trials = {name: Trial(opener) for name, opener in openers.items()}
        for trial in trials.values():
            stack.push_async_callback(trial.release)
        yield trials, docker, image
