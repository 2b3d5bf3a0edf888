"""Real projects, from their source distributions. Needs a package index for pip."""

import subprocess
import sys
import tarfile
from pathlib import Path


def download(folder, *arguments):
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, *arguments], check=True)


def unpack(folder, name, version):
    """Write the project to `folder / name`, with nothing that its build would write."""
    download(folder / f"{name}.sdist", f"--no-binary={name}", f"{name}=={version}")
    (sdist,) = (folder / f"{name}.sdist").iterdir()
    with tarfile.open(sdist) as archive:
        for member in archive:
            if member.isfile() and not _is_built(path := Path(*Path(member.name).parts[1:])):
                (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / name / path).write_bytes(archive.extractfile(member).read())
                (folder / name / path).chmod(member.mode)
    return folder / name


def _is_built(path):
    """With these in place, a build would not have to ask git for the version."""
    return path.name in ("PKG-INFO", "_version.py") or path.parent.suffix == ".egg-info"
