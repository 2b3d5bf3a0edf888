"""Installs and removes the service. Each step yields one line on what it did."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from landlordd.cli.console import note
from landlordd.cli.service.layout import COMMAND_LINK, SYSUSERS, ServiceLayout, check_visible
from landlordd.cli.service.systemctl import last_log_line, run, systemctl
from landlordd.client.connection import Connection
from landlordd.spec import places
from landlordd.spec.errors import Unavailable
from landlordd.spec.service import SERVICE, SOCKET, USERS_GROUP, as_typed

_ACCOUNT = "landlord"


def stage(layout: ServiceLayout, root: Path) -> Iterator[str]:
    """Write the files beneath `root`, and start nothing."""
    for path, text in layout.own_files().items():
        yield _write(_beneath(root, path), text, 0o644)
    if layout.scope == "system":
        config, example = _beneath(root, layout.config), places.shipped("systemd") / "config.toml"
        yield f"Kept {config}" if config.exists() else _write(config, example.read_text(), 0o640)


def install(layout: ServiceLayout, flavours: tuple[str, ...]) -> Iterator[str]:
    """Raises BadInput and Unavailable."""
    _check_manager(layout)
    if layout.scope == "system":
        check_visible(Path(sys.executable), Path(__file__))
    yield from _build(flavours)
    yield from stage(layout, Path("/"))
    yield from _store_key(layout.key)
    if layout.scope == "system":
        run("systemd-sysusers", str(SYSUSERS))
        shutil.chown(layout.config, group=_ACCOUNT)
        yield f"The user {_ACCOUNT} is in the group docker, and the group {USERS_GROUP} may use the socket"
        yield from _link_command()
    yield from _start(layout)


def uninstall(layout: ServiceLayout) -> Iterator[str]:
    """Raises Unavailable."""
    _check_manager(layout)
    if not (layout.units / SERVICE).exists():
        yield f"There is no {layout.units / SERVICE}"
        return
    systemctl(layout.scope, "disable", "--now", SOCKET, SERVICE)
    yield f"Stopped {SERVICE}"
    is_linked = layout.scope == "system" and COMMAND_LINK.is_symlink() and COMMAND_LINK.readlink() == _command()
    # While the system's socket is there, nobody's landlordctl starts a daemon of its own.
    for path in [*layout.own_files(), layout.socket, *([COMMAND_LINK] if is_linked else [])]:
        path.unlink(missing_ok=True)
        yield f"Removed {path}"
    systemctl(layout.scope, "daemon-reload")
    yield f"Kept the jobs, and the settings and the key in {layout.config.parent}"


def advice(layout: ServiceLayout) -> Iterator[str]:
    if not layout.key.exists():
        yield f"Put the API key in {layout.key}, then run: {as_typed(layout.scope, 'systemctl', 'restart landlordd')}"
    if layout.scope == "system":
        yield f"Let someone submit jobs, from their next login: sudo usermod -aG {USERS_GROUP} NAME"
    else:
        yield "Keep it running while you are logged out: loginctl enable-linger"
    yield "Check it: landlordctl doctor"


def _check_manager(layout: ServiceLayout) -> None:
    if layout.scope == "system" and os.geteuid() != 0:
        raise Unavailable("only root can change the system service: use sudo, or add --user for a service of your own")
    systemctl(layout.scope, "show", "--property=Version")


def _build(flavours: tuple[str, ...]) -> Iterator[str]:
    """Build the images in this process, since the service's hardening keeps it from bootstrapping a base."""
    from landlordd.sandbox.docker.endpoint import find_endpoint
    from landlordd.sandbox.images import ensure_image

    for flavour in flavours:
        with closing(find_endpoint().client()) as client:
            ensure_image(client, flavour, note)
        yield f"The {flavour} image is current"


def _store_key(path: Path) -> Iterator[str]:
    if path.exists():
        yield f"Kept {path}"
    elif key := os.environ.get("ANTHROPIC_API_KEY", "").strip():
        yield _write(path, f"{key}\n", 0o600) + " from ANTHROPIC_API_KEY"


def _command() -> Path:
    return Path(sys.executable).with_name("landlordctl")


def _link_command() -> Iterator[str]:
    is_someone_elses = COMMAND_LINK.exists() and not COMMAND_LINK.is_symlink()
    if _command().exists() and _command() != COMMAND_LINK and not is_someone_elses:
        COMMAND_LINK.unlink(missing_ok=True)
        COMMAND_LINK.symlink_to(_command())
        yield f"Linked {COMMAND_LINK} to {_command()}"


def _start(layout: ServiceLayout) -> Iterator[str]:
    is_listening = systemctl(layout.scope, "show", "--property=ActiveState", "--value", SOCKET).strip() == "active"
    if not is_listening and (connection := Connection(layout.socket)).is_listening():
        connection.stop_daemon()
        yield "Stopped the daemon that ran without systemd; its jobs continue in the service"
    systemctl(layout.scope, "daemon-reload")
    systemctl(layout.scope, "enable", SERVICE)
    try:
        systemctl(layout.scope, "restart", SERVICE)
    except Unavailable as error:
        raise Unavailable(
            f"the service is installed but did not start: {last_log_line(layout.scope) or error}"
        ) from None
    yield f"{'Restarted' if is_listening else 'Enabled and started'} {SERVICE}, on {layout.socket}"


def _beneath(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)


def _write(path: Path, text: str, mode: int) -> str:
    if path.exists() and path.read_text(errors="replace") == text:
        return f"Kept {path}"
    # With the caller's umask, the service's user might not get into the folder.
    mask = os.umask(0o022)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode)
    finally:
        os.umask(mask)
    path.write_text(text)
    return f"Wrote {path}"
