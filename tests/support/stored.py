"""The jobs in the state folders of tests/fixtures/state, and what is read back of them.

When a release changes what is stored, add a folder and keep the old ones: `python -m tests.support.stored NAME`.
"""

import asyncio
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

from landlordd.testing import Hold, ScriptedModel, bash, claim, offered, plan, say, write
from tests.support.engines import Rig, contract

FIXTURES = Path(__file__).parents[1] / "fixtures/state"
SCRIPT = """
async def run(wf):
    return [await wf.agent("<first>"), await wf.agent("<second>")]
"""


async def read_back(rig, job):
    result = rig.engine.result(job)
    lines = [line.model_dump(mode="json") async for batch in rig.engine.transcript(job) for line in batch]
    return {
        "result": result.model_dump(mode="json"),
        "events": rig.events(job),
        "transcript": lines,
        "files": rig.files(job),
    }


async def _make_jobs(rig, model):
    hold = Hold()
    model.script("<midway>", [bash("echo once >> n"), claim("done").held(hold)])
    model.script("<second>", [say("two").held(hold)])
    model.script("<whole>", [write("a.txt", "new\n") + claim("done", {"count": 3})])
    model.script("<failing>", [write("kept", "") + say("I give up."), say("Really."), say("No.")])
    model.script("<first>", [write("first", ""), say("one")])
    model.script(offered("emit_plan"), [plan(contract("approved"))])

    check = {"name": "done", "verify": "grep new a.txt"}
    jobs = {
        "complete": (await rig.run(contract("whole", check), source={"a.txt": "old\n"}, setup="touch ~/made")).id,
        "escalated": (await rig.run(contract("failing", max_retries=0))).id,
        "waiting": await rig.submit(goal="Something", how={"approve": True}),
        "midway": await rig.submit(contract("midway")),
        "workflow": await rig.submit(how={"workflow": {"script": SCRIPT}}),
    }
    await rig.event(jobs["waiting"], "approval_needed")
    await hold.reached(2)
    return {"jobs": jobs, "ended": {name: await read_back(rig, jobs[name]) for name in ("complete", "escalated")}}


async def _make(name):
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        os.environ.update(model.env)
        rig = Rig(Path(folder))
        expected = await _make_jobs(rig, model)
        await rig.close()
        with tarfile.open(FIXTURES / f"{name}.tar.xz", "w:xz") as archive:
            archive.add(rig.state_dir, "state")
    (FIXTURES / f"{name}.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    asyncio.run(_make(sys.argv[1]))
