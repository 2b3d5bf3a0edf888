"""`landlordctl doctor`."""

import sys

import click

from landlordd.cli.console import json_option, print_json, say
from landlordd.cli.follow import open_client
from landlordd.cli.help import examples
from landlordd.cli.service.layout import installed_scope
from landlordd.cli.service.systemctl import examine
from landlordd.spec import places
from landlordd.spec.api import Finding
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.format import table
from landlordd.spec.service import Scope


@click.command("doctor", epilog=examples("doctor"))
@json_option
def command(as_json: bool) -> None:
    """Check what a job needs, and say how to get what is missing.

    It starts the daemon if need be, and tries each key and model with a free call. Exits 3 if something is missing.
    """
    findings = _examine()
    is_ok = all(finding.ok for finding in findings)
    if as_json:
        print_json({"ok": is_ok, "checks": [finding.model_dump() for finding in findings]})
    else:
        say("\n".join(table([["ok" if one.ok else "FAILED", one.name, one.text] for one in findings])))
    sys.exit(0 if is_ok else Unavailable.exit_status)


def _examine() -> list[Finding]:
    try:
        client = open_client(renew=True)
        info, checks = client.info(), client.checks()
    except BadInput as error:
        return [Finding(name="settings", ok=False, text=str(error))]
    except Unavailable as error:
        return [Finding(name="daemon", ok=False, text=str(error)), *_service(installed_scope())]
    daemon = f"version {info.version}, process {info.pid}, on {client.connection.socket_path}"
    unnamed = f"the defaults; to change them, write {places.user_config()}"
    settings = info.settings_file or (unnamed if info.fingerprints or info.service == "user" else "the operator's")
    return [
        Finding(name="daemon", ok=True, text=daemon),
        *_service(info.service),
        Finding(name="settings", ok=True, text=settings),
        *checks,
    ]


def _service(scope: Scope | None) -> list[Finding]:
    return [examine(scope)] if scope else []
