"""Packs a repository's last commits for the tenants' `.git`. The repository itself is only read."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from landlordd.client.git.command import Git, GitFailed
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.filestream import END_MARK, file_start
from landlordd.spec.origin import MAX_MESSAGES_CHARS, History
from landlordd.spec.paths import FILE, MAX_FILE_BYTES, encode_path, show_size

_MESSAGES = 30
_SHA1_CHARS = 40
_PARENT = re.compile(rb"^parent (\w+)$", re.MULTILINE)
_KEPT_HEADER = re.compile(rb"^(?:author|committer|encoding) .*$", re.MULTILINE)


@dataclass(frozen=True)
class PackedHistory:
    """A packed history is a git pack with its index and its list of shallow commits."""

    summary: History
    files: dict[str, bytes]

    def pieces(self) -> Iterator[bytes]:
        """Yield the files in the format of `spec.filestream`."""
        for name, content in self.files.items():
            yield from (file_start(name, FILE, len(content)), content)
        yield END_MARK


def pack_history(source: Git, commit: str, base: str | None, count: int) -> PackedHistory | None:
    """Return None if no commit has touched the source's folder. Raises BadInput."""
    if len(commit) != _SHA1_CHARS:
        raise BadInput("history: tenants get a SHA-1 repository, which cannot hold this one's SHA-256 commits")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        git = borrowing(source, scratch)
        within = ["--", f":(literal){source.subfolder}"] if source.subfolder else []
        listed = git.line("rev-list", "--date-order", "--parents", f"--max-count={count}", commit, *within)
        parents = {oid: others for oid, *others in map(str.split, listed.splitlines())}
        if not parents:
            return None
        shared = parents.keys() - set(git.line("rev-list", commit, f"^{base}").split()) if base else set()
        if source.subfolder:
            ids, shallow = _narrowed(git, scratch, parents, source.subfolder), []
        else:
            shallow = _boundary(git, list(parents))
            ids = {oid: oid for oid in (*parents, *shallow)}
        own = [ids[oid] for oid in parents if oid not in shared]
        summary = History(
            head=ids[next(iter(parents))],
            commits=len(parents),
            fork=next((ids[oid] for oid in parents if oid in shared), None),
            messages=_messages(git, own[:_MESSAGES]),
        )
        return PackedHistory(summary, _pack(git, scratch, list(ids.values())) | {"shallow": _lines(shallow)})


def _lines(oids: list[str]) -> bytes:
    return "".join(f"{oid}\n" for oid in oids).encode()


def borrowing(source: Git, scratch: Path) -> Git:
    """Make an empty repository that reads the source's objects, so that nothing is written beside them."""
    Git(scratch).run(
        "init", "--bare", "--template=", f"--object-format={source.line('rev-parse', '--show-object-format')}"
    )
    objects, shallow = (source.folder / source.line("rev-parse", "--git-path", name) for name in ("objects", "shallow"))
    (scratch / "objects/info/alternates").write_bytes(os.fsencode(objects.absolute()) + b"\n")
    if shallow.exists():
        shutil.copy(shallow, scratch / "shallow")
    return Git(scratch, git_dir=scratch)


def _boundary(git: Git, commits: list[str]) -> list[str]:
    """Return the commits at which the history is cut.

    Git cuts a commit from all its parents or from none, so a merge that keeps one parent brings the other along.
    """
    chosen = set(commits)
    shallow: list[str] = []
    for oid, content in zip(commits, git.blobs(commits), strict=True):
        parents = [parent.decode() for parent in _PARENT.findall(content.partition(b"\n\n")[0])]
        missing = [parent for parent in parents if parent not in chosen]
        is_cut = len(missing) == len(parents) or any(not git.commit_of(parent) for parent in missing)
        shallow += [oid] if missing and is_cut else missing
    return list(dict.fromkeys(shallow))


def _narrowed(git: Git, scratch: Path, parents: dict[str, list[str]], subfolder: str) -> dict[str, str]:
    """Write the commits again with only the subfolder, so that no other file is sent. Returns the new ids."""
    commits = list(reversed(parents))
    asked = b"".join(b"%b:%b\n" % (oid.encode(), encode_path(subfolder)) for oid in commits)
    found = git.run("cat-file", "--batch-check=%(objectname) %(objecttype)", send=asked).splitlines()
    empty = git.line("mktree").encode()
    ids: dict[str, str] = {}
    for oid, tree, content in zip(commits, found, git.blobs(commits), strict=True):
        headers, _, message = content.partition(b"\n\n")
        lines = [
            b"tree " + (tree.split()[0] if tree.endswith(b" tree") else empty),
            *(b"parent " + ids[parent].encode() for parent in parents[oid] if parent in ids),
            *_KEPT_HEADER.findall(headers),
        ]
        rewritten = b"\n".join([*lines, b"", message])
        ids[oid] = hashlib.sha1(b"commit %d\0%b" % (len(rewritten), rewritten), usedforsecurity=False).hexdigest()
        (scratch / oid).write_bytes(rewritten)
    git.run("hash-object", "-w", "-t", "commit", "--no-filters", "--stdin-paths", send=_lines(commits))
    return ids


def _messages(git: Git, commits: list[str]) -> str:
    if not commits:
        return ""
    indented = "--format=%h %an: %w(0,0,2)%B"  # Otherwise a body reads as part of the next commit.
    options = ("--no-walk=unsorted", "--no-show-signature", "--encoding=UTF-8", indented, "--stdin")
    return git.run("log", *options, send=_lines(commits)).decode(errors="replace").strip()[:MAX_MESSAGES_CHARS]


def _pack(git: Git, scratch: Path, commits: list[str]) -> dict[str, bytes]:
    try:
        objects = git.run("rev-list", "--objects", "--no-walk", "--stdin", send=_lines(commits))
        name = git.line("pack-objects", "--quiet", "--delta-base-offset", "history", send=objects)
    except GitFailed as error:
        raise BadInput(f"history: if the source is a partial clone, fetch its files first ({error})") from None
    files = {kind: scratch / f"history-{name}.{kind}" for kind in ("pack", "idx")}
    if (size := files["pack"].stat().st_size) > MAX_FILE_BYTES:
        limit = show_size(MAX_FILE_BYTES)
        raise TooLarge(f"history: the commits take {show_size(size)}, and the limit is {limit}: ask for fewer")
    return {kind: file.read_bytes() for kind, file in files.items()}
