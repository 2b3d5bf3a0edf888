"""What needs no cluster: the pod that is asked for, how its status is read, and the rules for policies."""

import sys
from contextlib import aclosing
from pathlib import Path

import pytest
import yaml

from landlordd.sandbox.backends import make_backend
from landlordd.sandbox.kubernetes.network import api_addresses, check_policies
from landlordd.sandbox.kubernetes.request import PodImage, pod_request
from landlordd.sandbox.kubernetes.status import Pod, UnfitImage
from landlordd.sandbox.protocol import DiskLimitBroken, SandboxLost
from landlordd.spec.errors import Unavailable
from landlordd.spec.job import Limits
from landlordd.spec.settings import Settings

IMAGE = "registry.example.com/tenant:1"
MANIFESTS = Path(__file__).parents[2] / "kubernetes"


def request(limits=None, env=None, **settings):
    return pod_request(Settings(**settings), PodImage(IMAGE, env), Limits(**limits or {}), name="pod", labels={})


def pod(sandbox=None, **status):
    return Pod(request() | {"status": {"containerStatuses": [{"name": "sandbox", **(sandbox or {})}], **status}})


def test_a_pod_is_restricted_and_has_no_token():
    spec = request()["spec"]

    assert spec["securityContext"]["runAsNonRoot"]
    assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert (spec["automountServiceAccountToken"], spec["enableServiceLinks"]) == (False, False)
    assert all(volume.keys() == {"name", "emptyDir"} for volume in spec["volumes"])
    closed = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    assert [each["securityContext"] for each in spec["initContainers"] + spec["containers"]] == [closed, closed]


def test_limits_come_from_the_job_and_requests_are_a_share_of_them():
    spec = request({"cpus": 0.01, "memory": "1GiB", "disk": "16MiB"}, kubernetes={"request_share": 0.25})["spec"]

    assert spec["containers"][0]["resources"] == {
        "limits": {"cpu": "10m", "memory": str(2**30), "ephemeral-storage": str(2**25)},
        "requests": {"cpu": "3m", "memory": str(2**28), "ephemeral-storage": str(2**23)},
    }
    assert spec["volumes"][0]["emptyDir"] == {"sizeLimit": str(2**24)}


def test_the_operator_places_pods():
    toleration = {"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}
    table = {"node_selector": {"pool": "a"}, "tolerations": [toleration], "image_pull_secrets": "login"}

    spec = request(runtime="gvisor", kubernetes=table)["spec"]

    assert (spec["runtimeClassName"], spec["nodeSelector"]) == ("gvisor", {"pool": "a"})
    assert (spec["tolerations"][0], spec["imagePullSecrets"]) == (toleration, [{"name": "login"}])


def test_the_shim_looks_for_programs_only_where_no_tenant_writes_and_the_kubelet_expands_nothing():
    env = request(env={"PATH": "/workspace/bin:/opt/$(X)", "OTHER": "x"})["spec"]["containers"][0]["env"]

    assert env[0] == {"name": "PATH", "value": "/opt/$$(X)"}
    assert "OTHER" not in {each["name"] for each in env}


@pytest.mark.parametrize(
    ("pulled", "fixed"),
    [
        ("registry.example.com/tenant@sha256:ab", "registry.example.com/tenant@sha256:ab"),
        ("docker-pullable://registry.example.com/tenant@sha256:ab", "registry.example.com/tenant@sha256:ab"),
        ("registry.example.com/import-2026@sha256:ab", IMAGE),
        ("sha256:ab", IMAGE),
    ],
)
def test_an_image_is_fixed_by_digest_only_where_other_nodes_can_pull_that(pulled, fixed):
    assert pod({"image": IMAGE, "imageID": pulled}).fixed_image == fixed


def ended(reason, code, message=""):
    return {"state": {"terminated": {"reason": reason, "exitCode": code, "message": message}}}


@pytest.mark.parametrize(
    ("found", "error", "words"),
    [
        (pod({"state": {"waiting": {"reason": "ImagePullBackOff"}}}), UnfitImage, "cannot pull"),
        (pod(ended("Error", 1, "no \x1b[2J ctypes"), phase="Failed"), UnfitImage, "cannot run python3[^\x1b]*$"),
        (pod(ended("Error", 137), phase="Failed"), SandboxLost, "ended before"),
        (pod(ended("OOMKilled", 137), phase="Failed"), SandboxLost, "out of memory at its limit of 2 GiB"),
        (pod(phase="Failed", reason="Evicted", message="The node was low on memory"), SandboxLost, "low on memory"),
        (pod(phase="Failed", message='Usage of EmptyDir volume "work" exceeds the limit'), DiskLimitBroken, "10 GiB"),
    ],
)
def test_a_pod_that_will_never_run_says_who_is_at_fault(found, error, words):
    with pytest.raises(error, match=words):
        found.check_start(Limits())


def test_only_policies_that_deny_everything_to_every_pod_pass():
    shipped = yaml.safe_load((MANIFESTS / "network-policy.yaml").read_text())

    def changed(**spec):
        return {"metadata": {"name": "other"}, "spec": shipped["spec"] | spec}

    check_policies([shipped, changed(policyTypes=["Ingress"])], "landlord")
    for policies in (
        [],
        [changed(policyTypes=["Ingress"])],
        [changed(podSelector={"matchLabels": {"app": "x"}})],
        [shipped, changed(egress=[{"ports": [{"port": 53}]}])],
        [shipped, changed(ingress=[{}])],
    ):
        with pytest.raises(Unavailable, match="accept_open_network"):
            check_policies(policies, "landlord")


def test_the_probe_aims_only_at_addresses_of_the_api_server():
    given = [{"serverAddress": each} for each in ("192.0.2.1:6443", "[2001:db8::1]:443", "api.example.com:443", "")]

    found = api_addresses({"serverAddressByClientCIDRs": given}, {"KUBERNETES_PORT": "tcp://192.0.2.9:443"})

    assert found == [("192.0.2.1", 6443), ("2001:db8::1", 443), ("192.0.2.9", 443)]
    assert api_addresses({}, {}) == []


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes_asyncio", None)
    with pytest.raises(Unavailable, match=r"pip install 'landlordd\[kubernetes\]'"):
        make_backend(Settings(backend="kubernetes"), "instance")


@pytest.mark.parametrize("text", [None, "", "[]", "token: secret: [", "contexts: []\ncurrent-context: gone"])
async def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    if text is not None:
        (tmp_path / "config").write_text(text)
    settings = Settings(backend="kubernetes", kubernetes={"kubeconfig": tmp_path / "config", "images": {"slim": IMAGE}})

    async with aclosing(make_backend(settings, "instance")) as backend:
        with pytest.raises(Unavailable, match=r"cannot use the kubeconfig .*/config: ") as raised:
            await backend.check()

    assert "secret" not in str(raised.value)
