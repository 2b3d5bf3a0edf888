"""A real cluster in three containers, on an internal Docker network: a control plane and two nodes.

Needs micromamba, for the programs, and mmdebstrap, for the nodes' image. Both are kept for the next run.
"""

import json
import secrets
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from ipaddress import ip_network
from pathlib import Path

import trustme
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.images import ensure_image
from landlordd.sandbox.images.bootstrap import base_tag, bootstrap
from landlordd.sandbox.images.builder import Builder, content_tag

VERSION = "1.34.3"
NODES = ("node-1", "node-2")
HERE = Path(__file__).parent
ROOT = HERE.parents[2]
PROGRAMS = ROOT / ".cache" / "kubernetes" / VERSION
_NODE_PACKAGES = ["containerd", "containernetworking-plugins", "iproute2", "iptables", "mount", "nftables", "runc"]
_NODE_OPTIONS = {
    "cgroupns": "private",
    "cap_add": ["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"],
    "security_opt": ["seccomp=unconfined", "apparmor=unconfined"],
}
# The ptp plugin enforces no NetworkPolicy. This does for the deny-all policy what another would.
_SHUT = """
add table inet deny_all
add chain inet deny_all passing { type filter hook forward priority 0; policy drop; }
add chain inet deny_all arriving { type filter hook input priority 0; }
add rule inet deny_all arriving iifname "veth*" drop
"""


