"""Brings a job's files to the user's disk. They come from tenants, so the path rule is applied once more."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from landlordd.client.connection import Connection, job_path
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.filestream import File, read_heading, read_tree
from landlordd.spec.paths import EXECUTABLE, LINK, encode_path, show_path


def check_out_dir(path: Path | str) -> None:
    """Raises BadInput unless `path` is an empty folder, or a new one, that we may write."""
    path = Path(path).absolute()
    shown = show_path(str(path))
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not os.path.isdir(nearest):
        raise BadInput(f"cannot put files in {shown}: {show_path(str(nearest))} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK | (os.R_OK if nearest == path else 0)):
        raise BadInput(f"cannot put files in {shown}: you may not write to {show_path(str(nearest))}")
    if nearest == path and any(path.iterdir()):
        raise BadInput(f"{shown} is not empty: name a new or empty folder")


def export_files(connection: Connection, job: str, folder: Path | str, role: str | None = None) -> int:
    """Write the job's result, or one tenant's work, and return the number of files."""
    check_out_dir(folder)
    with connection.download(job_path(job, "files"), query={"role": role}) as response:
        read_heading(response.read)
        return write_folder(read_tree(response.read), Path(folder))


def write_folder(files: Iterable[File], folder: Path) -> int:
    """Write all of the files or none. They must have passed the path rule. Raises LandlordError."""
    folder = Path(os.path.realpath(folder))
    check_out_dir(folder)
    try:
        with _made(folder), tempfile.TemporaryDirectory(prefix=".landlord-", dir=folder) as staging:
            count = _write(files, os.fsencode(staging))
            if os.listdir(folder) != [os.path.basename(staging)]:
                raise BadInput(f"{show_path(str(folder))} is no longer empty: name a new or empty folder")
            _move_all(Path(staging), folder)
    except OSError as error:
        raise LandlordError(f"cannot put files in {show_path(str(folder))}: {error.strerror}") from None
    return count


@contextlib.contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make the folder and its parents, and remove those again if the block fails."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in missing:
            with contextlib.suppress(OSError):
                path.rmdir()
        raise


def _write(files: Iterable[File], root: bytes) -> int:
    """Links come last, so nothing goes through one even where the file system takes `A` and `a` for one."""
    count, links, folders = 0, [], {root}
    for file in files:
        count += 1
        place = os.path.join(root, encode_path(file.path))
        with _naming(file):
            if (parent := os.path.dirname(place)) not in folders:
                os.makedirs(parent, exist_ok=True)
                folders.add(parent)
            if file.mode == LINK:
                links.append((file, place))
                continue
            permissions = 0o777 if file.mode == EXECUTABLE else 0o666
            with open(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as opened:
                opened.write(file.content)
    for file, place in links:
        with _naming(file):
            os.symlink(file.content, place)
    return count


@contextlib.contextmanager
def _naming(file: File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        clash = isinstance(error, FileExistsError | NotADirectoryError)
        cause = "this file system takes it for another of the job's paths" if clash else error.strerror
        raise LandlordError(f'cannot write "{show_path(file.path)}", so nothing was written: {cause}') from None


def _move_all(staging: Path, folder: Path) -> None:
    moved = []
    try:
        for name in os.listdir(staging):
            moved.append((staging / name).rename(folder / name))
    except BaseException:
        for path in moved:
            path.rename(staging / path.name)
        raise
