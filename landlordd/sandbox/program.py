"""Builds the program that starts the shim in a container, and names what every container has."""

import functools
import re
from collections.abc import Iterator, Mapping
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from landlordd.sandbox.protocol import HOME, SCRATCH, WORKSPACE

USER = "tenant"
HOSTNAME = "sandbox"
UNPRIVILEGED = (65532, 65532)
"""Tenants run as this uid and gid in a pod, and under a root daemon."""
PROXY_PORT = 61080
"""This is above the ports that Linux hands out, and far from those that programs ask for."""
CA_FILE = "/etc/landlord-ca.pem"
JAVA_CA_FILE = "/etc/landlord-ca.p12"
NODE_PRELOAD = "/etc/landlord-node.cjs"
WRITABLE = (WORKSPACE, HOME, SCRATCH, "/tmp", "/dev/shm")
COMMAND = ["python3", "-ISB", "-X", "utf8", "-c", "import sys;i=sys.stdin.buffer;exec(i.read(int(i.readline())))"]
"""This reads and runs what `program` returns. The host sends nothing more until the shim says that it is ready."""

_DOCSTRING = re.compile(r'^( *)"{3}.*?"{3}$', re.MULTILINE | re.DOTALL)
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def program(env: Mapping[str, str], max_file_bytes: int) -> bytes:
    settings = {"env": dict(env), "proxy_port": PROXY_PORT, "max_file_bytes": int(max_file_bytes)}
    code = f"{_loader()}\nboot(SOURCES, {settings!a})\n".encode()
    return b"%d\n%b" % (len(code), code)


def account_entries(uid: int, gid: int) -> tuple[str, str]:
    """Return the lines for /etc/passwd and /etc/group.

    Git takes its user's name from here, so a repository can still set another.
    """
    return f"{USER}:x:{uid}:{gid}:Landlord tenant:{HOME}:/bin/bash", f"{USER}:x:{gid}:"


def shim_environment(image: Mapping[str, str]) -> dict[str, str]:
    """Override the image's variables, so that no program or library is looked for where a tenant can write."""
    searched = {"PATH": DEFAULT_PATH, **image}
    safe: dict[str, str] = {
        name: ":".join(filter(is_fixed, searched[name].split(":")))
        for name in ("PATH", "LD_LIBRARY_PATH")
        if name in searched
    }
    return {**safe, "HOME": "/", "LD_PRELOAD": "", "BASH_ENV": ""}


def is_fixed(folder: str) -> bool:
    """Say whether this is a whole path that no tenant can write to."""
    path = PurePosixPath(folder)
    return path.is_absolute() and ".." not in path.parts and not any(map(path.is_relative_to, WRITABLE))


@functools.cache
def _loader() -> str:
    sources = {"landlordd": "", **dict(_sources("landlordd.shim", resources.files("landlordd.shim")))}
    return f"{sources.pop('landlordd.shim.boot')}\nSOURCES = {sources!a}"


def _sources(package: str, folder: Traversable) -> Iterator[tuple[str, str]]:
    for file in folder.iterdir():
        name = f"{package}.{file.name.removesuffix('.py')}"
        if file.is_dir():
            yield from _sources(name, file)
        elif file.name.endswith(".py"):
            yield name.removesuffix(".__init__"), without_docstrings(file.read_text(encoding="utf-8"))


def without_docstrings(source: str) -> str:
    """Empty each docstring, since every idle container holds the sources in memory. Line numbers stay the same."""
    return _DOCSTRING.sub(lambda found: f'{found[1]}""' + "\n" * found[0].count("\n"), source)
