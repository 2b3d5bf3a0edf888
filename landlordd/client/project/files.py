"""Gives detection the project's files as plain data. A file that cannot be read is skipped with a note.

Anyone may have written these files. So only those that a job would upload are read, and the accessors at the end
return nothing for a value of the wrong shape.
"""

import configparser
import json
import os
import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from landlordd.client.git.command import Git, GitFailed
from landlordd.client.git.source import listed_paths
from landlordd.spec.documents import MAX_DEPTH, DocumentError, Node, parse_either, parse_json
from landlordd.spec.text import one_line

MAX_FILE_BYTES = 2 * 2**20
MAX_ENTRIES = 100
"""Only this many jobs, steps or services of one file are read, since each can draw on all the rest of it."""
_MAX_TOTAL_BYTES = 32 * 2**20
_MAX_INI_LINES = 10_000
_DEEP_TOML_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")

Table = dict[str, Any]


@dataclass(frozen=True)
class ProjectFiles:
    """This is a view of one folder of a project. Paths are relative to that folder."""

    paths: Collection[str]
    read: Callable[[str], bytes]
    """This takes a path from the top of the project, and raises OSError or ValueError."""
    read_committed: Callable[[str], bytes]
    """This is like `read`, for the file as it is in the last commit. One that is not there is empty."""
    folder: str = ""
    skipped: dict[str, str] = field(default_factory=dict)
    """This gives the reason for each file that could not be read. All views of a project share it."""
    bytes_read: Counter[str] = field(default_factory=Counter)
    """All views share this too. One file can name another any number of times."""

    @classmethod
    def on_disk(cls, root: Path) -> "ProjectFiles":
        """Raises BadInput."""
        tracked, untracked = listed_paths(root)
        paths, top = dict.fromkeys([*tracked, *untracked]), Path(os.path.realpath(root))

        def read(path: str) -> bytes:
            place = Path(os.path.realpath(top / path))
            if not (place.is_relative_to(top) and str(place.relative_to(top)) in paths and place.is_file()):
                raise ValueError("it is missing, or a link to something that is not one of the project's files")
            with place.open("rb") as file:
                return file.read(MAX_FILE_BYTES + 1)

        @cache
        def read_committed(path: str) -> bytes:
            with suppress(GitFailed):
                return Git(root).run("cat-file", "blob", f"HEAD:./{path}")
            return b""

        return cls(paths, read, read_committed)

    def within(self, folder: str) -> "ProjectFiles":
        paths = dict.fromkeys(path[len(folder) + 1 :] for path in self.paths if path.startswith(f"{folder}/"))
        return replace(self, paths=paths, folder=self.from_top(folder))

    @cached_property
    def committed(self) -> "ProjectFiles":
        """This view has none of the user's own edits, and follows no link."""
        return replace(self, read=self.read_committed)

    def from_top(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))

    def __contains__(self, path: str) -> bool:
        return posixpath.normpath(path) in self.paths

    def present(self, *paths: str) -> list[str]:
        return [path for path in paths if path in self]

    def has_folder(self, path: str) -> bool:
        return f"\0{posixpath.normpath(path)}/" in self._listing

    def matching(self, pattern: str, limit: int = 100) -> list[str]:
        """Return the first paths that match a regular expression, in which no part may match a NUL."""
        found = re.finditer(rf"\0({pattern})(?=\0)", self._listing)
        return [match[1] for match, _ in zip(found, range(limit), strict=False)]

    def has_suffix(self, *suffixes: str) -> bool:
        return any(f"{suffix}\0" in self._listing for suffix in suffixes)

    def text(self, path: str) -> str:
        """Return the file's text with plain line endings, or "" if it is absent or skipped."""
        if path not in self:
            return ""
        try:
            if self.bytes_read["total"] > _MAX_TOTAL_BYTES:
                raise ValueError(f"{_MAX_TOTAL_BYTES // 2**20} MiB of the project's files have been read already")
            data = self.read(self.from_top(path))
            if len(data) > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
        except (OSError, ValueError) as error:
            self.skip(path, getattr(error, "strerror", None) or str(error))
            return ""
        self.bytes_read["total"] += len(data)
        return re.sub("\r\n?", "\n", data.decode(json.detect_encoding(data), "replace"))

    def first_line(self, path: str) -> str:
        """This works for a file of any size."""
        with suppress(OSError, ValueError):
            return self.read(self.from_top(path)).partition(b"\n")[0].decode("utf-8-sig")
        return ""

    def toml(self, path: str) -> Table:
        return self._parsed(path, "TOML", _toml)

    def yaml(self, path: str) -> Table:
        """Every scalar is text as it was spelled, so that the version 3.10 stays 3.10. A null is ""."""
        return self._parsed(path, "YAML", lambda source: _plain(parse_either(source)))

    def json(self, path: str) -> Table:
        """Comments and trailing commas are allowed, and scalars are as in `yaml`."""
        return self._parsed(path, "JSON", lambda source: _plain(parse_json(source)))

    def ini(self, path: str) -> Table:
        return self._parsed(path, "INI", _sections)

    def skip(self, path: str, reason: str) -> None:
        self.skipped.setdefault(self.from_top(path), one_line(reason))

    @cached_property
    def _listing(self) -> str:
        """One search of this text is much quicker than a loop over the paths of a large project."""
        return "\0" + "\0".join(self.paths) + "\0"

    def _parsed(self, path: str, language: str, parse: Callable[[str], object]) -> Table:
        source = self.text(path)
        try:
            document = parse(source) if source.strip() else {}
        except DocumentError as error:
            self.skip(path, f"line {source.count(chr(10), 0, error.offset) + 1}: {error.cause}")
        except (ValueError, RecursionError, configparser.Error) as error:
            self.skip(path, f"not valid {language}: {error}")
        else:
            if isinstance(document, dict):
                return document
            self.skip(path, "it should hold a mapping")
        return {}


