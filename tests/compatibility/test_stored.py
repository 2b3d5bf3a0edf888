"""Every state folder that a release has written opens whole, and its unfinished jobs go on."""

import json
import tarfile

import pytest

from landlordd.testing import bash, claim, say, write
from tests.support.stored import FIXTURES, read_back


def what_was_known(now, then):
    """`now` without the fields that have been added since `then`."""
    if isinstance(then, dict):
        return {key: what_was_known(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [what_was_known(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("*.json")))
async def test_a_stored_state_folder(rig, model, name):
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    jobs = expected["jobs"]
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        archive.extractall(rig.folder, numeric_owner=True, filter="fully_trusted")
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
