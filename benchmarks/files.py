"""What a large tree costs with no layers: a fill, a snapshot, the daemon's memory, the store, and merges."""

import asyncio
import math
import os
import random
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack, aclosing, closing
from functools import partial
from pathlib import Path

from benchmarks.boxes import fresh_spec
from benchmarks.measure import interleave, meets, print_timings
from landlordd.sandbox.docker.backend import DockerBackend
from landlordd.sandbox.files import capture, fill
from landlordd.sandbox.protocol import Sandbox
from landlordd.spec.job import MiB
from landlordd.spec.paths import FILE
from landlordd.spec.settings import Settings
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.merges import merge
from landlordd.store.snapshots.repository import FileEntry, Item, Repository
from landlordd.store.snapshots.trees import TreeBuilder
from landlordd.testing import ScriptedModel, bash, claim
from tests.support.daemons import Daemon
from tests.support.engines import contract
from tests.support.repositories import git, repository

MEAN_FILE_BYTES = 10_000
ROUNDS = {5_000: 7, 50_000: 3}
"""By the number of files."""
EDITED = "p0/d0/f0.py"
TENANTS = 3


def entries(count: int) -> Iterator[FileEntry]:
    """Twenty files to a folder. As in real projects, most are small and a few are large."""
    chance = random.Random(0)
    for number in range(count):
        size = int(chance.lognormvariate(math.log(MEAN_FILE_BYTES) - 0.5, 1))
        content = chance.randbytes(size // 2).hex().encode()
        yield FileEntry(f"p{number // 400}/d{number // 20}/f{number}.py", FILE, content)


def write_tree(folder: Path, count: int) -> Path:
    for path, _, content in entries(count):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


async def run(*command: str | Path) -> None:
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)  # noqa: ASYNC221


class Bench:
    """Each turn gets a container that has done nothing yet, as a tenant does."""

    sandbox: Sandbox

    def __init__(self, backend: DockerBackend, image: str, snapshots: Snapshots, start: str) -> None:
        self._backend = backend
        self._image = image
        self._snapshots = snapshots
        self._start = start
        self._stack = AsyncExitStack()

    async def renew(self) -> None:
        await self.aclose()
        spec = fresh_spec(self._image)
        self._stack.push_async_callback(self._backend.discard, spec.job, spec.name)
        self.sandbox = await self._stack.enter_async_context(self._backend.open(spec))

    async def aclose(self) -> None:
        await self._stack.aclose()

    async def fill(self) -> None:
        await fill(self.sandbox, self._snapshots, self._start)

    async def edit(self) -> None:
        await self.sandbox.write_bytes(EDITED, secrets.token_bytes(MEAN_FILE_BYTES))

    async def snapshot(self) -> None:
        async with self.sandbox.paused():
            captured = await capture(self.sandbox, self._snapshots, self._start, max_bytes=MiB)
        assert [change.path for change in await self._snapshots.changed(self._start, captured.commit)] == [EDITED]


async def filling(bench: Bench, tree: Path, rounds: int) -> bool:
    copy = tree.with_name("copy")

    async def clear() -> None:
        shutil.rmtree(copy, ignore_errors=True)
        await bench.renew()

    contenders = {"fill": bench.fill, "cp -r": partial(run, "cp", "-r", tree, copy)}
    timings = await interleave(contenders, rounds, warm_up=0, between=clear)
    print_timings("filling a new container's work dir, with its .git", timings)
    return meets("fill / cp -r", timings["fill"].median / timings["cp -r"].median, at_most=3)


async def snapshotting(bench: Bench, tree: Path) -> bool:
    await bench.renew()
    await bench.fill()
    git(repository(tree), "-c", "core.compression=0", "add", "--all")
    git(tree, "-c", "gc.auto=0", "commit", "--quiet", "--message=Files")

    async def edit() -> None:
        await bench.edit()
        (tree / EDITED).write_bytes(secrets.token_bytes(MEAN_FILE_BYTES))

    contenders = {"snapshot": bench.snapshot, "git status": partial(run, "git", "-C", tree, "status")}
    timings = await interleave(contenders, 11, warm_up=0, between=edit)
    print_timings("after one edit", timings)
    ours, theirs = timings.values()
    print(f"  the container's first snapshot: {ours.seconds[0] * 1000:.2f} ms")
    return meets("snapshot / git status", ours.median / theirs.median, at_most=5)


