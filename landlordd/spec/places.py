"""Where the settings, the state and the socket are. Every command loads this, so it stays light."""

import os
from pathlib import Path

import platformdirs

SYSTEM_CONFIG = Path("/etc/landlord/config.toml")
SYSTEM_SOCKET = Path("/run/landlord/landlordd.sock")


def user_config() -> Path:
    return platformdirs.user_config_path("landlord") / "config.toml"


def config_file() -> Path | None:
    if named := os.environ.get("LANDLORD_CONFIG"):
        return Path(named).expanduser()
    return next((path for path in (user_config(), SYSTEM_CONFIG) if os.access(path, os.R_OK)), None)


def default_state_dir() -> Path:
    return platformdirs.user_state_path("landlord")


def default_socket(state_dir: Path) -> Path:
    """Each state folder has its own daemon, and so its own socket."""
    return state_dir / "landlordd.sock"


def shipped(name: str) -> Path:
    """A file or folder that lies at the root of a checkout, and inside the package in a wheel."""
    package = Path(__file__).resolve().parent.parent
    return package / "_data" / name if (package / "_data").is_dir() else package.parent / name