def _plain(node: Node) -> object:
    if isinstance(node.value, str):
        return "" if node.is_plain and node.value in ("null", "~") else node.value
    if isinstance(node.value, list):
        return [_plain(item) for item in node.value]
    return {key: _plain(entry.node) for key, entry in node.value.items()}


def _toml(source: str) -> Table:
    # tomllib takes memory that grows with the square of a key's depth.
    if _DEEP_TOML_KEY.search(source):
        raise ValueError(f"a key is nested deeper than the limit of {MAX_DEPTH} levels")
    document = tomllib.loads(source)
    str(document)  # Detection searches values as text, so one that is too deep or too long for that fails here.
    return document


def _sections(source: str) -> Table:
    # configparser takes time that grows with the square of the number of bad lines, and of a run of blanks.
    if source.count("\n") > _MAX_INI_LINES:
        raise ValueError(f"it has more than the limit of {_MAX_INI_LINES:,} lines")
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(re.sub(r"(?<=\S)[^\S\n]+", " ", source))
    return {name: dict(parser[name]) for name in parser.sections()}


def value_at(document: object, *keys: str) -> object:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def table_at(document: object, *keys: str) -> Table:
    return found if isinstance(found := value_at(document, *keys), dict) else {}


def entries_at(document: object, *keys: str) -> list[tuple[str, Any]]:
    return list(table_at(document, *keys).items())[:MAX_ENTRIES]


def text_at(document: object, *keys: str) -> str:
    return found.strip() if isinstance(found := value_at(document, *keys), str) else ""


def list_at(document: object, *keys: str) -> list[Any]:
    """A single value counts as a list of one."""
    found = value_at(document, *keys)
    return found if isinstance(found, list) else [found] if found else []


def texts_at(document: object, *keys: str) -> list[str]:
    return [item.strip() for item in list_at(document, *keys) if isinstance(item, str)]


def unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
