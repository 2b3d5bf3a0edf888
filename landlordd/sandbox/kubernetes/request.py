"""Builds the manifest of a pod. Its only I/O is to read our own source.

Nothing that a job's author wrote is in it but the image, the limits and its services' host names. All else
crosses the stream.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from pydantic.alias_generators import to_camel

from landlordd.sandbox.program import CA_FILE, HOSTNAME, NODE_PRELOAD, UNPRIVILEGED, account_entries, shim_environment
from landlordd.sandbox.protocol import HOME, SCRATCH, WORKSPACE
from landlordd.sandbox.scripts import script_text
from landlordd.spec.job import Limits, MiB
from landlordd.spec.settings import Settings

CONTAINER = "sandbox"
WORK_VOLUME = "work"
_DEAD_NODE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_DEAD_NODE_SECONDS = 30
_LOGS = 16 * MiB


@dataclass(frozen=True)
class PodImage:
    """This is what the backend knows of an image."""

    reference: str
    env: Mapping[str, str] | None = None
    """These are the variables that the image sets. They are unknown until a pod has run on it."""
    api_addresses: Sequence[tuple[str, int]] = ()
    """A pod would find the API server here, if its network were open."""


def pod_request(
    settings: Settings,
    image: PodImage,
    limits: Limits,
    *,
    name: str,
    labels: Mapping[str, str],
    certificates: Sequence[str] = (),
    avoided_nodes: Sequence[str] = (),
    hosts: Sequence[str] = (),
) -> dict[str, Any]:
    uid, gid = UNPRIVILEGED
    both = {
        "image": image.reference,
        "workingDir": "/",
        "resources": _resources(limits, settings.kubernetes.request_share),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    prepare = {
        "name": "prepare",
        "command": _program(
            "prepare", "/tmp", *account_entries(uid, gid), script_text("node_proxy.cjs"), *certificates
        ),
        "volumeMounts": [{"name": WORK_VOLUME, "mountPath": "/tmp"}],
    }
    environment = {} if image.env is None else shim_environment(image.env)
    sandbox = {
        "name": CONTAINER,
        "command": _program("keep"),
        "imagePullPolicy": "IfNotPresent",
        "env": [{"name": key, "value": _literal(value)} for key, value in environment.items()],
        "volumeMounts": _mounts(own_ca=bool(certificates)),
    }
    spec = {
        "initContainers": [both | prepare],
        "containers": [both | sandbox],
        "volumes": _volumes(limits),
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": uid,
            "runAsGroup": gid,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": HOSTNAME,
        **({"hostAliases": [{"ip": "127.0.0.1", "hostnames": list(hosts)}]} if hosts else {}),
        # Nobody listens there, so a look-up fails at once.
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},
        "imagePullSecrets": [{"name": secret} for secret in settings.kubernetes.image_pull_secrets],
        **_placement(settings, avoided_nodes),
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": dict(labels)}, "spec": spec}


def _resources(limits: Limits, share: float) -> dict[str, dict[str, str]]:
    def part(size: float) -> dict[str, str]:
        return {
            "cpu": f"{math.ceil(limits.cpus * 1000 * size)}m",
            "memory": str(math.ceil(limits.memory * size)),
            "ephemeral-storage": str(math.ceil((limits.disk + _LOGS) * size)),
        }

    return {"limits": part(1), "requests": part(share)}


def _volumes(limits: Limits) -> list[dict[str, Any]]:
    return [
        {"name": WORK_VOLUME, "emptyDir": {"sizeLimit": str(int(limits.disk))}},
        {"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": str(limits.memory // 4)}},
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": str(limits.memory // 8)}},
    ]


def _mounts(*, own_ca: bool) -> list[dict[str, Any]]:
    folders = {"workspace": WORKSPACE, "home": HOME, "scratch": SCRATCH}
    files = {
        "passwd": "/etc/passwd",
        "group": "/etc/group",
        "node": NODE_PRELOAD,
        **({"ca": CA_FILE} if own_ca else {}),
    }
    prepared = [
        {"name": WORK_VOLUME, "subPath": part, "mountPath": path, "readOnly": part in files}
        for part, path in (folders | files).items()
    ]
    return [*prepared, {"name": "tmp", "mountPath": "/tmp"}, {"name": "shm", "mountPath": "/dev/shm"}]


def _placement(settings: Settings, avoided_nodes: Sequence[str]) -> dict[str, Any]:
    tolerations = [
        {to_camel(key): value for key, value in each.model_dump(exclude_none=True).items()}
        for each in settings.kubernetes.tolerations
    ]
    # By default a pod would wait five minutes for its node to come back.
    tolerations += [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": _DEAD_NODE_SECONDS}
        for key in _DEAD_NODE_TAINTS
    ]
    placement: dict[str, Any] = {"nodeSelector": settings.kubernetes.node_selector, "tolerations": tolerations}
    if settings.runtime:
        placement["runtimeClassName"] = settings.runtime
    if avoided_nodes:
        elsewhere = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in avoided_nodes]
        preference = {"weight": 100, "preference": {"matchFields": elsewhere}}
        placement["affinity"] = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}}
    return placement


def _program(*arguments: str) -> list[str]:
    return ["python3", "-ISB", "-c", *map(_literal, [_source(), *arguments])]


def _literal(text: str) -> str:
    """The kubelet expands $(NAME) in commands and values."""
    return text.replace("$", "$$")


@functools.cache
def _source() -> str:
    return (resources.files("landlordd.shim") / "pods.py").read_text(encoding="utf-8")
