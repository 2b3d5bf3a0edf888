"""Finds the settings, the state and the socket. Every command loads this, so it stays light."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from landlordd.spec.errors import BadInput

SYSTEM_CONFIG = Path("/etc/landlord/config.toml")
SYSTEM_SOCKET = Path("/run/landlord/landlordd.sock")

# macOS has the shorter sockaddr_un.
_MAX_ADDRESS_BYTES = 103


def user_config() -> Path:
    return platformdirs.user_config_path("landlord") / "config.toml"


def config_file() -> Path | None:
    if named := os.environ.get("LANDLORD_CONFIG"):
        return Path(named).expanduser()
    return next((path for path in (user_config(), SYSTEM_CONFIG) if os.access(path, os.R_OK)), None)


def read_config(path: Path) -> dict[str, Any]:
    """Raises BadInput."""
    import tomllib

    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise BadInput(f"cannot read the settings in {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {_odd_space(text, str(error)) or error}") from None


def _odd_space(text: str, error: str) -> str | None:
    """Name a no-break space if the error lies at one, since it looks like any other."""
    if place := re.search(r"\(at line (\d+), column (\d+)\)$", error):
        line, column = text.split("\n")[int(place[1]) - 1], int(place[2])
        if odd := re.compile("[\xa0\u2007\u202f]").search(line, max(column - 2, 0), column + 1):
            return f"a no-break space stands at line {place[1]}, column {odd.end()}, where TOML needs a plain one"
    return None


def default_state_dir() -> Path:
    return platformdirs.user_state_path("landlord")


def default_socket(state_dir: Path) -> Path:
    """Each state folder has its own daemon, and so its own socket."""
    return state_dir / "landlordd.sock"


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """Yield the address to bind or connect to. A path that is too long for a socket is reached through a link."""
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    import tempfile

    # Not $TMPDIR, which can be long itself.
    with tempfile.TemporaryDirectory(prefix="landlord-", dir="/tmp") as folder:
        link = Path(folder, "to")
        link.symlink_to(path.absolute().parent)
        yield str(link / path.name)


def shipped(name: str) -> Path:
    """Find a file or folder that lies at the root of a checkout, and inside the package in a wheel."""
    package = Path(__file__).resolve().parent.parent
    return package / "_data" / name if (package / "_data").is_dir() else package.parent / name
