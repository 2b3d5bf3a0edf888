"""Makes a base image from the host's own apt sources, for a network on which no image registry answers."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from landlordd.sandbox.images.builder import Builder, BuildLog, StepFailed, content_tag
from landlordd.spec.places import shipped

_OTHER_CURE = "or set `image` to one that the engine already has"
_RELEASE_CLASSES = ("oldstable", "stable", "testing")
_MIRROR_OPTIONS = re.compile(r"Acquire::(https?::|Check-Valid-Until |Check-Date |ForceIPv[46] )", re.I)
# mmdebstrap runs apt outside the new root, so apt reads the host's credentials where they lie.
_CREDENTIALS = ['Dir::Etc::netrc "/etc/apt/auth.conf";', 'Dir::Etc::netrcparts "/etc/apt/auth.conf.d";']


class BootstrapToolMissing(StepFailed):
    """BootstrapToolMissing is the one failure of a bootstrap that installing mmdebstrap would fix."""


def base_tag(packages: list[str]) -> str:
    return content_tag("landlord-base", _script().read_bytes(), *packages)


def bootstrap(builder: Builder, packages: list[str], label: str) -> str:
    """Return the id of a new image that holds `packages`. Raises StepFailed."""
    tool = _find_tool()
    options = filter(_MIRROR_OPTIONS.match, _output_lines("apt-config", "dump"))
    variables = {
        "APT_SOURCES": "\n".join(distribution_sources(_host_indexes(), _host_codename())),
        "APT_OPTIONS": "\n".join([*options, *_CREDENTIALS]),
    }
    builder.progress(f"Bootstrapping a base from this host's apt sources, with {tool}")
    with tempfile.TemporaryDirectory(prefix="landlord-base-") as folder:
        archive = Path(folder, "root.tar")
        _run(["sh", str(_script()), tool, *packages], variables, archive, BuildLog(builder.progress))
        builder.progress("Handing the base to the engine")
        return builder.load(archive, base_tag(packages), label)


def distribution_sources(indexes: Iterable[tuple[str, str, str]], codename: str) -> list[str]:
    """Lines of a sources.list for the distribution's own archives, the main one first.

    `indexes` holds an address, a suite and a component each. Third parties may name their suite after the
    release too, but only the distribution has an `-updates` suite beside it.
    """
    found: dict[tuple[str, str], set[str]] = {}
    for address, suite, component in indexes:
        if component in ("main", "universe"):
            found.setdefault((address, suite), set()).add(component)
    candidates = [
        *(key for key in found if key[1] in (codename, *_RELEASE_CLASSES) and (key[0], f"{key[1]}-updates") in found),
        *(key for key in found if key[1] == codename),
    ]
    if not candidates:
        raise StepFailed(f"no registry answers, and apt has no source for {codename}: add one, {_OTHER_CURE}")
    _, suite = main = candidates[0]
    fixes = [key for key in found if key[1] in (f"{suite}-updates", f"{suite}-security")]
    return [f"deb {' '.join([*key, *sorted(found[key])])}" for key in [main, *fixes]]


def _script() -> Path:
    return shipped("sandbox_images") / "bootstrap.sh"


def _search_path() -> str:
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


def _find_tool() -> str:
    if not shutil.which("apt-get"):
        raise StepFailed(
            "no registry answers, and this host has no apt to bootstrap from: "
            f"give the engine a registry mirror, {_OTHER_CURE}"
        )
    if os.geteuid() != 0 and "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        # An ordinary user's mmdebstrap needs the setuid program newuidmap.
        raise StepFailed(
            "no registry answers, and a hardened service cannot bootstrap a base: "
            f"run `sudo landlordctl service install --build FLAVOUR`, {_OTHER_CURE}"
        )
    if shutil.which("mmdebstrap", path=_search_path()):
        return "mmdebstrap"
    if os.geteuid() == 0 and shutil.which("debootstrap", path=_search_path()):
        return "debootstrap"
    raise BootstrapToolMissing(f"no registry answers: run `sudo apt-get install mmdebstrap`, {_OTHER_CURE}")


def _host_codename() -> str:
    release = platform.freedesktop_os_release()
    # A derived distribution has a codename of its own, and names its parent's beside it.
    keys = ("UBUNTU_CODENAME", "DEBIAN_CODENAME", "VERSION_CODENAME")
    return next((release[key] for key in keys if key in release), "sid")


def _host_indexes() -> list[tuple[str, str, str]]:
    shape = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    lines = _output_lines("apt-get", "indextargets", "--no-release-info", "--format", shape, "Identifier: Packages")
    return [(words[0], words[1], words[2]) for words in map(str.split, lines) if len(words) == 3]


def _output_lines(*command: str) -> list[str]:
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if answer.returncode:
        raise StepFailed(f"{command[0]} failed: {answer.stderr.strip()}")
    return answer.stdout.splitlines()


def _run(command: list[str], variables: dict[str, str], output: Path, log: BuildLog) -> None:
    # Packages' install scripts run with this environment, and have no business with the daemon's keys.
    kept = {name: value for name, value in os.environ.items() if name.lower().endswith(("_proxy", "tmpdir"))}
    with (
        output.open("wb") as archive,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=archive,
            stderr=subprocess.PIPE,
            env={**kept, **variables, "PATH": _search_path()},
            text=True,
            errors="replace",
        ) as process,
    ):
        log.add(line.removeprefix("I: ") for line in process.stderr or () if "-hook in shell" not in line)
    if process.returncode:
        raise log.failure(f"exit status {process.returncode}")
