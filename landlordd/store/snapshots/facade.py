"""The async interface to one job's snapshots.

Readers and the writer have a connection each, so no read waits for a merge. Callers wait for their turn on the
event loop, and only the one whose turn it is holds a thread.
"""

import asyncio
import threading
from collections import Counter, OrderedDict
from collections.abc import AsyncGenerator, Callable, Container, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from landlordd.spec.filestream import File, in_chunks
from landlordd.spec.origin import ChangesHeading, History
from landlordd.spec.result import Changes, JobSource
from landlordd.spec.views import Review
from landlordd.store.snapshots import deliveries, diffs, merges, search
from landlordd.store.snapshots.file_tree import FileTree
from landlordd.store.snapshots.merges import Merge
from landlordd.store.snapshots.objects import EMPTY_COMMIT, FOLDER
from landlordd.store.snapshots.packs import link_packs, packs_in
from landlordd.store.snapshots.repository import Repository
from landlordd.store.snapshots.testfiles import touches_tests
from landlordd.store.snapshots.threads import in_thread
from landlordd.store.snapshots.trees import Change, Item

P = ParamSpec("P")
T = TypeVar("T")

_MAX_READERS = 3
_MERGES_KEPT = 8
_MAX_PIECE_BYTES = 2**20

_MergeRequest = tuple[tuple[str, ...], tuple[merges.Settlement, ...]]


