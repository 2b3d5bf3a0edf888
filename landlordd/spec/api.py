"""The bodies of the HTTP API that are neither jobs nor results."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from landlordd.spec.base import Spec, Text
from landlordd.spec.contract import Name
from landlordd.spec.errors import ERRORS_BY_CODE
from landlordd.spec.job import Job
from landlordd.spec.service import Scope

ErrorCode = StrEnum("ErrorCode", list(ERRORS_BY_CODE))  # type: ignore[misc]


class Problem(BaseModel):
    place: list[str | int]
    """Keys and indexes that lead to the fault."""
    cause: str


class Fault(BaseModel):
    code: ErrorCode
    message: str
    problems: list[Problem] = []


class Refusal(BaseModel):
    """The body of every answer that is not a success."""

    error: Fault


class Approval(Spec):
    job: Job | None = None
    """An edited plan, to run in place of the planner's."""


class Message(Spec):
    role: Name
    text: Text


class Allowance(Spec):
    host: Name


class Resumed(BaseModel):
    id: str
    after: int
    """Follow the events after this seq."""


class ImageWanted(Spec):
    flavour: Name = "default"


class BuildLine(BaseModel):
    """Lines of progress, and then one with either the image or the error."""

    text: str | None = None
    image: str | None = None
    error: Fault | None = None


class DaemonInfo(BaseModel):
    version: str
    pid: int
    spawned: bool
    """Whether a client started it, rather than a person or a service manager."""
    service: Scope | None = None
    """Which systemd runs it, if one does."""
    settings_file: str | None
    """Null for all but its own user and admins."""
    salt: str
    fingerprints: dict[str, str]
    """Of its key, endpoints and settings. Empty under systemd, and for all but its own user and root."""


class AuditEntry(BaseModel):
    seq: int
    time: str
    uid: int | None
    """Who acted. Null is the daemon itself."""
    user: str | None = None
    """The name that the uid has now."""
    action: str
    job: str | None
    owner: int | None
    """The job's."""
    details: dict[str, str | int | float | bool]


class QuotaUse(BaseModel):
    dollars: float | None
    """For each day. Null is no quota."""
    taken: float
    """Today, with what is set aside for calls in flight."""
    renews: str


class Garbage(BaseModel):
    """Something that was removed, or in a dry run would be."""

    kind: Literal["job", "leftover", "setup", "upload", "image"]
    """A leftover is the work dirs of a complete job, or the folders of a job that is gone."""
    name: str
    bytes: int | None
    """Null for an image, which shares its layers with others."""


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Finding(BaseModel):
    """One check of `doctor`."""

    name: str
    ok: bool
    text: str
    """What was found, with the cure if something is wrong."""
