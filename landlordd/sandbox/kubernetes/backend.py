"""Runs sandboxes as pods. A pod's files go with it, so there are no work dirs to keep or delete."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from landlordd.sandbox import remote
from landlordd.sandbox.background_tasks import BackgroundTasks
from landlordd.sandbox.certificates import read_certificates
from landlordd.sandbox.channel import Channel
from landlordd.sandbox.images import flavours
from landlordd.sandbox.kubernetes import network
from landlordd.sandbox.kubernetes.api import KubernetesApi
from landlordd.sandbox.kubernetes.pods import Pods
from landlordd.sandbox.kubernetes.request import CONTAINER, PodImage
from landlordd.sandbox.kubernetes.status import Pod, UnfitImage
from landlordd.sandbox.kubernetes.stream import ExecPipe, start_heartbeat
from landlordd.sandbox.program import CA_FILE, COMMAND, NODE_PRELOAD, program
from landlordd.sandbox.protocol import NoEgress, Sandbox, SandboxError, SandboxSpec
from landlordd.sandbox.threads import in_own_thread
from landlordd.sandbox.variables import command_environment
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.job import Limits
from landlordd.spec.settings import Settings
from landlordd.spec.text import defuse, one_line

_CAPACITY = 16
_PROBE_LIMITS = Limits.model_validate({"memory": "256MiB", "cpus": 1, "disk": "64MiB"})
_PROBE_TTL = 10 * 60
"""After this many seconds a new job has its image looked up again, since a tag can move."""
_LONG_TRY, _SHORT_TRY = 1.5, 0.25
"""A probe, and then every pod, gives a connection this many seconds. The longer outlasts a lost packet."""
_MAX_ENV_BYTES = 200_000


class KubernetesBackend:
    """This backend runs each sandbox in a pod on a Kubernetes cluster."""

    keeps_files = False
    installer = None
    """A cluster builds no images, and its nodes share no folder with the daemon."""

    def __init__(self, settings: Settings, instance: str) -> None:
        self._settings = settings
        self._cluster = settings.kubernetes
        self._api = KubernetesApi(settings.kubernetes)
        self._tasks = BackgroundTasks()
        self._pods = Pods(settings, instance, self._api, self._tasks)
        self._images: dict[str, PodImage] = {}
        """The key is the image's fixed reference."""
        self._probes: dict[str, tuple[float, PodImage]] = {}
        """This holds when each name was probed, and which image it stood for."""
        self._probing: dict[str, asyncio.Lock] = {}

    async def check(self) -> str:
        if not self._cluster.images:
            raise Unavailable("a cluster builds no images: push one, and name it in the setting `kubernetes.images`")
        with _as_unavailable():
            version = await self._api.call("give its version", "GET", "/version")
            await self._api.call("list pods", "GET", self._api.path_of("pods"), limit=1)
        line = f"Kubernetes {version['gitVersion']} at {self._api.server}, namespace {self._cluster.namespace}"
        return line + (f", with {self._settings.runtime}" if self._settings.runtime else "")

    async def try_container(self) -> str | None:
        """A pod can take minutes to get a node and its image, so the first job tries one."""
        return None

    async def capacity(self) -> int:
        return _CAPACITY

    async def prepare_image(self, name: str, progress: Callable[[str], None]) -> str:
        images = self._cluster.images
        if name in flavours() and name not in images:
            raise BadInput(
                f'the cluster has no image for the flavour "{name}", only for {", ".join(images)}: '
                "push it, and add it to the setting `kubernetes.images`"
            )
        try:
            with _as_unavailable():
                await self._pods.sweep()
                if name not in images:
                    # A job's own image could lie about the network, so one of the operator's goes first.
                    await self._probed(next(iter(images.values())), progress)
                return (await self._probed(images.get(name, name), progress)).reference
        except UnfitImage as error:
            raise BadInput(str(error)) from None

    @asynccontextmanager
    async def open(self, spec: SandboxSpec) -> AsyncIterator[Sandbox]:
        image = self._images.get(spec.image) or await self._probed(spec.image, spec.on_wait)
        async with self._started(spec, image) as started:
            await self._prove_isolated(started, image, _SHORT_TRY)
            yield started.sandbox

    def has_files(self, job: str, name: str) -> bool:
        return False

    async def why_no_layers(self, image: str | None) -> str | None:
        return "a pod cannot mount them without privileges"

    async def keep_as_layer(self, job: str, name: str, target: Path) -> None:
        raise Unavailable("a pod's files cannot be kept")

    async def discard(self, job: str, name: str | None = None) -> None:
        """The files were deleted with the pod."""

    async def sweep(self) -> None:
        with _as_unavailable():
            await self._pods.sweep()

    async def prune_images(self, *, dry_run: bool) -> list[str]:
        """Each kubelet does this for its node."""
        return []

    async def aclose(self) -> None:
        await self._tasks.finish()
        await self._api.aclose()

    async def _probed(self, name: str, progress: Callable[[str], None]) -> PodImage:
        async with self._probing.setdefault(name, asyncio.Lock()):
            if name not in self._probes or time.monotonic() > self._probes[name][0] + _PROBE_TTL:
                image = await self._probe(name, progress)
                self._images[image.reference] = image
                self._probes[name] = time.monotonic(), image
        return self._probes[name][1]

    async def _probe(self, name: str, progress: Callable[[str], None]) -> PodImage:
        """Prove that the shim and bash run on the image and that the pod is isolated, and inspect the image."""
        progress(f"Trying {name} in a pod")
        spec = SandboxSpec("probes", "probe", name, NoEgress(), _PROBE_LIMITS, on_wait=progress)
        async with self._started(spec, PodImage(name)) as started:
            done = await started.sandbox.run("true", timeout=60)
            if not done.ok:
                raise UnfitImage(
                    f'the image "{name}" has no bash that a tenant can run: {defuse(one_line(done.report()))} '
                    "(Dockerfile.tenant adds it to any image)"
                )
            listing = await remote.call(started.channel, "pods.environment", {}, _MAX_ENV_BYTES)
            env = dict(entry.partition("=")[::2] for entry in listing.decode(errors="replace").split("\0") if entry)
            addresses = network.api_addresses(await self._api.call("give its address", "GET", "/api"), env)
            own = {key: value for key, value in env.items() if key != "HOSTNAME" and not key.startswith("KUBERNETES_")}
            image = PodImage(started.pod.fixed_image, own, addresses)
            await self._prove_isolated(started, image, _LONG_TRY)
        return image

    async def _prove_isolated(self, started: "_Started", image: PodImage, seconds: float) -> None:
        if not self._cluster.accept_open_network:
            path = self._api.path_of("networkpolicies", "apis/networking.k8s.io/v1")
            policies = await self._api.call("list network policies", "GET", path)
            network.check_policies(policies["items"], self._cluster.namespace)
            await network.prove_isolated(started.channel, started.pod.node, image.api_addresses, seconds)

    @asynccontextmanager
    async def _started(self, spec: SandboxSpec, image: PodImage) -> AsyncIterator["_Started"]:
        certificates = [*await self._certificates(), *filter(None, [spec.authority])]
        async with self._pods.running(spec, image, certificates) as pod:
            socket = await self._api.exec(pod.name, CONTAINER, COMMAND)
            pipe = ExecPipe(socket, self._pods, pod, spec.limits)
            channel = Channel(pipe, spec.egress)
            self._tasks.start(pipe.hang_up_when(channel.failed))
            async with channel.running():
                env = command_environment(image.env or {}, spec, [NODE_PRELOAD, *([CA_FILE] if certificates else [])])
                await remote.start_shim(channel, program(env, spec.limits.disk))
                await start_heartbeat(channel)
                yield _Started(pod, channel, remote.RemoteSandbox(channel, spec.limits, _KubeletsDisk()))

    async def _certificates(self) -> list[str]:
        """Return the certificates one by one, since a whole bundle can be too long for an argument."""
        bundle = await in_own_thread(read_certificates, self._settings.ca_bundle) if self._settings.ca_bundle else ""
        return [ssl.PEM_HEADER + rest for rest in bundle.split(ssl.PEM_HEADER)[1:]]


@dataclass(frozen=True)
class _Started:
    """This is a running pod with the channel and the sandbox on it."""

    pod: Pod
    channel: Channel
    sandbox: Sandbox


class _KubeletsDisk:
    """This disk guard does nothing, since the kubelet enforces the limit by evicting the pod."""

    async def before_command(self) -> None: ...

    async def check_if_suspect(self) -> None: ...

    async def check(self) -> None: ...


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        raise Unavailable(str(error)) from None
