"""Finds and reads a snapshot's files by path, following its links as a file system would."""

from landlordd.spec.instructions import Unreadable
from landlordd.spec.paths import LINK, decode_path
from landlordd.store.snapshots.repository import Repository

_MAX_LINKS = 40


class FileTree:
    """A FileTree is one snapshot's files. No path or link leads out of it, and every method blocks."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository = repository
        self.items = {item.path: item for item in repository.entries(commit)}

    def resolve(self, path: str) -> str:
        """Return the path with no link in it, whether or not a file is there. Raises Unreadable."""
        done: list[str] = []
        waiting, links = _names(path), 0
        while waiting:
            name = waiting.pop()
            if name == "/" or (name in ("..", "~") and not done):
                raise Unreadable(f"leads {'through a link ' * bool(links)}outside the source")
            done = done[:-1] if name == ".." else [*done, name]
            item = self.items.get("/".join(done))
            if item and item.mode == LINK:
                if (links := links + 1) > _MAX_LINKS:
                    raise Unreadable("leads into a loop of links")
                done.pop()
                waiting += _names(decode_path(self._repository.read(item.oid)))
        return "/".join(done)

    def find(self, path: str) -> str | None:
        """Return the path of the file that this one leads to, if there is any. Raises Unreadable."""
        real = self.resolve(path)
        if real not in self.items and path in self.items:
            raise Unreadable("is a link that leads to no file")
        return real if real in self.items else None

    def read(self, path: str, max_bytes: int) -> bytes:
        item, data = self.items[path], b""
        for piece in self._repository.objects.pieces(item.oid, item.size):
            if len(data := data + piece) >= max_bytes:
                break
        return data[:max_bytes]


def _names(path: str) -> list[str]:
    """Return the last name first. An absolute path is the one name "/"."""
    return ["/"] if path.startswith("/") else [name for name in reversed(path.split("/")) if name not in ("", ".")]
