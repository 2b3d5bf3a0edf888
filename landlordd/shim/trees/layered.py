"""Makes a layer, and turns a layer's files into a work dir's by writing only what differs.

Nothing but these services has run on the files, so they are trusted. A layer's git objects are loose, one file each.
A work dir can then hide those that another job's commit left, and git never has to copy a large pack to touch it.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
import zlib

from landlordd.shim.trees import disk, git, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO, Iterable, Iterator

_INDEX = ".git/index"
_REPEATS = ".git/objects/repeats"


def create(reader: BinaryIO, writer: BinaryIO, *, home: str, backdate: bool, with_setup: bool) -> None:
    """Fill an empty work dir. Reads the paths for git to ignore, then edits, then setup's archive."""
    from landlordd.shim.trees.ignore import exclude_file

    git.create(".git", exclude_file(wire.read_rows(reader)))
    disk.create(_INDEX, 0o644, [git.index([])])
    editor = _Editor(reader, backdate)
    editor.apply()
    if with_setup:
        from landlordd.shim.trees.setup import unpack

        unpack(reader, set(map(os.fsdecode, editor.index)), editor.folders)
    if backdate:
        disk.backdate_folders(editor.folders, editor.newer)


def update(reader: BinaryIO, writer: BinaryIO, *, home: str, backdate: bool, refs: dict[str, str]) -> None:
    """Reads edits. With `refs`, a list of more git objects follows, and then their contents."""
    editor = _Editor(reader, backdate)
    editor.apply()
    if not refs:
        return
    if backdate:
        disk.date_link_targets(editor.newer)
    git.write_refs(".git", refs)
    extras = wire.read_rows(reader)
    with open(f"{git.START_PACK}.pack", "wb") as file:
        pack = git.Pack(file, len({oid for _, oid, _ in extras}))
        for kind, oid, size in extras:
            _consume(pack.add(kind, oid, size, wire.read_pieces(reader, size)))
        disk.create(f"{git.START_PACK}.idx", 0o644, [pack.finish()])


def _consume(pieces: Iterable[bytes]) -> None:
    for _ in pieces:
        pass


class _Editor:
    """An editor reads the paths that are newer than setup, and then carries out messages until a null.

    A message is a method's name and its arguments. Content follows those that give a size.
    """

    def __init__(self, reader: BinaryIO, backdate: bool) -> None:
        self._reader = reader
        self._backdate = backdate
        self._objects = _LooseObjects()
        self.newer = set(wire.read_rows(reader))
        self.index: dict[bytes, bytes] = {}
        self.folders: set[str] = set()
        """These are known to be real folders that can be written in."""

    def apply(self) -> None:
        for name, *arguments in iter(lambda: wire.read(self._reader), None):
            getattr(self, name)(*arguments)
        self._objects.finish()
        if self.index:
            with open(_INDEX, "rb") as file:
                edited = git.edited_index(file.read(), self.index)
            with open(_INDEX, "wb") as replaced:
                replaced.write(edited)

    def remove(self, path: str, in_git: bool) -> None:
        os.unlink(path)
        if in_git:
            self.index[os.fsencode(path)] = b""
        with contextlib.suppress(OSError):  # The folder still holds something.
            for folder in sorted(disk.folders_of([path]), reverse=True):
                os.rmdir(folder)
                self.folders.discard(folder)

    def write(self, path: str, mode: int, oid: str, size: int, in_git: bool) -> None:
        """The file wins over whatever setup put in its place."""
        self._make_folder(path.rpartition("/")[0])
        found = disk.status_of(path)
        if found and stat.S_ISDIR(found.st_mode):
            disk.clear(path)
            os.rmdir(path)
        elif found:
            os.unlink(path)
        pieces = wire.read_pieces(self._reader, size)
        is_old = self._backdate and path not in self.newer
        made = disk.create(
            path, mode, self._objects.add("blob", oid, size, pieces) if in_git else pieces, is_old=is_old
        )
        if in_git:
            self.index[os.fsencode(path)] = git.index_entry(os.fsencode(path), mode, oid, made)

    def add_tree(self, oid: str, size: int) -> None:
        _consume(self._objects.add("tree", oid, size, wire.read_pieces(self._reader, size)))

    def release(self, oid: str) -> None:
        self._objects.released.append(oid)

    def _make_folder(self, path: str) -> None:
        if not path or path in self.folders:
            return
        self._make_folder(path.rpartition("/")[0])
        found = disk.status_of(path)
        if found and stat.S_ISDIR(found.st_mode):
            disk.allow(path, found, stat.S_IRWXU)
        else:
            if found:
                os.unlink(path)
            os.mkdir(path)
        self.folders.add(path)


class _LooseObjects:
    """These are git's loose objects, of which each stays for as long as some path uses it."""

    def __init__(self) -> None:
        self.released: list[str] = []
        """Each has lost one use. They go last, since a renamed file's object gets a use again."""
        self._repeated: list[str] = []

    def add(self, kind: str, oid: str, size: int, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Passes the pieces on. The object is written once they have all been taken."""
        path = _object_path(oid)
        if disk.status_of(path):
            self._repeated.append(oid)
            yield from pieces
            return
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.dirname(path))
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444)
        try:
            packer = zlib.compressobj(0, memLevel=1)
            held = packer.compress(f"{kind} {size}\0".encode())
            for piece in pieces:
                held += packer.compress(piece)
                if len(held) > wire.PIECE // 2:
                    disk.write_all(descriptor, [held])
                    held = b""
                yield piece
            disk.write_all(descriptor, [held + packer.flush()])
        finally:
            os.close(descriptor)

    def finish(self) -> None:
        if not (self._repeated or self.released):
            return
        repeats: dict[str, int] = {}
        with contextlib.suppress(FileNotFoundError), open(_REPEATS, "rb") as file:
            repeats = json.load(file)
        for oid in self._repeated:
            repeats[oid] = repeats.get(oid, 0) + 1
        for oid in self.released:
            left = repeats.pop(oid, 0) - 1
            if left < 0:
                os.unlink(_object_path(oid))
            elif left:
                repeats[oid] = left
        with open(_REPEATS, "w") as saved:
            saved.write(json.dumps(repeats))


def _object_path(oid: str) -> str:
    return f".git/objects/{oid[:2]}/{oid[2:]}"
