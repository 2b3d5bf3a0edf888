"""schemathesis drives every route of a real daemon from its OpenAPI document, and must meet no 5xx.

The daemon's ceilings keep what it submits harmless: one image, no network, and the scripted model.
"""

import importlib
import importlib.util
import subprocess
import sys
from contextlib import nullcontext, suppress

import httpx2
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from landlordd.spec.places import socket_address
from landlordd.testing import ScriptedModel, claim, write
from tests.support.daemons import Daemon
from tests.support.engines import contract
from tests.support.users import WAITING_JOB

if not importlib.util.find_spec("schemathesis"):
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "schemathesis>=4"], check=True)
    importlib.invalidate_caches()
schemathesis = importlib.import_module("schemathesis")

EXAMPLES = 60
# These two end what the others are tried on, so they come last.
LAST = ["DELETE /v1/jobs/{job}", "POST /v1/daemon/stop"]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    ceilings = {"network": "none", "images": ["slim"], "budget": {"max_steps": 3}}
    with ScriptedModel() as model, Daemon(tmp_path_factory.mktemp("api"), model, ceilings=ceilings) as daemon:
        model.script("<a>", [write("a.txt", "a") + claim("done")])
        yield daemon.start()


@pytest.fixture(scope="module")
def http(daemon):
    with socket_address(daemon.socket) as address:
        transport = httpx2.HTTPTransport(uds=address)
        with httpx2.Client(transport=transport, base_url="http://landlordd", timeout=120) as client:
            yield client


def some_jobs(daemon):
    """One that is complete, one that was cancelled, and one that waits."""
    submissions = [{"job": {"contracts": [contract("a")]}}, WAITING_JOB, WAITING_JOB]
    jobs = [daemon.client.connection.json("POST", "/v1/jobs", each)["id"] for each in submissions]
    assert daemon.client.wait(jobs[0]).status == "complete"
    daemon.client.cancel(jobs[1])
    return jobs


def status_of(http, case):
    """None for a case that cannot be put into HTTP. A stream may never end, so its first piece must do."""
    try:
        sent = case.as_transport_kwargs(base_url="http://landlordd")
        body = {"content": sent["data"]} if isinstance(sent.get("data"), bytes | str) else {"json": sent.get("json")}
        request = http.build_request(case.method, sent["url"], params=sent["params"], headers=sent["headers"], **body)
        answer = http.send(request, stream=True)
    except (UnicodeError, httpx2.InvalidURL, httpx2.LocalProtocolError):
        return None
    try:
        if answer.is_error and case.method != "HEAD":
            answer.read()
            assert answer.json()["error"]["code"], answer.text
        elif "event-stream" not in answer.headers.get("content-type", ""):
            answer.read()
    finally:
        answer.close()
    return answer.status_code


@pytest.mark.timeout(3600)
def test_no_request_brings_a_server_error(daemon, http):
    schema = schemathesis.openapi.from_dict(http.get("/v1/openapi.json").json())
    schema.validate()
    operations = [found.ok() for found in schema.get_all_operations()]
    operations.sort(key=lambda operation: LAST.index(operation.label) if operation.label in LAST else -1)
    jobs, answered = some_jobs(daemon), {}

    for operation in operations:
        seen = answered[operation.label] = set()
        if any(http.get(f"/v1/jobs/{job}").is_error for job in jobs):
            jobs = some_jobs(daemon)
        if operation.label == LAST[-1]:
            seen.add(http.post(operation.path).status_code)
            break
        for mode in schemathesis.GenerationMode:
            # A route that takes only free text has no wrong input.
            with suppress(Unsatisfiable) if mode is schemathesis.GenerationMode.NEGATIVE else nullcontext():
                try_out(http, operation, mode, jobs, seen)

    print(*(f"{label}: {sorted(statuses - {None})}" for label, statuses in answered.items()), sep="\n")
    assert len(answered) >= 25
    assert all(statuses - {None} for statuses in answered.values())
    assert daemon.process.wait(120) == 0
    assert "Traceback" not in daemon.log.read_text()


def try_out(http, operation, mode, jobs, seen):
    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=EXAMPLES,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(case=operation.as_strategy(generation_mode=mode), job=st.sampled_from([*jobs, None]))
    def attempt(case, job):
        if job and "{job}" in operation.path:
            case.path_parameters = (case.path_parameters or {}) | {"job": job}
        status = status_of(http, case)
        assert (status or 0) < 500, operation.label
        seen.add(status)

    attempt()
