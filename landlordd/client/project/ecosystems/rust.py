"""Cargo packages and workspaces."""

import re

from landlordd.client.project.declarations import Declarations
from landlordd.client.project.files import ProjectFiles, table_at, unique
from landlordd.client.project.recipe import Pin, Recipe
from landlordd.spec.environment import LATEST

_SYSTEM_PACKAGES = {
    "openssl-sys": "libssl-dev",
    "openssl": "libssl-dev",
    "pq-sys": "libpq-dev",
    "libsqlite3-sys": "libsqlite3-dev",
    "libudev-sys": "libudev-dev",
    "alsa-sys": "libasound2-dev",
    "clang-sys": "libclang-dev",
    "prost-build": "protobuf-compiler",
    "cmake": "cmake",
}


def detect(files: ProjectFiles, declared: Declarations) -> Recipe | None:
    if "Cargo.toml" not in files:
        return None
    if re.search(r"maturin|setuptools[-_]rust", files.text("pyproject.toml")):
        return None  # The crate is an extension module, which Python's tests cover.
    manifest = files.toml("Cargo.toml")
    crates = set(re.findall(r'^name = "([\w-]+)"', files.text("Cargo.lock"), re.MULTILINE))
    crates |= {*table_at(manifest, "dependencies"), *table_at(manifest, "build-dependencies")}
    packages = unique(name for crate, name in _SYSTEM_PACKAGES.items() if crate in crates)
    is_workspace = "workspace" in manifest and "default-members" not in table_at(manifest, "workspace")
    test = "cargo test --workspace" if is_workspace else "cargo test"
    return Recipe(
        found=["Rust with Cargo"],
        toolchains={"rust": _version(files, declared)},
        packages=packages,
        # Building here spares every check the dependencies. Code that does not build is a job's to fix.
        setup=["cargo fetch", f"({test} --no-run || true)"],
        setup_inputs=["Cargo.toml", *files.present("Cargo.lock", ".cargo/config.toml")],
        verify=[test],
    )


def _version(files: ProjectFiles, declared: Declarations) -> Pin:
    """Follow CI only if it tests one release, on locked dependencies. Else its number is the oldest that builds."""
    written = {version for job in declared.jobs for name, version in job.versions if name == "rust"}
    tested = declared.tested_versions("rust")
    return tested[0] if tested and len(written) == 1 and "Cargo.lock" in files else Pin(LATEST)
