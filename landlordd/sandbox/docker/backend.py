"""Runs sandboxes as Docker containers, on work dirs of this host.

A container is named after its work dir, and Docker allows one container of a name. So no two ever
share a work dir, even if the first was left by a daemon that was killed.
"""

import asyncio
import dataclasses
import os
import secrets
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import cached_property
from pathlib import Path

from aiodocker.containers import DockerContainer

from landlordd.sandbox import remote
from landlordd.sandbox.background_tasks import BackgroundTasks
from landlordd.sandbox.channel import Channel
from landlordd.sandbox.disk import DiskWatch, check_floor
from landlordd.sandbox.docker.containers import DockerContainers
from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.docker.installer import DockerInstaller
from landlordd.sandbox.docker.overlays import (
    ACCOUNT_FILES,
    HOSTS_FILE,
    hosts_overlay,
    make_overlays,
    trust_overlays,
    trusted_certificates,
)
from landlordd.sandbox.docker.request import DockerImage, DockerInfo, container_request, dropped_limits, root_request
from landlordd.sandbox.docker.volumes import LayeredMount, MountFolders
from landlordd.sandbox.images import LABEL, ensure_image, flavours
from landlordd.sandbox.images.outdated import prune_images
from landlordd.sandbox.program import UNPRIVILEGED, program
from landlordd.sandbox.protocol import (
    INSTANCE_LABEL,
    JOB_LABEL,
    HostDiskLow,
    NoEgress,
    Sandbox,
    SandboxError,
    SandboxLost,
    SandboxSpec,
)
from landlordd.sandbox.threads import JobThreads, in_own_thread
from landlordd.sandbox.variables import command_environment
from landlordd.sandbox.workdirs import WorkDir, delete_tree, job_dir, work_dir
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.job import GiB
from landlordd.spec.settings import Settings
from landlordd.spec.text import one_line, some_of

_NAME_LABEL = "landlord.name"
_PROBES = "probes"
"""Probe containers use this in place of a job's id."""
_LAYER_PROBE = (
    "python3 -ISc \"import os; os.rename('folder', 'moved'); os.rmdir('moved/inner'); os.rmdir('gone')\" && : > new"
)
_LAYERS_CURE = "it must run as root on this machine, with the state folder on a file system such as ext4, XFS or Btrfs"
_MAX_TENANTS = 16
_MEMORY_PER_TENANT = GiB
_DELETION_THREADS = JobThreads("delete", 4)
_FOLDER_THREAD = JobThreads("folders", 1)
"""With one thread, a job's folder is never removed while a work dir is being made in it."""


