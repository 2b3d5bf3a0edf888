"""The jobs of tests/fixtures/state/2.tar.xz, which hold every kind of stored key and were stopped midway.

The archive was written by commit 02124b3 and must never be written again. To make one like it with a later release,
run `python -m tests.support.stored_midway ARCHIVE`. It holds the state folder, and `expected.json` with what that
release read back.
"""

import asyncio
import json
import os
import re
import sys
import tarfile
import tempfile
from pathlib import Path

from landlordd.testing import Hold, ScriptedModel, bash, call, claim, plan, refuse, say, verdict, write
from tests.support.engines import Rig, contract
from tests.support.stored import read_back

NESTED = """
async def run(wf):
    wf.log("nested")
    return await wf.agent(wf.args)
"""
STEPS = """
import asyncio

async def run(wf):
    wf.phase("Design")
    design = await wf.tenant({"role": "design", "prompt": "<design>"})
    build = await wf.tenant({"role": "build", "prompt": "<build>"}, after=[design])
    await wf.merge(build)
    try:
        await asyncio.wait_for(wf.agent("<slow>", label="slow"), 2)
    except asyncio.TimeoutError:
        wf.log("too slow")
    wf.phase("Finish")
    value = await wf.workflow("nested", "<inner>")
    wf.log("finished")
    return [value, await wf.files()]
"""
MERGING = """
async def run(wf):
    failed = await wf.parallel([wf.agent("<refuser>", label="refuser", max_retries=0)])
    return failed + await wf.parallel([wf.agent("<left>"), wf.agent("<right>")])
"""
REUSED = """
async def run(wf):
    if wf.args:
        await wf.agent("<added>", agent_type="Explore")
    return await wf.parallel([wf.agent("<north>"), wf.agent("<south>")])
"""
DELEGATED = """
async def run(wf):
    return [await wf.agent("<scout>"), await wf.agent("<worker>")]
"""
PLAN = [
    contract("a", protect=["locked"]),
    contract("b"),
    contract("c", {"name": "copied", "verify": "test -f copy"}, {"name": "good", "judge": True}, depends_on=["a", "b"]),
    contract("d", {"name": "done", "verify": "test -f ~/made"}, depends_on=["a", "b", "c"]),
]


def appends(path):
    """A command that shows in the files if it is run twice."""
    return bash(f"echo once >> {path}")


REPLIES = {
    "planner": [plan(*PLAN)],
    "a": [write("plan.txt", "a") + claim("done")],
    "b": [write("plan.txt", "b") + claim("done")],
    "integrator of plan.txt": [write("plan.txt", "ab") + claim("integrated")],
    "c": [bash("cat plan.txt >> copy") + claim("copied"), claim("good")],
    "judge": [call("file_read", path="copy"), verdict(True, "It is a copy.")],
    "d": [bash("cat copy ~/made > last") + claim("done")],
    "x": [write("pair.txt", "x") + claim("done")],
    "y": [write("pair.txt", "y") + claim("done")],
    "integrator of pair.txt": [write("pair.txt", "xy") + appends("n"), claim("integrated")],
    "careless": [write("careless", "") + claim("done")],
    "integrator of fixed.txt": [appends("fixed.txt"), claim("integrated")],
    "original": [write("original", ""), say("I wrote the original.")],
    "follower": [appends("n"), say("followed")],
    "design": [write("design", "d"), say("designed")],
    "build": [bash("cat design >> build"), say("built")],
    "slow": [write("slow", "")],
    "inner": [appends("inner"), say("inner done")],
    "refuser": [refuse()],
    "left": [write("sides.txt", "left"), say("left done")],
    "right": [write("sides.txt", "right"), say("right done")],
    "integrator of sides.txt": [write("sides.txt", "both") + appends("n"), claim("integrated")],
    "north": [write("poles.txt", "north"), say("north done")],
    "south": [write("poles.txt", "south"), say("south done")],
    "integrator of poles.txt": [write("poles.txt", "both") + claim("integrated")],
    "added": [say("nothing to add")],
    "boss": [call("workflow", script=DELEGATED), claim("done")],
    "scout": [write("scout", ""), say("scouted")],
    "worker": [appends("worker"), say("worked")],
}
"""What the model answers, by who asks and then by turn."""
STOPPED_AT = {
    "judge": 1,
    "integrator of pair.txt": 1,
    "integrator of fixed.txt": 1,
    "follower": 1,
    "inner": 1,
    "integrator of sides.txt": 1,
    "added": 0,
    "worker": 1,
}
"""The turns that were waiting for their replies when the engine stopped."""


def asker_of(request):
    if "emit_checkpoint__integrated" in request.tools:
        return "integrator of " + re.search(r"\w+\.txt", request.first_message)[0]
    if "emit_verdict" in request.tools:
        return "judge"
    tag = re.search(r"<(\w+)>", request.first_message)
    return tag[1] if tag and tag[1] in REPLIES else "planner"


def reply_to(request):
    return REPLIES[asker_of(request)][request.turn]


async def _make_jobs(rig, model):
    hold, never = Hold(), Hold()

    def held_midway(request):
        if asker_of(request) == "slow":
            return reply_to(request).held(never)
        is_last = STOPPED_AT.get(asker_of(request)) == request.turn
        return reply_to(request).held(hold) if is_last else reply_to(request)

    def workflow(script, args=None, **how):
        return {"workflow": {"script": script, "args": args}, **how}

    model.script(lambda _: True, held_midway)
    (rig.folder / "workflows").mkdir()
    (rig.folder / "workflows/nested.py").write_text(NESTED)
    engine = await rig.open(max_tenants=32, workflows_dir=rig.folder / "workflows")
    ended = {
        "original": (await rig.run(contract("original") | {"checkpoints": []})).id,
        "earlier": (await rig.run(how=workflow(REUSED))).id,
    }
    midway = {
        "planned": await rig.submit(
            goal="Copy it",
            source={"locked": ""},
            setup="echo made > ~/made",
            budget={"max_minutes": 600},
            how={"approve": True},
        ),
        "conflict": await rig.submit(contract("x"), contract("y")),
        "fixing": await rig.submit(contract("careless"), verify="test -f fixed.txt"),
        "follow-up": await rig.submit(goal="<follower>", how={"mode": "single", "follows": ended["original"]}),
        "steps": await rig.submit(how=workflow(STEPS)),
        "merging": await rig.submit(how=workflow(MERGING)),
        "redone": await rig.submit(how=workflow(REUSED, args=True, resume_from=ended["earlier"])),
        "orchestrator": await rig.submit(contract("boss", agent_type="orchestrator")),
    }
    await rig.event(midway["planned"], "approval_needed")
    await engine.approve(midway["planned"])
    engine.allow(midway["planned"], "example.com")
    await hold.reached(len(STOPPED_AT), timeout=200)
    so_far = {}
    for name, job in midway.items():
        lines = [line.model_dump(mode="json") async for batch in engine.transcript(job) for line in batch]
        so_far[name] = {"events": rig.events(job), "transcript": lines}
    return {
        "jobs": ended | midway,
        "ended": {name: await read_back(rig, job) for name, job in ended.items()},
        "midway": so_far,
    }


async def _make(path):
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        os.environ.update(model.env)
        rig = Rig(Path(folder))
        try:
            expected = await _make_jobs(rig, model)
        finally:
            await rig.close()
        Path(folder, "expected.json").write_text(json.dumps(expected, indent=1))
        with tarfile.open(path, "x:xz") as archive:
            for name in ("state", "expected.json"):
                archive.add(Path(folder, name), name)


if __name__ == "__main__":
    asyncio.run(_make(sys.argv[1]))
