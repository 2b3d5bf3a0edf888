"""Who sees what."""

import grp
import json
import os
import pwd
import re
from contextlib import closing

import pytest
from fastapi.routing import iter_route_contexts

from landlordd.client.upload import Upload
from landlordd.engine.containers.network import Network
from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.egress.proxy import FetchFailed
from landlordd.server import cancel_on_disconnect
from landlordd.server.listener import MAX_CONNECTIONS
from landlordd.spec import users
from landlordd.testing import Hold, claim
from tests.support.engines import contract
from tests.support.users import ADA, ADMIN, BOB, IDLE_JOB, WAITING_JOB, Office, ok

# Every route that has no {job} in its path, with what a user who has no jobs gets from it for an empty request.
# Each is called, and must neither name nor change the job of another.
OTHER_ROUTES = {
    "DELETE /v1/uploads/{upload}": 404,
    "GET /v1/audit": 200,
    "GET /v1/daemon": 200,
    "GET /v1/daemon/checks": 200,
    "GET /v1/health": 200,
    "GET /v1/jobs": 200,
    "GET /v1/metrics": 403,
    "GET /v1/openapi.json": 200,
    "GET /v1/quota": 200,
    "GET /v1/usage": 200,
    "GET /v1/workflows": 200,
    "POST /v1/batches": 400,
    "POST /v1/daemon/stop": 403,
    "POST /v1/gc": 200,
    "POST /v1/images": 400,
    "POST /v1/jobs": 400,
    "POST /v1/uploads": 400,
}


@pytest.fixture
async def office(rig):
    return await Office.open(rig, retention_days=0)


def routes_of(app):
    """From the router and not from the OpenAPI document, which a route can stay out of."""
    for route in iter_route_contexts(app.routes):
        assert route.methods, f"{route.path} is no plain HTTP route: teach this test to call it"
        for method in route.methods - {"HEAD"}:
            yield method, route.path


def url(path, job):
    return re.sub(r"\{.*?\}", "x", path.removeprefix("/v1").replace("{job}", job))


async def test_no_route_shows_or_changes_the_job_of_another_user(office, rig, model):
    model.script("<a>", [claim("done")])
    ended = await office.run(office.ada, {"job": WAITING_JOB["job"]})
    waiting = await office.submit(office.ada)
    await rig.event(waiting, "plan_ready")
    before = [await ok(office.ada.get(path)) for path in (f"/jobs/{ended}", f"/jobs/{waiting}", "/audit")]
    absent = (await office.bob.get("/jobs/zzzzzz")).text
    others = {}

    for method, path in routes_of(office.app):
        if "{job}" not in path:
            answer = await office.bob.request(method, url(path, ""))
            others[f"{method} {path}"] = answer.status_code
            assert not re.search(f"{ended}|{waiting}", answer.text), path
            continue
        for reference in (ended, waiting, waiting[:3], "last"):
            answer = await office.bob.request(method, url(path, reference), json={} if method == "POST" else None)
            assert answer.status_code == 404, (method, path)
            assert reference == "last" or answer.text == absent.replace("zzzzzz", reference), (method, path)

    assert others == OTHER_ROUTES
    for field in ("follows", "resume_from"):
        assert (await office.bob.post("/jobs", json=WAITING_JOB | {field: ended})).text == absent.replace(
            "z" * 6, ended
        )
    for reference in (ended, "last"):
        assert (await office.bob.get("/audit", params={"job": reference})).status_code == 404
    assert await ok(office.bob.get("/audit", params={"user": ADA})) == []
    assert await ok(office.bob.post("/gc?older_than=0")) == []
    assert (await office.bob.post("/gc?older_than=0&all_users=true")).status_code == 403
    assert await ok(office.bob.get("/quota"), "taken") == 0 < await ok(office.ada.get("/quota"), "taken")
    assert [await ok(office.ada.get(path)) for path in (f"/jobs/{ended}", f"/jobs/{waiting}", "/audit")] == before
    assert not office.process.stopping.is_set()
    for user in (office.ada, office.admin, office.root):
        assert await ok(user.get("/jobs"), "id") == [waiting, ended]
        assert await ok(user.get("/usage"), "key") == [ended]


