"""An engine in the test's own process: a real journal, and the scripted model over HTTP.

Its containers are real too, unless the test is marked `fast`.
"""

import asyncio
import json
import os
from contextlib import AsyncExitStack, closing

import pytest

from landlordd.client.upload import Upload
from landlordd.engine.engine import Engine
from landlordd.engine.tenant.roster import Roster
from landlordd.spec.job import Resumption, Submission
from landlordd.spec.settings import Settings
from landlordd.store.snapshots.repository import Repository
from tests.support.fake_backend import FakeBackend

TOOL_VERSIONS = {}
"""All engines share these, so that each test does not wait for a container to be asked."""


class Rig:
    """A Rig starts, restarts and drives one engine. With `fake`, its `backend` is a FakeBackend."""

    def __init__(self, folder, *, fake=False):
        self.folder = folder
        self.state_dir = folder / "state"
        self.settings = {"state_dir": self.state_dir, "defaults": {"image": "slim"}, "stop_grace": 0}
        self.settings["copy_on_write"] = os.environ.get("LANDLORD_COPY_ON_WRITE", "auto")
        self.backend = FakeBackend(self.state_dir) if fake else None
        self.driver = None
        self.engine = None
        self._stack = AsyncExitStack()

    async def open(self, **settings):
        """Start the engine, or stop it and start another on the same state folder."""
        await self.close()
        self.settings |= settings
        opening = Engine.open(Settings(**self.settings), backend=self.backend, driver=self.driver)
        self.engine = await self._stack.enter_async_context(opening)
        self.engine.services.tool_versions.known = TOOL_VERSIONS
        return self.engine

    async def close(self):
        await self._stack.aclose()

    async def upload(self, files, base=None, history=None):
        """`files` is a folder, or text by path."""
        if isinstance(files, dict):
            folder = self.folder / f"source-{os.urandom(4).hex()}"
            for path, text in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(text.encode() if isinstance(text, str) else text)
            files = folder

        async def chunks():
            for chunk in Upload(files, None, base, history).chunks():
                yield chunk

        return await self.engine.uploads.receive(chunks(), os.getuid())

    async def submit(self, *contracts, source=None, how=None, **job):
        """`how` holds the submission's other fields, such as its mode."""
        if self.engine is None:
            await self.open()
        fields = {"job": job | ({"contracts": list(contracts)} if contracts else {}), **(how or {})}
        if source is not None:
            fields["source"] = await self.upload(source, history=job.get("history"))
        return await self.engine.submit(Submission(**fields), os.getuid())

    async def run(self, *contracts, **job):
        job_id = await self.submit(*contracts, **job)
        return await self.engine.wait(job_id)

    async def resume(self, job, /, **resumption):
        await self.engine.resume(job, Resumption(**resumption))
        return await self.engine.wait(job)

    def events(self, job, *types):
        events = [json.loads(text) for text in self.engine.journal(job).events(0, 1_000_000)]
        return [event for event in events if not types or event["type"] in types]

    async def event(self, job, kind, **fields):
        """Wait for the first such event."""
        async for batch in self.engine.events(job, follow=True):
            for event in map(json.loads, batch):
                if event["type"] == kind and fields.items() <= event.items():
                    return event
        raise AssertionError(f"the job ended with no {kind} {fields}: {self.engine.result(job)}")

    def files(self, job, role=None):
        """Reads the store directly, so that it need not be awaited."""
        journal = self.engine.journal(job)
        record = Roster(journal).find(role) if role else None
        end = (record.snapshot or record.start) if record else journal.ending().snapshot
        with closing(Repository(self.engine.services.folders.path(job))) as snapshots:
            items = snapshots.entries(end)
            return {item.path: snapshots.read(item.oid).decode(errors="surrogateescape") for item in items}


def contract(role, *checkpoints, **fields):
    """Its prompt is `<role>`, which picks its script. It owes one checkpoint, `done`, unless told otherwise."""
    points = [{"name": point} if isinstance(point, str) else point for point in checkpoints or ["done"]]
    return {"role": role, "prompt": f"<{role}>", "checkpoints": points, **fields}


def statuses(result):
    return {role: tenant.status for role, tenant in result.tenants.items()}


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.02)


@pytest.fixture
async def rig(tmp_path, model, is_fast):
    rig = Rig(tmp_path, fake=is_fast)
    yield rig
    await rig.close()
