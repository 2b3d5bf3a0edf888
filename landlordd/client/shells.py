"""Opens a shell on a job's files, through the daemon."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from landlordd.client.connection import Connection, Disconnected, error_of, job_path
from landlordd.spec.errors import NotFound, WrongState
from landlordd.spec.shells import ShellLine, ShellWanted, Window

# A shell can end at any moment, and its reader is the one to say how.
_ENDED = (NotFound, WrongState, Disconnected)


class RemoteShell:
    """A remote shell is the client's end of a shell in a container.

    One thread may read while others type and resize.
    """

    def __init__(self, connection: Connection, path: str, lines: Iterator[ShellLine]) -> None:
        first = next(lines)
        self.notes = first.notes
        self._connection = connection
        self._path = f"{path}/{first.shell}"
        self._lines = lines

    def lines(self) -> Iterator[ShellLine]:
        """Yield the output, and finally the exit status. Raises LandlordError if the container is lost."""
        try:
            for line in self._lines:
                if line.error:
                    raise error_of(line.error.model_dump())
                yield line
        except Disconnected:
            raise Disconnected("the daemon stopped, and the shell with it: open another once it runs") from None

    def type(self, data: bytes, *, end: bool = False) -> None:
        """Waits while the shell is behind with its reading."""
        with suppress(*_ENDED), self._connection.stream("POST", f"{self._path}/input", [data], query={"end": end}):
            pass

    def resize(self, window: Window) -> None:
        with suppress(*_ENDED):
            self._connection.json("POST", f"{self._path}/window", window.model_dump())


@contextmanager
def open_shell(connection: Connection, job: str, wanted: ShellWanted) -> Iterator[RemoteShell]:
    """`job` is a whole id. Leaving removes the container."""
    path = job_path(job, "shells")
    with connection.stream("POST", path, data=wanted.model_dump()) as response:
        yield RemoteShell(connection, path, (ShellLine.model_validate(data) for _, data in response.messages()))
