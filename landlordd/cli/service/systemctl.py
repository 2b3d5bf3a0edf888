"""Calls systemctl and journalctl, and interprets what they say."""

import subprocess

from landlordd.spec.api import Finding
from landlordd.spec.errors import Unavailable
from landlordd.spec.service import SERVICE, SOCKET, Scope, as_typed
from landlordd.spec.text import one_line

_PROPERTIES = "ActiveState,SubState,Result,UnitFileState,NRestarts,NeedDaemonReload,ExecMainStatus"


def run(*command: str) -> str:
    """Raises Unavailable."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise Unavailable(f"there is no {command[0]} here: without systemd, run landlordd yourself") from None
    if done.returncode:
        raise Unavailable(f"`{' '.join(command)}` failed: {one_line(done.stderr, 400)}")
    return done.stdout


def systemctl(scope: Scope, *arguments: str) -> str:
    """Raises Unavailable."""
    return run("systemctl", f"--{scope}", "--no-pager", *arguments)


def last_log_line(scope: Scope) -> str:
    """Return what the daemon last wrote to the journal. Raises Unavailable."""
    unit = "--unit" if scope == "system" else "--user-unit"
    return run("journalctl", unit, SERVICE, "--identifier=landlordd", "--lines=1", "--output=cat", "--quiet").strip()


def examine(scope: Scope) -> Finding:
    try:
        service, socket = (_properties(scope, unit) for unit in (SERVICE, SOCKET))
    except Unavailable as error:
        return Finding(name="service", ok=False, text=str(error))
    return judge(scope, service, socket)


def judge(scope: Scope, service: dict[str, str], socket: dict[str, str]) -> Finding:
    """Judge the service's health from what `systemctl show` says of the two units."""
    journal = as_typed(scope, "journalctl", "-u landlordd")
    state = f"{SERVICE} is {service['ActiveState']} ({service['SubState']})"
    if service["ActiveState"] == "failed" or service["SubState"] == "auto-restart":
        cause = "bad settings" if service["ExecMainStatus"] == "2" else service["Result"]
        return _fault(f"{state} after {cause}: see {journal}")
    if service["ActiveState"] == "inactive" and socket["ActiveState"] != "active":
        return _fault(f"{state}: run {as_typed(scope, 'systemctl', 'start landlordd')}")
    if service["UnitFileState"] == "disabled":
        return _fault(f"jobs will not continue after a reboot: run {as_typed(scope, 'systemctl', 'enable landlordd')}")
    if "yes" in (service["NeedDaemonReload"], socket["NeedDaemonReload"]):
        return _fault(f"its unit files have changed: run {as_typed(scope, 'systemctl', 'daemon-reload')}")
    restarts = f"; restarts after a failure: {service['NRestarts']} (see: {journal})"
    return Finding(name="service", ok=True, text=state + (restarts if service["NRestarts"] != "0" else ""))


def _fault(text: str) -> Finding:
    return Finding(name="service", ok=False, text=text)


def _properties(scope: Scope, unit: str) -> dict[str, str]:
    lines = systemctl(scope, "show", f"--property={_PROPERTIES}", unit).splitlines()
    return {name: value for name, _, value in (line.partition("=") for line in lines)}
