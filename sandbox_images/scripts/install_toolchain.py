"""Installs conda packages into a folder of the current one. It runs in a container, on Python 3.8 or later.

    install_toolchain.py CHANNEL NAME [--no-deps] SPEC...

NAME/env is the conda prefix. NAME/bin has links to the programs of the named packages alone, so that what they depend
on hides none of the image's programs. The last line of the output is the version of the first package.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import platform
import re
import subprocess
import sys
import tarfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path

MICROMAMBA = "micromamba-2.9.0-0.tar.bz2"
BUILDS = {
    "x86_64": ("linux-64", "8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd"),
    "aarch64": ("linux-aarch64", "e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f"),
}
DOWNLOADS = Path(".downloads").absolute()
"""It lies beside the prefixes, so that files are linked into them and not copied."""
HIDDEN = ("pg_config",)
"""A driver that was built with this would be linked to the server's libraries, and not the image's."""


def micromamba(channel: str) -> Path:
    program = DOWNLOADS / "micromamba"
    if program.exists():
        return program
    if platform.machine() not in BUILDS or platform.libc_ver()[0] != "glibc":
        sys.exit("toolchains need an image with glibc, such as Debian, on x86-64 or 64-bit Arm")
    folder, checksum = BUILDS[platform.machine()]
    url = f"{channel}/{folder}/{MICROMAMBA}"
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            archive = response.read(64 * 2**20)
    except OSError as error:
        cure = " (see the setting ca_bundle)" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
        sys.exit(f"cannot download {url}: {error}{cure}")
    if hashlib.sha256(archive).hexdigest() != checksum:
        sys.exit(f"{url} does not have its known checksum")
    DOWNLOADS.mkdir(exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        program.write_bytes(opened.extractfile("bin/micromamba").read())
    program.chmod(0o755)
    return program


def command(channel: str, action: str) -> list[str | Path]:
    words = [micromamba(channel), action, "--no-rc", "--override-channels", "--channel", channel]
    trust = ["--ssl-verify", os.environ["SSL_CERT_FILE"]] if "SSL_CERT_FILE" in os.environ else []
    return [*words, "--root-prefix", DOWNLOADS / "root", *trust]


def create(channel: str, prefix: Path, arguments: list[str]) -> None:
    done = subprocess.run(
        [*command(channel, "create"), "--yes", "--prefix", prefix, *arguments], stderr=subprocess.PIPE, text=True
    )
    print(done.stderr, end="", flush=True)
    if done.returncode and "does not exist" in done.stderr:
        print_versions(channel, package_names(arguments)[0])
    if done.returncode:
        sys.exit(done.returncode if done.returncode > 0 else 128 - done.returncode)


def print_versions(channel: str, package: str) -> None:
    """Name the newest release of each of the latest series."""
    found = subprocess.run([*command(channel, "search"), "--json", package], capture_output=True)
    with contextlib.suppress(ValueError, LookupError):
        versions = {each["version"] for each in json.loads(found.stdout)["result"]["pkgs"]}
        releases = sorted(tuple(map(int, each.split("."))) for each in versions if each.replace(".", "").isdigit())
        length = 1 if len({release[0] for release in releases}) > 3 else 2
        newest = list({release[:length]: release for release in releases}.values())[-12:]
        if newest:
            print("It has", ", ".join(".".join(map(str, release)) for release in reversed(newest)))


def package_names(arguments: Sequence[str]) -> list[str]:
    return [re.split("[=<>!]", spec)[0] for spec in arguments if not spec.startswith("-")]


def link_programs(folder: Path, records: list[dict]) -> None:
    (folder / "bin").mkdir()
    paths = {Path(path) for record in records for path in record["files"]}
    for path in paths:
        if str(path.parent) == "bin" and path.name not in HIDDEN:
            (folder / "bin" / path.name).symlink_to(folder / "env" / path)


def adapt(name: str, folder: Path) -> None:
    """Make up for conda's activation scripts, which never run."""
    if name == "java":
        (folder / "home").symlink_to((folder / "env/bin/java").resolve().parents[1])
    if name == "rust":
        # Rust links with cc. The image's is better, since it knows the image's libraries.
        (folder / "fallback").mkdir()
        for compiler in (folder / "env/bin").glob("*-conda-linux-gnu-cc"):
            write_program(folder / "fallback/cc", f'exec {compiler} "$@"')
    if name == "go":
        # Other builds of Go turn cgo off by themselves where there is no C compiler.
        lines = 'command -v "${CC:-cc}" >/dev/null || export CGO_ENABLED="${CGO_ENABLED:-0}"'
        (folder / "bin/go").unlink()
        write_program(folder / "bin/go", f'{lines}\nexec {folder}/env/bin/go "$@"')


def write_program(path: Path, script: str) -> None:
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def main(channel: str, name: str, *arguments: str) -> None:
    folder = Path(name).absolute()
    create(channel, folder / "env", list(arguments))
    installed = [json.loads(path.read_bytes()) for path in (folder / "env/conda-meta").glob("*.json")]
    by_name = {record["name"]: record for record in installed}
    named = [by_name[package] for package in package_names(arguments)]
    link_programs(folder, named)
    adapt(name, folder)
    print(f"\n{named[0]['version']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
