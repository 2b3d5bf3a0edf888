"""Whole jobs on the cluster."""

import http.server
import os
import threading

from landlordd.spec.shells import ShellWanted
from landlordd.testing import Hold, bash, claim, demo, say, write
from tests.suites.kubernetes.helpers import phases, pods_when, quota
from tests.support.demos import check_todo_api
from tests.support.engines import contract
from tests.support.sites import authority, ca_bundle, tls_site  # noqa: F401


def test_the_demo_runs_through_the_daemon(cluster, idle_daemon, tmp_path):
    idle_daemon.configure(**cluster.settings())
    demo.script(idle_daemon.model)
    job = idle_daemon.job_file(**demo.JOB.given())

    result = idle_daemon.start().json("submit", "-f", job, "--out", tmp_path / "todo")

    assert {tenant["attempts"] for tenant in result["tenants"].values()} == {1}
    check_todo_api(tmp_path / "todo")


async def test_a_job_with_setup_and_verify_runs_on_both_nodes(cluster, rig, model):
    hold, roles = Hold(), "abcd"
    for role in roles:
        steps = [bash(f"git status -s && cat seed ~/tool > {role}"), claim("done").held(hold)]
        model.script(f"<{role}>", steps)
    contracts = [contract(role, {"name": "done", "verify": f"test -s {role}"}) for role in roles]
    job = await rig.submit(*contracts, source={"seed": "1\n"}, setup="echo 2 > ~/tool", verify="cat a b c d")
    await hold.reached(len(roles), timeout=300)
    assert {pod["spec"]["nodeName"] for pod in cluster.pods()} == {"node-1", "node-2"}
    hold.release()

    result = await rig.engine.wait(job)

    assert result.status == "complete"
    assert rig.files(job) == {"seed": "1\n"} | dict.fromkeys(roles, "1\n2\n")
    assert [event["passed"] for event in rig.events(job, "check_finished")] == [True] * 5


async def test_egress_is_decided_in_the_daemon(rig, model):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            host = f"127.0.0.1:{server.server_port}"
            get = f"no_proxy= NO_PROXY= python3 -c 'import urllib.request as r; print(r.urlopen(\"http://{host}\").status)'"
            await rig.open(private_hosts=[host])
            for role, network in (("open", [host]), ("shut", "none")):
                model.script(f"<{role}>", [bash(get), claim("done")])
                await rig.run(contract(role), network=network)
        finally:
            server.shutdown()

    assert model.requests_for("<open>")[1].results[0].text == "204\n"
    assert "403" in model.requests_for("<shut>")[1].results[0].text


async def test_over_quota_a_pod_waits_and_a_tenant_gives_way_to_its_own_check(cluster, rig, model):
    steps = [write("a", "1"), claim("first"), bash("cat a > b"), claim("last")]
    model.script("<a>", steps)
    points = [{"name": "first", "verify": "test -s a"}, {"name": "last", "verify": "test -s b"}]

    with cluster.holding(quota(pods=1)):
        result = await rig.run(contract("a", *points, max_retries=0))

    assert (result.status, rig.files(result.id)) == ("complete", {"a": "1", "b": "1"})
    assert any("exceeded quota: few" in event["reason"] for event in rig.events(result.id, "waiting"))
    assert "Your container was replaced" in model.requests[2].last_message


async def test_a_job_that_waits_for_a_node_says_why_and_can_be_cancelled(cluster, rig, model):
    model.script("<a>", [bash("true")])
    job = await rig.submit(contract("a"), limits={"cpus": 10_000})

    assert "Insufficient cpu" in (await rig.event(job, "waiting", role="a"))["reason"]
    await pods_when(cluster, lambda pods: phases(pods) == ["Pending"])
    await rig.engine.cancel(job)

    assert (await rig.engine.wait(job)).status == "cancelled"


async def test_an_image_that_cannot_be_pulled_fails_the_job_before_any_model_call(rig, model):
    result = await rig.run(contract("a"), image="127.0.0.1:1/absent:1")

    assert (result.status, result.reason_code, model.requests) == ("failed", "setup", [])
    assert "cannot pull" in result.reason


async def test_a_workflow_runs_with_its_script_in_a_pod(rig, model):
    script = """
async def run(wf):
    said = await wf.parallel(wf.agent(f"<{name}>", verify=f"test -s {name}") for name in wf.args)
    return said
"""
    for name in "ab":
        model.script(f"<{name}>", [write(name, name), say(f"wrote {name}")])

    result = await rig.run(how={"workflow": {"script": script, "args": ["a", "b"]}})

    assert (result.status, result.value) == ("complete", ["wrote a", "wrote b"])
    assert rig.files(result.id) == {"a": "a", "b": "b"}


async def test_a_shell_has_a_terminal_in_a_pod(rig, model):
    model.script("<a>", [write("a", ""), claim("done")])
    result = await rig.run(contract("a"))

    wanted = ShellWanted(command="test -t 0 -a -e a && exit 3", term="xterm")
    async with rig.engine.shells.open(rig.engine.journal(result.id), wanted, os.getuid()) as shell:
        lines = [line async for line in shell.terminal.lines()]

    assert lines[-1].exit_status == 3


async def test_a_pod_trusts_the_proxys_authority_and_uses_a_credential(rig, tls_site, ca_bundle):  # noqa: F811
    address, tls_site.wants = f"localhost:{tls_site.port}", "Bearer tok-4f9a27c1"
    await rig.open(private_hosts=[address], ca_bundle=ca_bundle)

    result = await rig.run(
        verify=f"python3 -c 'import urllib.request as u; print(u.urlopen(\"https://{address}\").read().decode())'",
        network=[address],
        credentials={address: {"bearer": "TOKEN"}},
        how={"mode": "check", "credential_values": {"TOKEN": "tok-4f9a27c1"}},
    )

    assert (result.status, result.checks[0].output) == ("complete", "hello\n")
