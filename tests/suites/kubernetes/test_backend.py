"""Pods, the network check and the cluster's refusals."""

import asyncio
import json
import secrets
from dataclasses import replace

import pytest
import trustme
from kubernetes_asyncio.config import incluster_config

from landlordd.sandbox.protocol import DiskLimitBroken, SandboxLost
from landlordd.spec.errors import BadInput, Unavailable
from tests.suites.kubernetes.cluster import ROOT
from tests.suites.kubernetes.helpers import backend_on, manifest, no_pods, phases, pods_when
from tests.support.conformance import out, sh
from tests.support.engines import contract
from tests.support.sandboxes import spec_for


def quietly(line):
    pass


async def test_a_pod_is_closed_and_holds_no_secret_in_its_spec(cluster, tmp_path):
    secret, ca = secrets.token_hex(8), trustme.CA().cert_pem
    ca.write_to_path(tmp_path / "ca.pem")
    async with (
        backend_on(cluster, settings={"ca_bundle": tmp_path / "ca.pem"}) as backend,
        backend.open(spec_for(cluster.image, env={"TOKEN": secret}, memory="256MiB")) as box,
    ):
        assert await out(box, "echo $TOKEN $FROM_IMAGE ${KUBERNETES_PORT-}") == f"{secret} yes\n"
        assert secret not in json.dumps(cluster.pods())
        assert await out(box, "stat -c %U /workspace ~; id -u") == "tenant\ntenant\n65532\n"
        assert (
            await out(box, "grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2") == f"{0:016}\n1\n2\n"
        )
        assert await out(box, "cat /sys/fs/cgroup/{memory.max,memory/memory.limit_in_bytes} 2>&-; :") == f"{2**28}\n"
        assert ca.bytes().decode() in await out(box, "tail -c 5000 $SSL_CERT_FILE")
        for command in ("ls /var/run/secrets", "touch /etc/x", "echo >> /etc/passwd", "ls /proc/{1,$PPID}/fd"):
            assert not (await sh(box, command)).ok, command
        assert await out(box, "pkill python3; pkill -9 python3; kill -INT 1; echo alive") == "alive\n"
        assert await out(box, "echo still") == "still\n"


@pytest.mark.parametrize(
    "wish", ["get secrets", "patch pods", "delete networkpolicies", "list nodes", "create pods --namespace default"]
)
def test_the_service_account_may_do_no_more_than_it_needs(cluster, wish):
    as_daemon = ("--as", "system:serviceaccount:landlord:landlordd")
    assert cluster.kubectl("auth", "can-i", "create", "pods", *as_daemon) == "yes\n"
    with pytest.raises(RuntimeError, match=r"^no\b"):
        cluster.kubectl("auth", "can-i", *wish.split(), *as_daemon)


def test_the_namespace_admits_only_restricted_pods(cluster):
    with pytest.raises(RuntimeError, match='violates PodSecurity "restricted'):
        cluster.kubectl("run", "plain", "--image", cluster.image, "--dry-run=server")


async def test_an_open_network_is_refused_unless_it_is_accepted(cluster, backend, rig, model):
    image = await backend.prepare_image("slim", quietly)
    cluster.open_network()
    try:
        with pytest.raises(Unavailable, match=r"network of pods is open.*accept_open_network"):
            async with backend.open(spec_for(image)):
                pass
        result = await rig.run(contract("a"))
        assert (result.status, result.reason_code, model.requests) == ("failed", "engine", [])
        assert "network of pods is open" in result.reason
        async with backend_on(cluster, accept_open_network=True) as careless, careless.open(spec_for(image)) as box:
            assert await out(box, "echo ran") == "ran\n"
    finally:
        cluster.shut_network()
    async with backend.open(spec_for(image)) as box:
        assert await out(box, "echo ran") == "ran\n"


async def test_a_missing_policy_and_a_policy_with_a_hole_are_refused(cluster, backend):
    hole = manifest("NetworkPolicy", "hole", {"podSelector": {}, "egress": [{}]}, "networking.k8s.io/v1")
    with cluster.holding(hole), pytest.raises(Unavailable, match=r'"hole" .* allows traffic'):
        await backend.prepare_image("slim", quietly)
    cluster.kubectl("delete", "networkpolicy", "deny-all")
    try:
        with pytest.raises(Unavailable, match="no deny-all NetworkPolicy"):
            await backend.prepare_image("slim", quietly)
    finally:
        cluster.kubectl("apply", "--kustomize", ROOT / "kubernetes")


