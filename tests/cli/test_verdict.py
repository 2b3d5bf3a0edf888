"""The verdict from end to end: the flags that ask for it, how it is shown, and the commands that answer it."""

import pytest

from landlordd.testing import Hold, claim, finish, give_up, verdict, write
from tests.support.daemons import eventually
from tests.support.engines import contract


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


def test_a_question_is_answered_and_the_change_is_proven_and_reviewed(daemon, tmp_path):
    goal = "Write the missing greeting"
    (tmp_path / "old").write_text("kept")
    replies = [give_up("In which language?"), write("greeting", "Hej") + finish("Wrote it in Swedish.")]
    daemon.model.script(goal, replies)
    daemon.model.script(
        lambda request: "emit_verdict" in request.tools and goal in request.system, [verdict(True, "Good")]
    )
    terms = ["--verify", "cat greeting", "--require", "proven", "--review", "--protect-existing", "*"]

    asked = daemon.ctl("submit", goal, "--no-plan", "--source", tmp_path, *terms, status=1).stdout
    job = daemon.client.status("last").id
    assert "baseline: `cat greeting` already fails" in asked
    assert "needs your answer:\n    | In which language?" in asked
    assert "  gave up  " in daemon.ctl("ls", "-n1").stdout

    done = daemon.ctl("resume", job, "--hint", "Swedish").stdout
    proof = "Proven: `cat greeting` fails without this change and passes with it."
    assert f"is complete.\n{proof}\n\nSummary:\n    | Wrote it in Swedish." in done
    assert "a reviewer is reading" in done
    assert daemon.client.plan(job).protect_existing == ["*"]
    assert daemon.client.overview(job).verdict.sentence() == proof


def test_a_first_agent_that_gives_up_leads_to_its_work_and_to_a_corrected_check(daemon):
    daemon.model.script("<red suite>", [(write("a", "1") + give_up("It can never pass.")).held(hold := Hold())])
    job = daemon.client.submit(goal="<red suite>", verify="false").id
    eventually(lambda: daemon.client.status(job).baseline)
    hold.release()

    stopped = daemon.ctl("wait", job, status=1).stdout

    assert "No files changed in the result, which leaves out unfinished work." in stopped
    assert all(step in stopped for step in (f"resume {job} --verify CMD", f"diff {job} main"))
    assert "--no-plan" not in stopped
    assert "result of file_write:\n    | Wrote a" in daemon.ctl("logs", job).stdout


def test_a_mistyped_check_is_corrected_and_faults_in_a_correction_are_traced(daemon, tmp_path):
    daemon.model.script("<mistyped>", [write("a", "1") + claim("done")])
    failed = daemon.ctl("submit", "-f", daemon.job_file(contract("mistyped"), verify="tesst -e a"), status=1).stdout
    job = daemon.client.status("last").id
    assert f"Next:\n  landlordctl resume {job} --verify CMD" in failed

    (path := tmp_path / "job.yaml").write_text("contracts:\n  - role: a\n    prompt: Go\n    agent_type: nobody\n")
    assert "job.yaml:4:" in daemon.ctl("resume", job, "-f", path, status=2).stderr
    assert "landlordctl: --model: " in daemon.ctl("resume", job, "--model", "no-such-model", status=2).stderr

    path.write_text("verify: 'false'\nrequire: proven\n")
    assert daemon.json("resume", job, "-f", path, "--verify", "test -e a")["evidence"] == "proven"
    assert daemon.client.plan(job).require == "proven"


@pytest.mark.e2e
def test_a_job_that_waits_for_a_slot_is_shown_as_queued(idle_daemon, model):
    model.script("<first>", [claim("done").held(hold := Hold())])
    model.script("<second>", [claim("done")])
    idle_daemon.configure(max_tenants=1)
    daemon = idle_daemon.start()
    daemon.client.submit(contracts=[contract("first")])
    hold.wait()
    job = daemon.client.submit(contracts=[contract("second")]).id
    eventually(lambda: daemon.client.status(job).queued)

    assert daemon.ctl("status", job).stdout.startswith(f"Job {job} is queued: it waits for a free slot.")
    assert [line.split()[1] for line in daemon.ctl("ls").stdout.splitlines()] == ["STATUS", "queued", "running"]
    assert any("queued: waiting for a free slot" in line for line in daemon.spawn("wait", job).stdout)
