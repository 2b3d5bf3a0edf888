"""Prepares the images that tenants run on: our own flavours, and custom images. Everything here blocks."""

import docker
import docker.errors

from landlordd.sandbox.images.builder import LABEL, Builder, Progress
from landlordd.sandbox.images.custom import ensure_custom
from landlordd.sandbox.images.flavour import ensure_flavour, flavours
from landlordd.spec.errors import Unavailable
from landlordd.spec.text import one_line

__all__ = ["LABEL", "ensure_image", "flavours"]


def ensure_image(client: docker.DockerClient, name: str, progress: Progress, *, runtime: str | None = None) -> str:
    """Return the id of an image for `name` that has python3 and bash, building or pulling it if need be.

    `progress` is silent where there is nothing to do. Raises BadInput and Unavailable.
    """
    builder = Builder(client, progress)
    try:
        if name in flavours():
            return ensure_flavour(builder, name)
        return ensure_custom(builder, name, runtime)
    except (docker.errors.DockerException, OSError) as error:
        raise Unavailable(f'cannot prepare the image "{name}": {one_line(str(error), 400)}') from error