class DockerBackend:
    """This backend runs each sandbox in a container on the local Docker engine."""

    keeps_files = True

    def __init__(self, settings: Settings, instance: str) -> None:
        self._settings = settings
        self._instance = instance
        self._base = settings.state_dir / "work"
        self._overlays = settings.state_dir / "overlays"
        self._clearing_authorities: asyncio.Task[None] | None = None
        self._info: DockerInfo | None = None
        self._images: dict[str, DockerImage] = {}
        self._probing: dict[str, asyncio.Lock] = {}
        self._in_use: dict[tuple[str, str], asyncio.Event] = {}
        """The key is a job and a name. The event is set when that work dir's container is gone."""
        self._mount_folders = MountFolders(settings.state_dir / "mounts")
        self._probing_layers = asyncio.Lock()
        self._layers_probed = False
        self._why_no_layers: str | None = None
        self._tasks = BackgroundTasks()

    @cached_property
    def _containers(self) -> DockerContainers:
        return DockerContainers(find_endpoint())

    @property
    def installer(self) -> DockerInstaller:
        return DockerInstaller(self._containers, self._instance, self.open, self._container_name, self._move_scratch)

    async def try_container(self) -> str | None:
        try:
            if not (newest := await self._newest_flavour()):
                return "no image is built yet, so no container was tried (see: landlordctl image build slim)"
            async with self._probing.setdefault(_PROBES, asyncio.Lock()):
                # A wrong `ca_bundle` is a finding of its own, and no fault of the engine.
                await self._probe(newest, ca_bundle=None)
        except SandboxError as error:
            raise Unavailable(f"no container starts: {error}{_cure(await self._docker_info(), error)}") from None
        return "a container started, and kept its limits"

    async def check(self) -> str:
        docker = self._info = await self._containers.info()
        runtime = self._settings.runtime
        if runtime and runtime not in docker.runtimes:
            self._info = None
            raise Unavailable(
                f'Docker at {self._containers.endpoint.url} has no runtime "{runtime}", only '
                f"{some_of(docker.runtimes)}: register it in daemon.json, or change the setting `runtime`"
            )
        return f"Docker {docker.version} at {self._containers.endpoint.url}" + (f" with {runtime}" if runtime else "")

    async def capacity(self) -> int:
        return max(1, min(_MAX_TENANTS, (await self._docker_info()).memory // _MEMORY_PER_TENANT))

    async def prepare_image(self, name: str, progress: Callable[[str], None]) -> str:
        docker = await self._docker_info()
        loop, endpoint = asyncio.get_running_loop(), self._containers.endpoint

        def report(line: str) -> None:
            loop.call_soon_threadsafe(progress, line)

        def ensure() -> str:
            with closing(endpoint.client(self._containers.api_version)) as client:
                return ensure_image(client, name, report, runtime=self._settings.runtime)

        try:
            return (await self._probed(await in_own_thread(ensure))).id
        except HostDiskLow as error:
            raise Unavailable(f"{error}: free some space") from None
        except SandboxError as error:
            cure = _cure(docker, error)
            raise Unavailable(f"no sandbox could be started on the image {name}: {error}{cure}") from None

    @asynccontextmanager
    async def open(self, spec: SandboxSpec) -> AsyncIterator[Sandbox]:
        image = await self._probed(spec.image)
        files = {**image.files, **spec.additions.folders}
        if spec.additions.hosts:
            files[HOSTS_FILE] = await hosts_overlay(self._overlays, spec.additions.hosts)
        if spec.authority:
            files |= await trust_overlays(await self._authority_folder(), image.certificates + spec.authority)
        if spec.as_root:  # Packages add users of their own.
            files = {target: source for target, source in files.items() if target not in ACCOUNT_FILES}
        async with self._sandbox(spec, dataclasses.replace(image, files=files)) as sandbox:
            yield sandbox

    def has_files(self, job: str, name: str) -> bool:
        return work_dir(self._base, job, name).is_whole()

    async def why_no_layers(self, image: str | None) -> str | None:
        async with self._probing_layers:
            if not self._layers_probed:
                self._why_no_layers = await self._probe_layers(image)
                self._layers_probed = True
        return self._why_no_layers

    async def keep_as_layer(self, job: str, name: str, target: Path) -> None:
        await self._claim((job, name))
        try:
            await self._containers.remove(self._container_name((job, name)))
            await _FOLDER_THREAD.run(job, work_dir(self._base, job, name).root.rename, target)
        finally:
            self._in_use.pop((job, name)).set()

    async def discard(self, job: str, name: str | None = None) -> None:
        folder = job_dir(self._base, job)
        for each in (
            [name] if name else await _FOLDER_THREAD.run(job, lambda: [found.name for found in folder.glob("*")])
        ):
            await self._claim((job, each))
            # This is shielded, so that the claim lasts as long as the thread that deletes.
            await asyncio.shield(self._tasks.start(self._delete((job, each))))
        with suppress(OSError):  # It still holds another work dir.
            await _FOLDER_THREAD.run(job, folder.rmdir)

    async def sweep(self) -> None:
        try:
            found = await self._containers.labelled({INSTANCE_LABEL: self._instance})
            strays = set(found) - set(map(self._container_name, self._in_use))
            await asyncio.gather(*map(self._containers.remove, strays))
            await self._containers.remove_volumes({INSTANCE_LABEL: self._instance})
        except SandboxLost as error:
            raise Unavailable(str(error)) from None
        finally:
            # An engine that is down has no mounts either.
            await in_own_thread(self._mount_folders.sweep)
        await self.discard(_PROBES)

    async def prune_images(self, *, dry_run: bool) -> list[str]:
        await self.check()
        endpoint, in_use = self._containers.endpoint, {image.id for image in self._images.values()}

        def prune() -> list[str]:
            with closing(endpoint.client()) as client:
                return prune_images(client, in_use, dry_run=dry_run)

        return await in_own_thread(prune)

    async def aclose(self) -> None:
        await self._tasks.finish()
        await self._free_mount_folders()
        await self._tasks.finish()
        if "_containers" in vars(self):
            await self._containers.aclose()
            del self._containers

    async def _authority_folder(self) -> Path:
        """Each daemon has a new authority, so the first use deletes the files that trust an earlier one."""
        folder = self._overlays / "authority"
        if self._clearing_authorities is None:
            self._clearing_authorities = self._tasks.start(in_own_thread(lambda: shutil.rmtree(folder, True)))
        await asyncio.shield(self._clearing_authorities)
        return folder

    async def _docker_info(self) -> DockerInfo:
        while self._info is None:
            await self.check()
        return self._info

    async def _newest_flavour(self) -> str | None:
        ours = [each for each in await self._containers.images_labelled(LABEL) if _is_flavour(each["RepoTags"])]
        return str(max(ours, key=lambda image: image["Created"])["Id"]) if ours else None

    async def _user(self) -> tuple[int, int]:
        return (await self._docker_info()).user_for((os.geteuid(), os.getegid()))

    async def _probed(self, reference: str) -> DockerImage:
        async with self._probing.setdefault(reference, asyncio.Lock()):
            known = self._images.get(reference)
            if not known or not all(path.is_file() for path in known.files.values()):
                self._images[reference] = await self._probe(reference, self._settings.ca_bundle)
        return self._images[reference]

    async def _probe(self, reference: str, ca_bundle: Path | None) -> DockerImage:
        """Prove that the shim runs on the image, under its limits, and writes where the host can delete."""
        user = await self._user()
        image = DockerImage.from_inspection(await self._containers.inspect_image(reference))
        spec = SandboxSpec(_PROBES, secrets.token_hex(4), image.id, NoEgress())
        try:
            async with self._sandbox(spec, image, probing=True) as sandbox:
                written = await sandbox.run(": > /workspace/probe && : > ~/probe", timeout=60)
                if written.exit_status == 126:
                    raise BadInput(f"the image has no bash that a tenant can run: {one_line(written.output)}")
                _check_written(work_dir(self._base, spec.job, spec.name), written.output)
                files = await make_overlays(sandbox, self._overlays, user)
                certificates = await trusted_certificates(sandbox, ca_bundle)
        finally:
            self._tasks.start(self.discard(spec.job, spec.name))
        if ca_bundle:
            files |= await trust_overlays(self._overlays, certificates)
        return dataclasses.replace(image, files=files, certificates=certificates)

    async def _probe_layers(self, reference: str | None) -> str | None:
        if (await self._docker_info()).selinux:
            return "SELinux gives each work dir a label of its own, which a shared layer cannot have"
        reference = reference or next(iter(self._images), None) or await self._newest_flavour()
        if reference is None:
            raise Unavailable("there is no image to try them on yet")
        image = await self._probed(reference)
        if not await self._try_layers(image):
            return None
        # The first failure may have been the engine's, and a probe with no layers raises if that goes on.
        await self._probe(reference, ca_bundle=None)
        return await self._try_layers(image)

    async def _try_layers(self, image: DockerImage, script: str = _LAYER_PROBE) -> str | None:
        """Run a script on a small layer, and return what went wrong. Its writes must reach the top layer alone."""
        layer, name = work_dir(self._base, _PROBES, secrets.token_hex(4)), secrets.token_hex(4)
        user, layers = await self._user(), self._settings.state_dir / "layers"
        spec = SandboxSpec(_PROBES, name, image.id, NoEgress(), refill=True, layer=layer.root)
        try:
            await _FOLDER_THREAD.run(_PROBES, _make_probe_layer, layer, user if user == UNPRIVILEGED else None, layers)
            async with self._sandbox(spec, image) as sandbox:
                done = await sandbox.run(script, timeout=60)
            if not done.ok:
                return f"an overlay mount in {self._base} does not work in full: {one_line(done.report(), 300)}"
            written = work_dir(self._base, _PROBES, name).workspace / "new"
            is_right = os.path.lexists(written) and os.path.lexists(layer.workspace / "folder/inner")
            return None if is_right else "the engine does not mount them as it is asked to"
        except SandboxLost as error:
            return f"the engine cannot mount overlayfs in {self._base} ({error}): {_LAYERS_CURE}"
        except OSError as error:
            return f"a work dir cannot be moved to {layers}: {error.strerror}"
        finally:
            self._tasks.start(self._discard_probes(name, layer.root.name))

    async def _discard_probes(self, *names: str) -> None:
        for name in names:
            await self.discard(_PROBES, name)

    async def _free_mount_folders(self) -> None:
        """Mount each once more, so that the user can delete the state folder."""
        if image := next(iter(self._images.values()), None):
            mounts = [self._try_layers(image, "true") for _ in self._mount_folders.stuck]
            await asyncio.gather(*mounts, return_exceptions=True)

    @asynccontextmanager
    async def _sandbox(self, spec: SandboxSpec, image: DockerImage, *, probing: bool = False) -> AsyncIterator[Sandbox]:
        key, work = (spec.job, spec.name), work_dir(self._base, spec.job, spec.name)
        await self._claim(key)
        # The create has its own task. If it were cancelled halfway, it could still go through after the removal.
        mounts: dict[str, LayeredMount] = {}
        creating = self._tasks.start(self._create(spec, image, work, probing, mounts))
        async with AsyncExitStack() as stack:
            stack.callback(lambda: self._tasks.start(self._remove_after_create(key, creating, mounts)))
            container = await asyncio.shield(creating)
            channel = Channel(await stack.enter_async_context(self._containers.started(container)), spec.egress)
            await stack.enter_async_context(channel.running())
            env = command_environment(image.env, spec, image.files)
            await remote.start_shim(channel, program(env, spec.limits.disk))
            disk = DiskWatch(work, channel, spec.limits.disk, self._settings.min_free_disk)
            channel.own(disk.keep_watching_limit())
            channel.own(disk.keep_watching_floor())
            # A tenant that broke a limit must not go on until the caller next looks.
            stack.callback(self._tasks.start(self._stop_on_failure(channel, container)).cancel)
            yield remote.RemoteSandbox(channel, spec.limits, disk, work.top_layer() if mounts else None)

    async def _create(
        self, spec: SandboxSpec, image: DockerImage, work: WorkDir, probing: bool, mounts: dict[str, LayeredMount]
    ) -> DockerContainer:
        """Any overlay mounts are added to `mounts`, so that they are given back even if this fails."""
        docker, user = await self._docker_info(), await self._user()
        owner = user if user == UNPRIVILEGED else None

        def prepare() -> None:
            self._base.mkdir(mode=0o700, parents=True, exist_ok=True)
            work.make(owner)
            given = [WorkDir(spec.layer), *WorkDir(spec.layer).layers()] if spec.layer else []
            if layers := given if spec.refill else work.layers():
                mounts.update(self._mount_folders.mounts_for(work, layers))

        try:
            await _FOLDER_THREAD.run(spec.job, prepare)
        except OSError as error:
            raise Unavailable(f"cannot make a work dir in {self._base}: {error.strerror}") from None
        labels = self._labels((spec.job, spec.name))
        volumes = [mount.request(target, labels) for target, mount in mounts.items()]
        request = container_request(
            docker,
            image,
            work,
            spec.limits,
            user=user,
            labels=labels,
            runtime=self._settings.runtime,
            scratch=spec.scratch,
            volumes=volumes,
        )
        request = root_request(request) if spec.as_root else request
        container = await self._containers.create(self._container_name((spec.job, spec.name)), request)
        if probing:
            kept = await self._containers.host_config(container)
            _check_limits(dropped_limits(docker, request["HostConfig"], kept))
        # Only now is any earlier container on this work dir surely gone.
        if spec.refill and (mounts or work.layers()):
            await in_own_thread(work.start_afresh, spec.layer, owner)
        if spec.trim:
            await in_own_thread(work.trim, spec.limits.disk)
        check_floor(work.root, self._settings.min_free_disk)
        return container

    async def _move_scratch(self, spec: SandboxSpec, destination: Path) -> None:
        await self._claim(key := (spec.job, spec.name))
        try:
            await self._containers.remove(self._container_name(key))
            await _FOLDER_THREAD.run(spec.job, work_dir(self._base, *key).scratch.rename, destination)
        finally:
            self._in_use.pop(key).set()

    async def _stop_on_failure(self, channel: Channel, container: DockerContainer) -> None:
        await channel.failed.wait()
        await self._containers.remove(container.id)

    async def _claim(self, key: tuple[str, str]) -> None:
        while key in self._in_use:
            await self._in_use[key].wait()
        self._in_use[key] = asyncio.Event()

    async def _remove_after_create(
        self, key: tuple[str, str], creating: asyncio.Task[DockerContainer], mounts: Mapping[str, LayeredMount]
    ) -> None:
        """If this fails, whoever next wants the work dir removes the container first."""
        try:
            await asyncio.wait([creating])
            await self._containers.remove(self._container_name(key))
            if mounts:
                await self._containers.remove_volumes(self._labels(key))  # `docker rm` leaves them.
        finally:
            # If the container could not be removed, the engine is down and has ended it.
            if folders := [mount.folder for mount in mounts.values()]:
                self._tasks.start(in_own_thread(self._mount_folders.give_back, folders))
            self._in_use.pop(key).set()

    async def _delete(self, key: tuple[str, str]) -> None:
        try:
            if (work := work_dir(self._base, *key)).root.is_dir():
                await self._containers.remove(self._container_name(key))
                if work.layers():
                    await self._containers.remove_volumes(self._labels(key))
                await _DELETION_THREADS.run(key[0], delete_tree, work.root)
        except SandboxLost as error:
            raise Unavailable(str(error)) from None
        finally:
            self._in_use.pop(key).set()

    def _labels(self, key: tuple[str, str]) -> dict[str, str]:
        return {INSTANCE_LABEL: self._instance, JOB_LABEL: key[0], _NAME_LABEL: key[1]}

    def _container_name(self, key: tuple[str, str]) -> str:
        return f"landlord.{self._instance}.{key[0]}.{key[1]}"


def _is_flavour(tags: list[str] | None) -> bool:
    return any(tag.startswith(f"landlord-{name}:") for tag in tags or () for name in flavours())


def _cure(docker: DockerInfo, error: SandboxError) -> str:
    if docker.root_is_its_owner and "permission denied" in str(error):
        return ": run the daemon as the user who runs the engine"
    if "operation not permitted" in str(error).lower():
        return (
            ": Docker from a snap fails in this way, since it cannot start a container with no-new-privileges; "
            "install Docker Engine from Docker's or your distribution's own packages instead"
        )
    return ""


def _make_probe_layer(layer: WorkDir, owner: tuple[int, int] | None, layers: Path) -> None:
    """It goes to the folder of layers and back, as real ones must be able to."""
    layer.make(owner)
    for name in ("folder", "folder/inner", "gone"):
        (layer.workspace / name).mkdir()
        if owner:
            os.chown(layer.workspace / name, *owner)
    layers.mkdir(mode=0o700, exist_ok=True)
    layer.root.rename(layers / f".probe-{layer.root.name}").rename(layer.root)


def _check_limits(dropped: list[str]) -> None:
    if dropped == ["swap"]:
        raise Unavailable(
            "Docker cannot keep the limits on swap, since the kernel has no swap accounting: "
            "add `cgroup_enable=memory swapaccount=1` to the kernel's command line, and restart the machine"
        )
    if dropped:
        raise Unavailable(
            f"Docker cannot keep the limits on {some_of(dropped)}: turn on those cgroup controllers "
            "(`docker info` warns of each; rootless Docker needs cgroup v2 with systemd delegating them)"
        )


def _check_written(work: WorkDir, complaint: str) -> None:
    try:
        owners = {(folder / "probe").lstat().st_uid for folder in (work.workspace, work.home)}
    except OSError:
        owners = set()
    if not owners or (os.geteuid() != 0 and owners != {os.geteuid()}):
        cause = one_line(complaint) or ("they get another owner" if owners else "they do not reach this host")
        raise Unavailable(
            f"containers cannot write files in {work.root.parent.parent} ({cause}): the engine must run on this "
            "machine, share that folder, and allow it under SELinux and its user mapping"
        )
