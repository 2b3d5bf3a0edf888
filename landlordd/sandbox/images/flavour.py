"""Builds our own images. A flavour is a folder in sandbox_images/ that lists Debian packages."""

from landlordd.sandbox.images.bootstrap import base_tag, bootstrap
from landlordd.sandbox.images.builder import Builder, StepFailed, content_tag
from landlordd.sandbox.protocol import ImageBuildFailed
from landlordd.spec.places import shipped

REGISTRY_BASE = "debian:bookworm-slim"


def flavours() -> list[str]:
    return sorted(path.parent.name for path in shipped("sandbox_images").glob("*/packages"))


def ensure_flavour(builder: Builder, name: str) -> str:
    folder = shipped("sandbox_images")
    listing = (folder / name / "packages").read_text(encoding="utf-8-sig")
    packages = sorted({word for line in listing.splitlines() for word in line.partition("#")[0].split()})
    first_step = {"Dockerfile": shipped("Dockerfile.tenant").read_bytes()}
    last_step = {file: (folder / file).read_bytes() for file in ("Dockerfile", "pip.conf")}
    files = [*first_step.values(), *last_step.values()]
    tag = content_tag(f"landlord-{name}", REGISTRY_BASE, base_tag(packages), *files)

    def make() -> str:
        builder.progress(f'Building the image "{name}". This happens once, and takes a few minutes at most.')
        base = _with_packages(builder, name, packages, first_step)
        return builder.build(last_step, {"BASE": base}, name, tag)

    try:
        return builder.once(tag, make)
    except StepFailed as error:
        raise ImageBuildFailed(f'cannot build the image "{name}": {error}') from error


def _with_packages(builder: Builder, name: str, packages: list[str], files: dict[str, bytes]) -> str:
    """Return a Debian image that holds the packages: from a registry's by Dockerfile.tenant, or else bootstrapped."""
    if bootstrapped := builder.find(base_tag(packages)):
        return bootstrapped
    try:
        base = builder.find(REGISTRY_BASE) or builder.pull(REGISTRY_BASE)
    except StepFailed as error:
        builder.progress(f"No registry gave {REGISTRY_BASE}: {error}")
        return bootstrap(builder, packages, label=f"{name}.base")
    return builder.build(files, {"BASE": base, "PACKAGES": " ".join(packages)}, name, tag=None)
