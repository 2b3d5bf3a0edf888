"""Rootless Docker with no cgroups delegated to it, which accepts every limit and keeps none."""

import encodings.utf_8_sig  # noqa: F401  # Loaded now: as another user, this process may be unable to read it.
import os
import tempfile
from pathlib import Path

import pytest

from landlordd.sandbox import remote
from landlordd.sandbox.channel import Channel
from landlordd.sandbox.disk import DiskWatch
from landlordd.sandbox.docker.containers import DockerContainers
from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.docker.request import DockerImage, container_request
from landlordd.sandbox.program import DEFAULT_PATH, program
from landlordd.sandbox.protocol import NoEgress
from landlordd.sandbox.workdirs import WorkDir
from landlordd.spec.errors import Unavailable
from landlordd.spec.job import Limits
from tests.suites.engines.kinds import NOBODY, Rootless
from tests.support.conformance import out, sh
from tests.support.sandboxes import docker_backend, not_root

OWNER = NOBODY.pw_uid, NOBODY.pw_gid


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, *OWNER)
        yield Path(name)


class TestRootless:
    kind = Rootless

    async def test_it_is_refused_before_any_model_call_and_the_limits_are_named(self, engine, folder):
        async with docker_backend(folder) as backend:
            await backend.check()
            with not_root(), pytest.raises(Unavailable, match=r"cannot keep the limits on memory.*cgroup v2"):
                await backend.prepare_image("slim", print)

    def test_a_daemon_of_another_user_is_told_so(self, engine, idle_daemon):
        refusal = idle_daemon.start().ctl("submit", "--no-plan", "Anything", status=1).stdout
        assert "run the daemon as the user who runs the engine" in " ".join(refusal.split())
        assert idle_daemon.model.requests == []

    async def test_the_request_gives_a_safe_shim_and_files_that_the_engines_user_owns(self, engine, folder, image):
        containers, work, limits = DockerContainers(find_endpoint()), WorkDir(folder), Limits()
        work.make(OWNER)
        found = await containers.info()
        user = found.user_for(OWNER)
        request = container_request(found, DockerImage(image), work, limits, user=user, labels={}, runtime=None)
        async with containers.started(await containers.create("rootless", request)) as pipe:
            channel = Channel(pipe, NoEgress())
            async with channel.running():
                await remote.start_shim(channel, program({"PATH": DEFAULT_PATH, "HOME": "/home/tenant"}, limits.disk))
                box = remote.RemoteSandbox(channel, limits, DiskWatch(work, channel, limits.disk, 0))
                assert await out(box, "kill -9 1; touch made; id -u") == "0\n"
                assert "Permission denied" in (await sh(box, "echo forged > /proc/1/fd/1")).output
        await containers.aclose()
        assert (work.workspace / "made").stat().st_uid == NOBODY.pw_uid
