"""Engines of other kinds than the machine's. Each lives in its own folder and changes nothing outside it."""

import os
import pwd
import shlex
import shutil

from tests.support.dockerd import Dockerd

NOBODY = pwd.getpwnam("nobody")


class Gvisor(Dockerd):
    def __init__(self):
        super().__init__(runtimes={"runsc": {"path": shutil.which("runsc"), "runtimeArgs": ["--network=none"]}})


class _WithSubordinateIds(Dockerd):
    def sees_subordinate_ids(self, command):
        """Only `command` does, through a mount of its own."""
        ids = self.folder / "subids"
        ids.write_text(f"{NOBODY.pw_name}:3000000:65536\nnogroup:3000000:65536\n")
        mounts = "".join(f"mount --bind {ids} /etc/{name}; " for name in ("subuid", "subgid"))
        return ["unshare", "--mount", "sh", "-ec", f"{mounts}exec {shlex.join(map(str, command))}"]


class Remapping(_WithSubordinateIds):
    def __init__(self):
        super().__init__(**{"userns-remap": f"{NOBODY.pw_name}:nogroup", "storage-driver": "vfs"})
        self.folder.chmod(0o711)

    def command(self):
        return self.sees_subordinate_ids(super().command())


class Rootless(_WithSubordinateIds):
    def __init__(self):
        super().__init__(**{"storage-driver": "vfs"})
        os.chown(self.folder, NOBODY.pw_uid, NOBODY.pw_gid)

    def command(self):
        user = ["setpriv", f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}", "--clear-groups", "--reset-env"]
        home = ["env", f"HOME={self.folder}", f"XDG_RUNTIME_DIR={self.folder}", f"PATH={os.defpath}:/usr/sbin"]
        kit = ["rootlesskit", f"--state-dir={self.folder}/kit", "--copy-up=/run", "--propagation=rslave"]
        # The copy of /run links to the machine's own engine, which this one must not see.
        inside = ["sh", "-ec", 'rm -f /run/docker /run/containerd; exec "$@"', "sh"]
        return self.sees_subordinate_ids([*user, *home, *kit, *inside, *super().command()])


class Podman(Dockerd):
    def command(self):
        folders = [f"--{option}={self.folder}/{option}" for option in ("root", "runroot", "tmpdir")]
        options = ["--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=file", "--runtime=runc"]
        # By default it asks for higher limits than a machine without CAP_SYS_RESOURCE can give.
        config = self.folder / "containers.conf"
        config.write_text('[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n')
        return [
            "env",
            f"CONTAINERS_CONF={config}",
            "podman",
            *folders,
            *options,
            "system",
            "service",
            "--time=0",
            self.url,
        ]
