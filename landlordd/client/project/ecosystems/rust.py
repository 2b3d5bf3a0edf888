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
    # CI's numbered versions are not followed: they are mostly the oldest that builds, and too old for the tests.
    toolchains = {"rust": declared.pins.get("rust", Pin(LATEST))}
    manifest = files.toml("Cargo.toml")
    crates = set(re.findall(r'^name = "([\w-]+)"', files.text("Cargo.lock"), re.MULTILINE))
    crates |= {*table_at(manifest, "dependencies"), *table_at(manifest, "build-dependencies")}
    packages = unique(name for crate, name in _SYSTEM_PACKAGES.items() if crate in crates)
    if re.search(r"maturin|setuptools[-_]rust", files.text("pyproject.toml")):
        return None  # The crate is an extension module, which Python's tests cover.
    is_workspace = "workspace" in manifest and "default-members" not in table_at(manifest, "workspace")
    test = "cargo test --workspace" if is_workspace else "cargo test"
    return Recipe(
        found=["Rust with Cargo"],
        toolchains=toolchains,
        packages=packages,
        # Building here spares every check the dependencies. Code that does not build is a job's to fix.
        setup=["cargo fetch", f"({test} --no-run || true)"],
        setup_inputs=["Cargo.toml", *files.present("Cargo.lock", ".cargo/config.toml")],
        verify=[test],
    )
