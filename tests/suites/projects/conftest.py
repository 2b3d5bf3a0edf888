"""Needs a package index for pip. The first run builds the images `default` and `postgresql`."""

import shutil
from pathlib import Path

import pytest

from tests.support.repositories import commit, git, repository
from tests.support.sdists import download, unpack

SDISTS = {"pytest": "8.3.5", "more-itertools": "10.7.0"}
WHEELS = [
    "flit_core==3.12.0",
    "iniconfig==2.1.0",
    "packaging==25.0",
    "pluggy==1.6.0",
    "setuptools==80.9.0",
    "setuptools-scm==8.3.1",
    "wheel==0.45.1",
]


@pytest.fixture(scope="session")
def checkouts(tmp_path_factory):
    """Each project as a tagged repository with a folder of wheels, and nothing that its build would write."""
    folder = tmp_path_factory.mktemp("checkouts")
    download(folder / "wheels", "--only-binary=:all:", *WHEELS)
    for name, version in SDISTS.items():
        unpack(folder, name, version)
        shutil.copytree(folder / "wheels", folder / name / "wheels")
        commit(repository(folder / name), {})
        git(folder / name, "tag", "--annotate", "--message=Release", version)
    commit(repository(shutil.copytree(Path(__file__).with_name("slugs"), folder / "slugs")), {})
    return folder