async def test_an_admin_steers_any_job_but_last_is_their_own_and_the_daemon_is_not(office):
    job = await office.submit(office.ada)

    assert (await office.admin.get("/jobs/last")).status_code == 404
    assert await ok(office.admin.post(f"/jobs/{job}/cancel"), "reason") == "cancelled by an admin"
    assert await ok(office.ada.get("/audit"), "uid") == [ADMIN, ADA]
    assert (await office.admin.post("/daemon/stop")).status_code == 403
    assert (await office.user(os.geteuid()).post("/daemon/stop")).status_code == 202
    assert office.process.stopping.is_set()


async def test_only_its_owner_inherits_the_variables_of_a_job(office):
    first = await office.run(office.ada, IDLE_JOB | {"job": IDLE_JOB["job"] | {"env": {"A": "a"}, "verify": "true"}})
    jobs = [await office.run(user, IDLE_JOB | {"follows": first}) for user in (office.ada, office.admin)]

    kept = [office.engine.journal(job).state.job for job in jobs]
    assert [(job.env, job.verify) for job in kept] == [({"A": "a"}, "true"), ({}, "true")]


def test_a_group_counts_by_the_user_database_or_by_the_process():
    me = pwd.getpwuid(0)
    name = grp.getgrgid(me.pw_gid).gr_name

    assert users.is_member(name, 0, [])
    assert users.is_member(name, BOB, [me.pw_gid])
    assert not users.is_member(name, BOB, [61_000])
    assert not users.is_member("no-such-group", 0, [me.pw_gid])


