"""A machine to install on: a container with systemd as PID 1, and an engine that only it uses."""

import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.images import ensure_image
from landlordd.sandbox.images.bootstrap import base_tag, bootstrap
from landlordd.sandbox.images.builder import Builder
from tests.support.daemons import eventually
from tests.support.dockerd import Dockerd

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[2]
KEY = "a-key-for-the-scripted-model"
_PACKAGES = ["dbus", "dbus-user-session", "libpam-systemd", "mount", "python3", "python3-venv", "systemd"]
_DOCKER_GID = 2375
_BOOT = """
mount --make-rshared /
mount -t tmpfs tmpfs /sys/fs/cgroup
mkdir /sys/fs/cgroup/systemd
mount -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd
exec /lib/systemd/systemd
"""


class _Engine(Dockerd):
    """Sees the machine's state folders at the paths that they have there, as an engine on it would."""

    def command(self):
        # The tmpfs also hides the host's containerd, which would look for the folders in the host's own tree.
        script = """
            for covered in /var/lib /run; do mount -t tmpfs tmpfs $covered; done
            for name in landlord homes; do mkdir -p $0/$name /var/lib/$name; mount --bind $0/$name /var/lib/$name; done
            exec "$@"
        """
        return ["unshare", "--mount", "sh", "-ec", script, self.folder, *super().command()]


class Machine:
    def __init__(self, container, engine):
        self._container = container
        self.engine = engine

    def sh(self, script, user="root", status=0, **env):
        """Returns stdout and stderr together. The exit status must be `status`, unless that is None."""
        done = self._container.exec_run(["bash", "-ec", script], user=user, environment=env, workdir="/tmp")
        output = done.output.decode()
        assert status in (None, done.exit_code), f"exit {done.exit_code}: {script}\n{output}"
        return output

    def wait_for(self, condition, user="root"):
        eventually(lambda: self.sh(f"if {condition}; then echo held; fi", user).endswith("held\n"))

    def show(self, name):
        return self.sh(f"systemctl show --value --property={name} landlordd").strip()


@contextmanager
def running_machine():
    with closing(find_endpoint().client()) as docker, _Engine(group=str(_DOCKER_GID)) as engine:
        builder = Builder(docker, print)
        image = builder.once(base_tag(_PACKAGES), lambda: bootstrap(builder, _PACKAGES, "systemd"))
        engine.copy_image(ensure_image(docker, "slim", print))
        _gather_wheels(engine.folder / "rig/wheels")
        shutil.copy(HERE / "model.py", engine.folder / "rig")
        mounts = {"landlord": "/var/lib/landlord", "homes": "/var/lib/homes", "rig": "/rig"}
        container = docker.containers.run(
            image,
            ["sh", "-ec", _BOOT],
            detach=True,
            network_mode="none",
            cgroupns="private",
            cap_add=["SYS_ADMIN"],
            security_opt=["apparmor=unconfined"],
            tmpfs={"/run": "mode=755", "/run/lock": ""},
            environment={"container": "docker"},
            volumes=[
                f"{engine.folder}/{name}:{path}"
                for name, path in (mounts | {"docker.sock": "/run/docker.sock"}).items()
            ],
        )
        try:
            machine = Machine(container, engine)
            machine.wait_for("systemctl is-active multi-user.target")
            machine.sh(f"groupadd --gid {_DOCKER_GID} docker")
            yield machine
        finally:
            container.remove(force=True)


def _gather_wheels(folder):
    """The machine has no network."""
    pins = ["--constraint", CHECKOUT / "constraints.txt"]
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--quiet", *pins, "--wheel-dir", folder, CHECKOUT], check=True
    )
