"""Git's ignore patterns, for images that have no git."""

from __future__ import annotations

import re

# What tools leave behind. These are never delivered and never mentioned, unless a .gitignore lets them in.
CACHE_NAMES = (
    ".venv",
    "node_modules",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".tox",
    ".nox",
    ".eggs",
    ".gradle",
    ".coverage",
    ".DS_Store",
)
CACHE_ENDINGS = (".egg-info", ".pyc")
# A folder that holds one of these is a virtual environment or a cache, whatever its name.
CACHE_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
OWN_FOLDER = ".landlord"

_TOKEN = re.compile(
    r"""(?:\A|(?<=/)) \*\*+/ | \*+ | \\.
    | \[ (?:[!^]|(?![!^])) (?:\[:\w+:\]|\\.|[^\\]) (?:\[:\w+:\]|\\.|[^]\\])* \] | .""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_NEVER = "(?!)"


def is_cache(name: str) -> bool:
    return name in CACHE_NAMES or name.endswith(CACHE_ENDINGS)


def exclude_file(paths: list[str]) -> str:
    """Return an exclude file that makes git ignore the caches and these paths too."""
    exact = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?") for path in (OWN_FOLDER, *paths))
    lines = [*CACHE_NAMES, *(f"*{ending}" for ending in CACHE_ENDINGS), *(f"/{path}" for path in exact)]
    return "".join(f"{line}\n" for line in lines)


class Rule:
    """A rule is one line of a .gitignore."""

    def __init__(self, line: str) -> None:
        self.ignores = not line.startswith("!")
        line = line if self.ignores else line[1:]
        self._folders_only = line.endswith("/")
        line = line[:-1] if self._folders_only else line
        self._anchored = "/" in line
        self._text = line[1:] if line.startswith("/") else line
        self._glob = None
        # Compiling costs more than all the matching, and most lines are plain names.
        if any(special in line for special in "*?[\\"):
            pattern = re.sub(r"(\A|/)\*\*+\Z", r"\1**/*", self._text)  # A final ** matches at every depth.
            self._glob = re.compile("".join(map(_translate, _TOKEN.findall(pattern))), re.DOTALL)

    def matches(self, path: str, name: str, is_folder: bool) -> bool:
        if self._folders_only and not is_folder:
            return False
        subject = path if self._anchored else name
        return bool(self._glob.fullmatch(subject)) if self._glob else subject == self._text


def parse(content: bytes) -> list[Rule]:
    """Return the rules, the strongest first."""
    lines = content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").split("\n")
    return [Rule(_trim(line)) for line in reversed(lines) if line and not line.startswith("#")]


def _trim(line: str) -> str:
    """Drop spaces at the end, but for an escaped one."""
    trimmed = line.rstrip(" ")
    backslashes = len(trimmed) - len(trimmed.rstrip("\\"))
    return line[: len(trimmed) + backslashes % 2]


def _translate(token: str) -> str:
    if token.startswith("**") and token.endswith("/"):
        return "(?:.*/)?"
    if token.startswith("*"):
        return "[^/]*"
    if token.startswith("[") and token != "[":
        negated = token[1] in "!^"
        members = "".join(_member(*found) for found in _MEMBER.findall(token[1 + negated : -1]))
        return f"(?!/)[{'^' if negated else ''}{members}]"
    return {"?": "[^/]", "[": _NEVER, "\\": _NEVER}.get(token) or re.escape(token[-1])


def _member(name: str, low: str, high: str) -> str:
    if name:
        return _CLASSES.get(name, "/")
    return f"{re.escape(low)}-{re.escape(high)}" if low < high else re.escape(low)