async def test_uploads_and_setups_serve_only_their_user(office, rig, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/file").write_text("text")
    files = b"".join(Upload(tmp_path / "source", None, None).chunks())
    upload = await ok(office.ada.post("/uploads", content=files), "id")
    for user in (office.bob, office.root):
        assert (await user.post("/jobs", json=IDLE_JOB | {"source": upload})).status_code == 404

    check = {"job": {"setup": "true"}, "mode": "check"}
    jobs = [await office.run(user, check) for user in (office.ada, office.bob, office.ada)]

    assert ["reusing" in json.dumps(rig.events(job, "progress")) for job in jobs] == [False, False, True]


async def test_how_the_daemon_was_set_up_is_not_shown(rig, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{rig.folder}/absent-token-canary.sock")
    monkeypatch.setenv("SOME_TOKEN", "token-canary")
    office = await Office.open(rig)

    about = await ok(office.bob.get("/daemon"))
    checks = await office.bob.get("/daemon/checks")
    refusal, health = await office.bob.post("/jobs", json=WAITING_JOB), await office.bob.get("/health")

    assert (about["fingerprints"], about["settings_file"]) == ({}, None)
    assert str(rig.state_dir) not in checks.text
    assert (refusal.status_code, health.status_code) == (503, 503)
    assert "absent-[hidden].sock" in refusal.text
    assert "canary" not in checks.text + health.text
    assert "failing: docker " in health.text


async def test_no_request_passes_a_ceiling(rig):
    ceilings = {"budget": {"max_dollars": 1}, "limits": {"cpus": 1}, "network": ["a.example"], "images": ["slim"]}
    office = await Office.open(rig, ceilings=ceilings, max_unfinished_jobs=1)
    cancelled = await office.submit(office.bob)
    await ok(office.bob.post(f"/jobs/{cancelled}/cancel"))
    wider = [
        {"budget": {"max_dollars": 2}},
        {"budget": {"max_dollars": None}},
        {"limits": {"cpus": 2}},
        {"network": "public"},
        {"setup_network": ["b.example"]},
        {"image": "default"},
    ]
    requests = [
        *(("/jobs", {"job": WAITING_JOB["job"] | fields}) for fields in wider),
        *(("/jobs", {"job": {"goal": "more"} | fields, "follows": cancelled}) for fields in wider),
        *((f"/jobs/{cancelled}/resume", fields) for fields in wider[:2]),
        ("/jobs", WAITING_JOB | {"allow_hosts": ["b.example"]}),
        (f"/jobs/{cancelled}/allow", {"host": "b.example"}),
        ("/images", {"flavour": "default"}),
    ]
    refusals = [await office.bob.post(path, json=body) for path, body in requests]
    waiting = await office.submit(office.bob)
    await rig.event(waiting, "plan_ready")
    refusals += [await office.bob.post(f"/jobs/{waiting}/approve", json={"job": fields}) for fields in wider]

    assert [each.text for each in refusals if not (each.is_client_error and "ceiling" in each.text)] == []
    for path in ("/jobs", f"/jobs/{cancelled}/resume"):
        assert "max_unfinished_jobs" in (await office.bob.post(path, json=WAITING_JOB if path == "/jobs" else {})).text
    await office.submit(office.ada)


async def test_a_ceiling_that_is_lowered_binds_hosts_that_were_allowed_before(rig, model):
    host = model.url.removeprefix("http://")
    office = await Office.open(rig, private_hosts=[host])
    job = await office.submit(office.ada)
    rig.engine.allow(job, host)
    engine = await rig.open(ceilings={"network": "none"})

    with pytest.raises(FetchFailed):
        await Network(engine.settings, engine.journal(job), None).proxy.fetch(model.url)

    assert [event["type"] for event in rig.events(job, "egress_allowed", "egress_denied")] == ["egress_denied"]


VISITOR = """
import json, socket, sys
def connect():
    link = socket.socket(socket.AF_UNIX)
    link.connect("/landlordd.sock")
    return link
def get(path):
    with connect() as link:
        link.sendall(b"GET /v1/%b HTTP/1.0\\r\\n\\r\\n" % path)
        return json.loads(link.makefile("rb").read().partition(b"\\r\\n\\r\\n")[2])
jobs = get(b"jobs")
held = [connect() for _ in range(int(sys.argv[1]))]
print(json.dumps([len(jobs), get(b"quota").get("error", {}).get("code")]))
"""


def test_on_the_real_socket_a_user_is_known_by_the_kernel_and_has_so_many_connections(idle_daemon, image):
    idle_daemon.configure(socket_group=os.getegid(), admin_group=61_500)
    daemon = idle_daemon.start()
    daemon.client.connection.json("POST", "/v1/jobs", IDLE_JOB)

    def visit(connections, *groups):
        with closing(find_endpoint().client()) as docker:
            printed = docker.containers.run(
                image,
                ["python3", "-c", VISITOR, str(connections)],
                user=f"{BOB}:{os.getegid()}",
                group_add=list(groups),
                volumes=[f"{daemon.socket}:/landlordd.sock"],
                network_mode="none",
                remove=True,
            )
        return json.loads(printed)

    assert daemon.socket.stat().st_mode & 0o777 == 0o660
    assert visit(0, "61500") == [1, None]
    assert visit(MAX_CONNECTIONS) == [0, "too_large"]


async def test_a_job_whose_client_does_not_return_after_a_restart_is_cancelled(rig, model, monkeypatch):
    model.script("<a>", [claim("done").held(Hold())])
    job = await rig.submit(contract("a"))
    before = cancel_on_disconnect.DisconnectWatcher(rig.engine)
    await before.restore()
    await before.attach(job)
    await before.aclose()

    monkeypatch.setattr(cancel_on_disconnect, "_RECONNECT_TIMEOUT", 0)
    after = cancel_on_disconnect.DisconnectWatcher(await rig.open())
    assert rig.engine.active_jobs() == [job]
    await after.restore()
    assert (await rig.engine.wait(job)).status == "cancelled"
    await after.aclose()
