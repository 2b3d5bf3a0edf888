"""Asks the user about a host that was refused, and keeps those that are always allowed."""

import os
import select
import sys
from contextlib import suppress
from pathlib import Path

from landlordd.cli.console import note
from landlordd.client import Client
from landlordd.spec import places
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.network import HostRule, is_within


def always_file() -> Path:
    return places.user_config().with_name("allowed-hosts")


def always_allowed() -> list[str]:
    """One host to a line, with # for comments. Raises BadInput."""
    path = always_file()
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    hosts = []
    for number, line in enumerate(lines, 1):
        if entry := line.partition("#")[0].strip():
            try:
                hosts.append(str(HostRule.parse(entry)))
            except ValueError as error:
                raise BadInput(f"{path}:{number}: {error}") from None
    return list(dict.fromkeys(hosts))


def allow_always(host: str) -> None:
    """Raises BadInput."""
    if host in always_allowed():
        return
    path = always_file()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            gap = b"" if file.read()[-1:] in (b"", b"\n") else b"\n"
            file.write(gap + host.encode() + b"\n")
    except OSError as error:
        raise BadInput(f"cannot keep the host in {path}: {error.strerror}") from None


class Doorkeeper:
    """Asks once about each host, where somebody is there to answer. The job goes on meanwhile."""

    def __init__(self, client: Client, job: str) -> None:
        self._client = client
        self._job = job
        self._asked: set[str] = set()

    def ask_about(self, host: str) -> None:
        if host in self._asked or not _has_the_terminal():
            return
        self._asked.add(host)
        try:
            if self._is_open_question(host):
                self._act(host, self._answer(host))
        except (BadInput, Unavailable) as error:
            note(f"landlordctl: {error}")

    def _is_open_question(self, host: str) -> bool:
        result = self._client.status(self._job)
        return not result.status.has_ended and not is_within([host], result.network)

    def _answer(self, host: str) -> str:
        note(f"Allow {host}? It could be sent the job's files. [j] this job, [a] always, [N] no: ", end="")
        while not select.select([sys.stdin], [], [], 0.5)[0]:
            if not self._is_open_question(host):
                note()
                return ""
        return os.fsdecode(os.read(sys.stdin.fileno(), 4096)).strip().lower()

    def _act(self, host: str, answer: str) -> None:
        is_always = answer in ("a", "always")
        if is_always:
            allow_always(host)
            note(f"Later jobs may reach {host} too. To undo that, edit {always_file()}")
        if is_always or answer in ("j", "job", "this job", "y", "yes"):
            self._client.allow(self._job, host)


def _has_the_terminal() -> bool:
    if not (os.isatty(0) and os.isatty(2)):
        return False
    # In the background, a read would stop the process.
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return True
