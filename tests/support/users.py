"""The daemon's application in the test's own process, where a test can be any user."""

import asyncio
import os

import httpx2

from landlordd.server.app import create_app
from landlordd.server.cancel_on_disconnect import DisconnectWatcher
from landlordd.server.context import Process
from landlordd.spec.api import DaemonInfo
from tests.support.engines import contract

ADA, BOB, ADMIN = (os.geteuid() + 61_001 + number for number in range(3))
ADMIN_GROUP = 61_500
WAITING_JOB = {"job": {"contracts": [contract("a")]}, "approve": True}
IDLE_JOB = {"job": {"contracts": [contract("a")]}, "mode": "plan"}
"""Completes with no tenant."""


class Office:
    def __init__(self, engine):
        self.engine = engine
        info = DaemonInfo(version="0", pid=1, spawned=False, settings_file="/a", salt="s", fingerprints={"a": "b"})
        self.process = Process(info, asyncio.Event(), DisconnectWatcher(engine))
        self.app = create_app(engine, self.process)
        self.ada, self.bob, self.root = self.user(ADA), self.user(BOB), self.user(0)
        self.admin = self.user(ADMIN, ADMIN_GROUP)

    @classmethod
    async def open(cls, rig, **settings):
        return cls(await rig.open(admin_group=str(ADMIN_GROUP), **settings))

    def user(self, uid, *gids):
        async def as_peer(scope, receive, send):
            await self.app(scope | {"state": {"peer_uid": uid, "peer_gids": gids}}, receive, send)

        return httpx2.AsyncClient(transport=httpx2.ASGITransport(as_peer), base_url="http://landlordd/v1")

    async def submit(self, user, submission=WAITING_JOB):
        return await ok(user.post("/jobs", json=submission), "id")

    async def run(self, user, submission=IDLE_JOB):
        return (await self.engine.wait(await self.submit(user, submission))).id


async def ok(request, key=None):
    """The JSON of an answer that must be a success, or one key of it or of each of its rows."""
    answer = await request
    assert answer.is_success, answer.text
    data = answer.json()
    return data if key is None else [row[key] for row in data] if isinstance(data, list) else data[key]
