"""Who waits for whom in the async interface to a store."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

from landlordd.store.snapshots import Snapshots, merges
from tests.support.trees import child, facade, files_of, store


async def test_waiters_share_one_merge_and_hold_up_no_reader(snapshots, monkeypatch):
    start = store(snapshots, {})
    commits = [child(snapshots, start, {name: b"1\n"}) for name in "ab"]
    loop, begun, go_on, calls, merge = asyncio.get_running_loop(), asyncio.Event(), threading.Event(), [], merges.merge

    def held_merge(repository, *request):
        calls.append(request)
        with repository.objects.transaction():
            loop.call_soon_threadsafe(begun.set)
            assert go_on.wait(60)
            return merge(repository, *request)

    monkeypatch.setattr(merges, "merge", held_merge)
    with ThreadPoolExecutor() as closed_pool:
        loop.set_default_executor(closed_pool)
    async with facade(snapshots) as opened:
        threads = threading.active_count()
        first, *others = [asyncio.create_task(opened.merge(commits)) for _ in range(8)]
        await begun.wait()
        assert threading.active_count() <= threads + 1
        first.cancel()
        async with facade(snapshots) as another:
            for each in (opened, another):
                assert b"+1\n" in b"".join([chunk async for chunk in each.patch(each.source, commits[0])])
        go_on.set()
        (commit,) = {merged.commit for merged in await asyncio.gather(*others)}
    assert (first.cancelled(), len(calls), set(files_of(snapshots, commit))) == (True, 1, {"a", "b"})


async def test_cancelled_work_stops_and_stores_nothing(snapshots):
    loop, begun, made = asyncio.get_running_loop(), asyncio.Event(), []

    def endless(repository):
        with repository.objects.transaction():
            made.append(repository.objects.add_blob(b"x"))
            loop.call_soon_threadsafe(begun.set)
            while True:
                repository.read(made[0])

    async with facade(snapshots) as opened:
        task = asyncio.create_task(opened.writing(endless))
        await begun.wait()
        task.cancel()
        await asyncio.wait([task])
    assert (task.cancelled(), snapshots.objects.blob_size(made[0])) == (True, None)


async def test_a_closed_store_holds_no_thread_or_descriptor(tmp_path):
    descriptors, threads, kept = len(os.listdir("/dev/fd")), threading.active_count(), []
    for number in range(20):
        async with aclosing(await Snapshots.open(tmp_path / str(number))) as opened:
            assert await opened.paths(await opened.writing(store, {"a": b""})) == ["a"]
        kept.append(opened)
    assert len(os.listdir("/dev/fd")) <= descriptors
    assert threading.active_count() <= threads + 2  # one that has just answered may not have ended yet
