"""Sends the commits that a job's `history` asks for into a work dir. The host never looks inside their pack."""

from collections.abc import Iterator

from landlordd.sandbox.files.tree_stream import open_tree_stream
from landlordd.sandbox.protocol import Sandbox
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.repository import Item, Repository

_PLACES = {
    "pack": ".git/objects/pack/pack-history.pack",
    "idx": ".git/objects/pack/pack-history.idx",
    "shallow": ".git/shallow",
}


async def add_history(sandbox: Sandbox, snapshots: Snapshots) -> None:
    """Call this once the work dir has its .git. Raises CannotSave."""
    if snapshots.history is None:
        return
    files = await snapshots.reading(_files)
    sizes = {_PLACES[item.path]: item.size for item in files}
    async with open_tree_stream(sandbox, "trees.history.add", {"sizes": sizes}) as stream:
        await stream.send(snapshots.stream(_contents, files))
        await stream.finish()


def _files(repository: Repository) -> list[Item]:
    stored = repository.entries(repository.ref("history") or repository.empty())
    return [item for item in stored if item.path in _PLACES and item.size]


def _contents(repository: Repository, files: list[Item]) -> Iterator[bytes]:
    for item in files:
        yield from repository.objects.pieces(item.oid, item.size)
