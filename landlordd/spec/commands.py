"""Reads shell commands without running them. In doubt it finds nothing, since its findings can stop a job."""

import re
import shlex
from collections.abc import Iterator

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]*")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=.*", re.DOTALL)
_SEPARATORS = ("&&", "|", "|&", ";")
_ALWAYS_THERE = frozenset(
    ["true", "false", "test", "echo", "printf", "cd", "exit", "set", "bash", "pwd", "type", "read", "unset", "wait"]
)
# After one of these, a later word may name a program that was not there before, or may be no command at all.
_OPAQUE = frozenset(
    ["source", "export", "eval", "alias", "function", "if", "for", "while", "until", "case", "select", "time", "trap"]
)
_INSTALLS = frozenset(["install", "add", "sync", "ci", "get", "ln", "cp", "mv"])


def words_of(command: str) -> list[str]:
    """Split a command into words and operators, or into nothing if its quotes do not close."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return []


def first_program(command: str) -> str | None:
    """Return the command's first word, if it surely has to be a program on PATH."""
    first = next(_programs(command), None)
    return None if first in _ALWAYS_THERE else first


def programs_of(command: str) -> list[str]:
    """Return the words that surely have to be programs on PATH for the command to pass."""
    return [name for name in dict.fromkeys(_programs(command)) if name not in _ALWAYS_THERE]


def _programs(command: str) -> Iterator[str]:
    line, _, rest = command.strip().partition("\n")
    words = words_of(line)
    if {"||", "(", "()"} & set(words) or (rest and line.endswith("\\")):
        return
    is_first = True
    for word in words:
        if word in _SEPARATORS:
            is_first = True
        elif is_first and _ASSIGNMENT.fullmatch(word) and not word.startswith("PATH"):
            if "$" in word or "`" in word:
                return
        elif is_first:
            if word in _OPAQUE or not _NAME.fullmatch(word) or word.isdigit():
                return
            yield word
            is_first = False
        if word in _INSTALLS:
            return
