"""Writes a line of commits through `git fast-import`, which needs no index, work tree or filter."""

import hashlib
import re
from dataclasses import dataclass
from datetime import datetime
from typing import IO

from landlordd.client.git.command import Committed, Git
from landlordd.spec.paths import encode_path

# fast-import wants a ref to build on. This one is forgotten again before anything is written.
_SCRATCH_REF = b"refs/landlord/scratch"


@dataclass(frozen=True)
class NewCommit:
    """This describes one commit that `apply` made."""

    id: str
    subject: str
    files: int


class CommitWriter:
    """This is a writer of commits.

    Its script waits in `spool`, so the repository is written only once all of it is known to be good.
    """

    def __init__(self, git: Git, parent: str | None, spool: IO[bytes]) -> None:
        self.tree = git.tree(parent) if parent else {}
        """This holds the current files, after every `put` and `delete`."""
        self._git = git
        self._parent = parent
        self._spool = spool
        self._algorithm = git.line("rev-parse", "--show-object-format")
        self._deletions: list[bytes] = []
        self._additions: list[bytes] = []
        self._made: list[tuple[str, int]] = []
        self._marks = 0

    def oid_of(self, content: bytes) -> str:
        digest = hashlib.new(self._algorithm, b"blob %d\0" % len(content))
        digest.update(content)
        return digest.hexdigest()

    def put(self, path: str, mode: int, content: bytes) -> None:
        file = Committed(mode, self.oid_of(content), len(content))
        if self.tree.get(path) != file:
            self.tree[path] = file
            self._marks += 1
            self._spool.writelines((b"blob\nmark :%d\ndata %d\n" % (self._marks, len(content)), content, b"\n"))
            self._additions.append(b"M %o :%d %b\n" % (mode, self._marks, _quoted(path)))

    def delete(self, path: str) -> None:
        if self.tree.pop(path, None):
            self._deletions.append(b"D %b\n" % _quoted(path))

    def commit(self, subject: str, body: str, time: str) -> bool:
        """Commit what was put and deleted since the last commit, and say whether that changed anything.

        Nothing in a commit depends on the clock, so writing the same one again gives the same id.
        """
        changes = self._deletions + self._additions
        if not changes:
            return False
        self._marks += 1
        message = f"{subject}\n\n{body}\n".encode()
        self._spool.write(b"commit %b\nmark :%d\n" % (_SCRATCH_REF, self._marks))
        self._spool.writelines(self._signature(role, time) for role in ("author", "committer"))
        self._spool.write(b"data %d\n%b" % (len(message), message))
        if self._parent and not self._made:
            self._spool.write(b"from %b\n" % self._parent.encode())
        self._spool.writelines([*changes, b"\nget-mark :%d\n" % self._marks])
        self._made.append((subject, len(changes)))
        self._deletions, self._additions = [], []
        return True

    def write(self) -> list[NewCommit]:
        """Write the commits to the repository. No ref leads to them yet."""
        self._spool.write(b"reset %b\n\ndone\n" % _SCRATCH_REF)
        self._spool.seek(0)
        ids = self._git.line("fast-import", "--quiet", "--done", send=self._spool).split()
        return [NewCommit(oid, *made) for oid, made in zip(ids, self._made, strict=True)]

    def _signature(self, role: str, time: str) -> bytes:
        ident = self._git.maybe("var", f"GIT_{role.upper()}_IDENT")
        person = ident.rsplit(" ", 2)[0] if ident else "Landlord <landlord@localhost>"
        return encode_path(f"{role} {person} {seconds_of(time)} +0000\n")


def seconds_of(time: str) -> int:
    """Return a job's time as a commit holds it. A daemon of an earlier release gives none, and then it is now."""
    return int((datetime.fromisoformat(time) if time else datetime.now().astimezone()).timestamp())


def _quoted(path: str) -> bytes:
    return b'"%b"' % re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], encode_path(path))
