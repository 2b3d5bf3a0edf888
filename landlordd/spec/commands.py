"""Reads shell commands without running them. In doubt it finds nothing, since its findings can stop a job."""

import re
import shlex
from collections.abc import Iterator
from posixpath import normpath

from landlordd.spec.environment import TOOLCHAINS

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
_NOT_FOUND = re.compile(r"([\w.+-]{1,100}): command not found|sh: (?:line )?\d+: ([\w.+-]{1,100}): not found")
_TOOLCHAIN_OF = {name: name for name in TOOLCHAINS} | {
    **dict.fromkeys(("npm", "npx"), "node"),
    **dict.fromkeys(("cargo", "rustc"), "rust"),
    **dict.fromkeys(("python3", "pip"), "python"),
    "javac": "java",
    "mvn": "maven",
    "ctest": "cmake",
    "uvx": "uv",
    "gofmt": "go",
}


def install_advice(program: str) -> str:
    """Say how a job gets a program that its container lacks, in words that go on a sentence."""
    if toolchain := _TOOLCHAIN_OF.get(program):
        return f"add `toolchains: {{{toolchain}: latest}}` to the job (system programs go in `packages`)"
    return "install the program with setup, or name it in the job's `packages` (languages go in `toolchains`)"


def with_install_advice(text: str, output: str | None = None) -> str:
    """Add a line of advice to `text` if a shell did not find a program. By default `text` is the shell's output."""
    found = _NOT_FOUND.search(text if output is None else output)
    if not found:
        return text
    program = found[1] or found[2]
    return f'{text}\nThe container has no "{program}": {install_advice(program)}.'


def words_of(command: str) -> list[str]:
    """Split a command into words and operators, or into nothing if its quotes do not close."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return []


def paths_named(command: str) -> set[str]:
    """Return each of the command's words as a path from the top of the workspace."""
    return {normpath(word).removeprefix("/workspace/") for word in words_of(command)}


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
