"""Other engines and runtimes, each started by its test. Needs root, and installs Debian's packages for them."""

import shutil
import subprocess

import pytest

PACKAGES = {"runsc": "runsc", "podman": "podman", "rootlesskit": "rootlesskit", "newuidmap": "uidmap"}


@pytest.fixture(scope="session", autouse=True)
def programs():
    if missing := [package for program, package in PACKAGES.items() if not shutil.which(program)]:
        subprocess.run(["apt-get", "install", "--yes", "--no-install-recommends", *missing], check=True)


@pytest.fixture(scope="class")
def engine(request, image):
    """One of the test class's `kind`, which this process and its children use meanwhile."""
    with request.cls.kind() as engine, pytest.MonkeyPatch.context() as patch:
        engine.copy_image(image)
        patch.setenv("DOCKER_HOST", engine.url)
        yield engine
