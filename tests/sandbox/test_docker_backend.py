"""The life of containers and work dirs on a real engine."""

import asyncio
import hashlib
import io
import secrets
import ssl
from contextlib import AsyncExitStack, closing

import pytest
import trustme

from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.protocol import INSTANCE_LABEL, SandboxLost
from landlordd.shim.frames import MAX_CONNECTIONS
from landlordd.spec.errors import Unavailable
from tests.support.conformance import out, sh
from tests.support.sandboxes import JOB, docker_backend, eventually, spec_for


@pytest.fixture
def client():
    with closing(find_endpoint().client()) as client:
        yield client


@pytest.fixture
def instance():
    return f"test-{secrets.token_hex(4)}"


def containers(client, instance):
    return [found["Id"] for found in client.api.containers(all=True, filters={"label": f"{INSTANCE_LABEL}={instance}"})]


async def test_files_outlive_a_container_and_nothing_else_does(tmp_path, image, client, instance):
    async with docker_backend(tmp_path, instance) as backend:
        async with backend.open(spec_for(image, "a")) as sandbox:
            await out(sandbox, "touch kept ~/kept /tmp/lost; (while :; do echo x >> tick; done &); mkdir -m 0 shut")
            client.api.remove_container(client.api.containers(filters={"name": f"{instance}.{JOB}.a"})[0], force=True)
            with pytest.raises(SandboxLost):
                await sh(sandbox, "true")
        async with backend.open(spec_for(image, "a")) as sandbox:
            await out(sandbox, "ls kept ~/kept && [ ! -e /tmp/lost ]; (while :; do : > $RANDOM; done &)")
        assert backend.has_files(JOB, "a")
        await backend.discard(JOB, "a")
        assert not backend.has_files(JOB, "a")
    assert containers(client, instance) == []
    assert list((tmp_path / "work").iterdir()) == []


async def test_a_cancelled_start_leaves_no_container(tmp_path, image, client, instance):
    async def use():
        async with backend.open(spec_for(image)):
            await asyncio.Future()

    async with docker_backend(tmp_path, instance) as backend:
        await backend.prepare_image("slim", print)
        for delay in (0, 0.005, 0.03, 0.15):
            task = asyncio.create_task(use())
            await asyncio.sleep(delay)
            task.cancel()
            await asyncio.wait([task])
    assert containers(client, instance) == []


@pytest.mark.parametrize("act", ["sweep", "open", "discard"])
async def test_what_an_earlier_daemon_left_running_is_removed_first(tmp_path, image, client, instance, act):
    async with AsyncExitStack() as stack:
        earlier = await stack.enter_async_context(docker_backend(tmp_path, instance))
        later = await stack.enter_async_context(docker_backend(tmp_path, instance))
        old = await stack.enter_async_context(earlier.open(spec_for(image, "a")))
        if act == "sweep":
            other = await stack.enter_async_context(docker_backend(tmp_path / "other"))
            bystander = await stack.enter_async_context(other.open(spec_for(image, "a")))
            await later.sweep()
            assert await out(bystander, "echo here") == "here\n"
        elif act == "open":
            await stack.enter_async_context(later.open(spec_for(image, "a")))
        else:
            await later.discard(JOB)
        with pytest.raises(SandboxLost):
            await sh(old, "true")


@pytest.mark.e2e
async def test_an_image_and_a_job_set_the_environment_of_commands_only(backend, image, client):
    dockerfile = (
        f"FROM {image}\nENV PATH=/opt/bin:/usr/bin:/bin OWN=image BOTH=image\nVOLUME /data\nUSER root\n"
        'WORKDIR /usr\nENTRYPOINT ["false"]\nHEALTHCHECK --interval=1s CMD touch /tmp/ill\n'
        f"LABEL t={secrets.token_hex(4)}"
    )
    built, _ = client.images.build(fileobj=io.BytesIO(dockerfile.encode()), rm=True)
    env = {"BOTH": "j\u00f6b 'x'\n", "PYTHONHOME": "/nowhere", "PYTHONINSPECT": "1", "LD_LIBRARY_PATH": "/workspace"}
    try:
        async with backend.open(spec_for(built.id, env=env)) as sandbox:
            assert await out(sandbox, 'echo "$PATH $OWN $BOTH"') == (
                "/home/tenant/.local/bin:/opt/bin:/usr/bin:/bin image j\u00f6b 'x'\n\n"
            )
            assert "Read-only" in (await sh(sandbox, "touch /data/x")).output
    finally:
        await backend.discard(JOB)
        await backend.aclose()
        client.images.remove(built.id)


