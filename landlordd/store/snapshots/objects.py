"""Git's blobs, trees and commits, under git's own ids, in one SQLite file.

Loose objects would cost an fsync each, and packs are mapped into the reader's memory. Here a snapshot is
one transaction and one fsync, a refused one leaves nothing behind, and no git configuration is ever read.
Everything is checked against its id when it is read. A store can also read the sealed files of `packs.py`.
"""

import hashlib
import itertools
import json
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from landlordd.spec.errors import LandlordError
from landlordd.spec.filestream import exactly
from landlordd.spec.paths import encode_path
from landlordd.store.snapshots.packs import mark_damaged
from landlordd.store.snapshots.threads import stop_if_cancelled

T = TypeVar("T")

FOLDER = 0o40000
# No clock and no user: the same files on the same parents always get the same id.
SIGNATURE = "Landlord <landlord@localhost> 946684800 +0000"
_PIECE = 2**20
_NAMES_PER_LINE = 2000
_MAX_CACHED_NAMES = 50_000
# Older commit records hold a number in place of the message, which was always one of these.
_MESSAGES = ("Changes", "Merge", "Starting files", "Base")
_SIGNS_OF_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_HAS = {"blobs": "SELECT 1 FROM blobs WHERE id = ?", "records": "SELECT 1 FROM records WHERE key = ?"}

_DURABLE = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304;"
# A draft is thrown away unless it is finished, so it is written once and synced once.
_DRAFT = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;"
_SCHEMA = """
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
    """A TreeNode is one name in a tree. A folder's `size` and `files` count all that lies beneath it."""

    mode: int
    oid: str
    size: int
    files: int = 1


class StoredCommit(NamedTuple):
    """A StoredCommit is a snapshot's top folder, and the commits that the snapshot was made from."""

    root: TreeNode
    parents: Sequence[str]


