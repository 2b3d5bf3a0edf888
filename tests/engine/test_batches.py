"""Many jobs on one upload: all start or none does, and they can be found again."""

import asyncio
import os

import pytest

from landlordd.spec.base import Invalid
from landlordd.spec.batch import Batch
from landlordd.spec.errors import TooLarge
from landlordd.store.journal.jobs import JobFilter
from landlordd.testing import bash, claim
from tests.support.engines import contract

pytestmark = pytest.mark.fast


async def submit(rig, roles, shared=None, **batch):
    jobs = [{"name": role, "job": {"contracts": [contract(role)]}} for role in roles]
    return await rig.engine.submit_batch(Batch(shared=shared or {}, jobs=jobs, **batch), os.getuid())


async def test_the_jobs_share_one_upload_and_one_setup(rig, model, tmp_path):
    engine = await rig.open()
    for role in "abc":
        model.script(f"<{role}>", [bash(f"echo {role} >> notes") + claim("done")])
    shared = {"source": await rig.upload({"notes": "start\n"}), "labels": ["night"], "job": {"setup": "true"}}

    jobs = await submit(rig, "abc", shared)
    results = await asyncio.gather(*map(engine.wait, jobs))

    assert [(each.name, each.labels, each.status) for each in results] == [(r, ["night"], "complete") for r in "abc"]
    assert [rig.files(job) for job in jobs] == [{"notes": f"start\n{role}\n"} for role in "abc"]
    said = [event["text"] for job in jobs for event in rig.events(job, "progress")]
    assert said.count("running true") == 1
    for only in (JobFilter(labels=["night"]), JobFilter(batch=results[0].batch)):
        assert [job.id for job in engine.jobs(None, 10, only)] == jobs[::-1]
    assert engine.jobs(None, 10, JobFilter(labels=["night", "day"])) == []


async def test_one_bad_job_is_named_and_starts_nothing(rig):
    engine = await rig.open(max_unfinished_jobs=3)
    jobs = [{"job": {"goal": "Fine"}}, {"job": {"contracts": [contract("a", agent_type="nobody")]}}]

    with pytest.raises(Invalid, match=r"jobs\[1\]\.contracts\[0\]\.agent_type: unknown agent type"):
        await engine.submit_batch(Batch(jobs=jobs), os.getuid())
    with pytest.raises(TooLarge, match="room for 3 and not 4"):
        await submit(rig, "abcd")

    assert engine.jobs(None, 10) == []
    assert os.listdir(rig.state_dir / "jobs") == []
