"""A second Docker engine, which a test may stop, restart or give another runtime. It needs root."""

import json
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import docker
import requests

from tests.support.daemons import TEST_TIMEOUT, eventually


class Dockerd:
    """Runs inside `with`. Keywords go into its daemon.json."""

    def __init__(self, **config):
        # Not under pytest's folder, as the paths of the engine's sockets would be too long.
        self.folder = Path(tempfile.mkdtemp(prefix="dockerd-"))
        self.url = f"unix://{self.folder}/docker.sock"
        self.env = {"DOCKER_HOST": self.url}
        self.process = None
        with closing(docker.from_env()) as machine:
            driver = machine.info()["Driver"]
        own = {
            "hosts": [self.url],
            "data-root": f"{self.folder}/data",
            "exec-root": f"{self.folder}/exec",
            "pidfile": f"{self.folder}/pid",
            "containerd-namespace": self.folder.name.replace("_", "0"),
            "storage-driver": driver,
            "shutdown-timeout": 1,
            "bridge": "none",
            "iptables": False,
            "ip-forward": False,
            "ip-masq": False,
        }
        (self.folder / "daemon.json").write_text(json.dumps(own | config))

    def client(self):
        return closing(docker.DockerClient(self.url, timeout=10 * TEST_TIMEOUT))

    def command(self):
        return ["dockerd", "--config-file", self.folder / "daemon.json"]

    def start(self):
        # In a network namespace of its own, since an engine with no bridge deletes the machine's.
        command = ["unshare", "--net", *self.command()]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, start_new_session=True)
        eventually(lambda: self.process.poll() is not None or self._answers())
        assert self.process.poll() is None, (self.folder / "log").read_text()[-5000:]
        return self

    def _answers(self):
        with suppress(docker.errors.DockerException, requests.RequestException), self.client() as client:
            return client.ping()
        return False

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.wait(TEST_TIMEOUT)

    def restart(self):
        self.stop()
        return self.start()

    def copy_image(self, reference):
        """From the machine's engine, with its tags."""
        with closing(docker.from_env(timeout=10 * TEST_TIMEOUT)) as machine, self.client() as client:
            client.images.load(machine.images.get(reference).save(named=True))

    def containers(self):
        with self.client() as client:
            return [found["Id"] for found in client.api.containers(all=True)]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
        for mount in sorted((each for each in mounts if each.startswith(f"{self.folder}/")), reverse=True):
            subprocess.run(["umount", "--lazy", mount], check=False)
        shutil.rmtree(self.folder)
