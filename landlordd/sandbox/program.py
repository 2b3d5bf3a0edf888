"""Builds the program that starts the shim in a container, and the environment in which it runs commands."""

import functools
import re
from collections.abc import Iterator, Mapping
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from landlordd.sandbox.protocol import HOME, WORKSPACE

USER = "tenant"
HOSTNAME = "sandbox"
UNPRIVILEGED = (65532, 65532)
"""Tenants run as this uid and gid in a pod, and under a root daemon."""
PROXY_PORT = 61080
"""This is above the ports that Linux hands out, and far from those that programs ask for."""
CA_FILE = "/etc/landlord-ca.pem"
WRITABLE = (WORKSPACE, HOME, "/tmp", "/dev/shm")
COMMAND = ["python3", "-ISB", "-X", "utf8", "-c", "import sys;i=sys.stdin.buffer;exec(i.read(int(i.readline())))"]
"""This reads and runs what `program` returns. The host sends nothing more until the shim says that it is ready."""

_DOCSTRING = re.compile(r'^( *)"{3}.*?"{3}$', re.MULTILINE | re.DOTALL)
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_DEFAULTS = {"LANG": "C.UTF-8", "TERM": "dumb", "EMAIL": f"{USER}@sandbox.invalid"}
_PROXY = {
    "HTTP_PROXY": f"http://127.0.0.1:{PROXY_PORT}",
    "HTTPS_PROXY": f"http://127.0.0.1:{PROXY_PORT}",
    "NO_PROXY": "localhost,127.0.0.1,::1",
}
_ALWAYS = {
    "HOME": HOME,
    "USER": USER,
    "LOGNAME": USER,
    # Nobody is there to answer.
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    # The root is read-only, so installs go to $HOME.
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "NPM_CONFIG_PREFIX": f"{HOME}/.local",
    "NPM_CONFIG_AUDIT": "false",
    "NPM_CONFIG_FUND": "false",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "NODE_USE_ENV_PROXY": "1",
    **_PROXY,
    **{name.lower(): value for name, value in _PROXY.items()},
}
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
)


def program(env: Mapping[str, str], max_file_bytes: int) -> bytes:
    settings = {"env": dict(env), "proxy_port": PROXY_PORT, "max_file_bytes": int(max_file_bytes)}
    code = f"{_loader()}\nboot(SOURCES, {settings!a})\n".encode()
    return b"%d\n%b" % (len(code), code)


def account_entries(uid: int, gid: int) -> tuple[str, str]:
    """Return the lines for /etc/passwd and /etc/group.

    Git takes its user's name from here, so a repository can still set another.
    """
    return f"{USER}:x:{uid}:{gid}:Landlord tenant:{HOME}:/bin/bash", f"{USER}:x:{gid}:"


def command_environment(image: Mapping[str, str], job: Mapping[str, str], *, own_ca: bool) -> dict[str, str]:
    path = f"{HOME}/.local/bin:{image.get('PATH', _DEFAULT_PATH)}"
    trust = dict.fromkeys(_CA_VARIABLES, CA_FILE) if own_ca else {}
    return {**_DEFAULTS, **image, **_ALWAYS, "PATH": path, **trust, **job}


def shim_environment(image: Mapping[str, str]) -> dict[str, str]:
    """Override the image's variables, so that no program or library is looked for where a tenant can write."""
    searched = {"PATH": _DEFAULT_PATH, **image}
    safe: dict[str, str] = {
        name: ":".join(filter(_is_fixed, searched[name].split(":")))
        for name in ("PATH", "LD_LIBRARY_PATH")
        if name in searched
    }
    return {**safe, "HOME": "/", "LD_PRELOAD": "", "BASH_ENV": ""}


def _is_fixed(folder: str) -> bool:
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
