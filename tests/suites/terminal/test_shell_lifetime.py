"""How many shells may be open, and what ends one."""

from contextlib import ExitStack

import pytest

from landlordd.client.shells import open_shell
from landlordd.engine.containers.shells import FOLDER, MAX_PER_USER
from landlordd.spec.errors import TooLarge
from landlordd.spec.shells import ShellWanted
from landlordd.testing import Hold, claim
from tests.support.daemons import eventually
from tests.support.engines import contract


def work_dirs(daemon):
    return list(daemon.state_dir.glob(f"work/{FOLDER}/*"))


def test_open_shells_are_limited_and_do_not_hold_up_their_job(shared_daemon):
    hold, client = Hold(), shared_daemon.client
    shared_daemon.model.script("<watched>", [claim("done").held(hold)])
    job = shared_daemon.ctl("submit", "-d", "-f", shared_daemon.job_file(contract("watched"))).stdout.strip()
    hold.wait()
    eventually(lambda: not work_dirs(shared_daemon))
    wanted = ShellWanted(role="watched")
    with ExitStack() as shells:
        for _ in range(MAX_PER_USER):
            shells.enter_context(open_shell(client.connection, job, wanted))
        with pytest.raises(TooLarge, match="leave one first"):
            shells.enter_context(open_shell(client.connection, job, wanted))
        hold.release()
        assert client.wait(job).status == "complete"
    eventually(lambda: not work_dirs(shared_daemon))


def test_a_shell_ends_with_its_daemon_and_the_next_daemon_clears_up(daemon):
    job = daemon.json("submit", "--check", "--verify", "true")["id"]
    client = daemon.spawn("shell", job, "-c", "echo up; sleep 999")
    assert client.stdout.readline() == "up\n"
    assert work_dirs(daemon)
    daemon.restart()
    assert "open another" in client.stderr.read()
    assert client.wait() == 3
    assert not work_dirs(daemon)
