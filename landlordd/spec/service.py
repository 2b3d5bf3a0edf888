"""Holds what the daemon, its client and the installer all know of the systemd units."""

import os
from pathlib import Path
from typing import Literal

Scope = Literal["system", "user"]

SERVICE = "landlordd.service"
SOCKET = "landlordd.socket"
USERS_GROUP = "landlord-users"
KEY_CREDENTIAL = "anthropic-api-key"


def as_typed(scope: Scope, program: str, arguments: str) -> str:
    """Write a call of systemctl or journalctl as a user would type it."""
    return f"sudo {program} {arguments}" if scope == "system" else f"{program} --user {arguments}"


def has_credential() -> bool:
    """Say whether the unit hands this process a key file, which may be empty."""
    return "CREDENTIALS_DIRECTORY" in os.environ and _credential().is_file()


def credential_key() -> str:
    return _credential().read_text(encoding="utf-8-sig", errors="replace").strip() if has_credential() else ""


def _credential() -> Path:
    return Path(os.environ["CREDENTIALS_DIRECTORY"], KEY_CREDENTIAL)
