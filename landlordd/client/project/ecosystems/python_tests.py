"""Finds the command that runs a Python project's tests, in the commands that the project itself declares."""

import posixpath
import re
from collections.abc import Iterable
from itertools import pairwise

from landlordd.client.project.files import ProjectFiles, table_at
from landlordd.client.project.scripts import Words

_RUNNER_SCRIPT = re.compile(r"(?:.*/)?(?:run_?tests?|tests?)\.py")
# These options choose or configure the tests. Others, such as those for reports, are dropped.
_KEPT_WITH_VALUE = ("-m", "-k", "-c", "-p", "--ds", "--dc", "--ignore", "--deselect", "--import-mode", "--pyargs")
_KEPT_ALONE = ("--doctest-modules",)
_DROPPED_WITH_VALUE = ("--cov", "--cov-config", "--cov-report", "--junitxml", "--junit-xml", "--rootdir", "--basetemp")
_TEST_FILE = r"(?:[^\0]*/)?(?:test_[^/\0]*|[^/\0]*_test)\.py"


def is_configured_for_pytest(files: ProjectFiles) -> bool:
    return bool(
        files.present("pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py")
        or table_at(files.toml("pyproject.toml"), "tool", "pytest")
        or "[tool:pytest]" in files.text("setup.cfg")
        or "[pytest]" in files.text("tox.ini")
    )


def runner_of(files: ProjectFiles, declared: Iterable[Words]) -> Words:
    """Return the arguments for `python` that run the tests, or nothing if the project has none."""
    if runner := next(filter(None, (_runner_in(words, files) for words in declared)), None):
        return runner
    if is_configured_for_pytest(files):
        return ["-m", "pytest", "-q"]
    if "manage.py" in files:
        return ["manage.py", "test"]
    if scripts := files.present("runtests.py", "tests/runtests.py"):
        return scripts[:1]
    if files.has_suffix(".py") and files.matching(_TEST_FILE, 1):
        return ["-m", "pytest", "-q"]
    # pytest finds files with other names only when it is given them.
    return ["-m", "pytest", "-q", *paths] if (paths := files.matching(r"(?:\w+/)?tests?\.py", 5)) else []


def _runner_in(words: Words, files: ProjectFiles) -> Words | None:
    if {"install", "add", "echo"} & set(words):
        return None
    for index, word in enumerate(words):
        rest = words[index + 1 :]
        if words[index - 1 : index] == ["--with"]:
            continue
        if word in ("pytest", "py.test"):
            return ["-m", "pytest", "-q", *_pytest_arguments(rest, files)]
        if word == "unittest":
            return ["-m", "unittest", *_literal(rest)]
        if word in ("django", "django-admin") and rest[:1] == ["test"]:
            return ["-m", "django", *_literal(rest)]
        is_runner = _RUNNER_SCRIPT.fullmatch(word) or (word.endswith("manage.py") and rest[:1] == ["test"])
        if is_runner and word in files and not {"flake8", "ruff", "black", "mypy", "isort"} & set(words):
            return [posixpath.normpath(word), *_literal(rest)]
    return None


def _literal(words: Words) -> Words:
    """Keep the arguments before the first that only CI or tox could fill in."""
    end = next((index for index, word in enumerate(words) if not is_literal(word)), len(words))
    return words[: end - 1] if 0 < end < len(words) and re.fullmatch(r"-[\w-]+", words[end - 1]) else words[:end]


def is_literal(word: str) -> bool:
    return not re.search(r"[${}`]", word)


def _pytest_arguments(words: Words, files: ProjectFiles) -> Words:
    kept: Words = []
    for before, word in pairwise(["", *words]):
        if not is_literal(word) or (before in _DROPPED_WITH_VALUE and not word.startswith("-")):
            continue
        is_path = not word.startswith("-") and (word in files or files.has_folder(word))
        if before in _KEPT_WITH_VALUE:
            kept += [before, word]
        elif is_path or word in _KEPT_ALONE or ("=" in word and word.partition("=")[0] in _KEPT_WITH_VALUE):
            kept.append(word)
    return kept
