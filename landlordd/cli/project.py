"""Decides whether a command uses the repository's `landlord.yaml`, and asks the user where that takes consent."""

import difflib
import os
import sys
import termios
from contextlib import suppress
from pathlib import Path
from shlex import quote

from landlordd.cli.console import note
from landlordd.cli.terminal import can_ask
from landlordd.client.project.project_file import NAME, ProjectFile, repository_top
from landlordd.client.project.recipe import in_order
from landlordd.spec.errors import BadInput
from landlordd.spec.jobfile import write_compact


def ask(question: str) -> str:
    """Return the answer in lower case. Call it only if `can_ask`."""
    # Keys that were pressed before the question was shown are no answer to it.
    termios.tcflush(0, termios.TCIFLUSH)
    note(question, end=" ")
    return os.read(sys.stdin.fileno(), 4096).decode(errors="replace").strip().lower()


def confirm(question: str) -> bool:
    return ask(f"{question} [y/N]") in ("y", "yes")


def show_difference(old: ProjectFile, new: ProjectFile) -> None:
    lines = difflib.unified_diff(old.text.splitlines(), new.text.splitlines(), old.name, "proposed", lineterm="")
    note("\n".join(lines))


def requests_of(file: ProjectFile) -> str:
    """Show the fields as they were read, since comments and aliases could hide some in the file itself."""
    fields = "".join(write_compact(key, value) for key, value in in_order(file.fields).items() if key != "project")
    lines = [f"    {line}" for line in fields.split("\n") if line] or ["    (only the repository as the source)"]
    taken = [f"It takes these variables from your environment: {', '.join(file.variables)}"] if file.variables else []
    return "\n".join([*lines, *taken])


def trusted_project(source: str | None = None) -> ProjectFile | None:
    """Return the project file of `source`, or else of the repository around the current folder.

    Raises BadInput if it has errors, or if the user has not accepted it and does not now.
    """
    here = Path.cwd()
    file = ProjectFile.find((repository_top(here) or here) if source is None else Path(os.path.realpath(source)))
    if file is None or file.is_trusted():
        return file
    asks = f"{file.name} is new or has changed, and you have not accepted it. It asks for:\n{requests_of(file)}"
    if not can_ask():
        raise BadInput(f"{asks}\nTo accept it: landlordctl init --trust. To do without it, add --no-project.")
    note(asks)
    if not confirm("Accept it?"):
        raise BadInput("nothing was started (to accept the file later: landlordctl init --trust)")
    file.trust()
    return file


def mention_unused_project(source: str | None, job_file: str) -> None:
    """Someone who has run `init` may expect its `setup` and `verify` beneath those of a job file."""
    folder = repository_top(Path.cwd()) if source is None else Path(source)
    with suppress(BadInput):  # A file that is not used must not stop the job.
        if folder and (file := ProjectFile.find(folder)) and os.path.realpath(job_file) != os.path.realpath(file.path):
            note(f"{file.name} is not used with -f: copy what the job needs from it into the job file.")


def source_instead_of_nothing() -> str | None:
    """Ask a terminal before money is spent on an empty folder, in a repository that has files. Raises BadInput."""
    top = repository_top(Path.cwd())
    if not (top and any(name != ".git" for name in os.listdir(top))):
        return None
    if not can_ask():
        note(f"This job starts from an empty folder. To start from this repository, add --source {quote(str(top))}")
        return None
    note(f"This job would start from an empty folder, and not from {top}: it has no --source, and uses no {NAME}.")
    answer = ask("Start it? [r] on this repository, [y] on an empty folder, [N] no:")
    if answer in ("r", "repository"):
        return str(top)
    if answer in ("y", "yes"):
        return None
    raise BadInput("nothing was started: run landlordctl init once, or add --source .")
