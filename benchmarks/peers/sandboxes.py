"""Serves trials of the peers' sandboxes: a JSON line `[peer, method, arguments]` in, and its result or error out."""

import asyncio
import io
import json
import logging
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import docker
from agents import set_tracing_disabled
from agents.sandbox.sandboxes.docker import DockerSandboxClient, DockerSandboxClientOptions
from minisweagent.environments.docker import DockerEnvironment
from swerex.runtime.abstract import Command, ReadFileRequest, WriteFileRequest
from swerex.runtime.remote import RemoteRuntime

from benchmarks.peers import SWE_REX
from benchmarks.peers.trial import Box, Trial

engine = docker.from_env(max_pool_size=32)


async def remove(container: str) -> None:
    """Two of the peers would wait ten seconds for it to stop."""
    await asyncio.to_thread(engine.api.remove_container, container, force=True)


class SweRex:
    def __init__(self, container: str, runtime: RemoteRuntime) -> None:
        self.container, self._runtime = container, runtime

    async def true(self) -> None:
        assert (await self._runtime.execute(Command(command=["bash", "-c", "true"]))).exit_code == 0

    async def write_and_read(self, text: str) -> str:
        await self._runtime.write_file(WriteFileRequest(path="/tmp/file", content=text))
        return (await self._runtime.read_file(ReadFileRequest(path="/tmp/file"))).content


@asynccontextmanager
async def swe_rex(image: str) -> AsyncIterator[Box]:
    """On the host's loopback. Its own deployment would publish the port on every interface."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    server = ["python3", "-m", "swerex", "--host=127.0.0.1", f"--port={port}", f"--auth-token={token}"]
    options = {"network_mode": "host", "volumes": [f"{SWE_REX}:/rex:ro"], "environment": {"PYTHONPATH": "/rex"}}
    container = await asyncio.to_thread(engine.containers.run, image, server, detach=True, **options)
    try:
        runtime = RemoteRuntime(port=port, auth_token=token, timeout=60)
        async with asyncio.timeout(120):
            while not await runtime.is_alive():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        yield SweRex(container.id, runtime)
    finally:
        await remove(container.id)


class MiniSweAgent:
    def __init__(self, environment: DockerEnvironment) -> None:
        self.container, self._environment = environment.container_id, environment

    async def true(self) -> None:
        assert (await asyncio.to_thread(self._environment.execute, {"command": "true"}))["returncode"] == 0

    async def write_and_read(self, text: str) -> str:
        """It has no call for files, and 5 MiB do not fit in a command."""
        with tempfile.NamedTemporaryFile("w") as file:
            print(text, end="", file=file, flush=True)
            subprocess.run(["docker", "cp", file.name, f"{self.container}:/tmp/file"], check=True)  # noqa: ASYNC221
        return self._environment.execute({"command": "cat /tmp/file"})["output"]


@asynccontextmanager
async def mini_swe_agent(image: str) -> AsyncIterator[Box]:
    options = {"image": image, "run_args": ["--network=none"], "interpreter": ["bash", "-c"]}
    environment = await asyncio.to_thread(DockerEnvironment, **options)
    try:
        yield MiniSweAgent(environment)
    finally:
        await remove(environment.container_id)
        environment.container_id = None


class OpenAiAgents:
    def __init__(self, session) -> None:
        self.container, self._session = session.state.container_id, session

    async def true(self) -> None:
        assert (await self._session.exec("bash", "-c", "true", shell=False)).exit_code == 0

    async def write_and_read(self, text: str) -> str:
        await self._session.write(Path("file"), io.BytesIO(text.encode()))
        return (await self._session.read(Path("file"))).read().decode()


@asynccontextmanager
async def openai_agents(image: str) -> AsyncIterator[Box]:
    session = await DockerSandboxClient(engine).create(options=DockerSandboxClientOptions(image, network_mode="none"))
    try:
        await session.start()
        yield OpenAiAgents(session)
    finally:
        await remove(session.state.container_id)


async def serve(image: str, answers: io.TextIOBase) -> None:
    set_tracing_disabled(True)
    logging.disable(logging.INFO)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))
    openers = {"swe-rex": swe_rex, "mini-swe-agent": mini_swe_agent, "openai-agents": openai_agents}
    trials = {name: Trial(partial(opener, image)) for name, opener in openers.items()}
    try:
        for line in sys.stdin:
            name, method, arguments = json.loads(line)
            try:
                answer = {"result": await getattr(trials[name], method)(*arguments)}
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                answer = {"error": f"{type(error).__name__}: {error}"}
            print(json.dumps(answer), file=answers, flush=True)
    finally:
        for trial in trials.values():
            await trial.release()


if __name__ == "__main__":
    with os.fdopen(int(sys.argv[2]), "w") as descriptor:
        asyncio.run(serve(sys.argv[1], descriptor))
