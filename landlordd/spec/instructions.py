"""Reads files of instructions, such as AGENTS.md, with their `@` imports. A fault in one is only ever a warning."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, NamedTuple, Protocol

from pydantic import Field

from landlordd.spec.base import Spec
from landlordd.spec.paths import show_path

MAX_CHARS = 40_000
"""The instructions of one folder may hold this much, with all that they import."""
MAX_IMPORT_DEPTH = 5
MAX_WARNINGS = 20

_BYTES_PER_CHAR = 4
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_CODE_SPAN = re.compile(r"`+[^`]*`+")
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s()])+)")
_SURELY_A_FILE = re.compile(r"(\.\.?|~|)/.+|.+\.(md|mdc|markdown|txt|rst)", re.IGNORECASE)
"""Any other word after an @ may be a person, a package or a decorator."""


class Unreadable(Exception):
    """A file cannot be used. The message goes on from its name, as in "leads outside the source"."""


class Files(Protocol):
    """These are the files in which instructions are looked for. Both methods raise Unreadable."""

    def find(self, path: str) -> str | None:
        """Return the path of the file that this one leads to, if there is any."""

    def read(self, path: str, max_bytes: int) -> bytes:
        """Return the start of a file that was found."""


class InstructionFile(NamedTuple):
    """This is the text of one file, and the path by which an agent knows it."""

    path: str
    text: str


class UserInstructions(Spec):
    """These are the instructions that a user has for all their jobs, as the client read them."""

    text: str = Field(max_length=2 * MAX_CHARS)
    warnings: Annotated[list[Annotated[str, Field(max_length=2000)]], Field(max_length=MAX_WARNINGS)] = []


def read_text(files: Files, path: str, max_chars: int) -> str:
    """Return more than `max_chars` if the file is longer. Raises Unreadable."""
    data = files.read(path, _BYTES_PER_CHAR * (2 * max_chars + 4))
    text = data.decode(json.detect_encoding(data), "replace").lstrip("\ufeff")
    if "\0" in text:
        raise Unreadable("is not text")
    return re.sub(r"\r\n?", "\n", text)


class InstructionReader:
    """A reader collects the instructions of one folder. Each file follows the one that imports it."""

    def __init__(self, files: Files, warn: Callable[[str], None], known: Iterable[InstructionFile] = ()) -> None:
        """What the agent has been told already is `known`, and is not read again."""
        self._files = files
        self._warn = warn
        self._found: list[InstructionFile] = []
        self._paths = {file.path for file in known}
        self._texts = {"", *(file.text for file in known)}
        self._room = MAX_CHARS

    def read(self, paths: Iterable[str]) -> list[InstructionFile]:
        for path in paths:
            try:
                self._add(path, ())
            except Unreadable as error:
                self._warn(f"{show_path(path)} {error}, so it is not read")
        return self._found

    def _add(self, wanted: str, importers: tuple[str, ...]) -> bool:
        """Say whether there is such a file. Raises Unreadable."""
        path = self._files.find(wanted)
        if path in importers:
            raise Unreadable(f"closes a cycle of imports ({' -> '.join(map(show_path, [*importers, path]))})")
        if path is None or path in self._paths:
            return path is not None
        if len(importers) > MAX_IMPORT_DEPTH:
            raise Unreadable(f"is more than {MAX_IMPORT_DEPTH} imports deep")
        if not self._room:
            raise Unreadable(f"is past the limit of {MAX_CHARS:,} characters of instructions")
        self._paths.add(path)
        text = read_text(self._files, path, MAX_CHARS).strip()
        if text not in self._texts:
            self._texts.add(text)
            for name in dict.fromkeys(_imports_in(self._keep(path, text))):
                self._import(name, (*importers, path))
        return True

    def _keep(self, path: str, text: str) -> str:
        kept = text[: self._room]
        self._room -= len(kept)
        if "\ufffd" in kept:
            self._warn(f"{show_path(path)} is not UTF-8, so some of its characters are lost: save it as UTF-8")
        if kept != text:
            self._warn(f"{show_path(path)} is cut: instructions may hold {MAX_CHARS:,} characters with their imports")
        self._found.append(InstructionFile(path, kept if kept == text else f"{kept}…"))
        return kept

    def _import(self, name: str, importers: tuple[str, ...]) -> None:
        wanted = name if name.startswith("~/") else posixpath.join(posixpath.dirname(importers[-1]), name)
        try:
            if not self._add(wanted, importers) and _SURELY_A_FILE.fullmatch(name):
                raise Unreadable("leads to no file")
        except Unreadable as error:
            self._warn(f"{show_path(importers[-1])}: @{show_path(name)} {error}, so it is skipped")


def _imports_in(text: str) -> Iterator[str]:
    """An @ in code is no import."""
    fence = ""
    for line in text.split("\n"):
        if found := _FENCE.match(line):
            fence = found[1] if not fence else "" if found[1].startswith(fence) else fence
        elif not fence:
            for name in _IMPORT.findall(_CODE_SPAN.sub(" ", line)):
                if name := name.partition("#")[0].rstrip(".,;:!?*\"'").replace("\\ ", " "):
                    yield name
