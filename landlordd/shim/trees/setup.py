"""Packs what `setup` made into an archive, and unpacks that in other containers.

The archive is a message for each folder, file and link, each followed by its content, and then null.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat

from landlordd.shim.streams import ServiceError
from landlordd.shim.trees import disk, ignore, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO, Container, Iterator

_MAX_NAMED = 50


def save(
    reader: BinaryIO, writer: BinaryIO, *, home: str, key: str, limits: dict[str, int], secrets: list[str]
) -> None:
    """Writes four lists of paths, and then the archive."""
    # These are imported late: every fill imports this module for `unpack`, and would wait for these to be compiled.
    from landlordd.shim.trees.capture import load_baseline
    from landlordd.shim.trees.scan import Scan

    disk.unlock_top()
    baseline = load_baseline(reader, writer, home, key)
    tracked, folders = baseline.tracked, disk.folders_of(baseline.tracked)
    scan = Scan(baseline, limits["files"], limits["depth"])
    changed = scan.missing | {
        path
        for path, found in scan.candidates.items()
        if path in tracked and tracked[path] != baseline.describe(disk.git_mode(found), disk.blob_id(path, found))
    }
    skip = {".git", ignore.OWN_FOLDER, f"{home}/{ignore.OWN_FOLDER}", *tracked}
    added = dict(_walk("", os.stat("."), skip, limits["depth"]))
    members = {**added, **dict(_walk(f"{home}/", os.stat(home), skip, limits["depth"]))}
    for paths in (
        _record(added, folders),
        [path for path in scan.candidates if path not in tracked],
        sorted(changed),
        [path for path, found in members.items() if _is_installed_copy(path, found)][:_MAX_NAMED],
    ):
        writer.writelines(wire.encode_rows(paths))
    needles = [os.fsencode(secret) for secret in secrets]
    # A later snapshot may lack a tracked folder that holds something of setup's.
    needed = disk.folders_of(path for path in added if path not in folders)
    for path, found in members.items():
        if path not in folders or path in needed:
            writer.writelines(_without_secrets(path, _member(path, found), needles))
    writer.write(wire.encode(None))


def _walk(prefix: str, found: os.stat_result, skip: set[str], depth: int) -> Iterator[tuple[str, os.stat_result]]:
    if not depth:
        raise ServiceError(f"the folder {prefix[:100]}… is nested too deep")
    for entry in disk.list_folder(prefix or ".", found):
        path, inner = prefix + entry.name, entry.stat(follow_symlinks=False)
        is_folder = stat.S_ISDIR(inner.st_mode)
        if path not in skip and (is_folder or disk.git_mode(inner)):
            yield path, inner
            if is_folder:
                yield from _walk(f"{path}/", inner, skip, depth - 1)


def _record(added: dict[str, os.stat_result], tracked_folders: Container[str]) -> Iterator[str]:
    """List caches as a whole and all else file by file, so that a tenant can add to a folder that setup made."""
    cache = None
    for path, found in added.items():
        if path in tracked_folders or (cache and path.startswith(cache)):
            continue
        if not stat.S_ISDIR(found.st_mode):
            yield path
        elif ignore.is_cache(os.path.basename(path)) or any(f"{path}/{m}" in added for m in ignore.CACHE_MARKS):
            cache = f"{path}/"
            yield path


def _is_installed_copy(path: str, found: os.stat_result) -> bool:
    """Installers note in this file which folder a package came from, and whether it is editable."""
    if path.endswith(".dist-info/direct_url.json") and stat.S_ISREG(found.st_mode) and found.st_size < 65536:
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            origin = json.loads(b"".join(disk.content(path, found)))
            is_ours = f"{origin['url']}/".startswith(f"file://{os.getcwd()}/")
            return is_ours and not origin["dir_info"].get("editable")
    return False


def _member(path: str, found: os.stat_result) -> Iterator[bytes]:
    is_folder = stat.S_ISDIR(found.st_mode)
    yield wire.encode([path, found.st_mode, found.st_mtime_ns, 0 if is_folder else found.st_size])
    if not is_folder:
        yield from disk.content(path, found)


def _without_secrets(path: str, pieces: Iterator[bytes], secrets: list[bytes]) -> Iterator[bytes]:
    overlap = max(map(len, secrets), default=1)
    window = b""
    for piece in pieces:
        window = window[-overlap:] + piece
        if any(secret in window for secret in secrets):
            for secret in secrets:
                path = path.replace(os.fsdecode(secret), "***")
            raise ServiceError(
                f"setup saved a value from setup_env in {path}, where tenants could read it; "
                "have setup delete that file when it is done"
            )
        yield piece


def unpack(reader: BinaryIO, files: Container[str], folders: Container[str]) -> None:
    """The snapshot's `files` and `folders` are there already, and win over what setup put in their place."""
    mine = []
    blocked = None
    for path, mode, mtime, size in iter(lambda: wire.read(reader), None):
        pieces = wire.read_pieces(reader, size)
        if path in files:
            blocked = f"{path}/"
        if path in files or path in folders or (blocked and path.startswith(blocked)):
            for _ in pieces:
                pass
            continue
        if stat.S_ISDIR(mode):
            os.mkdir(path)
            mine.append((path, mode, mtime))
        else:
            if disk.create(path, mode, pieces).st_mode != mode and stat.S_ISREG(mode):
                os.chmod(path, stat.S_IMODE(mode))
            os.utime(path, ns=(mtime, mtime), follow_symlinks=False)
    for path, mode, mtime in reversed(mine):
        os.utime(path, ns=(mtime, mtime))
        os.chmod(path, stat.S_IMODE(mode))
