"""Defines what a client and the daemon say to each other about a shell."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from landlordd.spec.api import Fault
from landlordd.spec.base import Spec
from landlordd.spec.contract import Name

Cells = Annotated[int, Field(ge=1, le=10_000)]


class Window(Spec):
    """A window is the size of a terminal."""

    rows: Cells = 24
    columns: Cells = 80


class ShellWanted(Spec):
    """This request opens a shell on a job's files."""

    role: Name | None = None
    """The shell gets this tenant's files. The default is the job's result."""
    command: Annotated[str, Field(max_length=30_000, pattern=r"^[^\x00]*$")] | None = None
    """This is run with `bash -c`. By default bash reads its commands from the input."""
    term: Annotated[str, Field(pattern=r"^[\w.+-]{1,100}$")] | None = None
    """This is the value of TERM. Without one, the shell gets pipes and no terminal."""
    window: Window = Window()


class ShellLine(BaseModel):
    """This is one message of a shell's stream.

    The first has `shell` and its notes, later ones have output in base64, and the last has either the exit status or an
    error.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    shell: str | None = None
    notes: list[str] = []
    stdout: bytes = b""
    stderr: bytes = b""
    exit_status: int | None = None
    error: Fault | None = None
