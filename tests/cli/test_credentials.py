"""`credentials` from a file, through landlordctl, to the daemon."""

import subprocess

from landlordd.testing import claim
from tests.support.engines import contract

TOKEN = "tok-4f9a27c1"


def test_a_project_file_must_be_accepted_and_its_variable_set(idle_daemon, tmp_path):
    subprocess.run(["git", "init", "-q", project := tmp_path / "project"], check=True)
    (project / "landlord.yaml").write_text("project: true\ncredentials:\n  a.test: {bearer: INDEX_TOKEN}\n")

    untrusted = idle_daemon.ctl("submit", "Anything", cwd=project, env={"INDEX_TOKEN": TOKEN}, status=2).stderr
    idle_daemon.ctl("init", "--trust", cwd=project)
    unset = idle_daemon.ctl("submit", "Anything", cwd=project, status=2).stderr

    assert all(text in untrusted for text in ("a.test", "from your environment: INDEX_TOKEN", "--trust"))
    assert TOKEN not in untrusted
    assert "landlord.yaml:3:12: credentials.a.test.bearer: the variable INDEX_TOKEN is not set" in unset
    assert not idle_daemon.socket.exists()


def test_a_printed_plan_names_the_variable_and_can_be_approved_without_it(shared_daemon):
    daemon = shared_daemon
    daemon.model.script("<credentials>", [claim("done")])
    file = daemon.job_file(contract("credentials"), credentials={"a.test": {"bearer": "INDEX_TOKEN"}})
    job = daemon.json("submit", "-f", file, "--approve", "--detach", env={"INDEX_TOKEN": TOKEN})["id"]
    next(event for event in daemon.client.events(job, follow=True) if event.type == "approval_needed")

    plan = daemon.ctl("plan", "--of", job).stdout
    daemon.ctl("approve", job, "-f", "-", stdin=plan)

    assert ("bearer: INDEX_TOKEN" in plan, TOKEN in plan + daemon.log.read_text()) == (True, False)
    assert daemon.client.wait(job).status == "complete"
