"""Builds the named flavours before the tests, since a first build reaches a registry or a Debian mirror."""

import sys
from contextlib import closing

from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.images import ensure_image

if __name__ == "__main__":
    with closing(find_endpoint().client()) as client:
        for flavour in sys.argv[1:]:
            ensure_image(client, flavour, print)
