"""Reads the shell scripts and Makefiles in a project's files as lists of words. Nothing is run."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from landlordd.client.project.files import ProjectFiles
from landlordd.spec.commands import words_of

Words = list[str]

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

_MAX_LINE_CHARS = 4000
_PREFIX = re.compile(r"sudo|env|time|exec|then|do|else|RUN|-E|xvfb-run|\w+=.*", re.DOTALL)
_APT_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]+")
_VARIABLE = re.compile(r"\$(?:\$|(?P<bare>\w+)|\{(?P<name>\w+)(?::?-(?P<default>[^${}]*)|:?\?[^${}]*)?\})")


def commands_in(script: str) -> Iterator[Words]:
    """Yield each simple command, without its redirections or prefixes such as sudo."""
    for line in script.replace("\\\n", " ").splitlines():
        words: Words = []
        is_redirected = False
        for word in [*(words_of(line) if len(line) <= _MAX_LINE_CHARS else []), ";"]:
            if word in ("&&", "||", "|", ";", "&", "(", ")"):
                if words:
                    yield words
                words, is_redirected = [], False
            elif word and not word.strip("<>&"):
                words, is_redirected = words[:-1] if words[-1:] == ["2"] else words, True
            elif not is_redirected and (words or not _PREFIX.fullmatch(word)):
                words.append(word)


def values_of(words: Words, *options: str) -> list[str]:
    """Return the values that a command gives to these options, as `--name value` or `--name=value`."""
    spaced = [value for name, value in pairwise(words) if name in options]
    return spaced + [word.partition("=")[2] for word in words if "=" in word and word.partition("=")[0] in options]


def apt_packages(commands: list[Words]) -> list[str]:
    installs = (words for words in commands if words[0] in ("apt", "apt-get") and "install" in words)
    pairs = (pair for words in installs for pair in pairwise(words[words.index("install") :]))
    names = (word.partition("=")[0] for before, word in pairs if before not in ("-t", "--target-release"))
    return [name for name in names if _APT_PACKAGE.fullmatch(name)]


def expanded(text: str, known: Mapping[str, str]) -> str | None:
    """Fill in `$NAME` and `${NAME:-default}` from `known`. Returns None if it needs more, or grows too long."""
    parts, position, length = [], 0, len(text)
    for found in _VARIABLE.finditer(text):
        name = found["bare"] or found["name"]
        value = known.get(name) or found["default"] if name else "$"
        if value is None or (length := length + len(value)) > _MAX_LINE_CHARS:
            return None
        parts += [text[position : found.start()], value]
        position = found.end()
    return None if "$" in _VARIABLE.sub("", text) or "<<" in text else "".join(parts) + text[position:]


def make_rules(files: ProjectFiles) -> dict[str, str]:
    """Return the commands of each target in the Makefile."""
    source = "".join(map(files.text, files.present(*MAKEFILES)[:1])).replace("\\\n", " ")
    rules = re.findall(r"^([\w./ -]++)::?(?![:=]).*+((?:\n(?:[\t#].*+)?$)*+)", source, re.MULTILINE)
    bodies = ((targets, re.sub(r"\n\t[@-]*", "\n", body)) for targets, body in rules)
    return {target: body for targets, body in bodies for target in targets.split()}
