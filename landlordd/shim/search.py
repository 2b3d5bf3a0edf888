"""Searches files in a process of its own, since nothing can interrupt a regular expression in a thread."""

from __future__ import annotations

import contextlib
import os
import re

from landlordd.shim.captured_process import CapturedProcess
from landlordd.shim.files import open_regular, resolve
from landlordd.shim.main import WORKSPACE
from landlordd.shim.streams import ServiceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator, Pattern

    from landlordd.shim.main import Shim
    from landlordd.shim.streams import ShimStream

_SKIPPED = {".git", ".venv", "node_modules", "__pycache__"}
"""These folders are searched only when the search starts in them."""
_MAX_LINE_BYTES = 1024 * 1024
_SHOWN = 300
_NARROW = "narrow the pattern or the path"


async def run(shim: Shim, stream: ShimStream, *, pattern: str, path: str, timeout: float, max_bytes: int) -> None:
    try:
        compiled = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ServiceError(f"the pattern is not a regular expression: {error}") from None
    try:
        start = resolve(path)
        os.stat(start)
    except (OSError, ServiceError) as error:
        raise ServiceError(f"{path[:300]}: {getattr(error, 'strerror', error)}") from None

    def work() -> None:
        _print_matches(compiled, start, max_bytes)

    search = CapturedProcess(shim.loop, shim.processes, lambda output: shim.processes.fork(work, output))
    found, _, _ = await search.finish(timeout, max_bytes * 4)
    status = search.child.status
    if status and not found:
        cause = f"took more than {timeout:g} seconds" if search.timed_out else "was killed"
        raise ServiceError(f"the search {cause}: {_NARROW}")
    await stream.write(found + (f"[the search did not finish: {_NARROW}]".encode() if status else b""))


def _print_matches(pattern: Pattern[str], start: str, bytes_left: int) -> None:
    for path in _files(start):
        with contextlib.suppress(OSError, ServiceError):
            for match in _matches(pattern, path):
                line = match.encode(errors="replace")
                bytes_left -= len(line)
                if bytes_left < 0:
                    os.write(1, f"[there are more matches: {_NARROW}]".encode())
                    return
                os.write(1, line)


def _files(start: str) -> Iterator[str]:
    pending = [start]
    while pending:
        path = pending.pop()
        try:
            names = sorted(set(os.listdir(path)) - _SKIPPED, reverse=True)
        except OSError:
            yield path
        else:
            pending += [f"{path}/{name}" for name in names if not os.path.islink(f"{path}/{name}")]


def _matches(pattern: Pattern[str], path: str) -> Iterator[str]:
    with open_regular(path) as file:
        if b"\0" in file.read(8192):
            return
        file.seek(0)
        number = 1
        while piece := file.readline(_MAX_LINE_BYTES):
            line = piece.decode("utf-8-sig" if number == 1 else "utf-8", "replace").rstrip("\r\n")
            if found := pattern.search(line):
                first = max(found.start() - _SHOWN // 3, 0) if found.end() > _SHOWN else 0
                shown = "…" * bool(first) + line[first : first + _SHOWN] + "…" * (len(line) > first + _SHOWN)
                yield f"{path[len(WORKSPACE) + 1 :]}:{number}:{shown}\n"
            number += piece.endswith(b"\n")
