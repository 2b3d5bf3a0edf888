"""Remembers what was last uploaded from a folder, so that the next upload can leave out what has not changed.

Only paths and stamps are kept, never contents. Whatever goes wrong with the cache costs one whole upload.
"""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

_MAX_KEPT = 20


class EarlierUpload(NamedTuple):
    """This is an upload that the daemon may still have, with the stamps of its source's and its base's files."""

    id: str
    source: dict[str, str]
    base: dict[str, str]


class UploadCache:
    """This is the record of the last upload of one folder to one daemon."""

    def __init__(self, socket: Path, folder: Path) -> None:
        key = hashlib.sha256(b"\0".join(os.fsencode(os.path.realpath(path)) for path in (socket, folder)))
        self._file = platformdirs.user_cache_path("landlord") / "uploads" / f"{key.hexdigest()[:32]}.json"

    def load(self) -> EarlierUpload | None:
        try:
            upload, source, base = json.loads(self._file.read_bytes())
            return EarlierUpload(str(upload), dict(source), dict(base))
        except (OSError, ValueError, TypeError):
            return None

    def save(self, upload: EarlierUpload) -> None:
        folder = self._file.parent
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
                file.write(json.dumps(upload, separators=(",", ":")))
            os.replace(file.name, self._file)
            for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-_MAX_KEPT]:
                old.unlink()
