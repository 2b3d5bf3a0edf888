"""The script of docs/ci.md, as it is printed there."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from landlordd.testing import say, write
from tests.support.daemons import LANDLORDCTL

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(("setup", "status"), [("null", 0), ("'false'", 1)])
def test_the_recipe_for_ci_reports_on_any_job_and_commits_a_complete_one(shared_daemon, tmp_path, setup, status):
    def git(*arguments):
        identity = ["-c", "user.name=CI", "-c", "user.email=ci@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=project, text=True)

    project, out = tmp_path / "project", tmp_path / "out"
    project.mkdir()
    (project / "landlord.yaml").write_text(f"setup: {setup}\ncontracts: [{{role: a, prompt: <in-ci>}}]\n")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(*arguments)
    shared_daemon.model.script("<in-ci>", [write("new.txt", "new\n"), say("Done.")])
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1]
    path = f"{Path(LANDLORDCTL).parent}:{os.environ['PATH']}"
    env = shared_daemon.env | {"PATH": path, "GOAL": "--help $(exit 9)", "OUT": str(out), "BRANCH": "made"}
    done = subprocess.run(["sh", "-c", script], cwd=project, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert {file.name for file in out.iterdir() if file.stat().st_size} == {"result.json", "report.html", "body.md"}
    assert bool(git("branch", "--list", "made")) == (status == 0)