async def test_an_image_that_cannot_be_had_is_bad_input(backend):
    with pytest.raises(BadInput, match='no image for the flavour "default", only for slim'):
        await backend.prepare_image("default", quietly)
    for name in ("127.0.0.1:1/absent:1", "Not A Name"):
        with pytest.raises(BadInput, match=f'cannot pull the image "{name}"'):
            await backend.prepare_image(name, quietly)


async def test_an_image_without_python_is_bad_input(cluster, backend):
    with pytest.raises(BadInput, match=r"cannot run python3.*Dockerfile\.tenant"):
        await backend.prepare_image(cluster.image_without_python, quietly)


async def test_the_operators_placement_is_kept_and_a_pending_pod_says_why(cluster):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "ours"}, "handler": "runc"}
    placement = {"node_selector": {"pool": "tenants"}, "tolerations": [{"key": "tenants", "operator": "Exists"}]}
    reasons = asyncio.Queue()

    async def make_room():
        while "no node" not in (reason := await reasons.get()):
            pass
        cluster.kubectl("taint", "node", "node-2", "tenants:NoSchedule")
        cluster.kubectl("label", "node", "node-2", "pool=tenants")
        return reason

    async with backend_on(cluster, settings={"runtime": "ours"}, **placement) as backend:
        with pytest.raises(Unavailable, match='RuntimeClass "ours" not found'):
            await backend.prepare_image("slim", quietly)
        making_room = asyncio.create_task(make_room())
        try:
            with cluster.holding(runtime):
                async with backend.open(replace(spec_for(cluster.image), on_wait=reasons.put_nowait)):
                    (pod,) = await pods_when(cluster, lambda pods: len(pods) == 1)
        finally:
            cluster.kubectl("label", "node", "node-2", "pool-")
            cluster.kubectl("taint", "node", "node-2", "tenants-")
    assert "didn't match Pod's node affinity/selector" in await making_room
    assert (pod["spec"]["nodeName"], pod["spec"]["runtimeClassName"]) == ("node-2", "ours")


async def test_the_kubelets_eviction_is_a_broken_disk_limit(cluster, backend):
    async with backend.open(spec_for(cluster.image, disk="8MiB")) as box:
        with pytest.raises(DiskLimitBroken, match="8 MiB"):
            await sh(box, "head -c 6M /dev/zero | tee a > ~/b; sleep 300", timeout=300)


async def test_a_pod_ends_when_it_hears_nothing_whatever_its_tenant_does(cluster, backend):
    async with backend.open(spec_for(cluster.image)) as box:
        with pytest.raises(SandboxLost, match="no sign of life"):
            await sh(box, "(while kill -STOP $PPID; do sleep 0.5; done &); sleep 300", timeout=300)
        await pods_when(cluster, lambda pods: phases(pods) == ["Succeeded"])


async def test_a_sweep_takes_only_its_own_daemons_strays(cluster):
    async with (
        backend_on(cluster, instance="one") as earlier,
        earlier.open(spec_for(cluster.image)) as box,
        backend_on(cluster, instance="other") as other,
        backend_on(cluster, instance="one") as later,
    ):
        await other.sweep()
        await earlier.sweep()
        assert "Running" in phases(cluster.pods())
        await later.sweep()
        await no_pods(cluster)
        with pytest.raises(SandboxLost, match="deleted"):
            await sh(box, "sleep 300", timeout=300)


async def test_a_wrong_namespace_or_token_names_its_cure(cluster, tmp_path):
    async with backend_on(cluster, namespace="default") as backend:
        with pytest.raises(Unavailable, match=r"cannot list.*apply the manifests"):
            await backend.check()
    config = json.loads(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = "expired"
    (stale := cluster.kubeconfig.with_name("stale")).write_text(json.dumps(config))
    async with backend_on(cluster, kubeconfig=stale) as backend:
        with pytest.raises(Unavailable, match="renew the credentials"):
            await backend.check()


async def test_in_a_pod_the_daemon_acts_as_its_service_account(cluster, tmp_path, monkeypatch):
    config = json.loads(cluster.kubeconfig.read_text())
    server = config["clusters"][0]["cluster"]["server"]
    (tmp_path / "token").write_text(config["users"][0]["user"]["token"])
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(cluster.kubeconfig.with_name("ca.pem")))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", server.removeprefix("https://"))
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    monkeypatch.delenv("KUBECONFIG", raising=False)
    async with backend_on(cluster, kubeconfig=None) as backend, backend.open(spec_for(cluster.image)) as box:
        assert await backend.check() == f"Kubernetes v1.34.3 at {server}:443, namespace landlord"
        assert await out(box, "echo ran") == "ran\n"
