"""What a sandbox costs: a command, a file, its start and its memory, beside the plain ways."""

import asyncio
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from aiodocker import Docker
from aiodocker.containers import DockerContainer

from benchmarks.measure import Contender, interleave, meets, print_timings
from landlordd.sandbox.base import INSTANCE_LABEL, NoEgress, Sandbox, SandboxSpec
from landlordd.sandbox.docker.backend import DockerBackend
from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.spec.job import MiB
from landlordd.spec.settings import Settings


def fresh_spec(image: str) -> SandboxSpec:
    return SandboxSpec("bench", secrets.token_hex(4), image, NoEgress())


@asynccontextmanager
async def plain_container(docker: Docker, image: str) -> AsyncIterator[DockerContainer]:
    request = {"Image": image, "Entrypoint": ["sleep", "600"], "HostConfig": {"NetworkMode": "none"}}
    container = await docker.containers.create(request)
    try:
        await container.start()
        yield container
    finally:
        await container.delete(force=True)


async def docker_exec(container: DockerContainer) -> None:
    execution = await container.exec(["bash", "-c", "true"])
    async with execution.start() as stream:
        while await stream.read_out():
            pass
    assert (await execution.inspect())["ExitCode"] in (0, None)


async def run_true(sandbox: Sandbox) -> None:
    assert (await sandbox.run("true", timeout=60)).ok


async def commands(sandbox: Sandbox, container: DockerContainer) -> bool:
    async def bare() -> None:
        subprocess.run(["bash", "-c", "true"], capture_output=True, check=True)  # noqa: ASYNC221

    contenders = {
        "shim": lambda: run_true(sandbox),
        "bare subprocess": bare,
        "docker exec": lambda: docker_exec(container),
    }

    async def fifty(contender: Contender) -> None:
        for _ in range(50):
            await contender()

    # With no pause, the shim has no time to start the next shell ahead.
    in_a_row = {name: partial(fifty, contenders[name]) for name in ("shim", "bare subprocess")}
    print_timings("bash -c true, 50 times back to back", await interleave(in_a_row, 5, warm_up=1))
    timings = await interleave(contenders, 100, between=lambda: asyncio.sleep(0.02))
    print_timings("bash -c true after 20 ms of rest, as between two model calls", timings)
    shim, plain, by_exec = (timing.median for timing in timings.values())
    return meets("shim / bare", shim / plain, at_most=1.25) & meets("docker exec / shim", by_exec / shim, at_least=10)


async def files(sandbox: Sandbox) -> None:
    async def there_and_back(data: bytes) -> None:
        await sandbox.write_bytes("file", data)
        assert await sandbox.read_bytes("file", max_bytes=len(data)) == data

    small, large = os.urandom(4096), os.urandom(5 * MiB)
    print_timings(
        "write and read",
        await interleave({"4 KiB": lambda: there_and_back(small)}, 100)
        | await interleave({"5 MiB": lambda: there_and_back(large)}, 10),
    )


async def idle_memory(docker: Docker, instance: str) -> bool:
    """Without the page cache, which the kernel takes back when it likes."""
    (container,) = await docker.containers.list(filters={"label": [f"{INSTANCE_LABEL}={instance}"]})
    memory = (await container.stats(stream=False))[0]["memory_stats"]
    used = memory["usage"] - memory["stats"]["active_file"] - memory["stats"]["inactive_file"]
    print("\nidle")
    return meets("MiB in the container", used / MiB, at_most=12)


async def start(backend: DockerBackend, docker: Docker, image: str) -> bool:
    async with AsyncExitStack() as running:

        async def ours() -> None:
            await run_true(await running.enter_async_context(backend.open(fresh_spec(image))))

        async def plain() -> None:
            await docker_exec(await running.enter_async_context(plain_container(docker, image)))

        timings = await interleave({"sandbox": ours, "create, start, exec": plain}, 10, warm_up=1)
    print_timings("from nothing to the end of a first command", timings)
    sandbox, baseline = (timing.median for timing in timings.values())
    return meets("sandbox / plain", sandbox / baseline, at_most=1)


async def main() -> bool:
    async with AsyncExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        instance = f"bench-{secrets.token_hex(4)}"
        backend = DockerBackend(Settings(state_dir=state), instance)
        stack.push_async_callback(backend.aclose)
        docker = await stack.enter_async_context(find_endpoint().async_client())
        stack.push_async_callback(docker.connector.close)
        image = await backend.prepare_image("slim", print)
        sandbox = await stack.enter_async_context(backend.open(fresh_spec(image)))
        container = await stack.enter_async_context(plain_container(docker, image))
        met = [await commands(sandbox, container), await idle_memory(docker, instance)]
        await files(sandbox)
        return all([*met, await start(backend, docker, image)])


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
