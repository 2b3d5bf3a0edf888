"""Builds a flavour for a make target, first installing mmdebstrap if the build turns out to need it."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.images import ensure_image
from landlordd.sandbox.images.bootstrap import BootstrapToolMissing
from landlordd.spec.errors import Unavailable


def build(flavour: str) -> None:
    with closing(find_endpoint().client()) as client:
        try:
            ensure_image(client, flavour, print)
        except Unavailable as error:
            if not isinstance(error.__cause__, BootstrapToolMissing):
                raise
            install = Path(__file__).with_name("install_package.sh")
            reason = f'No registry answers, and building the image "{flavour}" without one takes mmdebstrap'
            if status := subprocess.run([install, "mmdebstrap", reason]).returncode:
                sys.exit(status)
            ensure_image(client, flavour, print)


if __name__ == "__main__":
    try:
        build(sys.argv[1])
    except Unavailable as error:
        sys.exit(str(error))
