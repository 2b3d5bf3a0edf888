import json

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landlordd.server.bodies import MAX_BODY, MAX_NESTING
from landlordd.spec.contract import Contract
from landlordd.spec.job import Job, Submission
from landlordd.spec.places import socket_address
from tests.support.engines import contract

JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def http(shared_daemon):
    with socket_address(shared_daemon.socket) as address:
        transport = httpx2.HTTPTransport(uds=address)
        with httpx2.Client(transport=transport, base_url="http://landlordd/v1", timeout=120) as client:
            yield client


@pytest.fixture(scope="module")
def ended(shared_daemon):
    job = shared_daemon.client.submit(Submission(job=Job(contracts=[contract("idle")]), mode="plan"))
    return shared_daemon.client.wait(job.id).id


def nested(depth):
    return b"[" * depth + b"]" * depth


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        pytest.param(b"", "bad_input", "is required", id="empty"),
        pytest.param(b"{", "bad_input", "not JSON", id="cut"),
        pytest.param(b'{"job": {"goal": "\xff"}}', "bad_input", "not JSON", id="not-utf8"),
        pytest.param(rb'{"job": {"goal": "\ud800"}}', "bad_input", "not JSON", id="surrogate"),
        pytest.param(b'{"job": {"budget": {"max_dollars": NaN}}}', "bad_input", "not JSON", id="nan"),
        pytest.param(b'{"job": {"budget": {"max_dollars": 1e999}}}', "bad_input", "finite", id="infinite"),
        pytest.param(b'{"job": {"gaol": "x"}}', "bad_input", 'did you mean "goal"', id="typo"),
        pytest.param(b'{"job": {"goal": "x"}, "source": "../x"}', "not_found", "upload", id="source"),
        pytest.param(nested(MAX_NESTING), "bad_input", "should be", id="deepest"),
        pytest.param(nested(MAX_NESTING + 1), "too_large", "nest", id="too-deep"),
        pytest.param(nested(100_000), "too_large", "nest", id="far-too-deep"),
    ],
)
def test_a_bad_body_is_refused_with_a_code_and_a_cause(http, body, code, words):
    answer = http.post("/jobs", content=body, headers=JSON)
    assert 400 <= answer.status_code < 500
    assert answer.json()["error"]["code"] == code
    assert words in answer.json()["error"]["message"]


def test_a_body_past_the_limit_is_refused(http):
    answer = http.post("/jobs", content=b" " * (MAX_BODY + 1), headers=JSON)
    assert (answer.status_code, answer.json()["error"]["code"]) == (413, "too_large")


def test_faults_come_with_their_places(http):
    answer = http.post("/jobs", json={"job": {"contracts": [contract("a", max_retries=-1)]}})
    [problem] = answer.json()["error"]["problems"]
    assert problem["place"] == ["job", "contracts", 0, "max_retries"]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/nothing", 404),
        ("DELETE", "/usage", 405),
        ("GET", "/jobs?limit=0", 400),
        ("GET", "/jobs/%00%ff", 404),
        ("GET", "/jobs/%25", 404),
        ("GET", "/usage?since=soon", 400),
        ("GET", f"/jobs/JOB/events?after={10**30}", 400),
        ("GET", "/jobs/JOB/transcript?role=%ff", 404),
        ("POST", "/jobs/JOB/tell", 400),
    ],
)
def test_every_refusal_has_one_shape(http, ended, method, path, status):
    answer = http.request(method, path.replace("JOB", ended))
    assert answer.status_code == status
    assert {"code", "message"} <= answer.json()["error"].keys()


KEYS = st.sampled_from([*Job.known_keys(), *Contract.known_keys(), "job", "host", "text", "hint", "max_steps"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(action=st.sampled_from(["resume", "approve", "tell", "allow"]), data=DATA)
def test_no_body_brings_a_server_error(http, ended, action, data):
    assert http.post(f"/jobs/{ended}/{action}", content=json.dumps(data), headers=JSON).status_code < 500


def test_events_resume_from_a_seq(http, ended):
    whole = http.get(f"/jobs/{ended}/events")
    assert whole.headers["content-type"].startswith("text/event-stream")
    messages = whole.text.split("\n\n")[:-1]
    for message in messages:
        name, data = message.split("\n")
        assert name == f"id: {json.loads(data.removeprefix('data: '))['seq']}"
    rest = "".join(f"{message}\n\n" for message in messages[1:])
    assert rest
    assert http.get(f"/jobs/{ended}/events?after=1").text == rest
    assert http.get(f"/jobs/{ended}/events?follow=true", headers={"last-event-id": "1"}).text == rest


def test_the_openapi_document_types_requests_answers_and_refusals(http):
    document = http.get("/openapi.json").json()
    submit = document["paths"]["/v1/jobs"]["post"]
    assert "/Submission" in json.dumps(submit["requestBody"])
    assert "/JobResult" in json.dumps(submit["responses"]["201"])
    assert "/Refusal" in json.dumps(submit["responses"]["default"])
    assert "not_found" in document["components"]["schemas"]["ErrorCode"]["enum"]
