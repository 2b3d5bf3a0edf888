"""Takes a snapshot of a work dir. The shim lists the changes, and the host believes none of it unchecked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Annotated, Literal

from pydantic import Field, TypeAdapter

from landlordd.sandbox.files.setup import PATHS, SCAN_LIMITS, Setup
from landlordd.sandbox.files.tree_stream import CannotSave
from landlordd.sandbox.files.written import open_scan
from landlordd.sandbox.protocol import DiskLimitBroken, ProtocolBroken, Sandbox
from landlordd.shim.trees import wire
from landlordd.spec.errors import BadInput
from landlordd.spec.paths import (
    LINK,
    MAX_FILES,
    MAX_LINK_BYTES,
    Listing,
    Tally,
    check_content,
    show_path,
    show_size,
)
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.repository import Item, Repository
from landlordd.store.snapshots.threads import spool_in, write_in_thread
from landlordd.store.snapshots.trees import Clash, TreeBuilder

_MAX_LEFT_OUT = 50
_DELETED = 0
_ROWS = TypeAdapter(
    list[
        tuple[
            str,
            Literal[0, 0o100644, 0o100755, 0o120000],
            Annotated[str, Field(pattern="^([0-9a-f]{40})?$")],
            Annotated[int, Field(ge=0, lt=2**63)],
        ]
    ]
)


@dataclass(frozen=True)
class Captured:
    """A Captured is a snapshot of a work dir, with what it left out and what it cost."""

    commit: str
    left_out: list[str]
    """Some of the new files that a .gitignore kept out, and of setup's that were edited. Safe to show."""
    stored_bytes: int = 0


async def capture(
    sandbox: Sandbox, snapshots: Snapshots, start: str, *, setup: Setup | None = None, max_bytes: int
) -> Captured:
    """Return a child of `start`, or `start` itself if nothing changed. The caller holds `sandbox.paused()`.

    Raises CannotSave, DiskLimitBroken if the store would grow by more than `max_bytes`, and ProtocolBroken.
    """
    # The contents wait in a file, so that a slow shim never holds the store's lock.
    async with spool_in(snapshots.path) as spool:
        async with open_scan(sandbox, snapshots, start, setup, "capture.capture", {"limits": SCAN_LIMITS}) as stream:
            rows = await stream.rows(_ROWS, 2 * MAX_FILES + 1)
            left_out = [show_path(path) for path in (await stream.message(PATHS))[:_MAX_LEFT_OUT]]
            if not rows:
                return Captured(start, left_out)
            proposal = await snapshots.writing(_Proposal, start, map(Item._make, rows), max_bytes)
            await stream.send(snapshots.stream(lambda _: wire.encode_rows(item.path for item in proposal.wanted)))
            await write_in_thread(stream.pieces(proposal.wanted_bytes), spool.write)
            await stream.finish()
        commit, stored = await snapshots.writing(lambda _: proposal.store(spool))
    return Captured(commit, left_out, stored)


class _Proposal:
    """A Proposal is the shim's list of changes, which is checked before any content is fetched."""

    def __init__(self, snapshots: Repository, start: str, listed: Iterable[Item], max_bytes: int) -> None:
        changes = list(listed)
        self._objects = snapshots.objects
        self._start = start
        self._max_bytes = max_bytes
        self._root = self._objects.commit(start).root
        self._draft = TreeBuilder(self._objects, self._root)
        self._files = [item for item in changes if item.mode != _DELETED]
        self._replaced: dict[str, int] = {}
        """The sizes of the contents that these changes remove, which a renamed file need not send."""
        try:
            self._tally = self._edit(changes)
        except BadInput as error:
            raise CannotSave(str(error)) from None
        except Clash as clash:
            raise ProtocolBroken(f'the shim listed "{show_path(clash.path)}" as both file and folder') from None
        self.wanted = self._unknown_contents()
        self.wanted_bytes = sum(item.size for item in self.wanted)
        self._check_growth(self.wanted_bytes)

    def _edit(self, changes: list[Item]) -> Tally:
        tally = Tally(self._root.files, self._root.size)
        for change in changes:
            if old := self._draft.get(change.path):
                self._draft.remove(old.path)
                self._replaced[old.oid] = old.size
                tally.files -= 1
                tally.size -= old.size
        for item in self._files:
            tally.add(item.path, item.size)
        tally.check()
        listing = Listing()
        for item in self._files:
            listing.add(item.path, item.size)
            self._draft.put(item)
        return tally

    def _unknown_contents(self) -> list[Item]:
        sizes: dict[str, int | None] = dict(self._replaced)
        wanted = []
        for item in self._files:
            if item.oid not in sizes:
                sizes[item.oid] = self._objects.blob_size(item.oid)
            if sizes[item.oid] is None:
                sizes[item.oid] = item.size
                wanted.append(item)
            if not item.oid or sizes[item.oid] != item.size or (item.mode == LINK and item.size > MAX_LINK_BYTES):
                raise _misdescribed(item)
        return wanted

    def _check_growth(self, size: int) -> None:
        if size > self._max_bytes:
            raise DiskLimitBroken(
                f"the snapshot would add {show_size(size)}, and the disk limit leaves room for "
                f"{show_size(max(self._max_bytes, 0))}; the largest files: {self._tally.largest() or 'none'}"
            )

    def store(self, contents: IO[bytes]) -> tuple[str, int]:
        """Return the commit, and the bytes that it added."""
        objects = self._objects
        contents.seek(0)
        with objects.transaction():
            before = objects.written
            for item in self.wanted:
                if objects.add_from(contents, item.size) != item.oid:
                    raise _misdescribed(item)
            for link in (item for item in self._files if item.mode == LINK):
                try:
                    check_content(link.path, link.mode, objects.blob(link.oid))
                except BadInput:
                    raise _misdescribed(link) from None
            root = self._draft.save()
            commit = self._start if root.oid == self._root.oid else objects.add_commit(root, [self._start], "Changes")
            self._check_growth(objects.written - before)
            return commit, objects.written - before


def _misdescribed(item: Item) -> ProtocolBroken:
    return ProtocolBroken(f'"{show_path(item.path)}" is not what the shim said it is')
