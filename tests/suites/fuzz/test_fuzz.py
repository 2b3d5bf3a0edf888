"""Fuzzes the parsers that read a tenant's bytes on the host, for FUZZ_SECONDS each (ten minutes)."""

import json
import os
import re
import subprocess
import sys

import pytest

from landlordd.shim.frames import AMOUNT, CLOSE, CREDIT, DATA, END, OPEN, READY, encode
from tests.support.gateway_requests import ALLOWED, FORBIDDEN
from tests.support.gateways import PATHS, asking, on_the_wire

SECONDS = int(os.environ.get("FUZZ_SECONDS", "600"))
# The first bytes of an input say where the rest is cut, or which API a body is for.
SEEDS = {
    "frames": [
        b"\1\12\24" + encode(READY, 0) + encode(DATA, 1, b"hello") + encode(END, 1) + encode(CLOSE, 1),
        b"\0\5\40" + encode(OPEN, 2) + encode(CREDIT, 2, AMOUNT.pack(9)) + encode(CLOSE, 2, b"why"),
    ],
    "heads": [
        b"\20CONNECT example.com:443 HTTP/1.1\r\nHost: example.com\r\nProxy-Authorization: x\r\n\r\nearly",
        b"\20CONNECT [2001:db8::ffff:1.2.3.4]:22 HTTP/1.0\r\n\r\n",
        b"\40GET http://xn--bcher-kva.example.:81/a?b#c HTTP/1.1\r\nHost: a\r\nConnection: te, x\r\nX: 1\r\n 2\r\n\r\n",
        b"\60POST http://0xb.017.1/ HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\nhi",
        b"\70PUT http://a.test HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n",
    ],
    "gateway_connections": [
        b"\20" + on_the_wire("/v1/messages?beta=true", asking("messages"), "anthropic-beta: effort-2025-11-24"),
        b"\40" + on_the_wire("/v1/messages/count_tokens", asking("messages"), "anthropic-version: 2023-06-01"),
        b"\60" + on_the_wire("chat", asking("chat", stream=True), "expect: 100-continue", "content-encoding: identity"),
        b"\70POST /v1/responses HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
        b'20\r\n{"model":"gpt-5.5","input":"Hi"}\r\n0\r\nTrailer: x\r\n\r\n',
        b"\10HEAD / HTTP/1.0\r\n\r\n",
    ],
    "gateway_bodies": [
        bytes([list(PATHS).index(api)]) + json.dumps(body).encode() for api, *_, body in [*ALLOWED.items(), *FORBIDDEN]
    ],
}


@pytest.fixture(scope="module", autouse=True)
def atheris():
    """Not among the development extras, since it has wheels for few platforms."""
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "atheris"], check=True)


@pytest.mark.timeout(SECONDS + 600)
@pytest.mark.parametrize("target", SEEDS)
def test_no_input_breaks_the_parser(target, tmp_path, pytestconfig, capsys):
    for number, seed in enumerate(SEEDS[target]):
        (tmp_path / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={SECONDS}", f"-artifact_prefix={tmp_path}/", "-timeout=60", "-print_final_stats=1"]
    done = subprocess.run(
        [sys.executable, "-m", "tests.suites.fuzz.targets", target, tmp_path, *options],
        cwd=pytestconfig.rootpath,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout[-4000:]
    executions = int(re.search(r"number_of_executed_units: (\d+)", done.stdout)[1])
    with capsys.disabled():
        print(f"\n{target}: {executions:,} executions in {SECONDS} s")
