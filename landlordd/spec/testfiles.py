"""Tells which changes could alter what the tests prove. In doubt, a change is pointed out."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable
from posixpath import basename

MAX_SETTINGS_BYTES = 2**20
"""A larger file of settings is not read, and any change to it counts."""
_FOLDERS = re.compile(
    r"""(?:\A|/)(?: tests? | specs? | e2e | testdata | __tests__ | __mocks__ | __snapshots__
    | \.github/(?:workflows|actions) | \.circleci | \.buildkite | \.ci )/""",
    re.VERBOSE | re.IGNORECASE,
)
_NAMES = re.compile(
    r"""test_.* | tests?\.\w+ | .*[._-](?:tests?|spec)\.\w+ | .*Tests?\.(?:java|kt|cs|php|scala|swift)
    | conftest\.py | \.?pytest\.(?:ini|toml) | tox\.(?:ini|toml) | noxfile\.py | \.coveragerc
    | (?:site|user)customize\.py | pytest\.py | unittest\.py
    | (?:jest|vitest|playwright|cypress|karma|ava)\.(?:config|conf|setup|workspace)\..*
    | \.mocharc.* | \.nycrc.* | .*\.snap | \.rspec | phpunit\.xml.* | nextest\.toml
    | \.gitlab-ci\.yml | \.travis\.yml | Jenkinsfile | azure-pipelines\.yml | bitbucket-pipelines\.yml""",
    re.VERBOSE | re.DOTALL,
)
_CHECK_SCRIPT = re.compile(r"(?:.*[/._-])?(?:tests?|checks?|verify|validate|lint|ci)(?:[._-][^/]*)?", re.IGNORECASE)
_TEST_KEY = re.compile(r"(?<!la)test|tox|coverage|jest|mocha|\A(?:ava|nyc|c8)\Z")
_MAKE_RULE = re.compile(r"^(?=[\w .-]*:)[\w .-]*(?:test|check).*(?:\n(?:\t.*)?$)*", re.MULTILINE)


def is_test_file(path: str) -> bool:
    """Say whether the name alone marks a test, or the configuration of a test runner or of CI."""
    return bool(_FOLDERS.search(path) or _NAMES.fullmatch(basename(path)))


def is_check_script(path: str) -> bool:
    """A script that a check runs by a name such as check.sh is a test, wherever it lies."""
    return bool(_CHECK_SCRIPT.fullmatch(path))


def may_hold_test_settings(path: str) -> bool:
    return basename(path) in _READERS


def changes_test_settings(path: str, old: bytes | None, new: bytes | None) -> bool:
    """Compare two versions of a file that `may_hold_test_settings`. None stands for no file."""

    def settings(content: bytes | None) -> object:
        return {} if content is None else _test_settings(_READERS[basename(path)](content.decode("utf-8-sig")))

    try:
        return any(len(each or b"") > MAX_SETTINGS_BYTES for each in (old, new)) or settings(old) != settings(new)
    except (ValueError, RecursionError, configparser.Error):
        return True


def _test_settings(document: object) -> dict[str, object]:
    """Whatever lies under a key that speaks of tests, at any depth. Dependencies are not settings."""
    if not isinstance(document, dict):
        return {}
    found: dict[str, object] = {}
    for key, value in document.items():
        if "dependenc" not in key.lower() and (kept := value if _TEST_KEY.search(key) else _test_settings(value)):
            found[key] = kept
    return found


def _read_ini(text: str) -> object:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return {name: dict(section) for name, section in parser.items()}


def _read_makefile(text: str) -> object:
    return {"test": [rule.strip() for rule in _MAKE_RULE.findall(text) if not rule.startswith(".PHONY")]}


# Files that hold test settings among others.
_READERS: dict[str, Callable[[str], object]] = {
    "pyproject.toml": tomllib.loads,
    "Cargo.toml": tomllib.loads,
    "package.json": json.loads,
    "setup.cfg": _read_ini,
    "Makefile": _read_makefile,
}
