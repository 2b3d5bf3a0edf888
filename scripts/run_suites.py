"""Runs every suite that this machine can, and ends with what passed, what failed and what was left out."""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable
from contextlib import closing
from pathlib import Path

from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.spec.errors import Unavailable

ROOT = Path(__file__).resolve().parents[1]
NEEDS = {
    "test-atif": [],
    "test-browser": ["Docker", "chromium"],
    "test-chaos": ["Docker", "root", "dockerd"],
    "test-engines": ["Docker", "root", "dockerd", "apt-get"],
    "test-environments": ["Docker", "root", "apt-get"],
    "test-gitea": ["Docker", "gitea or micromamba"],
    "test-images": ["root", "apt-get"],
    "test-jsonschema": ["JSON_SCHEMA_SUITE"],
    "test-kubernetes": ["Docker", "root", "apt-get", "micromamba"],
    "test-layers": ["Docker", "root"],
    "test-llama": ["Docker", "llama-server or micromamba"],
    "test-systemd": ["Docker", "root", "apt-get", "cgroup v1"],
}
"""Any other target needs only Docker."""


def all_targets() -> list[str]:
    suites = {"e2e", *(path.parent.name for path in ROOT.glob("tests/suites/*/test_*.py"))}
    return ["test", *(f"test-{suite}" for suite in sorted(suites))]


def docker_answers() -> bool:
    try:
        with closing(find_endpoint().client()):
            return True
    except Unavailable:
        return False


def what_this_machine_has() -> set[str]:
    found = {
        "Docker": docker_answers(),
        "root": os.geteuid() == 0,
        "cgroup v1": Path("/sys/fs/cgroup/memory").is_dir() and not Path("/sys/fs/cgroup/cgroup.controllers").exists(),
        "JSON_SCHEMA_SUITE": os.environ.get("JSON_SCHEMA_SUITE"),
        "gitea or micromamba": shutil.which("gitea") or shutil.which("micromamba"),
        "llama-server or micromamba": shutil.which("llama-server") or shutil.which("micromamba"),
        **{program: shutil.which(program) for program in ("apt-get", "chromium", "dockerd", "micromamba")},
    }
    return {need for need, is_there in found.items() if is_there}


def run(targets: Iterable[str], available: Collection[str]) -> int:
    """Returns the exit status. A failure does not stop the suites after it."""
    outcomes = {}

    def make(target: str) -> None:
        outcomes[target] = "FAILED" if subprocess.run(["make", target], cwd=ROOT).returncode else "passed"

    if "Docker" not in available:  # Otherwise `make test` includes these two.
        make("lint")
        make("test-fast")
    for target in targets:
        if missing := [need for need in NEEDS.get(target, ["Docker"]) if need not in available]:
            outcomes[target] = f"left out, because this machine lacks: {', '.join(missing)}"
        else:
            make(target)
    for target, outcome in outcomes.items():
        print(f"make {target:<16} {outcome}")
    return int("FAILED" in outcomes.values())


if __name__ == "__main__":
    sys.exit(run(all_targets(), what_this_machine_has()))
