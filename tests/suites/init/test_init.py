"""`init` on a small project for each build tool, with real toolchains.

This needs conda-forge and Debian's packages. Where those are behind a private mirror, name daemon settings that reach
it in LANDLORD_CONFIG.
"""

import os

import pytest

from landlordd.testing import ScriptedModel
from tests.suites.init import projects
from tests.support.daemons import Daemon
from tests.support.repositories import commit, repository

CASES = {
    "npm": (projects.NPM, "doubles on v22."),
    "yarn": (projects.YARN, "doubles on v24."),
    "pnpm": (projects.PNPM_WORKSPACE, "doubles on v22."),
    "go": (projects.GO, "ok  \texample.com/double"),
    "maven": (projects.MAVEN, "Tests run: 1, Failures: 0"),
    "gradle": (projects.GRADLE, "doubles\n"),
    "cargo": (projects.CARGO, "test doubles ... ok"),
    "cmake": (projects.CMAKE, "100% tests passed"),
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with ScriptedModel() as model, Daemon(tmp_path_factory.mktemp("daemon"), model, defaults={}) as daemon:
        if config := os.environ.get("LANDLORD_CONFIG"):
            daemon.configure(config=config)
        yield daemon.start()
        daemon.ctl("gc", "--older-than", "0")
        assert not model.requests


@pytest.mark.parametrize(("files", "sign_of_tests"), CASES.values(), ids=CASES)
def test_the_tests_run_and_the_next_commit_is_tested_with_nothing_installed(daemon, tmp_path, files, sign_of_tests):
    folder = repository(tmp_path / "project", {path: text.encode() for path, text in files.items()})
    first = daemon.json("init", cwd=folder)
    assert first["notes"] == []
    assert sign_of_tests in first["check"]["checks"][0]["output"]

    # Nothing that setup built from the old source may hide this bug.
    commit(folder, {path: text.replace("2 * n", "3 * n").encode() for path, text in files.items()})
    second = daemon.json("submit", "--check", cwd=folder, status=1)
    assert [check["passed"] for check in second["checks"]] == [False]
    progress = [event.model_dump_json() for event in daemon.client.events(second["id"]) if event.type == "progress"]
    assert [line for line in progress if "running" in line or "installing" in line.lower()] == []
    assert any("reusing" in line for line in progress) == ("setup" in first["fields"])
