"""Calls the Docker API, with a deadline on each call and with our own errors."""

import asyncio
import json
import re
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiodocker.stream
import aiohttp
from aiodocker import DockerError
from aiodocker.containers import DockerContainer

from landlordd.sandbox.channel import ShimStderr
from landlordd.sandbox.docker.endpoint import DockerEndpoint
from landlordd.sandbox.docker.request import DockerInfo
from landlordd.sandbox.protocol import SandboxLost
from landlordd.spec.errors import Unavailable
from landlordd.spec.text import one_line

_CALL_SECONDS = 120
_INFO_SECONDS = 20
_EVENT_SECONDS = 10
_KILLED, _GO_PANIC = "137", "2"
_GONE = "the container is gone"
_UNREACHABLE = 900
"""aiodocker gives this status to a failed connection."""
_STDOUT = 1
_MOUNT_DETAILS = re.compile("error while mounting volume .* lowerdir=.*,index=off")
"""These run to a thousand characters, and the cause comes after them."""
_BROKEN = (DockerError, aiohttp.ClientError, OSError)


class DockerContainers:
    """This is a client for the Docker calls that sandboxes need. Calls raise SandboxLost or Unavailable."""

    def __init__(self, endpoint: DockerEndpoint) -> None:
        self.endpoint = endpoint
        self._docker = endpoint.async_client()

    @property
    def api_version(self) -> str:
        """It is "auto" until the first call. Asking Docker takes longer than finding an image."""
        return self._docker.api_version.removeprefix("v")

    async def info(self) -> DockerInfo:
        """Raises Unavailable."""
        self.endpoint.check_socket()
        try:
            async with asyncio.timeout(_INFO_SECONDS):
                return DockerInfo.from_info(await self._docker.system.info(), sys.platform)
        except _BROKEN as error:
            raise self.endpoint.unavailable(error) from None

    async def inspect_image(self, image: str) -> Mapping[str, Any]:
        async with self._calling("find the image"):
            try:
                return await self._docker.images.inspect(image)
            except DockerError as error:
                if error.status == 404:
                    raise _image_gone(image) from None
                raise

    async def create(self, name: str, request: Mapping[str, Any]) -> DockerContainer:
        """Docker allows one container of a name, so an older one is surely gone when this returns."""
        async with self._calling("create the container"):
            while True:
                try:
                    return await self._docker.containers.create(request, name=name)
                except DockerError as error:
                    if error.status == 404:
                        raise _image_gone(request["Image"]) from None
                    if error.status != 409 and "already in use" not in error.message:
                        raise
                await self.remove(name)
                await asyncio.sleep(0.05)

    async def host_config(self, container: DockerContainer) -> Mapping[str, Any]:
        async with self._calling("inspect the container"):
            kept: Mapping[str, Any] = (await container.show())["HostConfig"]
        return kept

    @asynccontextmanager
    async def started(self, container: DockerContainer) -> AsyncIterator["Attachment"]:
        stream = container.attach(stdin=True, stdout=True, stderr=True)
        try:
            async with self._calling("start the container"):
                await stream.__aenter__()
                await container.start()
            yield Attachment(stream, self._docker, container.id)
        finally:
            with suppress(AssertionError, OSError):  # Raised if Docker hung up first.
                await stream.close()

    async def remove(self, name: str) -> None:
        """Returns when the container is gone."""
        async with self._calling("remove the container"):
            container = self._docker.containers.container(name)
            while True:
                try:
                    return await container.delete(force=True, v=True)
                except DockerError as error:
                    if error.status == 404:
                        return None
                    if error.status != 409:  # Docker is removing it already.
                        raise
                await asyncio.sleep(0.005)
                # The wait has a timeout, since a removal that fails is never announced.
                with suppress(DockerError, TimeoutError):
                    await container.wait(condition="removed", timeout=1)

    async def find_image(self, image: str) -> Mapping[str, Any] | None:
        try:
            return await self.inspect_image(image)
        except Unavailable:
            return None

    async def images_labelled(self, label: str) -> list[Mapping[str, Any]]:
        async with self._calling("list images"):
            return list(await self._docker.images.list(filters={"label": [label]}))

    async def commit(self, name: str, tag: str, config: dict[str, Any], seconds: float) -> None:
        """Save a container's changes as an image. It is not paused, or it would outlive a daemon that is killed."""
        repository, _, version = tag.partition(":")
        async with self._calling("save the image", seconds):
            container = self._docker.containers.container(name)
            await container.commit(repository=repository, tag=version, config=config, pause=False)

    async def remove_image(self, tag: str) -> None:
        async with self._calling("remove the image"):
            try:
                await self._docker.images.delete(tag, noprune=True)
            except DockerError as error:
                if error.status != 404:
                    raise

    async def labelled(self, labels: Mapping[str, str]) -> list[str]:
        """Return the names of the containers that bear all of these labels."""
        filters = json.dumps({"label": [f"{name}={value}" for name, value in labels.items()]})
        async with self._calling("list containers"):
            found = await self._docker.containers.list(all=True, filters=filters)
        return [container["Names"][0].lstrip("/") for container in found if container["Names"]]

    async def remove_volumes(self, labels: Mapping[str, str]) -> None:
        """Remove the volumes that bear all of these labels and belong to no container."""
        filters = {"label": [f"{name}={value}" for name, value in labels.items()], "dangling": ["true"]}
        async with self._calling("remove a volume"):
            found = await self._docker._query_json("volumes", params={"filters": json.dumps(filters)})
            for volume in found["Volumes"] or ():
                try:
                    async with self._docker._query(f"volumes/{volume['Name']}", "DELETE"):
                        pass
                except DockerError as error:
                    if error.status not in (404, 409):  # Docker is removing it already.
                        raise

    async def aclose(self) -> None:
        await self._docker.close()
        await self._docker.connector.close()

    @asynccontextmanager
    async def _calling(self, purpose: str, seconds: float = _CALL_SECONDS) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except _BROKEN as error:
            if isinstance(error, DockerError) and error.status != _UNREACHABLE:
                message = _MOUNT_DETAILS.sub("cannot mount the work dir's layers", error.message)
                raise SandboxLost(f"Docker could not {purpose}: {one_line(message, 400)}") from None
            raise SandboxLost(str(self.endpoint.unavailable(error))) from None


