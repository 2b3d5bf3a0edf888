"""Asks a work dir which of its files are new, without taking a snapshot."""

import time
from typing import Any

from pydantic import TypeAdapter

from landlordd.sandbox.files.setup import Setup
from landlordd.sandbox.files.written import open_scan
from landlordd.sandbox.protocol import Sandbox
from landlordd.spec.paths import MAX_DEPTH, MAX_FILES
from landlordd.store.snapshots import Snapshots

# pydantic's own `str` refuses the escapes that stand for bytes which are not UTF-8.
_PATHS = TypeAdapter(list[Any])


async def new_files(sandbox: Sandbox, snapshots: Snapshots, start: str, setup: Setup | None) -> list[str]:
    """The list may be empty if no file has been added since the last call. Raises CannotSave."""
    if not sandbox.may_have_new_files:
        return []
    sandbox.may_have_new_files = False
    arguments = {"max_depth": MAX_DEPTH, "asked_at": time.time_ns()}
    async with open_scan(sandbox, snapshots, start, setup, "new_files.find", arguments) as stream:
        paths = await stream.rows(_PATHS, 2 * MAX_FILES)
        await stream.finish()
    return [path for path in paths if isinstance(path, str)]
