"""The daemon's side of systemd's protocols. `make test-systemd` has the real one on the other."""

import signal
import socket
import subprocess

import pytest

from landlordd.model.endpoints import main_endpoint
from landlordd.server.redaction import hide_secrets
from landlordd.spec.settings import Settings
from tests.support.daemons import LANDLORDD, TEST_TIMEOUT


@pytest.fixture
def notices(tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.bind(str(tmp_path_factory.mktemp("n") / "notify"))
        link.settimeout(TEST_TIMEOUT)
        yield link


def activate(daemon, listener, notices):
    script = 'LISTEN_PID=$$ exec "$0" 3<&0 </dev/null'
    variables = {"LISTEN_FDS": "1", "NOTIFY_SOCKET": notices.getsockname(), "WATCHDOG_USEC": "200000"}
    daemon.process = subprocess.Popen(["sh", "-c", script, LANDLORDD], env=daemon.env | variables, stdin=listener)


def next_news(notices):
    return next(text for text in iter(lambda: notices.recv(200).decode(), None) if text != "WATCHDOG=1")


def test_it_serves_the_socket_it_is_given_and_reports_how_it_is(idle_daemon, notices):
    path = notices.getsockname() + ".sock"
    idle_daemon.configure(stop_grace=100)
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        activate(idle_daemon, listener, notices)
    idle_daemon.configure(socket=path)
    assert next_news(notices) == "READY=1"
    assert [notices.recv(200) for _ in range(3)] == [b"WATCHDOG=1"] * 3

    assert idle_daemon.client.info().service in ("system", "user")
    assert "stale" not in idle_daemon.ctl("ls", env={"ANTHROPIC_API_KEY": "another"}).stderr
    assert "stop landlordd.socket landlordd.service" in idle_daemon.ctl("daemon", "stop", status=2).stderr

    idle_daemon.process.send_signal(signal.SIGTERM)
    assert next_news(notices) == "STOPPING=1\nEXTEND_TIMEOUT_USEC=160000000"
    assert idle_daemon.process.wait(TEST_TIMEOUT) == 0
    assert idle_daemon.socket.is_socket()


def test_a_tcp_socket_is_refused(idle_daemon, notices):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        activate(idle_daemon, listener, notices)
    assert idle_daemon.process.wait(TEST_TIMEOUT) == 2


def test_what_was_meant_for_another_service_is_ignored(idle_daemon, notices):
    idle_daemon.env |= {"LISTEN_PID": "1", "LISTEN_FDS": "1", "NOTIFY_SOCKET": notices.getsockname()}
    assert idle_daemon.start().client.info().service is None
    notices.setblocking(False)
    with pytest.raises(BlockingIOError):
        notices.recv(200)


@pytest.mark.parametrize("saved", [b"the-long-key", b"the-long-key\n", b"\xef\xbb\xbfthe-long-key\r\n"])
def test_the_key_is_read_from_the_credential_and_kept_out_of_the_log(saved, tmp_path, monkeypatch):
    (tmp_path / "anthropic-api-key").write_bytes(saved)
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert main_endpoint(Settings()).key == "the-long-key"
    assert "the-long-key" not in hide_secrets("refused: the-long-key")
