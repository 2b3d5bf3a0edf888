"""Metrics, health, the log, and readers that stall."""

import json
import os
import socket
import subprocess
import sys

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from landlordd.server.redaction import hide_secrets
from landlordd.spec.job import Job
from landlordd.spec.places import socket_address
from landlordd.testing import bash, claim
from tests.support.engines import contract

LOGGING = """
import logging, sys, structlog
from landlordd.server.logs import start_logging
start_logging(sys.argv[1])
log = structlog.get_logger("landlordd")
log.info("told", job="k3x9qa", role="two\\n<2>lines \\x1b[2J")
try:
    local = "".join(reversed("yranac-lacol"))
    raise OSError("refused " + "".join(reversed("yranac-yek-na")))
except OSError:
    logging.getLogger("library").exception("no proxy at http://ada:url-canary@proxy.example")
"""


def logged(tmp_path, style, *, journal):
    with (path := tmp_path / "log").open("w") as stream:
        status = os.fstat(stream.fileno())
        env = {"ANTHROPIC_API_KEY": "an-key-canary", "JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino * journal}"}
        subprocess.run([sys.executable, "-c", LOGGING, style], stderr=stream, env=env, check=True)
    assert "canary" not in path.read_text()
    assert "\x1b" not in path.read_text()
    return path.read_text().splitlines()


def test_for_the_journal_each_line_has_its_priority_and_no_time(tmp_path):
    first, second, *traceback = logged(tmp_path, "text", journal=True)

    assert first == r"<6>[info] told job=k3x9qa role='two\n<2>lines \x1b[2J'"
    assert second == "<3>[error] no proxy at http://[hidden]@proxy.example"
    assert traceback[-1] == "<3>  OSError: refused [hidden]"
    assert all(line.startswith("<3>  ") for line in traceback)


def test_as_json_each_record_is_one_line(tmp_path):
    first, second = map(json.loads, logged(tmp_path, "json", journal=False))

    assert first.keys() == {"timestamp", "level", "event", "job", "role"}
    assert second["exception"].endswith("OSError: refused [hidden]")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("key sk-ant-api03-a_B refused", "key [hidden] refused"),
        ("via https://ada:p@ss@proxy.example/a@b", "via https://[hidden]@proxy.example/a@b"),
        ("unix:///run/docker.sock as ada@example.com", "unix:///run/docker.sock as ada@example.com"),
    ],
)
def test_secrets_are_known_by_their_shape_too(text, shown):
    assert hide_secrets(text) == shown


@pytest.mark.e2e
def test_a_stalled_reader_holds_nobody_up_and_a_monitor_sees_only_sums(idle_daemon, model):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    idle_daemon.configure(metrics_address=address)
    daemon = idle_daemon.start()
    # Far more transcript than the buffers of a socket hold.
    model.script("<a>", [*(bash(f"echo {turn}; yes | head -c 28000") for turn in range(12)), claim("done")])
    job = daemon.client.submit(Job(contracts=[contract("a")], budget={"max_dollars": 100})).id

    with socket.socket(socket.AF_UNIX) as stalled, socket_address(daemon.socket) as path:
        stalled.connect(path)
        stalled.sendall(f"GET /v1/jobs/{job}/transcript?follow=true HTTP/1.1\r\nHost: a\r\n\r\n".encode())
        result = daemon.client.wait(job)
        assert result.status == "complete"
        assert sum(len(line.model_dump_json()) for line in daemon.client.transcript(job)) > 450_000
        assert job in daemon.ctl("rm", "last").stdout

        with httpx2.Client(base_url=f"http://{address}", trust_env=False) as monitor:
            text = monitor.get("/metrics").text
            assert monitor.get("/health").json() == {"status": "ok"}
            assert {monitor.get(path).status_code for path in ("/v1/jobs", "/jobs", "/openapi.json")} == {404}
        assert daemon.stop() == 0

    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert values["landlord_jobs_ended_total", "complete"] == 1
    assert values["landlord_jobs", "complete"] == values["landlord_slots_taken",] == 0
    assert values["landlord_model_calls_total", "claude-opus-5-5"] == 13
    assert values["landlord_model_dollars_total", "claude-opus-5-5"] == pytest.approx(result.cost.dollars)
    assert job not in text
    assert "Traceback" not in daemon.log.read_text()
