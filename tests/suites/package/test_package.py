"""The package works away from its checkout, with only the dependencies that it declares."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.demos import check_todo_api, demo_env

CHECKOUT = Path(__file__).resolve().parents[3]


def wheel(folder):
    """By way of the source archive, which must therefore be whole too."""
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, CHECKOUT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """This installs what is committed."""
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_package_runs_the_demo_and_the_daemon(source, tmp_path):
    programs = tmp_path / "venv/bin"

    def run(program, *arguments):
        options = {"cwd": tmp_path, "env": demo_env(tmp_path), "stdout": subprocess.PIPE, "text": True}
        return subprocess.run([programs / program, *arguments], check=True, **options).stdout

    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    run("pip", "install", "--quiet", source(tmp_path / "dist"))
    assert run("python", "-c", "import landlordd; print(landlordd.__file__)").startswith(str(tmp_path.resolve()))

    assert json.loads(run("landlordctl", "demo", "--json"))["status"] == "complete"
    check_todo_api(tmp_path / "todo-demo")

    # This imports every command, and starting the daemon imports every route.
    assert "submit" in run("landlordctl", "--help")
    try:
        assert json.loads(run("landlordctl", "ls", "--json")) == []
    finally:
        run("landlordctl", "daemon", "stop")
