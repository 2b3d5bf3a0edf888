import os
import signal
import socket
import subprocess
import threading

import pytest

from landlordd.server.listener import ensure_free, listening, peer_uid
from landlordd.spec.errors import Unavailable
from landlordd.testing import Hold, claim
from tests.support.daemons import LANDLORDD, TEST_TIMEOUT, Daemon, eventually
from tests.support.engines import contract


def landlordd(daemon, **variables):
    return subprocess.run([LANDLORDD], env=daemon.env | variables, capture_output=True, text=True, timeout=TEST_TIMEOUT)


def test_the_socket_and_the_state_folder_are_private(shared_daemon):
    assert shared_daemon.socket.stat().st_mode & 0o777 == 0o600
    assert shared_daemon.state_dir.stat().st_mode & 0o777 == 0o700


def test_a_second_daemon_on_the_state_folder_is_refused_whatever_its_socket(shared_daemon, tmp_path):
    second = landlordd(shared_daemon, LANDLORD_SOCKET=str(tmp_path / "other.sock"))
    assert second.returncode == 3
    assert second.stderr == f"landlordd: another daemon is already using the state folder {shared_daemon.state_dir}\n"
    assert shared_daemon.client.info().pid == shared_daemon.process.pid


def test_bad_settings_name_their_place_and_start_nothing(idle_daemon):
    done = landlordd(idle_daemon, LANDLORD_MAX_TENANTS="many")
    assert done.returncode == 2
    assert done.stderr.startswith("landlordd: LANDLORD_MAX_TENANTS: ")
    assert not idle_daemon.state_dir.exists()


@pytest.mark.parametrize("folder", ["short", "long" * 40])
def test_a_live_socket_is_never_replaced_and_a_stale_one_is(tmp_path, folder):
    path = tmp_path / folder / "landlordd.sock"
    with listening(path):
        with pytest.raises(Unavailable, match="already running"), listening(path):
            pass
        os.link(path, tmp_path / "stale")
    assert not path.exists()
    (tmp_path / "stale").rename(path)
    with listening(path), pytest.raises(Unavailable, match="already running"):
        ensure_free(path)


def test_a_file_in_the_place_of_the_socket_is_kept(tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    with pytest.raises(Unavailable, match="in the way"), listening(path):
        pass
    assert path.read_text() == "mine"


def test_the_peer_is_known_by_its_uid():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert peer_uid(ours) == os.geteuid()


def test_a_follower_outlasts_a_stop_and_a_kill_with_no_gap_or_double(tmp_path, model):
    hold = Hold()
    model.script("<a>", [claim("done").held(hold)])
    with Daemon(tmp_path, model, state_dir=tmp_path / ("long" * 40)) as daemon:
        daemon.env["ANTHROPIC_API_KEY"] = "key-canary"
        daemon.start()
        file = daemon.job_file(contract("a"), env={"TOKEN": "env-canary"})
        follower = daemon.spawn("submit", "-f", file, "--cancel-on-exit")
        hold.wait(1)
        seen = []
        reader = threading.Thread(target=lambda: seen.extend(daemon.client.events("last", follow=True)))
        reader.start()
        eventually(lambda: seen)

        assert daemon.stop(signal.SIGINT) == 0
        assert not daemon.socket.exists()
        daemon.start()
        hold.wait(2)
        daemon.restart(signal.SIGKILL)
        hold.release()

        printed, notes = follower.communicate(timeout=TEST_TIMEOUT)
        reader.join(TEST_TIMEOUT)
        assert follower.returncode == 0, printed + notes
        assert "waiting for it to come back" in notes
        assert printed.count("the daemon was restarted") == 2
        assert printed.count("plan: 1 tenant") == 1
        assert seen == list(daemon.client.events("last"))
        assert [event.seq for event in seen] == list(range(1, len(seen) + 1))
        assert daemon.stop(signal.SIGTERM) == 0
        log = daemon.log.read_text()
        assert "canary" not in log
        assert "Traceback" not in log


@pytest.mark.e2e
def test_a_stop_lets_the_call_in_flight_finish(idle_daemon, model):
    hold = Hold()
    model.script("<a>", [claim("done").held(hold)])
    idle_daemon.configure(stop_grace=TEST_TIMEOUT)
    daemon = idle_daemon.start()
    job = daemon.json("submit", "-f", daemon.job_file(contract("a")), "--detach")["id"]
    hold.wait()
    stopper = daemon.spawn("daemon", "stop")
    eventually(lambda: "stopping" in daemon.log.read_text())
    assert (stopper.poll(), daemon.process.poll()) == (None, None)
    hold.release()
    assert job in stopper.communicate(timeout=TEST_TIMEOUT)[0]
    assert daemon.json("wait", job)["status"] == "complete"
    assert daemon.process.wait(TEST_TIMEOUT) == 0
    assert len(model.requests) == 1
