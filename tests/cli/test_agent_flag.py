"""An outside agent in a real container, from the command line."""

import pytest

from landlordd.testing import Hold, bash, finish
from tests.support.programs import SMALL


@pytest.mark.e2e
def test_a_program_survives_a_killed_daemon_and_a_rejection_and_its_state_is_not_delivered(daemon, model):
    hold = Hold()
    model.script(
        "Make it", [bash("echo once >> made"), finish("Too soon.").held(hold), bash("touch more"), finish("Made.")]
    )
    job_file = daemon.job_file(goal="Make it", verify="test -e more", agent_types={"mine": SMALL})
    job = daemon.json("submit", "-f", job_file, "--agent", "mine", "--detach")["id"]
    hold.wait()

    daemon.kill()
    hold.release()
    daemon.start()
    result = daemon.json("wait", job)

    assert (result["evidence"], result["summary"], result["tenants"]["main"]["attempts"]) == ("proven", "Made.", 1)
    assert [line for line in daemon.ctl("diff", job).stdout.split("\n") if line.startswith(("diff", "+once"))] == [
        "diff --git a/made b/made",
        "+once",
        "diff --git a/more b/more",
    ]
    assert "echo once >> made" in daemon.ctl("logs", job, "main").stdout
