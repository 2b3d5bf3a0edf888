"""Other tools, in an environment of their own. Nothing in this package imports Landlord."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / ".cache/peers"
SWE_REX = FOLDER / "swe-rex"
"""Its server, for the Python inside a container."""

_REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def command(module: str, *arguments: str) -> list[str]:
    """Runs a module of this package in the peers' environment, which is made at first use."""
    python, installed, wanted = FOLDER / "bin/python", FOLDER / "installed", _REQUIREMENTS.read_text()
    if not installed.exists() or installed.read_text() != wanted:
        print("Installing the peers")
        subprocess.run([sys.executable, "-m", "venv", "--clear", FOLDER], check=True)
        pip = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, "--requirement", _REQUIREMENTS], check=True)
        inside = ["--target", SWE_REX, "--python-version=3.11", "--only-binary=:all:"]
        subprocess.run([*pip, *inside, *(line for line in wanted.split() if "swe-rex" in line), "aiohttp"], check=True)
        installed.write_text(wanted)
    return [str(python), "-m", f"{__name__}.{module}", *arguments]
