import pytest_asyncio

from tests.support.conformance import Conformance, clear
from tests.support.sandboxes import docker_backend, spec_for


@pytest_asyncio.fixture(scope="class", loop_scope="class")
async def shared(tmp_path_factory, image):
    # So little memory that a shim which kept a flood would be killed.
    async with (
        docker_backend(tmp_path_factory.mktemp("state")) as backend,
        backend.open(spec_for(image, memory="128MiB")) as sandbox,
    ):
        yield sandbox


@pytest_asyncio.fixture(loop_scope="class")
async def box(shared):
    await clear(shared)
    return shared


class TestDocker(Conformance):
    pass
