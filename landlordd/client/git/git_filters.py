"""Turns files as they are on disk into what a repository stores for them, as `git add` would.

No filter program is ever run. Line endings and encodings are git's own work, and LFS is simple enough to do
here; of any other filter we can only tell whether it changes files at all.
"""

import hashlib
import tempfile
from collections.abc import Collection
from pathlib import Path

from landlordd.client.git.command import Committed, Git
from landlordd.spec.paths import encode_path

_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_MAX_POINTER_BYTES = 1024
_REWRITING = ("ident", "working-tree-encoding")
_LINE_ENDINGS = ("text", "eol", "crlf")


class GitFilters:
    """These are the conversions that git would apply to some paths, in a repository whose commit holds `tree`."""

    def __init__(self, git: Git, tree: dict[str, Committed], paths: Collection[str]) -> None:
        self._git = git
        self._tree = tree
        self._attributes = git.attributes(paths, "filter", *_REWRITING, *_LINE_ENDINGS)

    def unknown_filter(self, path: str) -> str | None:
        """Return the filter that git would run on this path, unless it is LFS."""
        name = self._attributes.get(path, {}).get("filter")
        return name if name in self._git.filters and name != "lfs" else None

    def stored(self, path: str, content: bytes) -> bytes:
        attributes = self._attributes.get(path, {})
        if attributes.get("filter") == "lfs" and ("lfs" in self._git.filters or self._is_pointer(path)):
            return self._through_lfs(content)
        if attributes.keys() & _REWRITING or (b"\r\n" in content and self._loses_carriage_returns(path)):
            oid = self._git.line("hash-object", "-w", "--stdin", b"--path=" + encode_path(path), send=content)
            return self._git.run("cat-file", "blob", oid)
        return content

    def _loses_carriage_returns(self, path: str) -> bool:
        is_asked_for = self._attributes.get(path, {}).keys() & _LINE_ENDINGS
        is_automatic = self._git.config.get("core.autocrlf", "false") != "false"
        # git leaves a file alone that was committed with them, but hash-object does not look.
        return bool(is_asked_for or is_automatic) and b"\r\n" not in self._committed(path)

    def _is_pointer(self, path: str) -> bool:
        is_small = path in self._tree and self._tree[path].size < _MAX_POINTER_BYTES
        return is_small and self._committed(path).startswith(_LFS_POINTER)

    def _committed(self, path: str) -> bytes:
        found = self._tree.get(path)
        return self._git.run("cat-file", "blob", found.oid) if found and found.size else b""

    def _through_lfs(self, content: bytes) -> bytes:
        if not content or (len(content) < _MAX_POINTER_BYTES and content.startswith(_LFS_POINTER)):
            return content
        digest = hashlib.sha256(content).hexdigest()
        common = self._git.folder / self._git.line("rev-parse", "--git-common-dir")
        folder = common / self._git.config.get("lfs.storage", "lfs") / "objects" / digest[:2] / digest[2:4]
        if not (folder / digest).exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                Path(scratch, digest).write_bytes(content)
                Path(scratch, digest).rename(folder / digest)
        return _LFS_POINTER + f"oid sha256:{digest}\nsize {len(content)}\n".encode()
