"""Reads a pod's status. No I/O. Parts of it are written by the container, so all of it is only text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from landlordd.sandbox.kubernetes.request import CONTAINER, WORK_VOLUME
from landlordd.sandbox.protocol import DiskLimitBroken, SandboxError, SandboxLost
from landlordd.spec.errors import Unavailable
from landlordd.spec.job import Limits
from landlordd.spec.paths import show_size
from landlordd.spec.text import defuse, one_line

_PULL_FAILED = ("ErrImagePull", "ImagePullBackOff")
_NOT_PULLED = (*_PULL_FAILED, "InvalidImageName", "ErrImageNeverPull")
_REGISTRY_SAID_NO = ("not found", "manifest unknown", "access denied", "unauthorized")
_NOT_CREATED = ("CreateContainerConfigError", "CreateContainerError")
_DISK_BREACHES = (f'EmptyDir volume "{WORK_VOLUME}" exceeds', "ephemeral local storage usage exceeds")
_KILLED = 137


class UnfitImage(Unavailable):
    """The nodes cannot pull an image, or it cannot run our programs."""


@dataclass(frozen=True)
class Pod:
    """This is a pod as the API server last described it, with the questions that the backend asks of it."""

    raw: Mapping[str, Any]

    @property
    def name(self) -> str:
        return str(self.raw["metadata"]["name"])

    @property
    def node(self) -> str:
        return str(self.raw["spec"].get("nodeName", ""))

    @property
    def has_started_on_node(self) -> bool:
        """Say whether its node's kubelet has reported on it."""
        return "startTime" in self._status

    @property
    def is_running(self) -> bool:
        return "running" in self._sandbox.get("state", {}) and not self.is_over

    @property
    def is_over(self) -> bool:
        return self._status.get("phase") in ("Succeeded", "Failed") or "deletionTimestamp" in self.raw["metadata"]

    @property
    def why_unscheduled(self) -> str | None:
        unscheduled = self._condition("PodScheduled", "False")
        return _message_of(unscheduled) if unscheduled else None

    @property
    def why_pull_is_retried(self) -> str | None:
        """Say why the image could not be pulled, if the kubelet's next try may succeed."""
        waiting = self._state("waiting", *_PULL_FAILED)
        reason = _message_of(waiting) if waiting and not self.is_over else ""
        return None if any(answer in reason.lower() for answer in _REGISTRY_SAID_NO) else reason or None

    @property
    def fixed_image(self) -> str:
        """Name the image by digest if a registry gave one.

        An image that was loaded onto the nodes has only its name.
        """
        pulled = str(self._sandbox.get("imageID", "")).rpartition("://")[2]
        repository, at, _ = pulled.partition("@")
        same = at and self._sandbox.get("image", "").startswith((f"{repository}:", f"{repository}@"))
        return pulled if same else self._image

    def check_start(self, limits: Limits) -> None:
        """Raises if it will never run."""
        if waiting := self._state("waiting", *_NOT_PULLED):
            raise UnfitImage(
                f'the cluster cannot pull the image "{self._image}": {_message_of(waiting)} '
                "(check its name, and the setting `kubernetes.image_pull_secrets`)"
            )
        if waiting := self._state("waiting", *_NOT_CREATED):
            raise Unavailable(f"the node {self.node} cannot create the pod's container: {_message_of(waiting)}")
        if not self.is_over:
            return
        failed = self._state("terminated", "StartError", "Error")
        if failed and failed["exitCode"] != _KILLED:
            raise UnfitImage(
                f'the image "{self._image}" cannot run python3 (3.8 or later): {_message_of(failed)} '
                "(Dockerfile.tenant adds it to any image)"
            )
        raise self.loss(limits) or SandboxLost("the pod ended before it could be used")

    def loss(self, limits: Limits) -> SandboxError | None:
        """Say why the pod ended, if the cluster ended it."""
        if any(breach in self._status.get("message", "") for breach in _DISK_BREACHES):
            return DiskLimitBroken(f"/workspace and $HOME passed the disk limit of {show_size(limits.disk)}")
        if cause := self._condition("DisruptionTarget", "True") or (self._status if "reason" in self._status else None):
            return SandboxLost(f"the cluster ended the pod: {_message_of(cause)}")
        if "deletionTimestamp" in self.raw["metadata"]:
            return SandboxLost("the pod was deleted")
        if self._state("terminated", "OOMKilled"):
            return SandboxLost(f"the pod ran out of memory at its limit of {show_size(limits.memory)}")
        return None

    @property
    def _status(self) -> Mapping[str, Any]:
        return dict(self.raw.get("status", {}))

    @property
    def _image(self) -> str:
        return str(next(each["image"] for each in self.raw["spec"]["containers"] if each["name"] == CONTAINER))

    @property
    def _sandbox(self) -> Mapping[str, Any]:
        return next((each for each in self._status.get("containerStatuses", ()) if each["name"] == CONTAINER), {})

    def _condition(self, kind: str, value: str) -> Mapping[str, Any] | None:
        conditions = self._status.get("conditions", ())
        return next((each for each in conditions if (each["type"], each["status"]) == (kind, value)), None)

    def _state(self, kind: str, *reasons: str) -> Mapping[str, Any] | None:
        containers = [*self._status.get("initContainerStatuses", ()), self._sandbox]
        states = (each.get("state", {}).get(kind, {}) for each in containers)
        return next((state for state in states if state.get("reason") in reasons), None)


def _message_of(report: Mapping[str, Any]) -> str:
    return defuse(one_line(report.get("message") or report.get("reason", ""), 600))
