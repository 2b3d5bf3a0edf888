"""`rm`, `gc`, retention and the audit log."""

import asyncio
import io
import os
import re
import secrets
import tarfile
import time
from contextlib import closing

import pytest

from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.images import LABEL, outdated
from landlordd.server import scheduled_gc
from landlordd.spec.errors import NotFound
from landlordd.store.journal.database import days_ago
from landlordd.testing import Hold, bash, claim
from tests.support.engines import contract, until
from tests.support.users import ADA, IDLE_JOB, WAITING_JOB, Office, ok


@pytest.fixture
async def office(rig):
    return await Office.open(rig)


def age(rig, job, days):
    rig.engine.services.database.write("UPDATE jobs SET ended = ? WHERE id = ?", [days_ago(days), job])


def kept(rig, folder):
    return {path.name for path in (rig.state_dir / folder).glob("*")} - {"probes"}


def journal_bytes(rig):
    return b"".join(path.read_bytes() for path in rig.state_dir.glob("journal.sqlite*") if path.suffix[-3:] != "shm")


async def test_rm_takes_all_of_a_job_but_its_spending_and_its_audit(office, rig, model):
    hold = Hold()
    model.script("<a>", [bash("head -c 3M /dev/urandom > big; mkdir -m 0 shut"), claim("done").held(hold)])
    fields = {"contracts": [contract("a")], "setup_env": {f"V{number}": "env-canary" * 10_000 for number in range(25)}}
    job = await office.submit(office.ada, {"job": fields})
    await hold.reached()
    await ok(office.ada.post(f"/jobs/{job}/allow", json={"host": "a.example"}))
    await ok(office.ada.post(f"/jobs/{job}/tell", json={"role": "a", "text": "text-canary"}))
    assert (await office.ada.delete(f"/jobs/{job}")).status_code == 409
    assert kept(rig, "jobs") == kept(rig, "work") == {job}

    removed = await ok(office.ada.delete(f"/jobs/{job}?force=true"))

    assert removed["bytes"] > 5_000_000
    assert kept(rig, "jobs") == kept(rig, "work") == set()
    assert len(journal_bytes(rig)) < 200_000
    assert b"canary" not in journal_bytes(rig)
    assert (await office.ada.get(f"/jobs/{job}")).status_code == 404
    office = await Office.open(rig)
    assert await ok(office.ada.get("/usage"), "key") == [job]
    entries = await ok(office.ada.get("/audit", params={"job": job[:4]}))
    assert [entry["action"] for entry in entries] == ["rm", "cancel", "tell", "allow", "submit"]
    assert {(entry["uid"], entry["owner"], entry["job"]) for entry in entries} == {(ADA, ADA, job)}
    assert await ok(office.ada.get("/audit?job=last")) == entries
    assert entries[3]["details"] == {"host": "a.example"}
    assert await ok(office.ada.get("/audit", params={"before": entries[1]["seq"], "limit": 1}), "action") == ["tell"]


async def test_gc_takes_what_a_dry_run_names_and_nothing_that_is_needed(rig):
    office = await Office.open(rig, retention_days=30)
    old, recent, stale = [
        await office.run(office.ada, {"job": {"setup": f"echo {name}"}, "mode": "check"})
        for name in ("old", "recent", "stale")
    ]
    waiting = await office.submit(office.ada, WAITING_JOB | {"job": WAITING_JOB["job"] | {"setup": "echo old"}})
    await rig.event(waiting, "plan_ready")
    setups = {job: rig.engine.journal(job).state.setup_key() for job in (old, recent, stale)}
    age(rig, old, 31)
    age(rig, stale, 15)
    for name in ("jobs/aaaaaa", "jobs/bbbbbb", "work/cccccc/t", f"work/{recent}/t", "uploads/1-old", "uploads/1-new"):
        (rig.state_dir / name).mkdir(parents=True)
    for name in ("jobs/aaaaaa", "uploads/1-old"):
        os.utime(rig.state_dir / name, (0, 0))

    def files():
        return {folder: kept(rig, folder) for folder in ("jobs", "work", "uploads", f"setups/{ADA}")}

    async def gc(user, query=""):
        found = await ok(user.post(f"/gc{query}"))
        return {(each["kind"], each["name"]) for each in found if each["kind"] != "image"}

    before = files()
    hers = {("job", old), ("setup", setups[stale]), ("leftover", recent)}
    nobodys = {("leftover", "aaaaaa"), ("leftover", "cccccc"), ("upload", "1-old")}
    assert await gc(office.bob) == set()
    assert await gc(office.ada, "?dry_run=true") == hers
    assert await gc(office.admin, "?dry_run=true") == hers | nobodys
    assert files() == before
    assert await gc(office.ada) == hers
    found = await rig.engine.gc.collect(None, None, days=30, shared=True)
    assert {(each.kind, each.name) for each in found if each.kind != "image"} == nobodys
    assert files() == {
        "jobs": {recent, stale, waiting, "bbbbbb"},
        "work": set(),
        "uploads": {"1-new"},
        f"setups/{ADA}": {setups[old], setups[recent]},
    }
    assert await gc(office.admin, "?older_than=0") == set()
    everything = {("job", recent), ("job", stale), ("setup", setups[recent])}
    assert await gc(office.admin, "?older_than=0&all_users=true") == everything
    assert await ok(office.ada.get("/jobs"), "id") == [waiting]


