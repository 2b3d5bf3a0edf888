"""Finds a repository's `landlord.yaml`, and remembers which contents of it this user has accepted.

A cloned repository could otherwise name the user's secrets, and send them out from `setup`.
"""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from landlordd.spec import places
from landlordd.spec.base import Invalid
from landlordd.spec.documents import MAX_BYTES
from landlordd.spec.errors import BadInput
from landlordd.spec.jobfile import locate, read_job

NAME = "landlord.yaml"

_CLAIM = re.compile(
    r"""(?:^|[{,])[^\S\n]*["']?project["']?\s*:\s*["']?(?:true|yes|on)\b""", re.MULTILINE | re.IGNORECASE
)


def repository_top(folder: Path) -> Path | None:
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


class _AskedVariables(dict[str, str]):
    """This stands in for the user's environment, and records the names that a file takes from it."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> str:
        return self.setdefault(name, f"<the value of {name} in your environment>")


@dataclass(frozen=True)
class ProjectFile:
    """This is one content of a `landlord.yaml`. It is read once, so that what was accepted is what is used."""

    path: Path
    data: bytes

    @classmethod
    def read(cls, top: Path) -> "ProjectFile | None":
        """Raises BadInput."""
        path = top / NAME
        if not os.path.isfile(path):
            return None
        try:
            with path.open("rb") as file:
                return cls(path, file.read(MAX_BYTES + 1))
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from None

    @classmethod
    def find(cls, top: Path) -> "ProjectFile | None":
        """Return the file if it has `project: true`. Any other is a job file like the rest. Raises BadInput."""
        file = cls.read(top)
        try:
            return file if file and file.fields.get("project") else None
        except BadInput:
            if file and _CLAIM.search(file.text):
                raise
            return None

    @property
    def name(self) -> str:
        return os.path.relpath(self.path)

    @property
    def text(self) -> str:
        return self.data.decode(json.detect_encoding(self.data), "replace")

    @property
    def fields(self) -> dict[str, Any]:
        """These are its fields, with a placeholder for each value of the user's. Raises BadInput."""
        return self._read[0]

    @property
    def variables(self) -> list[str]:
        """These are the user's variables that it names. Raises BadInput."""
        named = (name for each in self.fields.get("credentials", {}).values() for name in each.values())
        return list(dict.fromkeys([*self._read[1], *(name for name in named if isinstance(name, str))]))

    def is_trusted(self) -> bool:
        return os.path.isfile(self._record)

    def trust(self) -> None:
        """Raises BadInput."""
        try:
            self._record.parent.mkdir(parents=True, exist_ok=True)
            self._record.write_bytes(os.fsencode(self.path) + b"\n")
        except OSError as error:
            raise BadInput(
                f"cannot record that you accept {self.name} in {self._record.parent}: {error.strerror}"
            ) from None

    def save(self, *, replace: bool) -> None:
        """Write and trust the file. A link in its place is replaced, and never followed. Raises BadInput."""
        self.trust()
        target = self.path.with_name(f".{NAME}.{os.getpid()}") if replace else self.path
        try:
            with target.open("xb") as file:
                file.write(self.data)
            target.replace(self.path)
        except OSError as error:
            if replace:
                target.unlink(missing_ok=True)
            raise BadInput(f"cannot write {self.name}: {error.strerror}") from None

    @cached_property
    def _read(self) -> tuple[dict[str, Any], list[str]]:
        asked = _AskedVariables()
        fields = read_job(self.data, self.name, asked).given()
        if fields.get("project") and (work := [key for key in ("goal", "contracts") if fields.get(key)]):
            cause = "cannot go with `project: true`: give it on the command line, or in a job file of its own"
            raise locate(self.data, self.name, Invalid([((key,), cause) for key in work]))
        return fields, list(asked)

    @property
    def _record(self) -> Path:
        """A file that takes the user's variables is accepted for one folder, or another repository could copy it."""
        scope = os.fsencode(self.path) if self.variables else b""
        name = hashlib.sha256(scope + b"\0" + self.data).hexdigest()
        return places.user_config().with_name("trusted-projects") / name


def accepted_project(folder: Path) -> ProjectFile | None:
    """Return the project file in `folder`, for a caller that cannot ask the user. Raises BadInput."""
    file = ProjectFile.find(Path(os.path.realpath(folder)))
    if file and not file.is_trusted():
        raise BadInput(
            f"{file.path} is new or has changed, and is not accepted: "
            "the user must read it, and then run landlordctl init --trust there"
        )
    return file


def project_fields(folder: str | os.PathLike[str] = ".") -> dict[str, Any]:
    """Return the fields of the `landlord.yaml` in `folder`, as keywords for `orchestrate` or `Client.submit`.

    Raises BadInput if there is no such file, or if the user has not accepted it.
    """
    if (file := accepted_project(Path(folder))) is None:
        raise BadInput(f"{Path(folder).absolute()} has no {NAME} with `project: true`: run landlordctl init there")
    fields = read_job(file.data, file.name, os.environ).given()
    return {key: value for key, value in fields.items() if key not in ("project", "goal", "contracts")}
