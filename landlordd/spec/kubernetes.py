"""The `kubernetes` table of the settings."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from landlordd.spec.base import Number, Spec, Text, Whole
from landlordd.spec.contract import Name, Names


class Toleration(Spec):
    """A toleration lets tenants' pods run on nodes with a matching taint."""

    key: Text | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: Whole | None = None


class Kubernetes(Spec):
    """These are the settings of the Kubernetes backend."""

    namespace: str = Field(default="landlord", pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")
    kubeconfig: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] | None = None
    """The default is $KUBECONFIG, or else a pod's own service account, or else ~/.kube/config."""
    context: Text | None = None
    images: dict[Name, Name] = {}
    """This says where the nodes find each flavour, or any other name that jobs may give as their `image`."""
    image_pull_secrets: Names = []
    node_selector: dict[str, str] = {}
    tolerations: list[Toleration] = []
    request_share: Number = Field(default=0.5, gt=0, le=1)
    """This says how much of its limits a pod requests. A tenant mostly waits for its model."""
    accept_open_network: bool = False
    """Run tenants even where their pods are not cut off, so that a job's `network` binds nobody."""
