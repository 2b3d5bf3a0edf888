"""Real containers for tests."""

import asyncio
import os
import secrets
from contextlib import asynccontextmanager, closing, contextmanager

import pytest

from landlordd.sandbox.docker.backend import DockerBackend
from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.images import ensure_image
from landlordd.sandbox.protocol import NoEgress, SandboxSpec
from landlordd.spec.job import Limits
from landlordd.spec.settings import Settings

JOB = "job"


def spec_for(image, name=None, *, egress=None, env=None, trim=False, **limits):
    name = name or secrets.token_hex(4)
    return SandboxSpec(JOB, name, image, egress or NoEgress(), Limits(**limits), env or {}, trim)


@asynccontextmanager
async def docker_backend(state_dir, instance=None, **settings):
    backend = DockerBackend(Settings(state_dir=state_dir, **settings), instance or f"test-{secrets.token_hex(4)}")
    try:
        yield backend
        await backend.discard(JOB)
    finally:
        await backend.aclose()


@contextmanager
def not_root():
    """Root passes every check of permissions, so it acts as another user meanwhile."""
    uid = os.geteuid()
    os.seteuid(uid or 65534)
    try:
        yield
    finally:
        os.seteuid(uid)


async def eventually(condition, seconds=60):
    """Wait until the async `condition()` is true."""
    async with asyncio.timeout(seconds):
        while not await condition():
            await asyncio.sleep(0.05)


@pytest.fixture(scope="session")
def image():
    with closing(find_endpoint().client()) as client:
        return ensure_image(client, "slim", lambda line: None)


@pytest.fixture
async def backend(tmp_path):
    async with docker_backend(tmp_path / "state") as backend:
        yield backend


@pytest.fixture
async def sandbox(backend, image):
    async with backend.open(spec_for(image)) as sandbox:
        yield sandbox
