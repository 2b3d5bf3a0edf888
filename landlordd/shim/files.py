"""The file tools. They touch regular files beneath /workspace and nothing else."""

from __future__ import annotations

import contextlib
import os
import stat

from landlordd.shim import frames
from landlordd.shim.main import WORKSPACE
from landlordd.shim.streams import ServiceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO, Iterator

    from landlordd.shim.main import Shim
    from landlordd.shim.streams import ShimStream

MAX_EDIT_BYTES = 16 * 1024 * 1024


async def read_bytes(shim: Shim, stream: ShimStream, *, path: str, max_bytes: int) -> None:
    with _explained(path), open_regular(resolve(path)) as file:
        while data := file.read(frames.CHUNK):
            max_bytes -= len(data)
            if max_bytes < 0:
                raise ServiceError("it is too large")
            await stream.write(data)


async def read_text(shim: Shim, stream: ShimStream, *, path: str, offset: int, limit: int, max_bytes: int) -> None:
    with _explained(path):
        real = resolve(path)
        if os.path.isdir(real):
            await stream.write(_page(iter(_listing(real)[offset - 1 :]), offset, limit, max_bytes))
            return
        with open_regular(real) as file:
            await _skip_lines(shim, file, offset - 1)
            await stream.write(_page(iter(lambda: file.readline(max_bytes + 1), b""), offset, limit, max_bytes))


async def write(shim: Shim, stream: ShimStream, *, path: str) -> None:
    with _explained(path):
        if path.endswith("/"):
            raise ServiceError("it names a folder")
        with _replacing(resolve(path)) as file:
            while data := await stream.read():
                file.write(data)


async def edit(shim: Shim, stream: ShimStream, *, path: str, old: str, new: str) -> None:
    with _explained(path):
        real = resolve(path)
        with open_regular(real) as file:
            if os.fstat(file.fileno()).st_size > MAX_EDIT_BYTES:
                raise ServiceError(f"it is over {MAX_EDIT_BYTES >> 20} MiB: edit it with a command")
            content = file.read()
        start, end, replacement = _find_once(content, old.encode(), new.encode())
        with _replacing(real) as file:
            file.writelines([memoryview(content)[:start], replacement, memoryview(content)[end:]])


def resolve(path: str) -> str:
    if "\0" in path:
        raise ServiceError("a path cannot hold a NUL character")
    return _inside(os.path.realpath(os.path.join(WORKSPACE, path)))


def open_regular(real: str) -> BinaryIO:
    # Opening a FIFO would wait for a writer.
    fd = os.open(real, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY)
    try:
        _require_regular(os.fstat(fd))
        # A link that was swapped in since `resolve` could lead to the shim's own files in /proc.
        _inside(os.readlink(f"/proc/self/fd/{fd}"))
    except BaseException:
        os.close(fd)
        raise
    return open(fd, "rb")


def _inside(real: str) -> str:
    if not (real + "/").startswith(WORKSPACE + "/"):
        raise ServiceError(f"it is outside {WORKSPACE}")
    return real


def _require_regular(found: os.stat_result) -> None:
    if not stat.S_ISREG(found.st_mode):
        raise ServiceError("it is a folder" if stat.S_ISDIR(found.st_mode) else "it is not a regular file")


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ServiceError(f"{path[:300]}: {error.strerror}") from None
    except RecursionError:
        raise ServiceError(f"{path[:300]}: it is nested too deeply") from None
    except ServiceError as error:
        raise ServiceError(f"{path[:300]}: {error}") from None


@contextlib.contextmanager
def _replacing(real: str) -> Iterator[BinaryIO]:
    """Write a new file that replaces the old one, with its mode, once it is whole, so a failure loses nothing."""
    folder = os.path.dirname(real)
    try:
        old = os.lstat(real)
    except FileNotFoundError:
        old = None
        os.makedirs(folder, exist_ok=True)
    if old:
        _require_regular(old)
        if not os.access(real, os.W_OK):
            raise ServiceError("it is read-only")
    draft = f"{folder}/.landlord-{os.urandom(6).hex()}"
    try:
        with open(draft, "xb") as file:
            yield file
            if old:
                file.flush()  # A later write would clear the set-id bits.
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
        os.rename(draft, real)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def _find_once(content: bytes, old: bytes, new: bytes) -> tuple[int, int, bytes]:
    if not old:
        raise ServiceError("the text to replace is empty")
    if old not in content and b"\r" not in old:
        # Whoever reads a file with Windows line ends does not see them.
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    start = content.find(old)
    if start < 0:
        raise ServiceError("the text to replace was not found")
    if content.find(old, start + 1) >= 0:
        raise ServiceError("the text to replace occurs more than once: give more of what surrounds it")
    return start, start + len(old), new


def _listing(folder: str) -> list[bytes]:
    with os.scandir(os.fsencode(folder)) as entries:
        return sorted(entry.name + (b"/\n" if entry.is_dir(follow_symlinks=False) else b"\n") for entry in entries)


async def _skip_lines(shim: Shim, file: BinaryIO, count: int) -> None:
    while count and (data := file.read(1024 * 1024)):
        found = data.count(b"\n")
        if found >= count:
            file.seek(-len(data.split(b"\n", count)[-1]), os.SEEK_CUR)
            return
        count -= found
        await shim.loop.sleep()


def _page(lines: Iterator[bytes], offset: int, limit: int, max_bytes: int) -> bytes:
    """Return whole lines while they fit, and say how to go on."""
    page = bytearray()
    for number, line in enumerate(lines, offset):
        if not page and len(line) > max_bytes:
            return line[:max_bytes] + b"\n[line %d is cut; any further lines start at offset %d]" % (number, number + 1)
        if number - offset >= limit or len(page) + len(line) > max_bytes:
            return bytes(page) + b"[more from offset %d]" % number
        page += line
    if not page and offset > 1:
        raise ServiceError(f"it has fewer than {offset} lines")
    return bytes(page)
