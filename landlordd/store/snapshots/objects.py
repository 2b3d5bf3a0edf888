"""Git's blobs, trees and commits, under git's own ids, in one SQLite file.

Loose objects would cost an fsync each, and packs are mapped into the reader's memory. Here a snapshot is
one transaction and one fsync, a refused one leaves nothing behind, and no git configuration is ever read.
"""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from landlordd.spec.errors import LandlordError
from landlordd.spec.filestream import exactly
from landlordd.spec.paths import encode_path
from landlordd.store.snapshots.threads import stop_if_cancelled

FOLDER = 0o40000
# No clock and no user: the same files on the same parents always get the same id.
SIGNATURE = "Landlord <landlord@localhost> 946684800 +0000"
_PIECE = 2**20

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA journal_size_limit = 4194304;
BEGIN;
CREATE TABLE IF NOT EXISTS blobs (id TEXT NOT NULL UNIQUE, content BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS records (key TEXT NOT NULL UNIQUE, json TEXT NOT NULL);
COMMIT;
"""


class DamagedStore(LandlordError):
    """This error says that part of a job's stored files is missing, or is not what was stored."""

    def __init__(self, file: Path, cause: str) -> None:
        super().__init__(
            f"the job's stored files are damaged ({cause}): restore {file} from a backup, or submit the job again"
        )


class TreeNode(NamedTuple):
    """One name in a tree. A folder's `size` and `files` count all that lies beneath it."""

    mode: int
    oid: str
    size: int
    files: int = 1


class Commit(NamedTuple):
    root: TreeNode
    parents: Sequence[str]
    generation: int
    """Greater than that of every ancestor."""


def object_id(kind: str, content: bytes) -> str:
    digest = hashlib.sha1(f"{kind} {len(content)}\0".encode(), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def encode_tree(nodes: Mapping[str, TreeNode]) -> bytes:
    named = [(encode_path(name), node) for name, node in nodes.items()]
    named.sort(key=lambda pair: pair[0] + b"/" if pair[1].mode == FOLDER else pair[0])
    return b"".join(b"%o %b\0%b" % (node.mode, name, bytes.fromhex(node.oid)) for name, node in named)


def encode_commit(tree: str, parents: Sequence[str], message: str) -> bytes:
    head = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    lines = [*head, f"author {SIGNATURE}", f"committer {SIGNATURE}", "", message, ""]
    return "\n".join(lines).encode(errors="replace")


EMPTY = TreeNode(FOLDER, object_id("tree", b""), 0, 0)
EMPTY_COMMIT = object_id("commit", encode_commit(EMPTY.oid, [], "No files"))


class Objects:
    """Safe to share between threads. An id that is not there raises KeyError."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._db = sqlite3.connect(file, isolation_level=None, check_same_thread=False, timeout=600)
        self._db.executescript(_SCHEMA)
        self._lock = threading.RLock()
        self._commits: dict[str, Commit] = {}
        self.written = 0
        """Bytes added since it was opened. Read it twice within a transaction to learn what that added."""

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and on disk afterwards. An inner one is part of the outer."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN IMMEDIATE")
            try:
                with self._db:
                    yield
            except BaseException:
                self._commits.clear()
                raise

    def add_all(self, other: "Objects") -> None:
        """Copy in every blob, tree and commit of another store, under the same ids."""
        with self._lock:
            self._db.execute("ATTACH ? AS other", (str(other._file),))
            try:
                with self._db:
                    self._db.execute("BEGIN")
                    self._db.execute("INSERT OR IGNORE INTO blobs SELECT * FROM other.blobs")
                    self._db.execute(
                        "INSERT OR IGNORE INTO records SELECT * FROM other.records"
                        " WHERE key GLOB 'tree *' OR key GLOB 'commit *'"
                    )
            finally:
                self._db.execute("DETACH other")

    def _row(self, query: str, key: str) -> Any:
        stop_if_cancelled()
        with self._lock:
            return self._db.execute(query, (key,)).fetchone()

    def _add(self, table: str, key: str, value: bytes | str) -> None:
        with self._lock:
            if self._db.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", (key, value)).rowcount:
                self.written += len(value)

    def record(self, key: str) -> Any:
        row = self._row("SELECT json FROM records WHERE key = ?", key)
        if row is None:
            raise KeyError(key)
        return json.loads(row[0])

    def set_record(self, key: str, value: Any) -> None:
        with self._lock:
            self._db.execute("REPLACE INTO records VALUES (?, ?)", (key, json.dumps(value)))

    def blob_size(self, oid: str) -> int | None:
        row = self._row("SELECT length(content) FROM blobs WHERE id = ?", oid)
        return None if row is None else int(row[0])

    def blob(self, oid: str) -> bytes:
        query = f"SELECT rowid, CASE WHEN length(content) <= {_PIECE} THEN content END FROM blobs WHERE id = ?"
        row = self._row(query, oid)
        if row is None:
            raise KeyError(oid)
        if row[1] is not None:
            return bytes(row[1])
        # SQLite would keep a copy of its own of a value that is selected.
        with self._lock, self._db.blobopen("blobs", "content", row[0], readonly=True) as blob:
            return blob.read()

    def pieces(self, oid: str, size: int) -> Iterator[bytes]:
        """A blob, without ever holding much of it."""
        if size <= _PIECE:
            yield self.blob(oid)
            return
        (rowid,) = self._row("SELECT rowid FROM blobs WHERE id = ?", oid)
        # Finding an offset means following a chain of pages from the start, so take long strides.
        for offset in range(0, size, 8 * _PIECE):
            with self._lock, self._db.blobopen("blobs", "content", rowid, readonly=True) as blob:
                blob.seek(offset)
                stride = [blob.read(_PIECE) for _ in range(8)]
            yield from filter(None, stride)

    def add_blob(self, content: bytes) -> str:
        oid = object_id("blob", content)
        self.add_pieces(oid, len(content), [content])
        return oid

    def add_pieces(self, oid: str, size: int, pieces: Iterable[bytes]) -> None:
        """A blob whose id is known to be right."""
        if size <= _PIECE:
            self._add("blobs", oid, b"".join(pieces))
            return
        # SQLite would make two copies of a value that is bound to a statement.
        with self.transaction():
            added = self._db.execute("INSERT OR IGNORE INTO blobs VALUES (?, zeroblob(?))", (oid, size))
            if added.rowcount and added.lastrowid:
                with self._db.blobopen("blobs", "content", added.lastrowid) as blob:
                    for piece in pieces:
                        blob.write(piece)
                self.written += size

    def add_from(self, file: IO[bytes], size: int) -> str:
        """Add the next `size` bytes, holding few of them. Raises BadInput if the file ends sooner."""
        if size <= _PIECE:
            return self.add_blob(exactly(file.read, size))

        def pieces() -> Iterator[bytes]:
            return (exactly(file.read, min(_PIECE, size - offset)) for offset in range(0, size, _PIECE))

        start = file.tell()
        digest = hashlib.sha1(f"blob {size}\0".encode(), usedforsecurity=False)
        for piece in pieces():
            digest.update(piece)
        file.seek(start)
        self.add_pieces(digest.hexdigest(), size, pieces())
        file.seek(start + size)
        return digest.hexdigest()

    def tree(self, oid: str) -> dict[str, TreeNode]:
        if oid == EMPTY.oid:
            return {}
        return {name: TreeNode._make(node) for name, node in self.record(f"tree {oid}").items()}

    def add_tree(self, nodes: Mapping[str, TreeNode]) -> TreeNode:
        oid = object_id("tree", encode_tree(nodes))
        self._add("records", f"tree {oid}", json.dumps(nodes, sort_keys=True, separators=(",", ":")))
        size = sum(node.size for node in nodes.values())
        return TreeNode(FOLDER, oid, size, sum(node.files for node in nodes.values()))

    def commit(self, oid: str) -> Commit:
        if oid == EMPTY_COMMIT:
            return Commit(EMPTY, [], 1)
        with self._lock:
            if oid not in self._commits:
                root, parents, generation = self.record(f"commit {oid}")
                self._commits[oid] = Commit(TreeNode._make(root), parents, generation)
            return self._commits[oid]

    def add_commit(self, root: TreeNode, parents: Sequence[str], message: str) -> str:
        oid = object_id("commit", encode_commit(root.oid, parents, message))
        generation = 1 + max((self.commit(parent).generation for parent in parents), default=0)
        self._add("records", f"commit {oid}", json.dumps(Commit(root, parents, generation)))
        return oid
