"""Checks name the true cause, and no request waits for threads that jobs or a name service keep busy."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from landlordd.server import doctor
from landlordd.spec import users
from landlordd.spec.errors import Unavailable
from tests.support.users import Office, ok


@pytest.fixture
async def office(rig, monkeypatch):
    monkeypatch.setattr(doctor, "_CHECK_TIMEOUT", 1)
    office = await Office.open(rig)

    async def answers():
        return "It answers."

    monkeypatch.setattr(office.engine.backend, "check", answers)
    monkeypatch.setattr(office.engine.backend, "try_container", answers)
    monkeypatch.setattr(office.engine.services.layers, "describe", answers)
    return office


@contextmanager
def shared_pool_is_busy():
    loop, released = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    loop.run_in_executor(None, released.wait)
    try:
        yield
    finally:
        released.set()


async def failing(office):
    findings = await ok(office.root.get("/daemon/checks"))
    return {finding["name"]: finding["text"] for finding in findings if not finding["ok"]}


async def test_a_busy_thread_pool_is_named_and_nothing_else_is_blamed(office, monkeypatch):
    # As with an engine that is reached by a host name.
    monkeypatch.setattr(office.engine.backend, "check", lambda: asyncio.to_thread(str))

    with shared_pool_is_busy():
        health, failed = await asyncio.gather(office.ada.get("/health"), failing(office))
        for path in ("/jobs", "/audit?user=0", "/metrics", "/workflows"):
            assert (await office.admin.get(path)).status_code == 200

    assert health.json()["error"]["message"] == "failing: threads (see: landlordctl doctor)"
    assert list(failed) == ["threads"]
    assert "worker threads are all busy" in failed["threads"]


async def test_docker_is_still_named_if_it_is_down_as_well(office, monkeypatch):
    async def refuses():
        raise Unavailable("Docker is not running")

    monkeypatch.setattr(office.engine.backend, "check", refuses)

    with shared_pool_is_busy():
        assert list(await failing(office)) == ["docker", "threads"]


async def test_a_name_service_that_hangs_delays_only_those_who_need_it(office, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(users, "is_member", lambda *_: released.wait())
    waiting = [asyncio.create_task(office.ada.get("/jobs")) for _ in range(40)]
    try:
        await asyncio.sleep(0.1)
        assert (await office.root.get("/health")).status_code == 200
        assert not any(task.done() for task in waiting)
    finally:
        released.set()
        await asyncio.gather(*waiting)
