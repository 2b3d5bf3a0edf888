import asyncio
import secrets
from contextlib import aclosing

from landlordd.sandbox.backends import make_backend
from landlordd.spec.settings import Settings


def backend_on(cluster, *, instance=None, settings=None, **kubernetes):
    chosen = Settings(**cluster.settings(**kubernetes), **(settings or {}))
    return aclosing(make_backend(chosen, instance or secrets.token_hex(4)))


async def pods_when(cluster, condition):
    async with asyncio.timeout(180):
        while not condition(pods := await asyncio.to_thread(cluster.pods)):
            await asyncio.sleep(1)
    return pods


async def no_pods(cluster):
    await pods_when(cluster, lambda pods: not pods)


def phases(pods):
    return [pod["status"]["phase"] for pod in pods]


def manifest(kind, name, spec, version="v1"):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def quota(pods):
    return manifest("ResourceQuota", "few", {"hard": {"pods": str(pods)}})
