"""The file tools. They touch regular files beneath /workspace and nothing else."""

from __future__ import annotations

import contextlib
import io
import os
import stat

from landlordd.shim import frames, text_files
from landlordd.shim.main import WORKSPACE
from landlordd.shim.streams import ServiceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO, Iterator

    from landlordd.shim.main import Shim
    from landlordd.shim.streams import ShimStream

MAX_EDIT_BYTES = 16 * 1024 * 1024
_SHOWN_START_BYTES = 32
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


async def read_bytes(shim: Shim, stream: ShimStream, *, path: str, max_bytes: int) -> None:
    with _explained(path), open_regular(resolve(path)) as file:
        while data := file.read(frames.CHUNK):
            max_bytes -= len(data)
            if max_bytes < 0:
                raise ServiceError("it is too large")
            await stream.write(data)


async def read_text(
    shim: Shim, stream: ShimStream, *, path: str, offset: int, limit: int, max_bytes: int, numbered: bool
) -> None:
    """For a binary file, answers with a NUL, its size, a space and its first bytes."""
    with _explained(path):
        real = resolve(path)
        if os.path.isdir(real):
            await stream.write(_page(iter(_listing(real)[offset - 1 :]), offset, limit, max_bytes))
            return
        with open_regular(real) as file:
            text = as_text(file)
            if text is None:
                await stream.write(b"\0%d %b" % (os.fstat(file.fileno()).st_size, file.read(_SHOWN_START_BYTES)))
                return
            await _skip_lines(shim, text, offset - 1)
            lines = iter(lambda: text.readline(max_bytes + 1).replace(b"\0", b"\xff"), b"")
            if numbered:
                lines = (b"%d\t%b" % each for each in enumerate(map(text_files.with_lf, lines), offset))
            page = _page(lines, offset, limit, max_bytes)
            note = b"" if text_files.is_utf8(page) else "[not UTF-8: other bytes are shown as \ufffd]\n".encode()
            await stream.write(note + page)


async def write(shim: Shim, stream: ShimStream, *, path: str) -> None:
    with _explained(path), _replacing(_file_path(path)) as file:
        while data := await stream.read():
            file.write(data)


async def write_text(shim: Shim, stream: ShimStream, *, path: str) -> None:
    """Keeps the encoding and the line endings of the file that it replaces, and answers with those that it kept."""
    with _explained(path):
        real, pieces = _file_path(path), []
        while data := await stream.read():
            pieces.append(data)
        content, kept = b"".join(pieces), []
        before = b""
        with contextlib.suppress(OSError), open_regular(real) as file:
            before = file.read(MAX_EDIT_BYTES)
        if before and not text_files.is_binary(before[: text_files.HEAD_BYTES]):
            encoding = text_files.Encoding(before)
            encoding.check_can_hold(before, content)
            before = before.decode(encoding.name, "replace").encode()
            if 2 * before.count(b"\r\n") > before.count(b"\n") and content.count(b"\n") > content.count(b"\r\n"):
                content = text_files.with_crlf(content)
                kept.append("CRLF line endings")
            if encoding.bom:
                content = encoding.from_utf8(text_files.Encoding(content).to_utf8(content))
                kept.append(f"{encoding.name} with a byte-order mark")
        with _replacing(real) as file:
            file.write(content)
    await stream.write(" and ".join(kept).encode())


async def edit(shim: Shim, stream: ShimStream, *, path: str, old: str, new: str, replace_all: bool) -> None:
    """Answers with the number of replacements."""
    from landlordd.shim.editing import replace

    with _explained(path):
        real = resolve(path)
        with open_regular(real) as file:
            content = _whole(file)
        if text_files.is_binary(content[: text_files.HEAD_BYTES]):
            raise ServiceError("it is a binary file, or text that is not UTF-8: change it with a command")
        encoding = text_files.Encoding(content)
        content = encoding.to_utf8(content)
        encoding.check_can_hold(content, new.encode())
        content, count = replace(content, old.encode(), new.encode(), everywhere=replace_all)
        with _replacing(real) as file:
            file.write(encoding.from_utf8(content))
    await stream.write(b"%d" % count)


def as_text(file: BinaryIO) -> BinaryIO | None:
    """Return the file as UTF-8 with no byte-order mark, or None if it is binary."""
    head = file.read(text_files.HEAD_BYTES)
    file.seek(0)
    if text_files.is_binary(head):
        return None
    encoding = text_files.Encoding(head)
    if encoding.is_wide:
        return io.BytesIO(encoding.to_utf8(_whole(file)))
    file.seek(len(encoding.bom))
    return file


def _whole(file: BinaryIO) -> bytes:
    if os.fstat(file.fileno()).st_size > MAX_EDIT_BYTES:
        raise ServiceError(f"it is over {MAX_EDIT_BYTES >> 20} MiB: use a command")
    return file.read()


def _file_path(path: str) -> str:
    if path.endswith("/"):
        raise ServiceError("it names a folder")
    return resolve(path)


def resolve(path: str) -> str:
    if "\0" in path:
        raise ServiceError("a path cannot hold a NUL character")
    written = os.path.join(WORKSPACE, path)
    real = os.path.realpath(written)
    if _is_inside(os.path.normpath(written)) and not _is_inside(real):
        raise ServiceError(f"it leads through a link to a place outside {WORKSPACE}")
    return _inside(real)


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


def _is_inside(path: str) -> bool:
    return (path + "/").startswith(WORKSPACE + "/")


def _inside(real: str) -> str:
    if not _is_inside(real):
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
            start = line[: max_bytes + 1].rstrip(_CONTINUATION_BYTES)[:-1]  # It ends with a whole character.
            return start + b"\n[line %d is cut; any further lines start at offset %d]" % (number, number + 1)
        if number - offset >= limit or len(page) + len(line) > max_bytes:
            return bytes(page) + b"[more from offset %d]" % number
        page += line
    if not page and offset > 1:
        raise ServiceError(f"it has fewer than {offset} lines")
    return bytes(page)
