"""What one job, or the host, can do to another job."""

import asyncio
import json
import re
import shutil
import sys

import pytest

from landlordd.agent.tools import toolbox
from landlordd.spec.errors import TooLarge
from landlordd.spec.job import Resumption
from landlordd.testing import Hold, bash, claim, offered, say, verdict, write
from tests.support.engines import contract, until

pytestmark = [pytest.mark.fast, pytest.mark.slow]


async def test_ten_submissions_at_once_stay_within_the_limit_on_unfinished_jobs(rig, model):
    model.script("<a>", [claim("done").held(Hold())])
    await rig.open(max_unfinished_jobs=1)

    submissions = (rig.submit(contract("a"), source={"file": ""}) for _ in range(10))
    outcomes = await asyncio.gather(*submissions, return_exceptions=True)

    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["TooLarge"] * 9 + ["str"]


async def test_resumes_at_once_stay_within_that_limit_too(rig, model):
    model.script("<a>", [claim("done").held(Hold())])
    await rig.open(max_unfinished_jobs=1)
    jobs = []
    for _ in range(3):
        jobs.append(await rig.submit(contract("a")))
        await rig.engine.cancel(jobs[-1])

    resumption = Resumption()
    outcomes = await asyncio.gather(*(rig.engine.resume(job, resumption) for job in jobs), return_exceptions=True)

    assert sum(isinstance(outcome, TooLarge) for outcome in outcomes) == 2


async def test_waiting_for_a_slot_does_not_count_against_max_minutes(rig, model):
    hold = Hold()
    model.script("<first>", [claim("done").held(hold)])
    model.script("<second>", [claim("done")])
    await rig.open(max_tenants=1)
    await rig.submit(contract("first"))
    await hold.reached()
    second = await rig.submit(contract("second"), budget={"max_minutes": 10})
    await until(lambda: rig.engine.services.slots.waiting)
    state = rig.engine.journal(second).state
    await until(state.seconds_used)
    before = state.seconds_used()

    await asyncio.sleep(0.2)
    await rig.engine.cancel(second)

    assert state.seconds_used() == before


async def test_an_mcp_server_that_hangs_holds_up_only_the_jobs_that_name_its_tools(rig, model, monkeypatch):
    monkeypatch.setattr(toolbox, "STARTUP_SECONDS", 0)
    monkeypatch.setattr("landlordd.agent.tools.mcp.CONNECT_SECONDS", 3600)
    model.script("<free>", [claim("done")])
    await rig.open(mcp_servers={"slow": {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}})
    naming = asyncio.create_task(rig.submit(contract("a", tools_allowed=["mcp__slow__*"])))

    result = await rig.run(contract("free", tools_denied=["mcp__slow__delete"]))

    assert (result.status, naming.done()) == ("complete", False)
    assert result.warnings == ['the MCP server "slow" has not answered yet; its tools are not on offer']
    naming.cancel()


async def test_the_model_and_the_user_are_told_of_a_work_dir_that_was_deleted(rig, model):
    hold = Hold()
    model.script("<a>", [write("early", "") + claim("first"), write("late", ""), claim("done").held(hold)])
    job = await rig.submit(contract("a", "first", "done"))
    await hold.reached()
    await rig.close()
    shutil.rmtree(rig.state_dir / "work" / job)
    model.script("<a>", lambda request: write("late", "again") + claim("done"))

    await rig.open()
    result = await rig.engine.wait(job)

    told = json.dumps(model.requests[-1].messages[-1])
    assert "Your work dir was deleted" in told
    assert "as you left them" not in told
    assert "its work dir was deleted" in result.warnings[0]
    assert rig.files(job) == {"early": "", "late": "again"}


async def test_a_claim_that_was_interrupted_is_not_accepted_on_files_that_have_since_been_lost(rig, model):
    hold, judge = Hold(), offered("emit_verdict")
    model.script("<a>", [write("work", "") + claim("done"), write("more", "") + claim("done")])
    model.script(judge, [verdict(True).held(hold)])
    job = await rig.submit(contract("a", {"name": "done", "judge": True}))
    await hold.reached()
    await rig.close()
    shutil.rmtree(rig.state_dir / "work" / job)
    model.script(judge, [verdict(True)])

    await rig.open()
    await rig.engine.wait(job)

    assert "deleted on the host" in model.requests_for("<a>")[-1].results[1].text
    assert rig.files(job) == {"work": "", "more": ""}


async def test_a_full_disk_names_the_job_that_holds_the_most_and_how_to_remove_it(rig, model):
    model.script("<hog>", [bash("head -c 3000000 /dev/urandom > bulk"), say("No."), say("Never.")])
    hog = await rig.run(contract("hog", max_retries=0))
    await rig.open(min_free_disk="1PiB")

    victim = await rig.run(contract("a"))

    assert (victim.status, victim.reason_code) == ("failed", "engine")
    assert re.search(f"min_free_disk.*job {hog.id} holds [3-6].* MiB.*`landlordctl rm {hog.id}`", victim.reason)


async def test_many_conflicts_with_no_markers_are_settled_by_pattern(rig, model):
    source = {f"{folder}/{number}.bin": b"\0" for folder in ("art", "sound") for number in range(51)}
    for role in "ab":
        model.script(f"<{role}>", [bash(f"for file in */*; do echo {role} >> $file; done") + claim("done")])
    integrator = offered("emit_checkpoint__integrated")
    half = {"art/**": "kept a", "!": "no pattern"}
    model.script(integrator, [claim("integrated", {"settled": each}) for each in (half, half | {"*.bin": "kept b"})])

    result = await rig.run(contract("a"), contract("b"), source=source)

    first, second = model.requests_for(integrator)
    assert "sound/" not in json.dumps(first.tools)
    assert re.search(r"by gitignore pattern: sound/0\.bin.* and 31 more", second.results[0].text)
    assert result.status == "complete"


async def test_a_job_ends_even_if_the_disk_cannot_be_measured(rig, monkeypatch):
    def unreadable(folder):
        raise OSError("unreadable")

    monkeypatch.setattr("landlordd.engine.gc._ids_in", unreadable)
    await rig.open(min_free_disk="1PiB")

    result = await rig.run(contract("a"))

    assert (result.status, f"landlordctl rm {result.id}" in result.reason) == ("failed", True)
