"""`landlordctl` in a pseudo-terminal."""

import fcntl
import os
import select
import termios

import pytest

from landlordd.testing import Hold, call, claim
from tests.support.daemons import PATIENCE
from tests.support.engines import contract


class Terminal:
    def __init__(self, daemon, arguments, env):
        self._keys, screen = os.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
        self.client = daemon.spawn(*arguments, env=env, start_new_session=True, preexec_fn=_control, **streams)
        self._screen = screen
        self._unread = b""

    def until(self, text):
        """What is shown up to and with `text`."""
        while text.encode() not in self._unread:
            assert select.select([self._keys], [], [], PATIENCE)[0], self._unread
            self._unread += os.read(self._keys, 65536)
        shown, found, self._unread = self._unread.partition(text.encode())
        return (shown + found).decode()

    def type(self, text):
        os.write(self._keys, text.encode())

    def close(self):
        os.close(self._keys)
        os.close(self._screen)


def _control():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


@pytest.fixture
def terminal(shared_daemon, tmp_path):
    opened = []

    def run(*arguments):
        opened.append(Terminal(shared_daemon, arguments, {"XDG_CONFIG_HOME": str(tmp_path)}))
        return opened[-1]

    yield run
    for each in opened:
        each.close()


@pytest.mark.parametrize(
    ("flags", "advice", "status"), [([], "cancel", "running"), (["--cancel-on-exit"], "resume", "cancelled")]
)
def test_ctrl_c_says_what_became_of_the_job(shared_daemon, terminal, flags, advice, status):
    shared_daemon.model.script("<endless>", [claim("done").held(Hold())])
    screen = terminal("submit", "-f", shared_daemon.job_file(contract("endless")), *flags)
    screen.until("started")
    screen.type("\x03")
    job = shared_daemon.client.status("last").id
    assert "Traceback" not in screen.until(f"landlordctl {advice} {job}")
    assert screen.client.wait(PATIENCE) == 130
    assert shared_daemon.client.status(job).status == status
    shared_daemon.client.cancel(job)


def test_a_refused_host_is_asked_about_and_always_is_remembered(shared_daemon, terminal, tmp_path):
    # Each is refused by its name, so none is ever looked up.
    hosts = {"once.test": "j\n", "never.test": "\n", "always.test": "a\n", "unanswered.test": ""}
    hold = Hold()
    fetches = [call("web_fetch", url=f"https://{host}/") for host in hosts]
    shared_daemon.model.script("<fetcher>", [*fetches, claim("done").held(hold)])
    screen = terminal("submit", "-f", shared_daemon.job_file(contract("fetcher")))
    for host, answer in hosts.items():
        shown = screen.until("[N] no: ")
        assert f"landlordctl allow {shared_daemon.client.status('last').id} {host}" in shown
        screen.type(answer)
    hold.release()
    screen.until("is complete.")
    assert screen.client.wait(PATIENCE) == 0
    assert set(shared_daemon.client.status("last").network) == {"once.test", "always.test"}

    later = ["submit", "-f", shared_daemon.job_file(contract("later")), "--approve", "--detach"]
    for flags, network in [([], "always.test"), (["--network", "none"], "none")]:
        done = shared_daemon.ctl(*later, *flags, env={"XDG_CONFIG_HOME": str(tmp_path)})
        assert f"Network: {network}." in done.stderr
        assert ("allowed-hosts" in done.stderr) == (network != "none")
        shared_daemon.client.cancel("last")
