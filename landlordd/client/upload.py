"""Sends a job's starting files to the daemon. The source is only ever read."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from landlordd.client.connection import Connection
from landlordd.client.git.command import Git
from landlordd.client.git.hidden_changes import HiddenChanges, hidden_changes
from landlordd.client.git.history import pack_history
from landlordd.client.git.source import Source
from landlordd.client.upload_cache import EarlierUpload, UploadCache
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.filestream import DELETED, END_MARK, File, file_start, heading, in_chunks
from landlordd.spec.origin import TAG_PATTERN, Origin, UploadHeading
from landlordd.spec.paths import show_path, show_size
from landlordd.spec.text import one_line, some_of

_ANNOUNCE_ABOVE_BYTES = 50 * 2**20
_MIN_CACHED_FILES, _MIN_CACHED_BYTES = 200, 2**20
"""A smaller source is sent whole each time."""


@dataclass(frozen=True)
class Uploaded:
    """This describes an upload that the daemon has accepted."""

    id: str
    files: int
    bytes: int
    description: str
    """An example is: 12 files (3.4 KiB) from /home/ada/shop at 1a2b3c4, with uncommitted changes"""
    warnings: list[str]


@dataclass(frozen=True)
class Staging:
    """This says how the upload of a commit departs from that commit, for a task of an evaluation."""

    setup_ref: str
    """`setup` runs on exactly the files of this commit, so its result can come from no other."""
    left_out: Sequence[str] = ()
    """These folders are in neither the source nor the files for `setup`."""
    changes: Sequence[File] = ()
    """A check tests the source with these changes, and trusts them no more than a tenant's."""


def upload_source(
    connection: Connection,
    folder: Path | str,
    ref: str | None = None,
    base: str | None = None,
    progress: Callable[[str], None] | None = None,
    meter: Callable[[int, int], None] = lambda sent, total: None,
    history: int | None = None,
    staging: Staging | None = None,
) -> Uploaded:
    """Upload the files on disk or, with `ref`, those of a commit. Raises BadInput, before sending if it can."""
    cache = UploadCache(connection.socket_path, Path(folder))
    upload = Upload(Path(folder), ref, base, history, earlier=cache.load(), staging=staging)
    try:
        received = _send(connection, upload, progress, meter)
    except BadInput:
        if not upload.earlier:
            raise
        # The daemon no longer has the earlier upload, or is of a release that takes only whole ones.
        upload.earlier = None
        received = _send(connection, upload, progress, meter)
    tally = upload.source.tally
    if tally.files >= _MIN_CACHED_FILES or tally.size >= _MIN_CACHED_BYTES:
        cache.save(upload.as_earlier(received))
    return Uploaded(received, tally.files, tally.size, upload.description, upload.warnings)


def _send(
    connection: Connection, upload: "Upload", progress: Callable[[str], None] | None, meter: Callable[[int, int], None]
) -> str:
    total = upload.source.bytes_to_send(upload.earlier.source if upload.earlier else {})
    if progress and total > _ANNOUNCE_ABOVE_BYTES:
        progress(f"Uploading {show_size(total)}")

    def metered() -> Iterator[bytes]:
        sent = 0
        for chunk in upload.chunks():
            yield chunk
            sent += len(chunk)
            meter(min(sent, total), total)

    with connection.stream("POST", "/v1/uploads", metered(), query={"repository": upload.repository}) as response:
        return str(response.json()["id"])


