"""The scripts behind the make targets, on a PATH that holds nothing but fake programs."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from landlordd.sandbox.images import bootstrap, flavour
from landlordd.sandbox.images.builder import Builder, StepFailed
from landlordd.spec.errors import Unavailable
from scripts import build_image, run_suites

pytestmark = pytest.mark.fast

INSTALLS = ["apt-get update -qq", "apt-get install -y -qq {}"]


class FakePath:
    """A FakePath is a folder of shell scripts, each of which logs how it was called."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "log").touch()

    def add(self, name, body=""):
        (self.folder / name).write_text(f'#!/bin/sh\necho "{name} $*" >> "{self.folder}/log"\n{body}\n')
        (self.folder / name).chmod(0o755)

    def calls(self, *starts):
        return [line for line in (self.folder / "log").read_text().splitlines() if line.startswith(starts)]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    fakes = FakePath(tmp_path)
    fakes.add("id", "echo 0")
    fakes.add("apt-get")
    return fakes


def make_venv(path, *, lacks="nothing"):
    path.add("python3", f'case "$2" in *"{lacks}"*) exit 1;; *print*) echo 3.12;; esac')
    command = [run_suites.ROOT / "scripts/make_venv.sh", "python3"]
    return subprocess.run(command, cwd=path.folder, capture_output=True, text=True)


@pytest.mark.parametrize(("lacks", "installs"), [("nothing", []), ("ensurepip", INSTALLS)])
def test_root_gets_the_venv_package_only_if_python_lacks_it(path, lacks, installs):
    assert make_venv(path, lacks=lacks).returncode == 0
    expected = [each.format("python3.12-venv") for each in installs]
    assert path.calls("apt-get", "python3 -m") == [*expected, "python3 -m venv .venv"]


@pytest.mark.parametrize(
    ("lacks", "has_apt", "cure"),
    [
        ("ensurepip", True, "sudo apt-get install -y python3.12-venv"),
        ("ensurepip", False, "what your system has for Debian's python3.12-venv"),
        ("(3, 11)", True, "make PYTHON="),
    ],
)
def test_an_ordinary_user_is_told_the_cure(path, lacks, has_apt, cure):
    path.add("id", "echo 1000")
    if not has_apt:
        (path.folder / "apt-get").unlink()
    done = make_venv(path, lacks=lacks)
    assert (done.returncode, path.calls("apt-get", "python3 -m")) == (1, [])
    assert cure in done.stderr


@pytest.fixture
def docker(path, monkeypatch):
    """This Docker has no image, and no registry unless a test gives it one. A bootstrap only looks for its tool."""
    state = SimpleNamespace(has_registry=False, built=[])

    def pull(self, name):
        if not state.has_registry:
            raise StepFailed("no route to host")
        return name

    client = SimpleNamespace(close=lambda: None)
    monkeypatch.setattr(build_image, "find_endpoint", lambda: SimpleNamespace(client=lambda: client))
    monkeypatch.setattr(Builder, "once", lambda self, tag, make: make())
    monkeypatch.setattr(Builder, "find", lambda self, name: None)
    monkeypatch.setattr(Builder, "pull", pull)
    monkeypatch.setattr(Builder, "build", lambda self, files, given, label, tag: state.built.append(given["BASE"]))
    monkeypatch.setattr(bootstrap, "_search_path", lambda: str(path.folder))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(flavour, "bootstrap", lambda *_, label: bootstrap._find_tool())
    return state


def test_with_no_registry_mmdebstrap_is_installed_and_the_build_goes_on(path, docker):
    path.add("apt-get", f'[ "$1" = update ] && exit 100; /bin/cp "{path.folder}/id" "{path.folder}/mmdebstrap"')
    build_image.build("slim")
    assert (path.calls("apt-get"), docker.built) == ([each.format("mmdebstrap") for each in INSTALLS], ["mmdebstrap"])


def test_with_a_registry_nothing_is_installed(path, docker):
    docker.has_registry = True
    build_image.build("slim")
    assert (path.calls("apt-get"), docker.built[0]) == ([], flavour.REGISTRY_BASE)


def test_an_ordinary_user_is_told_to_install_mmdebstrap(path, docker, capfd):
    path.add("id", "echo 1000")
    with pytest.raises(SystemExit, match="1"):
        build_image.build("slim")
    assert "sudo apt-get install -y mmdebstrap" in capfd.readouterr().err
    assert (path.calls("apt-get"), docker.built) == ([], [])


def test_a_build_that_fails_for_another_reason_installs_nothing(path, docker, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(Unavailable, match="has no apt"):
        build_image.build("slim")
    assert path.calls("apt-get") == []


def test_all_suites_run_past_a_failure_and_those_left_out_are_named_with_the_reason(path, capsys):
    path.add("make", '[ "$1" != test ]')
    assert run_suites.run(["test", "test-chaos", "test-api"], {"Docker", "dockerd"}) == 1
    assert path.calls("make") == ["make test", "make test-api"]
    assert [line.split(maxsplit=2)[1:] for line in capsys.readouterr().out.splitlines()] == [
        ["test", "FAILED"],
        ["test-chaos", "left out, because this machine lacks: root"],
        ["test-api", "passed"],
    ]


def test_with_no_docker_the_fast_tier_still_runs(path):
    path.add("make")
    available = run_suites.what_this_machine_has() - {"root", "JSON_SCHEMA_SUITE"}
    assert run_suites.run(run_suites.all_targets(), available) == 0
    assert path.calls("make") == ["make lint", "make test-fast", "make test-atif"]


def test_every_suite_is_in_the_manual_and_every_need_is_of_a_suite():
    manual = (run_suites.ROOT / "docs/developing.md").read_text()
    suites = run_suites.all_targets()[1:]
    assert [suite for suite in suites if f"`{suite.removeprefix('test-')}`" not in manual] == []
    assert set(run_suites.NEEDS) <= set(suites)
