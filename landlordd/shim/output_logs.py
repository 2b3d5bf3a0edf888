"""Keeps output in files that the tenant can read: what was too long for a result, and what comes after a command."""

from __future__ import annotations

import contextlib
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from landlordd.shim.main import Shim
    from landlordd.shim.streams import ShimStream

FOLDER = ".landlord/output"
_RESTARTED = b"[earlier output was dropped]\n"
_open_paths: set[str] = set()


async def save(shim: Shim, stream: ShimStream, *, name: str, max_bytes: int) -> None:
    """Keeps what the host sends, and answers with the log's description as JSON."""
    import json

    log = OutputLog(".", name, 0, max_bytes)
    try:
        while data := await stream.read():
            log.write(data)
    finally:
        log.close()
    await stream.write(json.dumps(log.describe()).encode())


class OutputLog:
    """A log holds one command's output, and becomes a file only once it is needed.

    It never raises: a command must not fail because its output cannot be kept.
    """

    def __init__(self, workspace: str, name: str, held_bytes: int, max_bytes: int) -> None:
        """The same name gives the same file, so that a command that is repeated has the same result."""
        self._folder = f"{workspace}/{FOLDER}"
        self._name = name
        self._held_bytes = held_bytes
        self._max_bytes = max_bytes
        self._held: bytes | None = b""
        self._fd: int | None = None
        self._size = 0
        self._is_kept = False
        self._is_whole = True
        self._is_detached = False
        self._has_background = False

    def describe(self) -> dict[str, Any] | None:
        description = {"name": self._name, "is_whole": self._is_whole, "has_background": self._has_background}
        return description if self._is_kept else None

    def detach(self) -> None:
        """The command has ended, so any further output is that of its background processes."""
        self._is_detached = True

    def expect_more(self) -> None:
        self._has_background = True
        self._create()

    def write(self, data: bytes) -> None:
        """No data stands for the end."""
        if not data:
            self.close()
        elif self._held is not None and not self._is_detached and len(self._held) + len(data) <= self._held_bytes:
            self._held += data
        else:
            self._has_background = self._is_detached
            self._create()
            self._append(data)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            _open_paths.discard(self._path)
        self._fd = self._held = None

    @property
    def _path(self) -> str:
        return f"{self._folder}/{self._name}.log"

    def _create(self) -> None:
        held, self._held = self._held, None
        if held is None:
            return
        name, copies = self._name, 1
        while self._path in _open_paths:
            copies += 1
            self._name = f"{name}-{copies}"
        with contextlib.suppress(OSError):
            os.makedirs(self._folder, exist_ok=True)
            self._make_room()
            self._fd = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o644)
            self._is_kept = True
            _open_paths.add(self._path)
            self._append(held)

    def _make_room(self) -> None:
        """Delete the oldest logs, so that those which are left take no more than one may."""
        with os.scandir(self._folder) as entries:
            logs = [(entry.stat(follow_symlinks=False), entry.path) for entry in entries if entry.name.endswith(".log")]
        total = 0
        for found, path in sorted(logs, key=lambda log: -log[0].st_mtime_ns):
            total += found.st_size
            if path == self._path or (total > self._max_bytes and path not in _open_paths):
                os.unlink(path)

    def _append(self, data: bytes) -> None:
        """A full log keeps the start of a command's output, but the end of a server's, which says why it stopped."""
        if self._fd is None:
            return
        try:
            if self._size + len(data) > self._max_bytes:
                self._is_whole = False
                if self._is_detached:
                    os.ftruncate(self._fd, 0)
                    self._size, data = 0, _RESTARTED + data
                else:
                    data = data[: max(self._max_bytes - self._size, 0)]
            if data:
                self._size += os.write(self._fd, data)
        except OSError:
            self._is_whole = False
