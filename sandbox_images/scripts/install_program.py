"""Installs an agent program from its wheels into a folder. It runs in a container, on Python 3.8 or later.

    install_program.py FOLDER PIP INDEX PACKAGE [LIBRARY...]

PACKAGE is installed without its dependencies, and each LIBRARY with its own. PIP is an archive of pip for an image that
has none, and an empty INDEX leaves the choice to pip. FOLDER/python links to the Python that the wheels were chosen
for. The last line of the output is the size in bytes.
"""

from __future__ import annotations

import os
import platform
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit


def install(pip: list[str], *arguments: str) -> None:
    """Only wheels are taken, so no package's code runs here."""
    options = ["--only-binary=:all:", "--no-cache-dir", "--no-input", "--progress-bar=off", "--retries=2"]
    command = [sys.executable, *pip, "install", *options, *arguments]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        sys.exit("\n".join(filter(None, [*(line[:400] for line in lines[-5:]), cure(done.stderr)])))


def cure(errors: str) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in errors:
        return "The package index's certificate is not trusted: see the setting ca_bundle."
    if "Retrying" in errors:
        return "The package index could not be reached. The setting pip_index can name a mirror."
    if "different python" in errors.lower() or "Requires-Python" in errors:
        return f"The image's Python, {platform.python_version()}, does not suit it: name another image."
    if platform.libc_ver()[0] != "glibc":
        return "It needs an image with glibc, such as Debian. Alpine has musl."
    return ""


def main(folder: str, spare_pip: str, index: str, package: str, *libraries: str) -> None:
    pip = [f"{spare_pip}/pip"] if os.path.exists(spare_pip) else ["-m", "pip"]
    options = ["--target", folder, *(["--index-url", index] if index else [])]
    if index.startswith("http://"):  # Otherwise pip ignores it.
        options += ["--trusted-host", urlsplit(index).netloc]
    if libraries:
        install(pip, *options, *libraries)
    # A native program has no use for the Python that its package asks for.
    install(pip, *options, "--no-deps", *([] if libraries else ["--ignore-requires-python"]), package)
    Path(folder, "python").symlink_to(sys.executable)
    print(f"\n{sum(path.lstat().st_size for path in Path(folder).rglob('*'))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
