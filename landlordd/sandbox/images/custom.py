"""Prepares a custom image, adding python3 and bash if it lacks them. Nothing in it is trusted, even by the probe."""

import re

import docker.errors
import docker.types

from landlordd.sandbox.images.builder import Builder, StepFailed, content_tag
from landlordd.sandbox.images.flavour import flavours
from landlordd.spec.errors import BadInput
from landlordd.spec.places import shipped
from landlordd.spec.text import one_line

# The name becomes part of a URL of the engine's API, so no part of its path may be "..".
_REFERENCE = re.compile(r"(?:[A-Za-z0-9][\w.:-]*/)*[a-z0-9][a-z0-9._-]*(?::\w[\w.-]*)?(?:@\w+:\w+)?", re.ASCII)
_PROBE = "import json, shutil, sys; sys.exit(sys.version_info < (3, 8) or not shutil.which('bash'))"
_PROBE_SECONDS = 60


def ensure_custom(builder: Builder, name: str, runtime: str | None) -> str:
    base = _fetch(builder, name)
    files = {"Dockerfile": shipped("Dockerfile.tenant").read_bytes()}
    tag = content_tag("landlord-fitted", base, *files.values())
    if fitted := builder.find(tag):
        return fitted
    if _has_python_and_bash(builder, base, runtime):
        return base

    def make() -> str:
        builder.progress(f"Adding python3 and bash to {name}")
        return builder.build(files, {"BASE": base}, f"fitted:{name}", tag)

    try:
        return builder.once(tag, make)
    except StepFailed as error:
        raise BadInput(
            f'the image "{name}" lacks python3 (3.8 or later) or bash, and adding them failed ({error}): '
            "let the engine's builds reach a package mirror, or use an image that has both"
        ) from None


def _fetch(builder: Builder, name: str) -> str:
    ours = f"the flavours are {', '.join(flavours())}"
    if len(name) > 400 or not _REFERENCE.fullmatch(name):
        raise BadInput(f'"{one_line(name, 80)}" is not the name of an image ({ours})')
    try:
        return builder.find(name) or builder.pull(name)
    except StepFailed as error:
        cause = str(error)
    except docker.errors.APIError as error:
        if not error.is_client_error():
            raise
        cause = str(error.explanation)
    raise BadInput(f'the engine has no image "{name}" and cannot pull it ({ours}): {cause}')


def _has_python_and_bash(builder: Builder, image: str, runtime: str | None) -> bool:
    container = builder.client.containers.create(
        image,
        entrypoint=["python3", "-I", "-S", "-c", _PROBE],
        healthcheck={"test": ["NONE"]},
        user="65534:65534",
        working_dir="/",
        network_mode="none",
        read_only=True,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        mem_limit="256m",
        pids_limit=64,
        log_config=docker.types.LogConfig(type="none"),
        runtime=runtime,
    )
    try:
        container.start()
        return bool(container.wait(timeout=_PROBE_SECONDS)["StatusCode"] == 0)
    except docker.errors.APIError as error:
        if "python3" in str(error.explanation):
            return False
        raise
    finally:
        container.remove(force=True, v=True)
