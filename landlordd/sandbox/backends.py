"""Picks the backend that the settings name."""

from importlib.util import find_spec

from landlordd.sandbox.docker.backend import DockerBackend
from landlordd.sandbox.protocol import Backend
from landlordd.spec.errors import Unavailable
from landlordd.spec.settings import Settings


def make_backend(settings: Settings, instance: str) -> Backend:
    """`instance` tells this daemon's containers from any other's. Raises Unavailable."""
    if settings.backend == "docker":
        return DockerBackend(settings, instance)
    if not find_spec("kubernetes_asyncio"):
        raise Unavailable("the backend \"kubernetes\" needs an extra: pip install 'landlordd[kubernetes]'")
    from landlordd.sandbox.kubernetes.backend import KubernetesBackend

    return KubernetesBackend(settings, instance)