async def test_a_limit_that_the_engine_drops_is_an_error(backend, monkeypatch):
    async def forgetful(self, container):
        return (await container.show())["HostConfig"] | {"PidsLimit": None}

    monkeypatch.setattr("landlordd.sandbox.docker.containers.DockerContainers.host_config", forgetful)
    with pytest.raises(Unavailable, match="cannot keep the limits on pids"):
        await backend.prepare_image("slim", print)


async def test_a_work_dir_that_the_tenant_cannot_write_fails_the_probe(backend, monkeypatch):
    monkeypatch.setattr("landlordd.sandbox.docker.request.DockerInfo.user_for", lambda *_: (4242, 4242))
    with pytest.raises(Unavailable, match=r"cannot write files in .*Permission denied"):
        await backend.prepare_image("slim", print)


async def test_more_than_100_streams_can_be_open_on_the_engine():
    async with AsyncExitStack() as stack, asyncio.timeout(60):
        docker = await stack.enter_async_context(find_endpoint().async_client())
        stack.push_async_callback(docker.connector.close)
        for _ in range(110):
            stack.callback((await stack.enter_async_context(docker._query("events", params={"type": "plugin"}))).close)
        assert await docker.version()


async def test_a_ca_bundle_is_trusted_beside_the_systems_roots(tmp_path, image):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with (
        docker_backend(tmp_path / "state", ca_bundle=tmp_path / "ca.pem") as backend,
        backend.open(spec_for(image)) as sandbox,
    ):
        script = (
            "import hashlib, ssl\n"
            "for c in ssl.create_default_context().get_ca_certs(1): print(hashlib.sha1(c).hexdigest())"
        )
        trusted = (await out(sandbox, f"SSL_CERT_DIR=/none python3 -c '{script}'")).split()
    assert hashlib.sha1(ssl.PEM_cert_to_DER_cert(ca.cert_pem.bytes().decode())).hexdigest() in trusted
    assert len(trusted) > 50


class Echo:
    def __init__(self):
        self.now = self.most = 0
        self.go = asyncio.Event()

    async def serve(self, stream):
        self.now += 1
        self.most = max(self.most, self.now)
        await self.go.wait()
        while data := await stream.read():
            await stream.write(data)
        await stream.end()
        self.now -= 1


CLIENTS = """
import os, socket, threading
port = int(os.environ["https_proxy"].rpartition(":")[2])
sent = [os.urandom(10_000_000), *(os.urandom(99) for _ in range(150))]
clients = [socket.create_connection(("localhost", port)) for _ in sent]
def send(client, data):
    client.sendall(data)
    client.shutdown(socket.SHUT_WR)
for client, data in zip(clients, sent):
    threading.Thread(target=send, args=(client, data)).start()
print(sum(client.makefile("rb").read() == data for client, data in zip(clients, sent)))
"""


async def test_the_proxy_port_relays_both_ways_and_queues_past_its_cap(backend, image):
    echo = Echo()

    async def is_full():
        return echo.now == MAX_CONNECTIONS

    async with backend.open(spec_for(image, egress=echo)) as sandbox:
        await sandbox.write_bytes("clients.py", CLIENTS.encode())
        running = asyncio.create_task(out(sandbox, "python3 clients.py"))
        await eventually(is_full)
        echo.go.set()
        assert await running == "151\n"
    assert echo.most == MAX_CONNECTIONS
