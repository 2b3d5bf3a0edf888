"""A store that was emptied or changed gives a clear error, and never a wrong byte."""

import sqlite3
from contextlib import aclosing, closing

import pytest

from landlordd.spec.origin import ChangesHeading
from landlordd.store.snapshots import DamagedStore, Snapshots
from landlordd.store.snapshots.repository import Repository
from tests.support.trees import files_of, store

FILES = {"small": b"small\n", "folder/large": b"x" * 3 * 2**20}


def sql(statement):
    def run(file):
        with closing(sqlite3.connect(file)) as db, db:
            assert db.execute(statement).rowcount

    return run


DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "no database": lambda file: file.write_bytes(b"x" * 8192),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[: 2**20]),
    "small blob": sql("UPDATE blobs SET content = CAST('smell\n' AS BLOB) WHERE length(content) = 6"),
    "large blob": sql("UPDATE blobs SET content = zeroblob(length(content)) WHERE length(content) > 6"),
    "tree": sql("UPDATE records SET json = replace(json, 'small', 'smell')"),
    "older tree": sql(
        "UPDATE records SET json = replace(rtrim(json, '0123456789abcdef'), 'small', 'smell') WHERE key GLOB 'tree *'"
    ),
    "tree's syntax": sql("UPDATE records SET json = json || x'ff' WHERE key GLOB 'tree *'"),
    "commit": sql("UPDATE records SET json = replace(json, '[]', '[\"00\"]') WHERE key GLOB 'commit *'"),
}


async def drain(chunks):
    return [chunk async for chunk in chunks]


HEADING = ChangesHeading(job="a", goal="", status="complete")
USES = {
    "files": lambda s: drain(s.file_stream(s.source)),
    "diff": lambda s: drain(s.patch(s.empty, s.source)),
    "apply": lambda s: drain(s.change_stream(HEADING, s.source, s.source, s.source)),
    "export": lambda s: s.export(s.source, list),
    "follow-up": lambda s: Snapshots.inherit(s.path, s.source, s.path / "next"),
    "resume-from": lambda s: Snapshots.copy(s.path, s.path / "again", with_source=True),
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_every_use_of_a_damaged_store_fails(snapshots, damage):
    async def try_to(use):
        async with aclosing(await Snapshots.open(snapshots.path, has_source=True)) as opened:
            await use(opened)

    snapshots.set_ref("source", store(snapshots, FILES))
    snapshots.close()
    await try_to(USES["files"])
    DAMAGE[damage](snapshots.path / "objects.sqlite")
    for use in USES.values():
        with pytest.raises(DamagedStore, match=r"damaged \(.*\): restore .*objects.sqlite from a backup"):
            await try_to(use)


def test_commit_records_without_a_message_are_read(snapshots):
    commit = snapshots.objects.add_commit(snapshots.objects.commit(store(snapshots, {"a": b""})).root, [], "Merge")
    sql("UPDATE records SET json = replace(json, '\"Merge\"', '1')")(snapshots.path / "objects.sqlite")
    with closing(Repository(snapshots.path)) as reopened:
        assert files_of(reopened, commit) == {"a": b""}
