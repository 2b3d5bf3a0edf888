"""Searches files in a process of its own, since nothing can interrupt a regular expression in a thread."""

from __future__ import annotations

import os
import re
from collections import deque

from landlordd.shim.captured_process import CapturedProcess
from landlordd.shim.files import as_text, open_regular, resolve
from landlordd.shim.main import WORKSPACE
from landlordd.shim.streams import ServiceError
from landlordd.shim.trees.ignore import OWN_FOLDER, Rule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, Iterator

    from landlordd.shim.main import Shim
    from landlordd.shim.streams import ShimStream

_SKIPPED = {".git", ".venv", "node_modules", "__pycache__", OWN_FOLDER}
"""These folders are searched only when the search starts in them."""
_MAX_LINE_BYTES = 1024 * 1024
_SHOWN = 300
_MAX_GLOBS = 100
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_NARROW = "narrow the pattern or the path"


async def run(shim: Shim, stream: ShimStream, *, timeout: float, max_bytes: int, **query: Any) -> None:
    work = Search(max_bytes=max_bytes, **query).print_results
    search = CapturedProcess(shim.loop, shim.processes, lambda output: shim.processes.fork(work, output))
    found, _, _ = await search.finish(timeout, max_bytes * 4)
    status = search.child.status
    if status and not found:
        cause = f"took more than {timeout:g} seconds" if search.timed_out else "was killed"
        raise ServiceError(f"the search {cause}: {_NARROW}")
    await stream.write(found + (f"[the search did not finish: {_NARROW}]".encode() if status else b""))


class Search:
    """A search prints the lines that match a pattern or, with no pattern, the names of files."""

    def __init__(self, pattern: str | None, path: str, glob: str | None, context: int, max_bytes: int) -> None:
        """Raises ServiceError."""
        try:
            self._pattern = None if pattern is None else re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ServiceError(f"the pattern is not a regular expression: {error}") from None
        try:
            self._start = resolve(path)
            os.stat(self._start)
        except (OSError, ServiceError) as error:
            raise ServiceError(f"{path[:300]}: {getattr(error, 'strerror', error)}") from None
        self._globs = [Rule(each) for each in _expanded(re.sub(rf"\A(\.|{WORKSPACE})/", "/", glob))] if glob else []
        self._context = context
        self._bytes_left = max_bytes

    def print_results(self) -> None:
        for text in self._results():
            line = f"{text}\n".encode(errors="replace")
            self._bytes_left -= len(line)
            if self._bytes_left < 0:
                os.write(1, f"[there are more matches: {_NARROW}]".encode())
                return
            os.write(1, line)

    def _results(self) -> Iterator[str]:
        for path in filter(self._is_wanted, _files(self._start)):
            shown = path[len(WORKSPACE) + 1 :]
            if self._pattern is None:
                yield shown
                continue
            try:
                with open_regular(path) as file:
                    if (text := as_text(file)) is None:
                        raise ServiceError("it is a binary file, or text that is not UTF-8")
                    yield from self._matches(self._pattern, text, shown)
            except (OSError, ServiceError) as error:
                if path == self._start:
                    yield f"[{shown} was not searched: {getattr(error, 'strerror', error)}]"

    def _is_wanted(self, path: str) -> bool:
        """A glob may count from the folder that is searched, or from the top."""
        if not self._globs:
            return True
        name, spellings = os.path.basename(path), {path[len(top) + 1 :] for top in (self._start, WORKSPACE)}
        is_match = any(glob.matches(spelling, name, False) for glob in self._globs for spelling in spellings)
        return is_match == self._globs[0].ignores  # A glob that begins with ! wants all other files.

    def _matches(self, pattern: re.Pattern[str], file: BinaryIO, path: str) -> Iterator[str]:
        """Lines of context are marked as grep marks them."""
        before: deque[str] = deque(maxlen=self._context)
        number, last_match = 1, 0
        while piece := file.readline(_MAX_LINE_BYTES):
            line = piece.decode(errors="replace").rstrip("\r\n")
            if found := pattern.search(line):
                if self._context and last_match and number - last_match > 2 * self._context + 1:
                    yield "--"
                yield from before
                before.clear()
                first = max(found.start() - _SHOWN // 3, 0) if found.end() > _SHOWN else 0
                yield f"{path}:{number}:{_excerpt(line, first)}"
                last_match = number
            elif last_match and number - last_match <= self._context and self._context:
                yield f"{path}-{number}-{_excerpt(line, 0)}"
            elif self._context:
                before.append(f"{path}-{number}-{_excerpt(line, 0)}")
            number += piece.endswith(b"\n")


def _excerpt(line: str, first: int) -> str:
    return "…" * bool(first) + line[first : first + _SHOWN] + "…" * (len(line) > first + _SHOWN)


def _expanded(glob: str) -> list[str]:
    """Write out alternatives such as *.{js,ts}."""
    done, waiting = [], [glob]
    while waiting:
        glob = waiting.pop()
        if found := _BRACES.search(glob):
            waiting += [glob[: found.start()] + each + glob[found.end() :] for each in found[1].split(",")]
        else:
            done.append(glob)
        if len(done) + len(waiting) > _MAX_GLOBS:
            raise ServiceError(f"the glob has more than {_MAX_GLOBS} alternatives")
    return done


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