class Cluster:
    def __init__(self, docker, folder, stack):
        self._docker = docker
        self._folder = folder
        self._stack = stack
        self._name = f"landlord-test-{secrets.token_hex(4)}"
        self._containers = {}
        self._ca = trustme.CA()
        builder = Builder(docker, print)
        self._node_image = builder.once(base_tag(_NODE_PACKAGES), lambda: bootstrap(builder, _NODE_PACKAGES, "node"))
        # This entry point lets it serve as the pause image too.
        self.image = _from_slim(builder, "pod", 'ENV FROM_IMAGE=yes\nENTRYPOINT ["sleep", "infinity"]')
        self.image_without_python = _from_slim(builder, "bare", "ENV PATH=/nowhere")
        self.kubeconfig = folder / "landlordd"

    def start(self):
        network = self._docker.networks.create(self._name, internal=True)
        self._stack.callback(network.remove)
        self._save_images()
        self._run("control", "control.sh", cap_add=["NET_ADMIN"])
        for node in NODES:
            self._run(node, "node.sh", **_NODE_OPTIONS)
        self._write_credentials(self._plan_addresses(ip_network(network.attrs["IPAM"]["Config"][0]["Subnet"])))
        self.wait_ready()
        self.kubectl("apply", "--kustomize", ROOT / "kubernetes")
        self._write_kubeconfig("landlordd", self.kubectl("create", "token", "landlordd", "--duration", "24h").strip())
        self.shut_network()

    def settings(self, **kubernetes):
        """For a daemon that acts as the shipped service account."""
        table = {"kubeconfig": str(self.kubeconfig), "images": {"slim": self.image}, "request_share": 0.05}
        return {"backend": "kubernetes", "kubernetes": table | kubernetes}

    def kubectl(self, *arguments, given=None):
        command = [PROGRAMS / "bin/kubectl", "--kubeconfig", self._folder / "admin", "--namespace", "landlord"]
        command += ["--cache-dir", self._folder / "cache", *arguments]
        done = subprocess.run(command, input=given, capture_output=True, text=True, env={})
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    def pods(self):
        return json.loads(self.kubectl("get", "pods", "--output", "json"))["items"]

    @contextmanager
    def holding(self, manifest):
        self.kubectl("apply", "--filename", "-", given=json.dumps(manifest))
        try:
            yield
        finally:
            self.kubectl("delete", "--ignore-not-found", "--filename", "-", given=json.dumps(manifest))

    def shut_network(self):
        self._on_nodes("nft", _SHUT)

    def open_network(self):
        self._on_nodes("nft", "delete table inet deny_all")

    def kill(self, node):
        """As when its power fails: it says no goodbye on any connection."""
        self._on_nodes("ip", "link", "set", "eth0", "down", nodes=[node])
        self._containers[node].kill()

    def wait_ready(self):
        deadline = time.monotonic() + 400
        while self._ready_nodes() != len(NODES):
            for name, container in self._containers.items():
                container.reload()
                if container.status != "running" or time.monotonic() > deadline:
                    raise RuntimeError(f"the cluster did not start. {name}:\n{container.logs(tail=30).decode()}")
            time.sleep(2)

    def _ready_nodes(self):
        try:
            nodes = json.loads(self.kubectl("get", "nodes", "--output", "json"))["items"]
        except RuntimeError:
            return 0
        return sum(not node["spec"].get("taints") for node in nodes)

    def _on_nodes(self, *command, nodes=NODES):
        for node in nodes:
            status, output = self._containers[node].exec_run(command)
            assert status == 0, output

    def _run(self, name, script, **options):
        container = self._containers[name] = self._docker.containers.create(
            self._node_image,
            ["bash", f"/scripts/{script}"],
            name=f"{self._name}-{name}",
            hostname=name,
            network=self._name,
            environment={"PATH": "/usr/sbin:/usr/bin:/programs/bin"},
            tmpfs={"/run": "exec"},
            volumes=[f"{PROGRAMS}:/programs:ro", f"{HERE}:/scripts:ro", f"{self._folder}:/cluster:ro", "/var/lib"],
            **options,
        )
        self._stack.callback(container.remove, force=True, v=True)
        container.start()
        container.reload()

    def _address(self, name):
        return self._containers[name].attrs["NetworkSettings"]["Networks"][self._name]["IPAddress"]

    def _plan_addresses(self, subnet):
        """Pods and services take the top of the network's own range: an internal network carries no other."""
        *_, services, first, second = subnet.subnets(new_prefix=26)
        routes = [f"{pods} {self._address(node)}\n" for pods, node in zip((first, second), NODES, strict=True)]
        (self._folder / "routes").write_text("".join(routes))
        return {"CONTROL": self._address("control"), "SERVICES": services, "API_SERVICE": services[1]}

    def _write_credentials(self, addresses):
        folder, token = self._folder, secrets.token_hex(16)
        self._ca.cert_pem.write_to_path(folder / "ca.pem")
        certificate = self._ca.issue_cert(addresses["CONTROL"], str(addresses["API_SERVICE"]), common_name="api")
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "api.pem")
        key = ec.generate_private_key(ec.SECP256R1())
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        (folder / "accounts.key").write_bytes(pem)
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        self._write_kubeconfig("admin", token)
        lines = [f"{name}={value}\n" for name, value in (addresses | {"PAUSE": self.image}).items()]
        (folder / "partial").write_text("".join(lines))
        (folder / "partial").rename(folder / "addresses")  # The containers wait for this.

    def _write_kubeconfig(self, user, token):
        server = {"server": f"https://{self._address('control')}", "certificate-authority": "ca.pem"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "current-context": "test",
        }
        (self._folder / user).write_text(json.dumps(config))

    def _save_images(self):
        images = [self.image, self.image_without_python]
        subprocess.run(["docker", "save", "--output", self._folder / "images.tar", *images], check=True)


def _from_slim(builder, name, steps):
    base = ensure_image(builder.client, "slim", print)
    files = {"Dockerfile": f"FROM {base}\n{steps}\n".encode()}
    tag = content_tag(f"registry.invalid/landlord-{name}", files["Dockerfile"])
    builder.once(tag, lambda: builder.build(files, {}, name, tag))
    return tag


@contextmanager
def running_cluster():
    if not (PROGRAMS / "bin/kubectl").exists():
        packages = [f"kubernetes-{part}={VERSION}" for part in ("server", "node", "client")]
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", PROGRAMS, "-c", "conda-forge", "etcd", *packages], check=True
        )
    with ExitStack() as stack:
        docker = stack.enter_context(closing(find_endpoint().client()))
        cluster = Cluster(docker, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cluster-"))), stack)
        cluster.start()
        yield cluster
