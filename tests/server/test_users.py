"""Who sees what. The application is called in process, where a test can be any user."""

import asyncio
import os

import httpx2
import pytest

from landlordd.server import leashes
from landlordd.server.app import create_app
from landlordd.server.context import Process
from landlordd.spec.api import DaemonInfo
from landlordd.testing import Hold, claim
from tests.support.engines import contract

ADA, BOB = os.geteuid() + 1001, os.geteuid() + 1002
WAITING_JOB = {"job": {"contracts": [contract("a")]}, "approve": True}


@pytest.fixture
async def app(rig):
    engine = await rig.open()
    info = DaemonInfo(version="0", pid=1, spawned=False, settings_file=None, salt="", fingerprints={"a": "b"})
    process = Process(info, asyncio.Event(), leashes.Leashes(engine))
    return create_app(engine, process)


def user(app, uid):
    async def as_peer(scope, receive, send):
        await app(scope | {"state": {"peer_uid": uid}}, receive, send)

    return httpx2.AsyncClient(transport=httpx2.ASGITransport(as_peer), base_url="http://landlordd")


async def test_no_route_of_a_job_serves_another_user(app):
    ada, bob = user(app, ADA), user(app, BOB)
    job = (await ada.post("/v1/jobs", json=WAITING_JOB)).json()["id"]
    routes = [(method, path) for path, methods in app.openapi()["paths"].items() for method in methods]
    job_routes = [(method, path) for method, path in routes if "{job}" in path]
    assert len(job_routes) >= 12
    absent = (await bob.get("/v1/jobs/zzzzzz")).text
    for method, path in job_routes:
        for reference in (job, job[:3], "last"):
            answer = await bob.request(method, path.format(job=reference), json={} if method == "post" else None)
            assert answer.status_code == 404, (method, path)
            assert reference == "last" or answer.text == absent.replace("zzzzzz", reference)
    for field in ("follows", "resume_from"):
        assert (await bob.post("/v1/jobs", json=WAITING_JOB | {field: job})).status_code == 404
    assert (await bob.get("/v1/jobs")).json() == []
    assert [row["id"] for row in (await ada.get("/v1/jobs")).json()] == [job]
    assert (await user(app, 0).get(f"/v1/jobs/{job}")).json()["owner"] == ADA


async def test_spending_is_shown_to_its_user_and_to_root(app, rig, model):
    model.script("<a>", [claim("done")])
    job = (await user(app, ADA).post("/v1/jobs", json={"job": WAITING_JOB["job"]})).json()["id"]
    await rig.engine.wait(job)
    for uid, keys in {ADA: [job], BOB: [], 0: [job]}.items():
        assert [row["key"] for row in (await user(app, uid).get("/v1/usage")).json()] == keys


async def test_only_the_operator_stops_the_daemon_or_sees_its_fingerprints(app):
    refusal = await user(app, BOB).post("/v1/daemon/stop")
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (403, "forbidden")
    assert not app.state.process.stopping.is_set()
    assert (await user(app, BOB).get("/v1/daemon")).json()["fingerprints"] == {}
    assert (await user(app, os.geteuid()).post("/v1/daemon/stop")).status_code == 202
    assert app.state.process.stopping.is_set()


async def test_a_job_whose_client_does_not_return_after_a_restart_is_cancelled(rig, model, monkeypatch):
    model.script("<a>", [claim("done").held(Hold())])
    job = await rig.submit(contract("a"))
    before = leashes.Leashes(rig.engine)
    before.restore()
    before.attach(job)
    await before.aclose()

    monkeypatch.setattr(leashes, "_SECONDS_TO_TAKE_HOLD", 0)
    after = leashes.Leashes(await rig.open())
    assert rig.engine.active_jobs() == [job]
    after.restore()
    assert (await rig.engine.wait(job)).status == "cancelled"
    await after.aclose()
