"""Builds the request for a container, given what Docker says of itself. It does no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self

from landlordd.sandbox.program import COMMAND, HOSTNAME, UNPRIVILEGED, WRITABLE, shim_environment
from landlordd.sandbox.protocol import HOME, SCRATCH, WORKSPACE
from landlordd.sandbox.workdirs import WorkDir
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Limits, MiB

_LIMITS_BY_FIELD = {"Memory": "memory", "MemorySwap": "swap", "NanoCpus": "cpus", "PidsLimit": "pids"}


@dataclass(frozen=True)
class DockerInfo:
    """This is what a Docker engine says of itself and its machine."""

    version: str
    cpus: int
    memory: int
    runtimes: tuple[str, ...] = ()
    selinux: bool = False
    remaps_users: bool = False
    root_is_its_owner: bool = False
    """Root in a container is the user who runs the engine: rootless, or Docker Desktop on Linux."""
    has_cgroups: bool = True
    is_podman: bool = False

    @classmethod
    def from_info(cls, info: Mapping[str, Any], platform: str) -> Self:
        options = {option.split(",")[0] for option in info.get("SecurityOptions") or ()}
        desktop_on_linux = (
            info.get("OperatingSystem") == "Docker Desktop"
            and platform == "linux"
            and "microsoft" not in info.get("KernelVersion", "")
        )
        return cls(
            version=info["ServerVersion"],
            cpus=info["NCPU"],
            memory=info["MemTotal"],
            runtimes=tuple(info.get("Runtimes") or ()),
            selinux="name=selinux" in options,
            remaps_users="name=userns" in options,
            root_is_its_owner="name=rootless" in options or desktop_on_linux,
            has_cgroups=info.get("CgroupDriver") != "none",
            is_podman="BuildahVersion" in info,
        )

    def user_for(self, daemon: tuple[int, int]) -> tuple[int, int]:
        """Return the uid and gid in a container whose files the daemon can delete."""
        if self.root_is_its_owner:
            return 0, 0
        return UNPRIVILEGED if daemon[0] == 0 else daemon


@dataclass(frozen=True)
class DockerImage:
    """This is what the backend knows of an image."""

    id: str
    env: Mapping[str, str] = field(default_factory=dict)
    volumes: Sequence[str] = ()
    files: Mapping[str, Path] = field(default_factory=dict)
    """These files of the host are mounted over the image's. The key is the path in the container."""
    certificates: str = field(default="", repr=False)
    """These are the authorities that its containers trust: the image's own, and the operator's."""

    @classmethod
    def from_inspection(cls, found: Mapping[str, Any]) -> Self:
        config = found.get("Config") or {}
        env = {name: value for name, _, value in (line.partition("=") for line in config.get("Env") or ())}
        volumes = {str(PurePosixPath("/", volume)) for volume in config.get("Volumes") or ()} - set(WRITABLE)
        for volume in volumes:
            if any(map(PurePosixPath(volume).is_relative_to, (WORKSPACE, HOME))):
                raise BadInput(f"the image declares the volume {volume}, where a tenant's files go: drop it")
        return cls(found["Id"], env, sorted(volumes))


def container_request(
    docker: DockerInfo,
    image: DockerImage,
    work: WorkDir,
    limits: Limits,
    *,
    user: tuple[int, int],
    labels: Mapping[str, str],
    runtime: str | None,
    scratch: str = SCRATCH,
    volumes: Sequence[Mapping[str, Any]] = (),
) -> dict[str, Any]:
    """Each of the `volumes` takes the place of the work dir's bind mount at its target."""
    return {
        "Image": image.id,
        "Entrypoint": COMMAND,
        "Cmd": [],
        "Healthcheck": {"Test": ["NONE"]},
        "Env": [f"{name}={value}" for name, value in shim_environment(image.env).items()],
        "WorkingDir": "/",
        "User": f"{user[0]}:{user[1]}",
        "Hostname": HOSTNAME,
        "Labels": dict(labels),
        # When our connection ends, so do the shim's stdin, the shim and the container.
        "OpenStdin": True,
        "StdinOnce": True,
        "AttachStdin": True,
        "AttachStdout": True,
        "AttachStderr": True,
        "Tty": False,
        "NetworkDisabled": True,
        "HostConfig": {
            "AutoRemove": True,
            "LogConfig": {"Type": "none"},
            "NetworkMode": "none",
            "IpcMode": "private",
            "Init": False,
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            # With remapped users, the tenant could not write its work dir, or the daemon could not delete it.
            **({"UsernsMode": "host"} if docker.remaps_users else {}),
            **({"Runtime": runtime} if runtime else {}),
            **_resources(docker, limits),
            **_mounts(docker, image, work, limits, scratch, volumes),
        },
    }


def root_request(request: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a request into one for a package manager, which needs root and a writable image.

    No writable folder of the host is mounted, since root could leave files there that the daemon cannot delete.
    """
    config = {key: value for key, value in request["HostConfig"].items() if key != "UsernsMode"}
    config |= {
        "ReadonlyRootfs": False,
        "CapAdd": ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"],
        "Tmpfs": config["Tmpfs"] | dict.fromkeys((WORKSPACE, HOME), f"rw,size={MiB}"),
        "Mounts": [mount for mount in config.get("Mounts", ()) if mount.get("ReadOnly")],
        "Binds": [bind for bind in config.get("Binds", ()) if bind.endswith(":ro,z")],
    }
    return {**request, "User": "0:0", "HostConfig": config}


def dropped_limits(docker: DockerInfo, asked: Mapping[str, Any], kept: Mapping[str, Any]) -> list[str]:
    """Compares two HostConfigs: Docker drops a limit that it cannot keep, and only warns."""
    return [name for key, name in _LIMITS_BY_FIELD.items() if not docker.has_cgroups or kept.get(key) != asked[key]]


def _resources(docker: DockerInfo, limits: Limits) -> dict[str, int]:
    return {
        "Memory": int(limits.memory),
        "MemorySwap": int(limits.memory),
        # Docker refuses more CPUs than it has.
        "NanoCpus": round(min(limits.cpus, docker.cpus) * 1e9),
        "PidsLimit": limits.pids,
        "ShmSize": limits.memory // 8,
    }


def _mounts(
    docker: DockerInfo,
    image: DockerImage,
    work: WorkDir,
    limits: Limits,
    scratch: str,
    volumes: Sequence[Mapping[str, Any]],
) -> dict[str, Any]:
    # Files in /tmp count as memory that no kill gives back, and so do their inodes.
    size = limits.memory // 4
    inodes = "" if docker.is_podman else f",nr_inodes={size // 4096}"  # Podman refuses the option.
    tmpfs = {"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={size}{inodes}"}
    # Left alone, each VOLUME would be writable disk with no limit.
    tmpfs |= dict.fromkeys(image.volumes, f"ro,size={MiB}")
    binds = [(work.workspace, WORKSPACE, False), (work.home, HOME, False), (work.scratch, scratch, False)]
    binds = [bind for bind in binds if all(volume["Target"] != bind[1] for volume in volumes)]
    binds += [(source, target, True) for target, source in image.files.items()]
    if docker.selinux:
        # Only this older form can relabel: Z for one container, z for all.
        relabelled = [f"{source}:{target}:{'ro,z' if shared else 'Z'}" for source, target, shared in binds]
        return {"Tmpfs": tmpfs, "Binds": relabelled}
    mounts = [
        {"Type": "bind", "Source": str(source), "Target": target, "ReadOnly": shared}
        for source, target, shared in binds
    ]
    return {"Tmpfs": tmpfs, "Mounts": [*volumes, *mounts]}
