import os
from dataclasses import replace

import pytest_asyncio

from tests.support.conformance import Conformance, clear, out
from tests.support.sandboxes import JOB, docker_backend, spec_for


@pytest_asyncio.fixture(scope="class", loop_scope="class")
async def shared(tmp_path_factory, image):
    state = tmp_path_factory.mktemp("state")
    # So little memory that a shim which kept a flood would be killed.
    spec = spec_for(image, memory="128MiB")
    async with docker_backend(state) as backend:
        if os.environ.get("LANDLORD_COPY_ON_WRITE") == "true":
            async with backend.open(spec) as first:
                await out(first, "mkdir d; touch d/f f ~/f")
            await backend.keep_as_layer(JOB, spec.name, state / "layer")
            spec = replace(spec, refill=True, layer=state / "layer")
        async with backend.open(spec) as sandbox:
            yield sandbox


@pytest_asyncio.fixture(loop_scope="class")
async def box(shared):
    await clear(shared)
    return shared


class TestDocker(Conformance):
    pass
