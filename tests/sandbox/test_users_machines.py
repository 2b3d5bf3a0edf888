"""Engines and clusters that are set up otherwise than ours, or that are busy."""

import json
import secrets
from contextlib import aclosing, closing

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from landlordd.sandbox.background_tasks import BackgroundTasks
from landlordd.sandbox.docker import containers
from landlordd.sandbox.docker.endpoint import DockerEndpoint, find_endpoint
from landlordd.sandbox.images import ensure_image
from landlordd.sandbox.images.builder import Builder
from landlordd.sandbox.kubernetes import api, pods
from landlordd.sandbox.kubernetes.request import PodImage, pod_request
from landlordd.sandbox.kubernetes.status import Pod, UnfitImage
from landlordd.sandbox.protocol import SandboxLost
from landlordd.spec.errors import Unavailable
from landlordd.spec.job import Limits
from landlordd.spec.kubernetes import Kubernetes
from landlordd.spec.settings import Settings
from tests.support.sandboxes import docker_backend


def test_an_image_is_built_although_a_credential_helper_fails(tmp_path, monkeypatch):
    endpoint = find_endpoint()
    (tmp_path / "config.json").write_text('{"credsStore": "that-is-not-installed"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with closing(endpoint.client()) as client:
        files = {"Dockerfile": f"FROM scratch\nLABEL test={secrets.token_hex(4)}".encode()}

        built = Builder(client, lambda line: None).build(files, {}, "test", None)

        assert client.images.get(built).labels["landlord.image"] == "test"
        client.images.remove(built)


async def test_doctors_container_names_the_cure_for_a_snap_and_for_missing_swap_accounting(tmp_path, monkeypatch):
    async def without_swap(self, container):
        return (await container.show())["HostConfig"] | {"MemorySwap": -1}

    async def as_a_snap(self, name, request):
        raise SandboxLost("exec /usr/bin/python3: operation not permitted")

    with closing(find_endpoint().client()) as client:
        ensure_image(client, "slim", lambda line: None)
    async with docker_backend(tmp_path) as backend:
        assert await backend.try_container() == "a container started, and kept its limits"
        monkeypatch.setattr(containers.DockerContainers, "host_config", without_swap)
        with pytest.raises(Unavailable, match="swapaccount=1"):
            await backend.try_container()
        monkeypatch.setattr(containers.DockerContainers, "create", as_a_snap)
        with pytest.raises(Unavailable, match=r"operation not permitted: Docker from a snap .* install Docker Engine"):
            await backend.try_container()


async def test_a_call_that_the_cluster_throttles_is_made_again_unless_the_wait_is_too_long(tmp_path):
    waits = ["0", "0", None, "3600"]

    async def answer(request):
        wait = waits.pop(0)
        return web.json_response({"message": "busy"}, status=429 if wait else 200, headers={"Retry-After": wait or ""})

    app = web.Application()
    app.router.add_get("/version", answer)
    async with TestServer(app) as server:
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "current-context": "c",
        }
        (tmp_path / "config").write_text(json.dumps(config))
        async with aclosing(api.KubernetesApi(Kubernetes(kubeconfig=tmp_path / "config"))) as cluster:
            assert await cluster.call("give its version", "GET", "/version") == {"message": "busy"}
            with pytest.raises(Unavailable, match="would not give its version: busy"):
                await cluster.call("give its version", "GET", "/version")
    assert not waits


async def waited_for(*states):
    async def follow(name):
        request = pod_request(Settings(), PodImage("registry.example.com/a"), Limits(), name=name, labels={})
        for state in states:
            yield Pod(request | {"status": {"containerStatuses": [{"name": "sandbox", "state": state}]}})

    owner = pods.Pods(Settings(), "instance", api.KubernetesApi(Kubernetes()), BackgroundTasks())
    owner._follow = follow
    return await owner._wait_running("pod", Limits(), lambda reason: None)


async def test_a_pull_that_fails_is_waited_for_unless_the_registry_said_no(monkeypatch):
    timed_out = {"waiting": {"reason": "ErrImagePull", "message": "i/o timeout"}}
    backs_off = {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}}
    running = {"running": {}}

    assert (await waited_for(timed_out, backs_off, running)).is_running
    with pytest.raises(UnfitImage, match="not found"):
        await waited_for({"waiting": {"reason": "ErrImagePull", "message": "a: not found"}}, running)
    monkeypatch.setattr(pods, "PULL_SECONDS", 0)
    with pytest.raises(UnfitImage, match="i/o timeout"):
        await waited_for(timed_out, running)


@pytest.mark.fast
async def test_an_engine_that_answers_only_on_old_connections_counts_as_down(tmp_path_factory):
    async def answer(request):
        return web.json_response({"ApiVersion": "1.41"})

    app, path = web.Application(), tmp_path_factory.mktemp("e") / "s"
    app.router.add_get("/{any:.*}", answer)
    await (runner := web.AppRunner(app)).setup()
    await web.UnixSite(runner, path).start()
    async with aclosing(containers.DockerContainers(DockerEndpoint(f"unix://{path}"))) as client:
        await client.inspect_image("any")
        path.unlink()
        await client.inspect_image("any")
        with pytest.raises(Unavailable, match="Docker is not running"):
            await client.info()
    await runner.cleanup()
