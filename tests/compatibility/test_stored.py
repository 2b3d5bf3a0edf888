"""Every state folder that a release has written opens whole, and its unfinished jobs go on."""

import asyncio
import io
import json
import tarfile

from landlordd.client.git.apply import apply_changes
from landlordd.client.git.command import Git
from landlordd.server.routes.files import changes
from landlordd.testing import Hold, bash, claim, say, write
from tests.support.engines import contract
from tests.support.repositories import committed, repository
from tests.support.stored import FIXTURES, read_back
from tests.support.stored_midway import STOPPED_AT, asker_of, reply_to


def what_was_known(now, then):
    """`now` without the fields that have been added since `then`."""
    if isinstance(then, dict):
        return {key: what_was_known(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [what_was_known(*pair) for pair in zip(now, then, strict=True)]
    return now


def unpack(name, folder):
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        archive.extractall(folder, numeric_owner=True, filter="fully_trusted")


async def check_apply(rig, job):
    async with rig.engine.files(job) as files:
        response = await changes(job, rig.engine, files, by_job=True)
        stream = b"".join([chunk async for chunk in response.body_iterator])
    repo = repository(rig.folder / f"repo-{job}")
    first, second = (apply_changes(io.BytesIO(stream).read, Git(repo), name) for name in ("first", "second"))
    assert first.commits == second.commits
    assert {path: content.decode() for path, content in committed(repo, "first").items()} == rig.files(job)


async def test_jobs_in_each_status(rig, model):
    expected = json.loads((FIXTURES / "1.json").read_text())
    jobs = expected["jobs"]
    unpack("1", rig.folder)
    model.script("<midway>", [bash("echo again >> n"), claim("done")])
    model.script("<second>", [say("two")])
    model.script("<approved>", [write("approved", "") + claim("done")])
    model.script("<failing>", [claim("done")])

    engine = await rig.open()

    for kind, then in expected["ended"].items():
        assert what_was_known(await read_back(rig, jobs[kind]), then) == then
    await engine.approve(jobs["waiting"])
    await rig.resume(jobs["escalated"])
    results = {kind: await engine.wait(job) for kind, job in jobs.items()}
    assert {result.status for result in results.values()} == {"complete"}
    assert results["workflow"].value == ["one", "two"]
    assert {kind: rig.files(job) for kind, job in jobs.items()} == {
        "complete": {"a.txt": "new\n"},
        "escalated": {"kept": ""},
        "waiting": {"approved": ""},
        "midway": {"n": "once\n"},
        "workflow": {"first": ""},
    }
    await check_apply(rig, jobs["complete"])


async def test_jobs_with_every_kind_of_stored_key_go_on_from_midway(rig, model):
    unpack("2", rig.folder)
    expected = json.loads((rig.folder / "expected.json").read_text())
    jobs = expected["jobs"]
    model.script(lambda _: True, reply_to)

    # With no `workflows_dir`, the nested workflow can come only from the journal.
    engine = await rig.open(max_tenants=32)
    results = {kind: await engine.wait(job) for kind, job in jobs.items()}
    now = {kind: await read_back(rig, job) for kind, job in jobs.items()}

    for kind, then in expected["ended"].items():
        assert what_was_known(now[kind], then) == then
    for kind, so_far in expected["midway"].items():
        for part, then in so_far.items():
            assert what_was_known(now[kind][part][: len(then)], then) == then
    asked = sorted((asker_of(request), request.turn) for request in model.requests)
    assert asked == sorted([*STOPPED_AT.items(), ("d", 0), ("boss", 1)])
    assert {kind: result.status for kind, result in results.items()} == dict.fromkeys(jobs, "complete") | {
        "merging": "partial"
    }
    assert results["merging"].reason.startswith("refuser escalated")
    assert {kind: now[kind]["files"] for kind in expected["midway"]} == {
        "planned": {"locked": "", "plan.txt": "ab", "copy": "ab", "last": "abmade\n"},
        "conflict": {"pair.txt": "xy", "n": "once\n"},
        "fixing": {"careless": "", "fixed.txt": "once\n"},
        "follow-up": {"original": "", "n": "once\n"},
        "steps": {"design": "d", "build": "d", "inner": "once\n"},
        "merging": {"sides.txt": "both", "n": "once\n"},
        "redone": {"poles.txt": "both"},
        "orchestrator": {"scout": "", "worker": "once\n"},
    }
    assert {kind: results[kind].value for kind in ("steps", "merging", "redone")} == {
        "steps": ["inner done", ["build", "design", "inner"]],
        "merging": [None, "left done", "right done"],
        "redone": ["north done", "south done"],
    }
    await check_apply(rig, jobs["follow-up"])
    assert model.requests_for("<boss>")[0].results[0].text == '["scouted", "worked"]'
    said = [event.get("text") or event["title"] for event in rig.events(jobs["steps"], "phase_started", "log")]
    assert said == ["Design", "too slow", "Finish", "nested", "finished"]
    assert len(rig.events(jobs["planned"], "plan_ready", "approval_needed")) == 2
    checks = rig.events(jobs["planned"], "check_finished")
    assert [check["command"] for check in checks if check.get("role") == "c"] == ["test -f copy"]
    later = await rig.run(contract("later"), how={"mode": "plan", "follows": jobs["planned"]})
    assert engine.job_file(later.id).network == ["example.com"]


async def test_the_time_that_a_stored_job_has_run_still_counts(rig, model):
    unpack("2", rig.folder)
    jobs = json.loads((rig.folder / "expected.json").read_text())["jobs"]
    model.script(lambda _: True, lambda request: reply_to(request).held(Hold()))
    engine = await rig.open()
    await asyncio.gather(*map(engine.cancel, jobs.values()))

    # It had run for 16 seconds, so a cap of 15 is spent before anything starts.
    result = await asyncio.wait_for(rig.resume(jobs["planned"], budget={"max_minutes": 0.25}), 14)

    assert (result.status, result.reason_code) == ("partial", "budget")