class Upload:
    """An upload is a source that was listed and found to be within the limits. Creating one raises BadInput."""

    def __init__(
        self,
        folder: Path,
        ref: str | None = None,
        base: str | None = None,
        history: int | None = None,
        *,
        earlier: EarlierUpload | None = None,
        staging: Staging | None = None,
    ) -> None:
        if not os.path.isdir(folder):
            raise BadInput(f"the source {show_path(str(folder))} is not a folder")
        self._folder = folder.resolve()
        self.repository = self._folder.name
        self._heading = UploadHeading(has_base=base is not None)
        self.earlier = earlier
        """Only what differs from this upload is sent."""
        self._state = ""
        self._hidden = HiddenChanges([], [])
        self.source = Source(self._folder)
        self._trees = [self.source]
        self._setup_source = Source(self._folder)
        self._changes = staging.changes if staging else ()
        try:
            self._list(ref, base)
            if staging:
                self._stage(staging)
            for tree, known in self._trees_and_known():
                tree.check(known)
        except TooLarge as error:
            cure = "list untracked files in .gitignore to leave them out, or give a subfolder as the source"
            raise TooLarge(f"the source is too large: {error}; {cure}") from None
        self._history = None
        commit = self._heading.origin and self._heading.origin.commit
        if history and commit and (git := Git.around(self._folder)):
            self._history = pack_history(git, commit, base and self._commit(git, base), history)
            self._heading.history = self._history.summary if self._history else None

    @property
    def description(self) -> str:
        tally = self.source.tally
        files = f"{tally.files:,} file{'' if tally.files == 1 else 's'} ({show_size(tally.size)})"
        return f"{files} from {show_path(str(self._folder))}{self._state}"

    @property
    def warnings(self) -> list[str]:
        kinds = [
            (
                self.source.missing_submodules,
                "submodules that are not checked out arrive empty",
                "see: git submodule update --init --recursive",
            ),
            (self._hidden.absent, "files that are not checked out are left out", "--ref HEAD gives them all"),
            (self._hidden.edited, "edits that git status hides are uploaded", "--ref HEAD leaves them out"),
        ]
        return [f"{what}: {some_of(map(show_path, paths))} ({cure})" for paths, what, cure in kinds if paths]

    def chunks(self) -> Iterator[bytes]:
        """Yield the stream that the daemon takes."""
        # A daemon of an earlier release refuses a key that it does not know.
        newer = ("history", "has_setup_source", "has_changes", "changes_to")
        fields = self._heading.model_dump(exclude={name for name in newer if not getattr(self._heading, name)})
        yield heading(fields | ({"changes_to": self.earlier.id} if self.earlier else {}))
        for tree, known in self._trees_and_known():
            yield from in_chunks(tree.pieces(known))
        if self._heading.has_setup_source:
            yield from in_chunks(self._setup_source.pieces(self.source.stamps))
        if self._changes:
            for file in sorted(self._changes, key=lambda file: file.mode != DELETED):
                yield file_start(file.path, file.mode, len(file.content)) + file.content
            yield END_MARK
        if self._history:
            yield from self._history.pieces()

    def as_earlier(self, received: str) -> EarlierUpload:
        """Describe this upload for the next one, given the id under which the daemon has stored it."""
        return EarlierUpload(received, self.source.stamps, self._trees[1].stamps if self._heading.has_base else {})

    def _trees_and_known(self) -> Iterator[tuple[Source, dict[str, str]]]:
        known = (self.earlier.source, self.earlier.base) if self.earlier else ({}, {})
        return zip(self._trees, known, strict=False)

    def _list(self, ref: str | None, base: str | None) -> None:
        git = Git.around(self._folder)
        if git is None or _is_left_out(git):
            if ref is not None or base is not None:
                raise BadInput(f"--ref and --base need a git repository, and none holds {self._shown}")
            self.source.add_plain_folder()
            return
        self.repository = Path(str(self._folder).removesuffix(git.subfolder or "")).name
        if base is not None:
            self._trees.append(Source(self._folder))
            self._trees[-1].add_commit(git, self._commit(git, base))
        commit = git.commit_of("HEAD") if ref is None else self._commit(git, ref)
        changed: list[str] = []
        if commit and ref is not None:
            self.source.add_commit(git, commit)
            if git.subfolder and not self.source.tally.files:
                raise BadInput(f'{self._shown} holds no files in "{one_line(ref, 80)}"')
        elif git.line("rev-parse", "--is-inside-work-tree") == "true":
            self.source.add_work_tree(git)
            changed = self._note_changes(git) if commit else []
            self._hidden = hidden_changes(git)
        else:
            raise BadInput(f"{self._shown} has no work tree: name a commit with --ref")
        self._state = f" at {commit[:7]}{self._state}" if commit else ""
        self._heading.tag = commit and _nearest_tag(git, commit)
        self._heading.origin = Origin.model_construct(
            commit=commit,
            subfolder=git.subfolder,
            uncommitted=changed,
            hidden=self._hidden.edited,
            submodules=self.source.submodules,
        )

    def _stage(self, staging: Staging) -> None:
        git = Git(self._folder)
        self._setup_source.add_commit(git, commit := self._commit(git, staging.setup_ref))
        # Setup can read the tag, so the source's own would make it run again for each release.
        self._heading.tag = _nearest_tag(git, commit)
        for tree in (self.source, self._setup_source):
            tree.leave_out(staging.left_out)
        self._heading.has_setup_source, self._heading.has_changes = True, bool(staging.changes)

    def _note_changes(self, git: Git) -> list[str]:
        """Return the tracked paths that differ from HEAD. git knows this even of files that a filter rewrote."""
        options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "--untracked-files=normal")
        records = git.records("status", *options, ".")
        self._state = ", with uncommitted changes" if records else ""
        skipped = len("XY ") + (len(git.subfolder) + 1 if git.subfolder else 0)
        return [record[skipped:] for record in records if record[:2] not in ("??", "A ") and record[skipped:]]

    def _commit(self, git: Git, revision: str) -> str:
        if commit := git.commit_of(revision):
            return commit
        raise BadInput(f'"{one_line(revision, 80)}" is no commit in {self._shown}')

    @property
    def _shown(self) -> str:
        return show_path(str(self._folder))


def _is_left_out(git: Git) -> bool:
    """A folder that the repository around it ignores, such as a scratch folder, is a plain one."""
    return bool(git.subfolder and git.maybe("check-ignore", "--no-index", ".") and not git.run("ls-files"))


def _nearest_tag(git: Git, commit: str) -> str | None:
    tag = git.maybe("describe", "--tags", "--abbrev=0", commit)
    return tag if tag and len(tag) <= 200 and re.fullmatch(TAG_PATTERN, tag, re.ASCII) else None
