"""One job's slow work holds up neither another job nor asyncio's default thread pool."""

import asyncio
import socket
import threading

from landlordd.sandbox.egress.routes import system_resolver
from landlordd.sandbox.threads import JobThreads


async def test_a_job_whose_lookups_hang_holds_up_nobody_else(monkeypatch):
    release = threading.Event()

    def getaddrinfo(host, *_, **__):
        if host == "slow.test":
            release.wait()
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    hanging = [asyncio.create_task(system_resolver("slow", "slow.test")) for _ in range(100)]
    await asyncio.sleep(0)
    try:
        async with asyncio.timeout(30):
            assert await system_resolver("other", "quick.test") == ["127.0.0.1"]
            assert await asyncio.to_thread(lambda: "free") == "free"
        assert not any(task.done() for task in hanging)
    finally:
        release.set()
        await asyncio.gather(*hanging)


async def test_a_cancelled_call_keeps_its_place_until_it_returns_and_then_the_thread_ends():
    threads, began, release, used = JobThreads("test", 1), threading.Event(), threading.Event(), []

    def work():
        used.append(threading.current_thread())
        began.set()
        release.wait()

    first = asyncio.create_task(threads.run("job", work))
    await asyncio.to_thread(began.wait)
    first.cancel()
    await asyncio.wait([first])
    del first
    await asyncio.gather(threads.run("job", work), threads.run("job", work), asyncio.to_thread(release.set))
    assert used == [used[0]] * 3
    await asyncio.sleep(0)
    await asyncio.to_thread(used[0].join, 30)
    assert not used[0].is_alive()