class Snapshots:
    """A Snapshots object is one job's store of files, in which a commit id names each snapshot.

    Every method raises DamagedStore if what it reads is missing or does not match its id.
    """

    empty = EMPTY_COMMIT
    """This is the commit that has no files."""

    def __init__(self, path: Path) -> None:
        """Use `open`."""
        self.path = path
        self.source = self.empty
        """The job's starting files."""
        self.has_files = False
        """This says whether `source` holds any file."""
        self.origin = self.empty
        """This is what was uploaded: for a follow-up, by the first job of its chain."""
        self.base: str | None = None
        """This is the revision that the user gave to compare the source with."""
        self.setup_source: str | None = None
        """The files that `setup` runs on, if the upload gave others than the source."""
        self.proposed: str | None = None
        """The source with the changes that the upload gave for a check."""
        self.tag: str | None = None
        """This is the source's nearest git tag."""
        self.history: History | None = None
        """The source's last commits, if they were uploaded."""
        self._reader: Repository | None = None
        self._writer: Repository | None = None
        self._opening = threading.Lock()
        self._read_turns = asyncio.Semaphore(_MAX_READERS)
        self._write_turn = asyncio.Lock()
        self._merging: dict[_MergeRequest, asyncio.Task[Merge]] = {}
        self._waiters: Counter[asyncio.Task[Merge]] = Counter()
        self._merged: OrderedDict[_MergeRequest, Merge] = OrderedDict()

    @classmethod
    async def open(cls, path: Path, *, has_source: bool = False) -> Self:
        """Creates the store if there is none. With `has_source`, the store and its source must be there."""
        snapshots = cls(path)
        try:
            await in_thread(snapshots._load, has_source)
        except BaseException:
            await snapshots.aclose()
            raise
        return snapshots

    def _load(self, has_source: bool) -> None:
        self._reader = repository = Repository(self.path, has_source=has_source)
        self.source = repository.ref("source") or self.empty
        self.has_files = repository.tree_id(self.source) != repository.tree_id(self.empty)
        self.origin = repository.ref("origin") or self.source
        self.base = repository.ref("base")
        self.setup_source = repository.ref("setup")
        self.proposed = repository.ref("changes")
        self.tag = repository.meta.get("tag")
        self.history = repository.history

    async def aclose(self) -> None:
        """Merges that are under way are cancelled, and any later call fails."""
        reader, self._reader = self._reader, None
        for task in self._merging.values():
            task.cancel()

        def close() -> None:
            with self._opening:
                for repository in filter(None, (reader, self._writer)):
                    repository.close()

        await in_thread(close)

    async def reading(self, work: Callable[Concatenate[Repository, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run blocking work that stores nothing. This is for `sandbox.files`: others use the methods below."""
        async with self._read_turns:
            return await in_thread(work, self._open_reader(), *args, **kwargs)

    async def writing(self, work: Callable[Concatenate[Repository, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run blocking work that stores something, after all such work that came before it."""

        def write() -> T:
            with self._opening:
                self._open_reader()
                writer = self._writer = self._writer or Repository(self.path)
            return work(writer, *args, **kwargs)

        async with self._write_turn:
            return await in_thread(write)

    def _open_reader(self) -> Repository:
        if self._reader is None:
            raise RuntimeError(f"the snapshots in {self.path} were used after they were closed")
        return self._reader

    async def stream(
        self, work: Callable[Concatenate[Repository, P], Iterable[bytes]], *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[bytes]:
        """Yield the output of a blocking generator, in chunks. A slow consumer holds no thread."""
        chunks = in_chunks(_cut(work(self._open_reader(), *args, **kwargs)))
        while chunk := await self.reading(lambda _: next(chunks, b"")):
            yield chunk

    async def tree_id(self, commit: str) -> str:
        """Equal for two snapshots exactly if their files are."""
        return await self.reading(Repository.tree_id, commit)

    async def paths(self, commit: str) -> list[str]:
        return await self.reading(lambda repository: [item.path for item in repository.entries(commit)])

    async def top(self, commit: str) -> list[str]:
        """The names at the top of the tree. Those of folders end in a slash."""

        def names(repository: Repository) -> list[str]:
            nodes = repository.objects.tree(repository.tree_id(commit))
            return sorted(name + "/" * (node.mode == FOLDER) for name, node in nodes.items())

        return await self.reading(names)

    async def changed(self, old: str, new: str) -> list[Change]:
        return await self.reading(Repository.changed, old, new)

    async def select(self, commit: str, is_wanted: Callable[[str], bool]) -> list[Item]:
        """The files whose paths are wanted. `is_wanted` is called in a thread."""
        return await self.reading(lambda repository: [one for one in repository.entries(commit) if is_wanted(one.path)])

    async def browse(self, commit: str, look: Callable[[FileTree], T]) -> T:
        """Call `look` in a thread with the commit's files, and return what it returns."""
        return await self.reading(lambda repository: look(FileTree(repository, commit)))

    async def changed_tests(self, old: str, new: str) -> set[str]:
        """The changed paths that hold tests or their configuration, going by their names."""

        def find(repository: Repository) -> set[str]:
            return {change.path for change in repository.changed(old, new) if touches_tests(repository, change)}

        return await self.reading(find)

    async def find_texts(self, old: str, new: str, texts: Sequence[str]) -> dict[str, set[str]]:
        """The added and changed files that hold any of these texts, each with those that it holds."""
        return await self.reading(search.find_texts, old, new, texts)

    async def cherry_pick(self, old: str, new: str, paths: Iterable[str]) -> str:
        """Return a snapshot that is `old` with only these paths as they are in `new`."""
        chosen = set(paths)
        return await self.writing(Repository.cherry_pick, old, new, chosen) if chosen else old

    async def with_parent(self, commit: str, parent: str, message: str) -> str:
        """A snapshot with the files of `commit`, which merges take for a change to `parent`."""
        return await self.writing(Repository.with_parent, commit, parent, message)

    async def read(self, oid: str) -> bytes:
        return await self.reading(Repository.read, oid)

    async def export(self, commit: str, write: Callable[[Iterator[File]], T]) -> T:
        """Call `write` in a thread with the commit's files, and return what it returns."""

        def files(repository: Repository) -> Iterator[File]:
            return (File(item.path, item.mode, repository.read(item.oid)) for item in repository.entries(commit))

        return await self.reading(lambda repository: write(files(repository)))

    async def summarize(self, old: str, new: str, *, list_all: bool = False) -> Changes:
        return await self.reading(diffs.summarize, old, new, list_all=list_all)

    async def review(
        self, old: str, new: str, secrets: Sequence[str] = (), only: Container[str] | None = None
    ) -> Review:
        """Return the diff by file, cut to a size that people can read, with `secrets` hidden.

        `only` names the files.
        """
        return await self.reading(diffs.review_of, old, new, secrets, only)

    def patch(self, old: str, new: str) -> AsyncGenerator[bytes]:
        """The diff as `git apply` takes it."""
        return self.stream(diffs.patch, old, new)

    def file_stream(self, commit: str) -> AsyncGenerator[bytes]:
        """Yield all files of a commit, in the format of `spec.filestream`."""
        return self.stream(deliveries.files, commit)

    def change_stream(self, heading: ChangesHeading, source: str, *commits: str) -> AsyncGenerator[bytes]:
        """Yield all of `source`, then how each of the commits differs from the one before it."""
        return self.stream(deliveries.changes, heading, source, *commits)

    async def merge(self, commits: Sequence[str], settlements: Sequence[tuple[str, Sequence[str]]] = ()) -> Merge:
        """Return the clean merge of as many commits as fit, earlier ones first.

        A settlement is a commit that resolves the conflicts between its inputs. It joins the merge if the merge
        holds all of those inputs. Callers who ask for the same merge share the work, which stops when all have left.
        """
        unique = tuple(dict.fromkeys(commits))
        if len(unique) < 2:
            return Merge(unique[0] if unique else self.empty, [], [], [])
        request = unique, tuple((settled, tuple(inputs)) for settled, inputs in settlements)
        if request in self._merged:
            return self._merged[request]
        if request not in self._merging:
            self._merging[request] = asyncio.create_task(self._merge(request))
        task = self._merging[request]
        self._waiters[task] += 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiters[task] -= 1
            if not self._waiters[task]:
                del self._waiters[task], self._merging[request]
                task.cancel()

    async def _merge(self, request: _MergeRequest) -> Merge:
        merged = self._merged[request] = await self.writing(merges.merge, *request)
        if len(self._merged) > _MERGES_KEPT:
            self._merged.popitem(last=False)
        return merged

    async def merge_with_markers(self, commits: Sequence[str]) -> Merge:
        """Return a merge of all the commits, with markers in text conflicts and one side standing in the others."""
        return await self.writing(merges.with_markers, commits)

    async def new_markers(self, merged: Merge, commit: str) -> list[str]:
        """The paths in `commit`, made from `merge_with_markers`, that hold conflict markers which no input had."""
        return await self.reading(merges.new_markers, merged, commit)

    async def not_merged(self, commits: Iterable[str], into: str) -> set[str]:
        """Return those of the commits that are neither `into` nor an ancestor of it."""
        return await self.reading(Repository.not_merged, list(commits), into)

    async def edits_in(self, commits: Iterable[str]) -> set[str]:
        """Return those of the commits and their ancestors that have exactly one parent, so are neither merge nor
        source.
        """
        return await self.reading(Repository.edits_in, list(commits))

    @staticmethod
    async def inherit(old_folder: Path, delivered: str, new_folder: Path, *, with_history: bool = True) -> None:
        """Start a follow-up's store, whose source is what the earlier job delivered."""

        def inherit() -> None:
            link_packs(packs_in(old_folder), new_folder)
            with closing(Repository(old_folder)) as old, closing(Repository(new_folder)) as new:
                new.inherit(old, delivered, with_history=with_history)

        await in_thread(inherit)

    @staticmethod
    async def source_of(folder: Path) -> JobSource | None:
        """Say where the starting files of the store in this folder came from, if it has any."""

        def read() -> JobSource | None:
            if not folder.is_dir():
                return None
            with closing(Repository(folder)) as repository:
                meta = repository.meta
            return JobSource(repository=meta.get("repository"), commit=meta.get("origin", {}).get("commit"))

        return await in_thread(read)

    @staticmethod
    async def copy_files(old_folder: Path, commits: Sequence[str], new_folder: Path) -> list[str]:
        """Copy the files of these snapshots to another job's store, and return their snapshots there."""

        def copy() -> list[str]:
            with closing(Repository(old_folder)) as old, closing(Repository(new_folder)) as new:
                return [new.copy_from(old, commit) for commit in commits]

        return await in_thread(copy)

    @staticmethod
    async def copy(old_folder: Path, new_folder: Path, *, with_source: bool) -> bool:
        """Copy every snapshot. Without `with_source`, returns False and copies nothing if the sources differ."""

        def copy() -> bool:
            if with_source:
                link_packs(packs_in(old_folder), new_folder)
            with closing(Repository(old_folder)) as old, closing(Repository(new_folder)) as new:
                return new.copy_all(old, with_source=with_source)

        return await in_thread(copy)


def _cut(pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        for offset in range(0, len(piece), _MAX_PIECE_BYTES):
            yield piece[offset : offset + _MAX_PIECE_BYTES]
