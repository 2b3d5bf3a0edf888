"""Pulls, imports and builds through Docker. A tag of ours is a hash of all that went into the image."""

import hashlib
import io
import os
import re
import tarfile
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker
import docker.errors
import filelock
from docker.credentials.errors import StoreError

from landlordd.spec.text import defuse, one_line

Progress = Callable[[str], None]

LABEL = "landlord.image"
"""This label is on every image that Landlord makes. Of those with one value, all but the newest are out of date."""

_NOISE = ("Step ", " --->", "Removing intermediate", "Successfully ")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class StepFailed(Exception):
    """StepFailed is the error of a pull, bootstrap or build. Its message is the end of the step's output."""


def content_tag(repository: str, *inputs: bytes | str) -> str:
    digest = hashlib.sha256()
    for part in inputs:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return f"{repository}:{digest.hexdigest()[:16]}"


class BuildLog:
    """A BuildLog passes lines of output on as progress, and keeps the last few for an error."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._last: deque[str] = deque(maxlen=4)

    def add(self, lines: Iterable[str]) -> None:
        for line in lines:
            if text := defuse(one_line(line)):
                self._last.append(text)
                self._progress(text)

    def failure(self, otherwise: str) -> StepFailed:
        return StepFailed("; ".join(self._last) or one_line(otherwise, 400))


@dataclass(frozen=True)
class Builder:
    """A Builder finds, pulls, imports and builds images through one Docker client."""

    client: docker.DockerClient
    progress: Progress

    def find(self, name: str) -> str | None:
        """Return the image's id, if the engine has it."""
        try:
            return self.client.images.get(name).id
        except docker.errors.NotFound:
            return None

    def once(self, tag: str, make: Callable[[], str]) -> str:
        """Call `make` unless the engine has `tag`, or gets it from a builder that was there first."""
        if found := self.find(tag):
            return found
        with self._build_lock(tag):
            return self.find(tag) or make()

    @contextmanager
    def _build_lock(self, tag: str) -> Iterator[None]:
        # Not in the state folder: daemons with different ones share an engine.
        path = Path(tempfile.gettempdir(), f"{tag.replace(':', '-')}.{os.getuid()}.lock")
        lock = filelock.FileLock(path, mode=0o600)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            self.progress(f"Waiting for another build of {tag}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def pull(self, name: str) -> str:
        """Raises StepFailed."""
        self.progress(f"Pulling {name}")
        try:
            for report in self._start_pull(name):
                if error := _error_in(report):
                    raise StepFailed(one_line(error, 400))
                if report.get("status") == "Pull complete":
                    self.progress(f"Pulled layer {report.get('id')}")
        except docker.errors.APIError as error:
            raise StepFailed(one_line(str(error.explanation), 400)) from None
        return self._require(name)

    def _start_pull(self, name: str) -> Any:
        try:
            return self.client.api.pull(name, stream=True, decode=True)
        except (docker.errors.DockerException, StoreError) as error:
            if isinstance(error, docker.errors.APIError):
                raise
            self.progress(f"Pulling with no credentials, since Docker's helper failed: {one_line(str(error))}")
            return self.client.api.pull(name, stream=True, decode=True, auth_config={})

    def load(self, archive: Path, tag: str, label: str) -> str:
        """Make an image of a root file system. Raises StepFailed."""
        repository, _, version = tag.partition(":")
        changes = [f"LABEL {LABEL}={label}", 'CMD ["bash"]']
        self.client.api.import_image(str(archive), repository, version, changes=changes)
        return self._require(tag)

    def build(self, files: Mapping[str, bytes], arguments: dict[str, str], label: str, tag: str | None) -> str:
        """Build `files["Dockerfile"]`, with the other files as its context. Raises StepFailed."""
        log = BuildLog(self.progress)
        built = None
        # The library would ask every credential helper, and fail if one does. Our bases are on the engine already.
        vars(self.client.api)["_set_auth_headers"] = lambda headers: None
        for report in self.client.api.build(
            fileobj=_archive(files),
            custom_context=True,
            tag=tag,
            buildargs=arguments,
            labels={LABEL: label},
            forcerm=True,
            decode=True,
        ):
            if error := _error_in(report):
                raise log.failure(error)
            built = report.get("aux", {}).get("ID", built)
            lines = _COLOUR.sub("", report.get("stream", "")).splitlines()
            log.add(line for line in lines if not line.startswith(_NOISE))
        return self._require(tag or str(built))

    def _require(self, name: str) -> str:
        if found := self.find(name):
            return found
        raise StepFailed(f"the engine did not keep {name}: is its disk full?")


def _error_in(report: Mapping[str, Any]) -> str | None:
    """Newer engines give `errorDetail` alone."""
    return (report.get("errorDetail") or {}).get("message") or report.get("error")


def _archive(files: Mapping[str, bytes]) -> io.BytesIO:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    packed.seek(0)
    return packed
