"""Scripted agents on real projects: make test-verdict

Needs a package index for pip. All agents share one daemon, so each project is set up once.
"""

import pytest

from landlordd.testing import ScriptedModel
from tests.support.daemons import Daemon
from tests.support.repositories import commit, repository
from tests.support.sdists import download, unpack

PYTEST = ["pytest==8.3.5", "iniconfig==2.1.0", "packaging==25.0", "pluggy==1.6.0"]
NEEDS_ASPELL = b"import shutil\n\ndef test_spelling():\n    assert shutil.which('aspell'), 'aspell is not installed'\n"
IGNORED = b"__pycache__/\n.pytest_cache/\nlocal_*.py\n"


@pytest.fixture(scope="session")
def projects(tmp_path_factory):
    """inflection has a planted bug, which its tests catch. cachetools is as it was released."""
    folder = tmp_path_factory.mktemp("projects")
    inflection = unpack(folder, "inflection", "0.5.1")
    download(inflection / "wheels", "--only-binary=:all:", *PYTEST)
    code = (inflection / "inflection/__init__.py").read_bytes()
    assert code.count(b"(11, 12, 13)") == 1
    added = {
        "check.sh": b"pytest -q\n",
        "gate": b"pytest -q\n",
        "docs/spelling.py": NEEDS_ASPELL,
        ".gitignore": IGNORED,
    }
    commit(repository(inflection), added | {"inflection/__init__.py": code.replace(b"(11, 12, 13)", b"(11, 12)")})
    commit(repository(unpack(folder, "cachetools", "5.5.2")), {".gitignore": IGNORED})
    return folder


@pytest.fixture(scope="session")
def scripted_daemon(tmp_path_factory):
    """Its model answers no reminder by itself, so that every call is in a script."""
    with ScriptedModel() as model, Daemon(tmp_path_factory.mktemp("daemon"), model) as daemon:
        model.answers_reminders = False
        yield daemon.start()
