import itertools
import os
import subprocess
import sys
import threading

import pytest

from landlordd.client import Client
from landlordd.client.connection import Connection, Disconnected
from landlordd.client.discovery import DaemonLocation, find_daemon
from landlordd.server.listener import listening
from landlordd.spec import places
from landlordd.spec.base import Invalid
from landlordd.spec.errors import NotFound, TooLarge, Unavailable, WrongState
from landlordd.spec.job import Job, Submission
from landlordd.testing import bash, claim
from tests.support.engines import contract


def test_a_job_from_upload_to_export(shared_daemon, tmp_path):
    client = shared_daemon.client
    shared_daemon.model.script("<shouter>", [bash("tr a-z A-Z < in > out") + claim("done", {"n": 1})])
    (tmp_path / "source").mkdir()
    (tmp_path / "source/in").write_text("quiet\n")
    source = client.upload(tmp_path / "source")
    job = client.submit(Submission(job=Job(contracts=[contract("shouter")]), source=source.id)).id

    result = client.wait(job[:5])
    assert (result.status, result.owner) == ("complete", os.geteuid())
    assert result.artifacts == {"shouter": {"done": {"n": 1}}}
    assert client.export(job, tmp_path / "out") == 2
    assert (tmp_path / "out/out").read_text() == "QUIET\n"
    assert b"+QUIET" in client.diff(job)
    assert client.jobs(limit=1)[0].id == job
    assert [event.type for event in client.events(job, after=result.last_seq - 1)] == ["job_complete"]
    assert "bash" in [line.tool for line in client.transcript(job, "shouter", follow=True)]
    assert {spend.key: spend.dollars for spend in client.usage()}[job] == result.cost.dollars
    with pytest.raises(WrongState):
        client.resume(job)


def test_refusals_keep_their_class_and_places(shared_daemon):
    with pytest.raises(Invalid) as refusal:
        shared_daemon.client.submit(Job(contracts=[contract("a", tools_allowed=["bsh"])]))
    assert refusal.value.problems[0][0] == ("contracts", 0, "tools_allowed", 0)
    for reference in ("zzzzzz", "", "last/events", "a b", "\udcff"):
        with pytest.raises(NotFound):
            shared_daemon.client.status(reference)


def answering(listener, *answers):
    def serve():
        for answer in answers:
            with listener.accept()[0] as link:
                link.recv(65536)
                link.sendall(answer)

    threading.Thread(target=serve, daemon=True).start()


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 9\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]
)
@pytest.mark.parametrize("read", [lambda it: it.read(), lambda it: it.read(9), lambda it: list(it.chunks())])
def test_an_answer_that_is_cut_short_never_passes_for_a_whole_one(tmp_path, framing, read):
    with listening(tmp_path / "s") as listener:
        answering(listener, b"HTTP/1.1 200 OK\r\n" + framing)
        with pytest.raises(Disconnected), Connection(tmp_path / "s").stream("GET", "/") as response:
            read(response)


def test_a_refusal_ends_an_endless_upload(tmp_path):
    body = b'{"error": {"code": "too_large", "message": "enough"}}'
    with listening(tmp_path / "s") as listener:
        answering(listener, b"HTTP/1.1 413 \r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        endless = itertools.repeat(b"x" * 1000)
        with pytest.raises(TooLarge, match="enough"), Connection(tmp_path / "s").stream("POST", "/", endless):
            pass


def test_another_program_on_the_socket_is_named_as_such(tmp_path):
    with listening(tmp_path / "s") as listener:
        answering(listener, b"HTTP/1.1 404 \r\nContent-Length: 2\r\n\r\nno")
        with pytest.raises(Unavailable, match="no landlordd"):
            Client(tmp_path / "s").jobs()


def test_a_follower_gives_up_on_a_daemon_that_stays_away(tmp_path):
    body = b'{"id": "abc", "status": "running"}'
    losses = []
    client = Client(tmp_path / "s", patience=0, on_lost=lambda: losses.append(1))
    with listening(tmp_path / "s") as listener:
        answering(listener, b"HTTP/1.1 200 \r\nContent-Length: %d\r\n\r\n%b" % (len(body), body), b"")
        with pytest.raises(Disconnected, match="landlordctl wait abc"):
            next(client.events("last", follow=True))
    assert losses == [1]


def test_the_daemon_is_the_named_one_or_the_systems_or_ones_own(tmp_path, monkeypatch):
    (config := tmp_path / "config.toml").write_text(f'\ufeffstate_dir = "{tmp_path}/state"\r\n')
    monkeypatch.setenv("LANDLORD_CONFIG", str(config))
    monkeypatch.delenv("LANDLORD_SOCKET", raising=False)
    monkeypatch.delenv("LANDLORD_STATE_DIR", raising=False)
    monkeypatch.setattr(places, "SYSTEM_SOCKET", tmp_path / "system.sock")
    assert find_daemon() == DaemonLocation(tmp_path / "state/landlordd.sock", tmp_path / "state")
    with listening(places.SYSTEM_SOCKET):
        assert places.SYSTEM_SOCKET.stat().st_mode & 0o777 == 0o660
        assert find_daemon() == DaemonLocation(places.SYSTEM_SOCKET)
        monkeypatch.setenv("LANDLORD_SOCKET", str(tmp_path / "named.sock"))
        assert find_daemon() == DaemonLocation(tmp_path / "named.sock")


def test_importing_the_package_loads_no_models():
    code = "import sys, landlordd.client; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
