"""Finds and removes images of ours that a newer build has replaced. Everything here blocks."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import docker
import docker.errors

from landlordd.sandbox.images.builder import LABEL
from landlordd.spec.errors import Unavailable
from landlordd.spec.text import one_line

GRACE = 24 * 3600
"""Seconds that a replaced image stays, for the jobs of other daemons that share the engine."""

# An image that a user built on one of ours inherits the label, so the label alone proves nothing.
_OUR_TAG = re.compile(r"landlord-[\w.-]+:[0-9a-f]{16}", re.ASCII)


def outdated(images: Iterable[Mapping[str, Any]], in_use: Collection[str], now: float) -> Iterator[str]:
    """The tags to remove, newest first, so that an image goes before the one that it was built on."""
    replaced: set[str] = set()
    for image in sorted(images, key=lambda image: image["Created"], reverse=True):
        tags, label = image.get("RepoTags") or [], (image.get("Labels") or {}).get(LABEL)
        if not (label and tags and all(map(_OUR_TAG.fullmatch, tags))):
            continue
        if label in replaced and image["Id"] not in in_use:
            yield from tags
        if image["Created"] <= now - GRACE:
            replaced.add(label)


def prune_images(client: docker.DockerClient, in_use: Collection[str], *, dry_run: bool) -> list[str]:
    """Returns the tags that went, or would. Raises Unavailable."""
    try:
        in_use = {*in_use, *(container["ImageID"] for container in client.api.containers(all=True))}
        tags = outdated(client.api.images(filters={"label": LABEL}), in_use, time.time())
        return [tag for tag in tags if dry_run or _removed(client, tag)]
    except (docker.errors.DockerException, OSError) as error:
        raise Unavailable(f"cannot remove old images: {one_line(str(error), 400)}") from None


def _removed(client: docker.DockerClient, tag: str) -> bool:
    try:
        client.api.remove_image(tag)
    except docker.errors.APIError as error:
        # Not forced, so the engine refuses one that has gained a container meanwhile.
        if error.is_client_error():
            return False
        raise
    return True
