"""Real containers on layers, with no engine around them."""

import json
import os
import subprocess
from contextlib import asynccontextmanager

from landlordd.engine.containers.environment import Contents, Environment
from landlordd.sandbox.files import JobLayers, LayerCache, capture, save_setup
from landlordd.sandbox.protocol import INSTANCE_LABEL, NoEgress
from landlordd.spec.job import Limits
from landlordd.spec.settings import Settings
from tests.support.conformance import out
from tests.support.sandboxes import JOB, docker_backend
from tests.support.trees import facade, files_of

DESCRIBE = r"""
    find . ~ -name .git -prune -o -name .landlord -o \( -type d -printf '%p %m\n' \) \
        -o -printf '%p %y %m %l ' -type f -exec sha1sum {} \; -o -printf '\n' | sort
    git status --porcelain; git ls-files --stage; git log --format=%H; git fsck --strict --no-progress 2>&1
    git cat-file --batch-all-objects --batch-check
    find . -name .git -prune -o ! -type d -newermt 2001-01-01 -printf 'new %p\n' | sort
"""
"""This prints all that a tenant can tell of its files and its .git."""


class Site:
    """A Site opens work dirs as a job would. Each source that it is given stands for another job."""

    def __init__(self, backend, image, store, state_dir):
        self.backend, self.image, self.store, self.state_dir = backend, image, store, state_dir
        self.cache = LayerCache(Settings(state_dir=state_dir, copy_on_write=True), backend)
        self.setup = None

    @asynccontextmanager
    async def open(self, source, contents=None, *, name=None, on_layers=True, refill=True, owner=7, **options):
        self.store.set_ref("source", source)
        layers = JobLayers(self.cache, owner, f"{owner}-{source}") if on_layers else None
        limits = Limits(**options.pop("limits", {}))
        async with facade(self.store) as snapshots:
            environment = Environment(
                self.backend, snapshots, JOB, self.image, limits, {}, None, self.setup, layers=layers
            )
            contents = (contents or Contents(source)) if refill else None
            async with environment.open(name or os.urandom(4).hex(), NoEgress(), contents, **options) as container:
                yield container.sandbox

    async def set_up(self, source, command):
        self.setup = None
        async with self.open(source, on_layers=False) as sandbox, facade(self.store) as snapshots:
            await out(sandbox, command)
            target = self.state_dir / f"setup-{os.urandom(4).hex()}"
            self.setup = await save_setup(sandbox, snapshots, source, target, secrets=[], max_bytes=2**30)

    async def capture(self, sandbox, start):
        async with sandbox.paused(), facade(self.store) as snapshots:
            return await capture(sandbox, snapshots, start, setup=self.setup, max_bytes=2**30)

    async def files(self, sandbox, start):
        return files_of(self.store, (await self.capture(sandbox, start)).commit)

    def layers(self):
        return sorted(self.state_dir.glob("layers/*/[!.]*"))


@asynccontextmanager
async def open_site(state_dir, image, store):
    instance = f"test-{os.urandom(4).hex()}"
    async with docker_backend(state_dir, instance) as backend:
        site = Site(backend, image, store, state_dir)
        yield site
        await site.cache.aclose()
    assert volumes_of(instance) == []
    assert list(state_dir.glob("mounts/*")) == []


def volumes_of(instance):
    command = ["docker", "volume", "ls", "--format={{json .Name}}", f"--filter=label={INSTANCE_LABEL}={instance}"]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]
