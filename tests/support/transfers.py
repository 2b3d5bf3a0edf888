"""The client's and the daemon's halves of a transfer, joined with no socket between them."""

import asyncio
import os

from landlordd.spec.paths import EXECUTABLE, FILE, LINK
from landlordd.store.snapshots.repository import FileEntry, Repository
from landlordd.store.snapshots.uploads import Uploads
from tests.support.repositories import Link, Script, as_value


async def stream_of(chunks):
    for chunk in chunks:
        yield chunk


def received(state_dir, chunks):
    uploads = Uploads(state_dir)
    return Repository(asyncio.run(uploads.peek(asyncio.run(uploads.receive(stream_of(chunks), 0)), 0)))


def files_in(snapshots, commit):
    return {item.path: as_value(item.mode, snapshots.read(item.oid)) for item in snapshots.entries(commit)}


def entry(path, value):
    if isinstance(value, Link):
        return FileEntry(path, LINK, os.fsencode(value.target))
    return FileEntry(path, EXECUTABLE, value.content) if isinstance(value, Script) else FileEntry(path, FILE, value)


def edited(snapshots, commit, changes):
    files = files_in(snapshots, commit) | changes
    return snapshots.write([entry(path, value) for path, value in files.items() if value is not None], "Work")