async def test_a_reader_holds_up_no_removal_and_is_told_of_it(office, rig):
    job = await office.run(office.ada)
    events = rig.engine.events(job)
    await anext(events)

    async with rig.engine.files(job) as delivery:
        await ok(office.ada.delete(f"/jobs/{job}"))
        assert await delivery.snapshots.paths(delivery.end) == []
        assert kept(rig, "jobs") == {job}

    with pytest.raises(NotFound):
        await anext(events)
    assert job in await ok(office.root.post("/gc"), "name")
    assert kept(rig, "jobs") == set()


async def test_the_daemon_applies_retention_unasked(rig, monkeypatch):
    office = await Office.open(rig, retention_days=1)
    old, new = await office.run(office.ada, IDLE_JOB), await office.run(office.ada, IDLE_JOB)
    age(rig, old, 2)
    monkeypatch.setattr(scheduled_gc, "_FIRST_DELAY", 0)

    collector = asyncio.create_task(scheduled_gc.collect_hourly(rig.engine))
    await until(lambda: kept(rig, "jobs") == {new})
    collector.cancel()

    [entry] = await ok(office.ada.get("/audit?limit=1"))
    assert (entry["uid"], entry["action"], entry["job"]) == (None, "gc", old)


def test_only_our_own_replaced_images_go_and_none_in_use(monkeypatch):
    label, made = secrets.token_hex(4), []
    with closing(find_endpoint().client()) as docker:

        def make(repository):
            archive = io.BytesIO()
            with tarfile.open(fileobj=archive, mode="w") as tar:
                tar.addfile(tarfile.TarInfo(secrets.token_hex(4)))
            made.append(f"{repository}:{secrets.token_hex(8)}")
            docker.api.import_image(archive.getvalue(), *made[-1].split(":"), changes=[f"LABEL {LABEL}={label}"])
            return made[-1]

        ours = f"landlord-{label}"
        old, running, prepared, _theirs = make(ours), make(ours), make(ours), make(f"theirs-{label}")
        time.sleep(1)  # The engine dates images to the second.
        make(ours)
        container = docker.containers.create(running, ["none"])
        in_use = {docker.images.get(prepared).id}
        # Narrowed to this test's images, since the engine is shared.
        monkeypatch.setattr(outdated, "_OUR_TAG", re.compile(f"(?={ours}){outdated._OUR_TAG.pattern}"))
        try:
            assert outdated.prune_images(docker, in_use, dry_run=False) == []
            monkeypatch.setattr(outdated, "GRACE", 0)
            assert outdated.prune_images(docker, in_use, dry_run=True) == [old]
            assert outdated.prune_images(docker, in_use, dry_run=False) == [old]
            left = docker.images.list(filters={"label": f"{LABEL}={label}"})
            assert {image.tags[0] for image in left} == set(made) - {old}
        finally:
            container.remove()
            for image in docker.images.list(filters={"label": f"{LABEL}={label}"}):
                image.remove()


def test_an_image_that_a_user_built_on_ours_replaces_nothing_and_stays():
    tags = [["landlord-slim:" + "0" * 16], ["mine:latest"], None, ["landlord-slim:" + "1" * 16, "pinned:1"]]
    images = [{"Id": n, "Created": n, "RepoTags": each, "Labels": {LABEL: "slim"}} for n, each in enumerate(tags)]
    newest = {"Id": 9, "Created": 9, "RepoTags": ["landlord-slim:" + "9" * 16], "Labels": {LABEL: "slim"}}

    assert list(outdated.outdated(images, [], time.time())) == []
    assert list(outdated.outdated([*images, newest], [], time.time())) == tags[0]
