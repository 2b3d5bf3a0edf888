"""Lost shims, pods, daemons and nodes. The last test leaves the cluster a node short."""

import asyncio

from landlordd.testing import Hold, bash, call, claim, say, write
from tests.suites.kubernetes.helpers import no_pods, phases, pods_when
from tests.support.engines import contract

RESTORED = "as they were saved after your last finished call"


async def test_a_deleted_pod_costs_no_step_and_the_model_is_told_what_is_gone(cluster, rig, model):
    hold = Hold()
    first = bash("echo 1 > kept; rm old; echo ignored > .gitignore; touch ignored ~/tool; git commit -qam x; false")
    model.script("<a>", [first, bash("ls . ~; git log --oneline | wc -l").held(hold), claim("done")])
    job = await rig.submit(contract("a", max_retries=0), source={"old": ""})
    await hold.reached(timeout=300)
    await asyncio.to_thread(cluster.kubectl, "delete", "pods", "--all")
    hold.release()

    result = await rig.engine.wait(job)

    assert (result.status, rig.files(job)) == ("complete", {"kept": "1\n", ".gitignore": "ignored\n"})
    assert model.requests[2].results[0].text.split() == [".:", "kept", "/home/tenant:", "1"]
    assert RESTORED in model.requests[2].last_message
    assert ["the pod was deleted" in event["text"] for event in rig.events(job, "warning")] == [True]


async def test_a_tenant_that_kills_its_shim_loses_only_that_call(rig, model):
    model.script("<a>", [write("a", "1") + bash("touch b; kill -9 -1") + bash("ls"), claim("done")])

    result = await rig.run(contract("a", max_retries=0))

    _, killer, listing = model.requests[1].results
    assert (result.status, killer.is_error, listing.text) == ("complete", True, "a\n")
    assert "was killed" in killer.text
    assert RESTORED in model.requests[1].last_message


async def test_a_tenant_that_keeps_killing_its_shim_is_evicted(rig, model):
    model.script("<a>", [bash(f"kill -9 $PPID # {number}") for number in range(20)])

    result = await rig.run(contract("a", max_retries=0))

    assert (result.tenants["a"].status, len(model.requests)) == ("escalated", 5)
    assert "died 5 times in a row" in result.tenants["a"].last_error


async def test_files_that_cannot_be_saved_are_reported_at_once(rig, model):
    model.script("<a>", [bash("truncate -s 3G huge"), call("bash", command="mv huge a; : > a"), claim("done")])

    result = await rig.run(contract("a", max_retries=0))

    assert "cannot be saved" in model.requests[1].results[0].text
    assert (result.status, rig.files(result.id)) == ("complete", {"a": ""})


async def test_a_reviewer_is_told_that_its_scratch_files_are_gone(rig, model):
    model.script("<a>", [bash("touch notes") + bash("kill -9 -1") + bash("ls"), say("Fine.")])

    await rig.run({"role": "a", "prompt": "<a>", "agent_type": "code-reviewer"})

    assert model.requests[1].results[2].text == "[no output]"
    assert "All that you changed or installed in the old one is gone" in model.requests[1].last_message


async def test_a_killed_daemons_pod_ends_by_itself_and_the_next_daemon_goes_on(cluster, idle_daemon):
    daemon, hold = idle_daemon, Hold()
    daemon.configure(**cluster.settings())
    steps = [bash("echo x >> n; sleep 600 &"), bash("echo y >> n").held(hold), claim("done")]
    daemon.model.script("<a>", steps)
    job = daemon.start().json("submit", "--detach", "-f", daemon.job_file(contract("a", max_retries=0)))["id"]
    await hold.reached(timeout=300)

    daemon.kill()
    await pods_when(cluster, lambda pods: phases(pods) == ["Succeeded"])
    hold.release()
    daemon.start().ctl("wait", job)

    assert "+x\n+y\n" in daemon.ctl("diff", job).stdout
    assert RESTORED in daemon.model.requests[-1].messages[2]["content"][-1]["text"]
    await no_pods(cluster)


async def test_a_job_outlives_a_node(cluster, rig, model):
    hold, roles = Hold(), "abcd"
    for role in roles:
        steps = [write(role, "1\n"), bash(f"echo 2 >> {role}").held(hold), bash(f"echo 3 >> {role}"), claim("done")]
        model.script(f"<{role}>", steps)
    job = await rig.submit(*(contract(role, max_retries=0) for role in roles), verify="cat a b c d")
    await hold.reached(len(roles), timeout=300)
    doomed = sum(pod["spec"]["nodeName"] == "node-2" for pod in cluster.pods())
    cluster.kill("node-2")
    hold.release()

    result = await rig.engine.wait(job)

    lost = {event["role"] for event in rig.events(job, "warning") if "node-2 gave no sign of life" in event["text"]}
    assert 0 < len(lost) == doomed < len(roles)
    assert (result.status, rig.events(job, "tenant_evicted")) == ("complete", [])
    assert rig.files(job) == {role: "1\n3\n" if role in lost else "1\n2\n3\n" for role in roles}
    assert all(RESTORED in model.requests_for(f"<{role}>")[2].last_message for role in lost)