class Attachment:
    """An attachment is a container's stdin and stdout, as a channel's pipe."""

    def __init__(self, stream: aiodocker.stream.Stream, docker: aiodocker.Docker, container: str) -> None:
        self._stream = stream
        self._docker = docker
        self._container = container
        self._stderr = ShimStderr()

    async def read(self) -> bytes:
        with suppress(*_BROKEN):
            while message := await self._stream.read_out():
                if message.stream == _STDOUT:
                    return message.data
                self._stderr.add(message.data)
        raise SandboxLost(self._stderr.as_reason() or await self._why_it_ended())

    async def write(self, data: bytes) -> None:
        try:
            await self._stream.write_in(data)
        except (*_BROKEN, AssertionError, RuntimeError):  # aiodocker raises each for a closed stream.
            raise SandboxLost(_GONE) from None

    async def _why_it_ended(self) -> str:
        with suppress(*_BROKEN):
            async with asyncio.timeout(_EVENT_SECONDS):
                return await self._cause_in_events() or _GONE
        return _GONE

    async def _cause_in_events(self) -> str | None:
        """The container removes itself, so only Docker's events can tell. They come late, and in any order."""
        filters = json.dumps({"container": [self._container], "event": ["oom", "kill", "die", "destroy"]})
        seen: dict[str, str | None] = {}
        async with self._docker._query("events", params={"since": "1", "filters": filters}) as response:
            async for line in response.content:
                event = json.loads(line)
                seen[event["Action"]] = event["Actor"]["Attributes"].get("exitCode")
                status = seen.get("die", _KILLED)
                if status == _GO_PANIC:
                    return "the container's runtime crashed, as gVisor does at the pids limit"
                if status != _KILLED or seen.keys() & {"kill", "destroy"}:
                    break
                if seen.keys() == {"oom", "die"}:
                    return "the container ran out of memory"
        return None


def _image_gone(image: str) -> Unavailable:
    return Unavailable(f"the image {image} is no longer on the engine: resume or submit the job to get it again")
