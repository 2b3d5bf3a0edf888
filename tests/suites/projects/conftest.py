"""Needs a package index for pip. The first run builds the images `default` and `postgresql`."""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.repositories import commit, git, repository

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


def download(folder, *arguments):
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, *arguments], check=True)


@pytest.fixture(scope="session")
def checkouts(tmp_path_factory):
    """Each project as a tagged repository with a folder of wheels, and nothing that its build would write."""
    folder = tmp_path_factory.mktemp("checkouts")
    download(folder / "wheels", "--only-binary=:all:", *WHEELS)
    for name, version in SDISTS.items():
        download(folder / f"{name}.sdist", f"--no-binary={name}", f"{name}=={version}")
        (sdist,) = (folder / f"{name}.sdist").iterdir()
        with tarfile.open(sdist) as archive:
            for member in archive:
                if member.isfile() and not _is_built(path := Path(*Path(member.name).parts[1:])):
                    (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name / path).write_bytes(archive.extractfile(member).read())
                    (folder / name / path).chmod(member.mode)
        shutil.copytree(folder / "wheels", folder / name / "wheels")
        commit(repository(folder / name), {})
        git(folder / name, "tag", "--annotate", "--message=Release", version)
    commit(repository(shutil.copytree(Path(__file__).with_name("slugs"), folder / "slugs")), {})
    return folder


def _is_built(path):
    """With these in place, a build would not have to ask git for the version."""
    return path.name in ("PKG-INFO", "_version.py") or path.parent.suffix == ".egg-info"
