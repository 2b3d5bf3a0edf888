"""Rewrites a test command so that it leaves out tests which fail for reasons of their own. No I/O.

A rewritten command is only a guess. Mining keeps it if it then fails before the change and passes after it.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from posixpath import basename

from landlordd.spec.commands import words_of

_PYTEST_FAILURE = re.compile(r"^(?:FAILED|ERROR) ([^\s:]+\.\w+)(::[^\s\[]+(?:\[.*?\])?)?(?: - .*)?$", re.MULTILINE)
_PYTEST_CAUSE = re.compile(r"^E {3}(\w*Error: .*)", re.MULTILINE)
_TEST_PROGRAM = re.compile(r"test_.*\.py|tests?\.py|.*[._-](?:tests?|spec)\.(?:py|[cm]?[jt]sx?|rb|php|exs|sh)")
_SUCCESS_MARKS = (" passed", " passing", "test result: ok", "# pass ", "Ran ")


def pytest_exclusions(output: str) -> list[str]:
    """Return pytest's options that leave out each test which this output lists as failed."""
    found = _PYTEST_FAILURE.findall(output)
    return list(dict.fromkeys(f"--deselect={path}{test}" if test else f"--ignore={path}" for path, test in found))


def pytest_cause(output: str) -> str | None:
    """Return the first exception in pytest's output. Its summary names none for a file that cannot be loaded."""
    found = _PYTEST_CAUSE.search(output)
    return found[1] if found else None


def leaves_out(paths: Iterable[str], options: Sequence[str]) -> bool:
    """Say whether these options of pytest leave out the whole of every one of these files."""
    return all(f"--ignore={path}" in options for path in paths)


def with_pytest_options(command: str, options: Sequence[str]) -> str:
    """The options go in a variable, so they also reach a pytest that make or another program starts."""
    return f'export PYTEST_ADDOPTS="${{PYTEST_ADDOPTS-}} "{shlex.quote(shlex.join(options))}; {command}'


def programs_among(paths: Iterable[str]) -> list[str]:
    """Return the paths that a test runner can be given, which leaves out data and helpers."""
    return [path for path in paths if _TEST_PROGRAM.fullmatch(basename(path))]


def only_these_files(command: str, paths: Sequence[str]) -> str | None:
    """Return the command for these test files alone, or None if there is no plain way to write that."""
    words = words_of(command)
    if not (words and paths) or re.search(r"[\n$`*?~;&|<>()]", command):
        return None
    if "unittest" in words:
        return shlex.join([*words[: words.index("unittest") + 1], *paths])
    # A folder that the command names would bring the other tests back.
    kept = [word for word in words if not any(path.startswith(f"{word.rstrip('/')}/") for path in paths)]
    return shlex.join([*kept, *(["--"] if words[0] == "npm" and "--" not in words else []), *paths])


def success_mark(outputs: Sequence[str]) -> str | None:
    """Return some text from the closing summary of a test runner, if all of these passing runs have it."""
    return next((mark for mark in _SUCCESS_MARKS if all(mark in output[-1000:] for output in outputs)), None)
