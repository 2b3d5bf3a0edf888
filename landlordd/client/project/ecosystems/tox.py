"""Reads what a project's main tox environment installs and runs. tox itself is not used, as it needs the network."""

import re
from dataclasses import dataclass, field

from landlordd.client.project.files import ProjectFiles, Table, list_at, table_at, text_at, texts_at
from landlordd.client.project.scripts import Words, commands_in

_MAX_ENVIRONMENTS = 200
_CONDITION = re.compile(r"([\w!{},. -]+):\s+(.*)")


@dataclass
class Tox:
    """These are the settings of one tox environment."""

    deps: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    commands: list[Words] = field(default_factory=list)


def tox_of(files: ProjectFiles, python: str) -> Tox:
    """Read the first environment for this version of Python, or else the first for any."""
    base = table_at(files.toml("tox.toml") or table_at(files.toml("pyproject.toml"), "tool", "tox"), "env_run_base")
    if base:
        commands = [_words(command) for command in list_at(base, "commands")]
        env = {name: value for name, value in table_at(base, "set_env").items() if isinstance(value, str)}
        lists = (texts_at(base, key) for key in ("deps", "extras", "dependency_groups"))
        return Tox(next(lists), next(lists), next(lists), env, [words for words in commands if words])
    config = files.ini("tox.ini")
    factors = _factors(config, python)

    def lines(*keys: str) -> list[str]:
        written = "\n".join(text_at(config, "testenv", key) for key in keys).replace("\\\n", " ")
        found = (_applying(line.partition(" #")[0].strip(), factors) for line in written.splitlines())
        return [_substituted(line) for line in found if line]

    def names(key: str) -> list[str]:
        return [name for line in lines(key) for name in re.findall(r"[\w.-]+", line)]

    pairs = (line.partition("=") for line in lines("setenv", "set_env"))
    env = {name.strip(): value.strip() for name, _, value in pairs}
    commands = list(commands_in("\n".join(lines("commands"))))
    return Tox(lines("deps"), names("extras"), names("dependency_groups"), env, commands)


def _words(command: object) -> Words:
    """A table among the words stands for the caller's arguments, and may give their default."""
    return [_substituted(word) for item in list_at(command) for word in texts_at(item) or texts_at(item, "default")]


def _substituted(line: str) -> str:
    line = re.sub(r"\{posargs:?([^{}]*)\}|\[\]", r"\1", line)
    line = re.sub(r"\{env_?python\}", "python", line)
    return re.sub(r"\{(?:toxinidir|tox_root)\}", ".", re.sub(r"\{(?:toxinidir|tox_root|env_?bin_?dir)\}/", "", line))


def _factors(config: Table, python: str) -> set[str]:
    written = text_at(config, "tox", "envlist") or text_at(config, "tox", "env_list")
    names = [name for name in _alternatives(written) if re.match(r"(?:py|3\.)(?:\d|-|\Z)", name)]
    ours = {f"py{python.replace('.', '')}", f"py{python}", python}
    each_name = [set(name.split("-")) for name in names]
    return next((factors for factors in each_name if factors & ours), [*each_name, set()][0]) | ours


def _applying(line: str, factors: set[str]) -> str:
    """Return the line without its condition, as in `django42: Django<5`, or "" if that does not hold."""
    if not (found := _CONDITION.fullmatch(line)):
        return line
    options = (each.split("-") for each in _alternatives(found[1]))
    holds = any(all((part.lstrip("!") in factors) != part.startswith("!") for part in parts) for parts in options)
    return found[2] if holds else ""


def _alternatives(written: str) -> list[str]:
    """Expand a list such as `py{310,311}-a, lint`."""
    names = []
    for item in re.findall(r"(?:[^\s,{}]|\{[^{}]*\})+", written[:5000]):
        variants = [""]
        for index, part in enumerate(re.split(r"[{}]", item)):
            choices = [choice.strip() for choice in part.split(",")] if index % 2 else [part]
            variants = [start + choice for start in variants for choice in choices][:_MAX_ENVIRONMENTS]
        names += variants
    return names
