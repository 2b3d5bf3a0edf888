"""A real agent program in a pod with no network. Its package comes through the daemon's proxy."""

import asyncio

from landlordd.testing import Hold, bash, finish, write
from tests.support.installed_programs import MODELS, index_settings


async def test_claude_code_corrects_a_rejected_claim_and_outlives_its_pod(cluster, rig, model):
    hold = Hold()
    before = [bash("echo once >> log.txt; echo 41 > answer.txt"), finish(), bash("true").held(hold)]
    after = [write("answer.txt", "42\n"), finish("It is 42.")]
    model.script("<goal>", before)
    model.script(lambda request: "in another conversation" in request.first_message, after)
    await rig.open(**index_settings())
    job = await rig.submit(
        goal="<goal>",
        agent="claude-code",
        models={"default": MODELS["claude-code"]},
        network="none",
        verify="grep -qx 42 answer.txt || { echo the answer is $(cat answer.txt); exit 1; }",
        how={"mode": "single"},
    )
    await hold.reached(timeout=400)
    await asyncio.to_thread(cluster.kubectl, "delete", "pods", "--all")
    hold.release()

    result = await rig.engine.wait(job)

    assert (result.status, result.summary, result.tenants["main"].attempts) == ("complete", "It is 42.", 1)
    assert rig.files(job) == {"log.txt": "once\n", "answer.txt": "42\n"}
    assert "the answer is 41" in model.requests[2].results[0].text
    assert "the answer is 41" in model.requests[-1].first_message
