"""Reads and writes the list of hosts that a user has allowed for all their jobs."""

from pathlib import Path

from landlordd.spec import places
from landlordd.spec.errors import BadInput
from landlordd.spec.network import HostRule


def allowed_hosts_file() -> Path:
    return places.user_config().with_name("allowed-hosts")


def always_allowed() -> list[str]:
    """Read the file, which has one host on each line and # for comments. Raises BadInput."""
    path = allowed_hosts_file()
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    hosts = []
    for number, line in enumerate(lines, 1):
        if entry := line.partition("#")[0].strip():
            try:
                hosts.append(str(HostRule.parse(entry)))
            except ValueError as error:
                raise BadInput(f"{path}:{number}: {error}") from None
    return list(dict.fromkeys(hosts))


def allow_always(host: str) -> None:
    """Raises BadInput."""
    if host in always_allowed():
        return
    path = allowed_hosts_file()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            gap = b"" if file.read()[-1:] in (b"", b"\n") else b"\n"
            file.write(gap + host.encode() + b"\n")
    except OSError as error:
        raise BadInput(f"cannot keep the host in {path}: {error.strerror}") from None