def object_id(kind: str, content: bytes) -> str:
    digest = hashlib.sha1(f"{kind} {len(content)}\0".encode(), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def encode_tree(nodes: Mapping[str, TreeNode]) -> bytes:
    named = [(encode_path(name), node) for name, node in nodes.items()]
    named.sort(key=lambda pair: pair[0] + b"/" if pair[1].mode == FOLDER else pair[0])
    return b"".join([b"%o %b\0%b" % (node.mode, name, bytes.fromhex(node.oid)) for name, node in named])


def encode_commit(tree: str, parents: Sequence[str], message: str) -> bytes:
    head = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    lines = [*head, f"author {SIGNATURE}", f"committer {SIGNATURE}", "", message, ""]
    return "\n".join(lines).encode(errors="replace")


EMPTY = TreeNode(FOLDER, object_id("tree", b""), 0, 0)
EMPTY_COMMIT = object_id("commit", encode_commit(EMPTY.oid, [], "No files"))


class _Access:
    """This context manager locks a connection, and turns SQLite's reports of a corrupt file into DamagedStore."""

    def __init__(self, damage: Callable[[str], DamagedStore]) -> None:
        self._damage = damage
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._lock.release()
        if error and getattr(error, "sqlite_errorcode", 0) & 0xFF in _SIGNS_OF_DAMAGE:
            raise self._damage("SQLite cannot read the file") from error


def _damage(file: Path | None, packs: Sequence[Path], cause: str) -> DamagedStore:
    mark_damaged(packs)
    return DamagedStore(file if file and not packs else (file or packs[0]).parent, cause)


class Objects:
    """An Objects is one connection to a store of git objects, which threads may share.

    An id that is not there, or whose object does not match it, raises DamagedStore.
    """

    def __init__(self, file: Path | None, packs: Sequence[Path] = (), *, is_draft: bool = False) -> None:
        """With no file, only the packs are read. A draft will become a pack, and takes nothing that they hold."""
        self._damage = partial(_damage, file, packs)
        self._lock = _Access(self._damage)
        self._is_draft = is_draft
        self._commits: dict[str, StoredCommit] = {}
        self._trees: dict[str, dict[str, TreeNode]] = {}
        self._cached_names = 0
        self.written = 0
        """Bytes added since it was opened. Read it twice within a transaction to learn what that added."""
        self._db = sqlite3.connect(file or ":memory:", isolation_level=None, check_same_thread=False, timeout=600)
        self._packs: list[sqlite3.Connection] = []
        try:
            with self._lock:
                self._db.executescript((_DRAFT if is_draft else _DURABLE) + _SCHEMA)
                for pack in packs:
                    address = f"{pack.absolute().as_uri()}?immutable=1"
                    self._packs.append(sqlite3.connect(address, uri=True, check_same_thread=False))
        except BaseException as error:
            self.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the damaged schema
                raise self._damage("SQLite cannot read the file") from error
            raise

    def close(self) -> None:
        with self._lock:
            for connection in (self._db, *self._packs):
                connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Write all or nothing, and sync it to disk. An inner transaction is part of the outer."""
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
            finally:
                self._trees.clear()
                self._cached_names = 0

    def add_all(self, other: "Objects") -> None:
        """Copy in every blob, tree and commit of another store's own file, under the same ids."""
        with other._lock, self.transaction():
            for name, size in other._db.execute("SELECT CAST(id AS BLOB), length(content) FROM blobs"):
                oid = name.decode(errors="replace")
                self.add_pieces(oid, size, other.pieces(oid, size))
            for name, text in other._db.execute("SELECT CAST(key AS BLOB), CAST(json AS BLOB) FROM records"):
                kind, _, oid = name.decode(errors="replace").partition(" ")
                if kind in ("tree", "commit"):
                    (other.tree if kind == "tree" else other.commit)(oid)  # which checks it
                    self._add("records", f"{kind} {oid}", text.decode(errors="replace"))

    def add_tree_from(self, other: "Objects", tree: str) -> None:
        """Copy in a tree and all that lies beneath it. A tree that is here already is whole, and is not read."""
        if tree == EMPTY.oid or self._find(_HAS["records"], f"tree {tree}"):
            return
        with self.transaction():
            nodes = other.tree(tree)
            for node in nodes.values():
                if node.mode == FOLDER:
                    self.add_tree_from(other, node.oid)
                elif not self.has_blob(node.oid):
                    self.add_pieces(node.oid, node.size, other.pieces(node.oid, node.size))
            self.add_tree(nodes)

    def _find(
        self, query: str, key: str, places: Sequence[sqlite3.Connection] | None = None
    ) -> tuple[sqlite3.Connection, Any] | None:
        """Return the first of the files that has a row for this key, and that row."""
        stop_if_cancelled()
        with self._lock:
            for connection in (self._db, *self._packs) if places is None else places:
                if row := connection.execute(query, (key,)).fetchone():
                    return connection, row
        return None

    def _damaged(self, kind: str, oid: str, *, missing: bool = False) -> DamagedStore:
        return self._damage(f"{kind} {oid[:10]!a} {'is missing' if missing else 'has changed'}")

    def _is_packed(self, table: str, key: str) -> bool:
        return self._is_draft and bool(self._packs and self._find(_HAS[table], key, self._packs))

    def _add(self, table: str, key: str, value: bytes | str) -> None:
        stop_if_cancelled()
        if self._is_packed(table, key):
            return
        with self._lock:
            if self._db.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", (key, value)).rowcount:
                self.written += len(value)

    def _parsed(self, key: str, parse: Callable[[bytes], T]) -> T | None:
        found = self._find("SELECT CAST(json AS BLOB) FROM records WHERE key = ?", key)
        try:
            return parse(found[1][0]) if found else None
        except (ValueError, TypeError, AttributeError):
            raise self._damage(f"the record {key[:17]!a} has changed") from None

    def record(self, key: str, convert: Callable[[Any], T]) -> T | None:
        """Return what `set_record` stored, passed through `convert`."""
        return self._parsed(key, lambda text: convert(json.loads(text)))

    def set_record(self, key: str, value: Any) -> None:
        with self._lock:
            self._db.execute("REPLACE INTO records VALUES (?, ?)", (key, json.dumps(value)))

    def has_blob(self, oid: str) -> bool:
        return bool(self._find(_HAS["blobs"], oid))

    def blob_size(self, oid: str) -> int | None:
        """Only the store's own file is asked. The packs hold other jobs' files too, which a tenant must not probe."""
        found = self._find("SELECT length(content) FROM blobs WHERE id = ?", oid, [self._db])
        return int(found[1][0]) if found else None

    def blob(self, oid: str) -> bytes:
        query = f"SELECT rowid, CASE WHEN length(content) <= {_PIECE} THEN CAST(content AS BLOB) END FROM blobs"
        found = self._find(f"{query} WHERE id = ?", oid)
        if found is None:
            raise self._damaged("blob", oid, missing=True)
        place, row = found
        content: bytes | None = row[1]
        if content is None:
            # SQLite would keep a copy of its own of a value that is selected.
            with self._lock, place.blobopen("blobs", "content", row[0], readonly=True) as blob:
                content = blob.read()
        if object_id("blob", content) != oid:
            raise self._damaged("blob", oid)
        return content

    def pieces(self, oid: str, size: int) -> Iterator[bytes]:
        """Yield a blob, without ever holding much of it. The last piece comes only if the whole blob matches its id."""
        if size <= _PIECE:
            if len(content := self.blob(oid)) != size:
                raise self._damaged("the size of blob", oid)
            yield content
            return
        found = self._find("SELECT rowid, length(content) FROM blobs WHERE id = ?", oid)
        if found is None or found[1][1] != size:
            raise self._damaged("blob", oid, missing=found is None)
        place, row = found
        digest = hashlib.sha1(f"blob {size}\0".encode(), usedforsecurity=False)
        # Finding an offset means following a chain of pages from the start, so take long strides.
        for offset in range(0, size, 8 * _PIECE):
            stop_if_cancelled()
            with self._lock, place.blobopen("blobs", "content", row[0], readonly=True) as blob:
                blob.seek(offset)
                stride = [blob.read(_PIECE) for _ in range(8)]
            for piece in stride:
                digest.update(piece)
            if offset + 8 * _PIECE >= size and digest.hexdigest() != oid:
                raise self._damaged("blob", oid)
            yield from filter(None, stride)

    def add_blob(self, content: bytes) -> str:
        oid = object_id("blob", content)
        self.add_pieces(oid, len(content), [content])
        return oid

    def add_pieces(self, oid: str, size: int, pieces: Iterable[bytes]) -> None:
        """Add a blob whose id is known to be right."""
        if size <= _PIECE:
            self._add("blobs", oid, b"".join(pieces))
            return
        if self._is_packed("blobs", oid):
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

    def tree(self, oid: str, *, keep: bool = True) -> Mapping[str, TreeNode]:
        """Pass `keep=False` for a tree that is unlikely to be read again soon."""
        if oid == EMPTY.oid:
            return {}
        if cached := self._trees.get(oid):
            return cached
        nodes = self._parsed(f"tree {oid}", lambda text: _parse_tree(oid, text))
        if nodes is None:
            raise self._damaged("tree", oid, missing=True)
        if keep:
            self._cache(oid, nodes)
        return nodes

    def _cache(self, oid: str, nodes: dict[str, TreeNode]) -> None:
        """A merge reads the same folders many times. They are kept only until its transaction ends."""
        with self._lock:
            if self._db.in_transaction and oid not in self._trees:
                while self._cached_names > _MAX_CACHED_NAMES:
                    self._cached_names -= len(self._trees.pop(next(iter(self._trees))))
                self._trees[oid] = nodes
                self._cached_names += len(nodes)

    def add_tree(self, nodes: Mapping[str, TreeNode]) -> TreeNode:
        ordered = {name: nodes[name] for name in sorted(nodes)}
        oid = object_id("tree", encode_tree(ordered))
        self._add("records", f"tree {oid}", _dump_tree(oid, ordered))
        self._cache(oid, ordered)
        size = sum(node.size for node in nodes.values())
        return TreeNode(FOLDER, oid, size, sum(node.files for node in nodes.values()))

    def commit(self, oid: str) -> StoredCommit:
        if oid == EMPTY_COMMIT:
            return StoredCommit(EMPTY, [])
        if known := self._commits.get(oid):
            return known
        with self._lock:
            if oid not in self._commits:
                commit = self._parsed(f"commit {oid}", lambda text: _parse_commit(oid, text))
                if commit is None:
                    raise self._damaged("commit", oid, missing=True)
                self._commits[oid] = commit
            return self._commits[oid]

    def add_commit(self, root: TreeNode, parents: Sequence[str], message: str) -> str:
        oid = object_id("commit", encode_commit(root.oid, parents, message))
        self._add("records", f"commit {oid}", json.dumps([root, parents, message]))
        return oid


def _dump_tree(oid: str, nodes: Mapping[str, TreeNode]) -> str:
    """Return a JSON object and a checksum that ties it to its id, which is far quicker to check than the id itself.

    The object comes in lines that are written and parsed apart, since the json module holds the GIL.
    """
    remaining = iter(nodes.items())
    batches = iter(lambda: dict(itertools.islice(remaining, _NAMES_PER_LINE)), {})
    text = "{" + ",\n".join(json.dumps(batch, separators=(",", ":"))[1:-1] for batch in batches) + "}"
    return text + _checksum(oid, text)


def _checksum(oid: str, text: str) -> str:
    return f"{zlib.crc32((oid + text).encode()):08x}"


def _parse_tree(oid: str, record: bytes) -> dict[str, TreeNode]:
    """Older records have no checksum, and are checked against the id."""
    inner, _, checksum = record.decode()[1:].rpartition("}")
    batches = (json.loads(f"{{{line}}}") for line in inner.split(",\n"))
    nodes = {name: tuple.__new__(TreeNode, node) for batch in batches for name, node in batch.items()}
    if not (checksum == _checksum(oid, f"{{{inner}}}") if checksum else object_id("tree", encode_tree(nodes)) == oid):
        raise ValueError(oid)
    return nodes


def _parse_commit(oid: str, text: bytes) -> StoredCommit:
    fields, parents, message = json.loads(text)
    root = TreeNode._make(fields)
    messages = [message] if isinstance(message, str) else _MESSAGES
    if root.mode != FOLDER or all(object_id("commit", encode_commit(root.oid, parents, m)) != oid for m in messages):
        raise ValueError(oid)
    return StoredCommit(root, parents)
