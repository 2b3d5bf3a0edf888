"""The bodies of the HTTP API that are neither jobs nor results."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from landlordd.spec.base import Spec, Text
from landlordd.spec.contract import Name
from landlordd.spec.errors import ERRORS_BY_CODE
from landlordd.spec.job import Edit, Job
from landlordd.spec.service import Scope

ErrorCode = StrEnum("ErrorCode", list(ERRORS_BY_CODE))  # type: ignore[misc]


class Problem(BaseModel):
    """A problem is one error in a request, with its place."""

    place: list[str | int]
    """These keys and indexes lead to the error."""
    cause: str


class Fault(BaseModel):
    """A fault is an error as the API sends it."""

    code: ErrorCode
    message: str
    problems: list[Problem] = []


class Refusal(BaseModel):
    """This is the body of every answer that is not a success."""

    error: Fault


class Approval(Edit):
    """This request approves a job's plan."""

    job: Job | None = None
    """This is an edited plan, to run in place of the planner's."""


class Message(Spec):
    """This request sends a message to a tenant."""

    role: Name
    text: Text


class Allowance(Spec):
    """This request lets a job reach one more host."""

    host: Name


class Resumed(BaseModel):
    """This is the answer to a request to resume a job."""

    id: str
    after: int
    """Follow the events after this seq."""


class ImageWanted(Spec):
    """This request builds the image of a flavour."""

    flavour: Name = "default"


class BuildLine(BaseModel):
    """This is one line of a build's stream: progress, or finally either the image or the error."""

    text: str | None = None
    image: str | None = None
    error: Fault | None = None


class DaemonInfo(BaseModel):
    """This describes the running daemon."""

    version: str
    pid: int
    spawned: bool
    """This says whether a client started it, rather than a person or a service manager."""
    service: Scope | None = None
    """This says which systemd runs it, if one does."""
    settings_file: str | None
    """This is null for all but its own user and admins."""
    salt: str
    fingerprints: dict[str, str]
    """These are digests of its key, endpoints and settings.

    They are empty under systemd, and for all but its own user and root.
    """


class AuditEntry(BaseModel):
    """An audit entry records one action on a job or on the daemon."""

    seq: int
    time: str
    uid: int | None
    """This user acted. Null stands for the daemon itself."""
    user: str | None = None
    """This is the name that the uid has now."""
    action: str
    job: str | None
    owner: int | None
    """This is the uid of the job's owner."""
    details: dict[str, str | int | float | bool]


class QuotaUse(BaseModel):
    """This says how much of the caller's daily quota is used."""

    dollars: float | None
    """This is the quota for each day. Null means no quota."""
    taken: float
    """This is today's spending, with what is reserved for calls in flight."""
    renews: str


class Garbage(BaseModel):
    """This is something that was removed, or in a dry run would be."""

    kind: Literal["job", "leftover", "setup", "upload", "image"]
    """A leftover is the work dirs of a complete job, or the folders of a job that is gone."""
    name: str
    bytes: int | None
    """This is null for an image, which shares its layers with others."""


class Health(BaseModel):
    """This is the answer of a daemon that could start a job now."""

    status: Literal["ok"] = "ok"


class Finding(BaseModel):
    """A finding is the result of one check of `doctor`."""

    name: str
    ok: bool
    text: str
    """This says what was found, with the cure if something is wrong."""