def whole_job(tree: Path, folder: Path) -> tuple[float, float]:
    """Upload, tenants, merge, check and export. Returns the daemon's peak memory and the store's size, in MiB."""
    with ScriptedModel() as model, Daemon(folder, model, max_tenants=1, copy_on_write=False) as daemon:
        model.script("<t", [bash("yes | head -c 5M > same-for-all; date +%N > own-$RANDOM$RANDOM") + claim("done")])
        job = daemon.job_file(*(contract(f"t{number}") for number in range(TENANTS)), verify="test -e same-for-all")
        daemon.start().ctl("submit", "-f", job, "--source", tree, "--out", folder / "out")
        peak = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{daemon.process.pid}/status").read_text())[0]
        daemon.log.unlink()
    stored = sum(file.stat().st_size for file in daemon.state_dir.glob("jobs/*/*.sqlite*"))
    shutil.rmtree(folder)
    return int(peak) / 1024, stored / MiB


def memory_and_store(tree: Path, idle_peak: float) -> bool:
    files = sum(file.stat().st_size for file in tree.rglob("*.py")) / MiB
    peak, stored = whole_job(tree, tree.with_name("daemon"))
    print(f"\na whole job with {TENANTS} tenants, who each add the same 5 MiB")
    print(f"  the daemon's peak: {peak:.0f} MiB, against {idle_peak:.0f} MiB with 20 files")
    flat = meets("MiB more memory", peak - idle_peak, at_most=32)
    return flat & meets("store / distinct files", stored / (files + 5), at_most=1.15)


async def merging(snapshots: Repository) -> bool:
    objects = snapshots.objects
    start = snapshots.write(entries(5_000), "Files")

    def one_more_file(number: int) -> str:
        draft, content = TreeBuilder(objects, objects.commit(start).root), b"%d\n" % number
        draft.put(Item(f"p0/d0/new{number}", FILE, objects.add_blob(content), len(content)))
        return objects.add_commit(draft.save(), [start], "Changes")

    async def merged(commits: list[str]) -> None:
        assert objects.commit(merge(snapshots, commits).commit).root.files == 5_000 + len(commits)

    with objects.transaction():
        sides = [one_more_file(number) for number in range(1000)]
    timings = await interleave({f"{count:,}": partial(merged, sides[:count]) for count in (256, 1000)}, 5, warm_up=1)
    print_timings("merging so many snapshots of one new file each", timings)
    few, many = (timing.median for timing in timings.values())
    return meets("time for each of 1,000 / of 256", (many / 1000) / (few / 256), at_most=1.5)


async def one_size(backend: DockerBackend, image: str, count: int, idle_peak: float) -> bool:
    print(f"\n== {count:,} files, {count * MEAN_FILE_BYTES // 10**6} MB")
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        tree = write_tree(folder / "tree", count)
        snapshots = await stack.enter_async_context(aclosing(await Snapshots.open(folder / "store")))
        bench = Bench(backend, image, snapshots, await snapshots.writing(Repository.write, entries(count), "Files"))
        stack.push_async_callback(bench.aclose)
        met = [await filling(bench, tree, ROUNDS[count]), memory_and_store(tree, idle_peak)]
        return all([*met, await snapshotting(bench, tree)])


async def main() -> bool:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        backend = DockerBackend(Settings(state_dir=folder / "state"), f"bench-{os.getpid()}")
        stack.push_async_callback(backend.aclose)
        image = await backend.prepare_image("slim", print)
        met = [await merging(stack.enter_context(closing(Repository(folder / "store"))))]
        idle_peak, _ = whole_job(write_tree(folder / "tree", 20), folder / "daemon")
        return all(met + [await one_size(backend, image, count, idle_peak) for count in ROUNDS])


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
