"""Says which files make up an installed service, and what they hold."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from landlordd.client.discovery import find_daemon, own_daemon
from landlordd.spec import places
from landlordd.spec.errors import BadInput
from landlordd.spec.service import KEY_CREDENTIAL, SERVICE, SOCKET, Scope

COMMAND_LINK = Path("/usr/local/bin/landlordctl")
SYSUSERS = Path("/etc/sysusers.d/landlord.conf")

# ProtectHome and PrivateTmp hide these from the service.
_HIDDEN = [Path(folder) for folder in ("/home", "/root", "/run/user", "/tmp", "/var/tmp")]


@dataclass(frozen=True)
class ServiceLayout:
    """A layout gives the paths of a system or user service."""

    scope: Scope
    units: Path
    config: Path
    socket: Path

    @property
    def key(self) -> Path:
        return self.config.with_name(KEY_CREDENTIAL)

    def own_files(self) -> dict[Path, str]:
        """Return the files that every install replaces and that an uninstall removes."""
        folder = places.shipped("systemd") / ("user" if self.scope == "user" else "")
        start = f"{_quoted(sys.executable)} -P -m landlordd.cli.daemon"
        files = {
            self.units / SERVICE: _with((folder / SERVICE).read_text(), "ExecStart", start),
            self.units / SOCKET: _with((folder / SOCKET).read_text(), "ListenStream", _literal(str(self.socket))),
        }
        return files if self.scope == "user" else {SYSUSERS: (folder / "sysusers.conf").read_text(), **files}


def layout_of(scope: Scope) -> ServiceLayout:
    """Raises BadInput."""
    if scope == "system":
        return ServiceLayout(scope, Path("/etc/systemd/system"), places.SYSTEM_CONFIG, places.SYSTEM_SOCKET)
    return ServiceLayout(
        scope, platformdirs.user_config_path("systemd") / "user", places.user_config(), own_daemon().socket
    )


def installed_scope() -> Scope | None:
    """Return the scope of the service that should answer this client, if any. Raises BadInput."""
    socket = find_daemon().socket
    layout = layout_of("system" if socket == places.SYSTEM_SOCKET else "user")
    return layout.scope if layout.socket == socket and (layout.units / SERVICE).exists() else None


def check_visible(*needed: Path) -> None:
    """Raises BadInput if the system service could not see one of the paths."""
    for path in (each for given in needed for each in (given, given.resolve())):
        if hiding := next(filter(path.is_relative_to, _HIDDEN), None):
            raise BadInput(
                f"this Landlord runs from {path}, and the service cannot see {hiding}: install it with the "
                "system's Python into a folder such as /opt/landlord, or add --user"
            )


def _with(unit: str, key: str, value: str) -> str:
    return re.sub(rf"(?m)^{key}=.*$", lambda _: f"{key}={value}", unit)


def _literal(path: str) -> str:
    if not path.isprintable():
        raise BadInput(f"a unit file cannot name the path {path!r}")
    return path.replace("%", "%%")


def _quoted(path: str) -> str:
    return '"{}"'.format(_literal(path).replace("\\", "\\\\").replace('"', '\\"'))
