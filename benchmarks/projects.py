"""A large project beside an empty one, `git worktree add` and `docker run`. Arguments choose other numbers of files."""

import asyncio
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from benchmarks.files import EDITED, write_tree
from benchmarks.measure import Timing, interleave, meets, print_timings
from landlordd.sandbox.walk import walk
from landlordd.spec.job import MiB
from landlordd.testing import Hold, ScriptedModel, bash, claim
from tests.support.daemons import Daemon
from tests.support.engines import contract
from tests.support.repositories import git, repository

SETUP_MEGABYTES = {10_000: 500, 100_000: 2000}
"""By the number of files in the source. Any other number gets 50 KB for each."""
ROUNDS = {10_000: 5}
"""Any other size gets three."""
TENANTS = 16
INSTALL = """
import os, sys
block = os.urandom(25_000)
for number in range(int(sys.argv[1]) * 40):
    os.makedirs(f"node_modules/p{number // 20}", exist_ok=True)
    with open(f"node_modules/p{number // 20}/f{number}.js", "wb") as file:
        file.write(block)
"""
FIRST, CHECK, JOB, NEXT = (
    "A tenant's first command answers",
    "A `true` check",
    "A job of three tenants in a chain, from `submit` to its summary",
    "From `submit` to the first model call, on the next commit",
)
EMPTY, LARGE, WORKTREE = "an empty project", "the project", "git worktree add"


def disk_use(folder: Path) -> float:
    """In MiB. A file with several names counts once."""
    return sum({found.status.st_ino: found.status.st_blocks for found in walk(folder)}.values()) * 512 / MiB


class Project:
    """A project has a daemon to itself, so that the daemon's memory can be told apart."""

    def __init__(self, stack: ExitStack, folder: Path, files: int, megabytes: int) -> None:
        self.source = write_tree(repository(folder / "source"), max(files, 1))
        (self.source / "install.py").write_text(INSTALL)
        (self.source / ".gitignore").write_text("node_modules\n")
        git(self.source, "-c", "core.compression=1", "add", "--all")
        git(self.source, "-c", "gc.auto=0", "commit", "--quiet", "--message=Files")
        git(self.source, "repack", "-adq", "--window=0")
        self.install = f"python3 install.py {megabytes}"
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self._model = stack.enter_context(ScriptedModel())
        self.daemon = stack.enter_context(Daemon(folder / "daemon", self._model, max_tenants=TENANTS))
        self.daemon.env["XDG_CACHE_HOME"] = str(folder / "cache")
        stack.callback(self.daemon.start().log.unlink)
        self._model.script("<chain", [bash("date +%N > edit-$RANDOM"), claim("done")])

    def _submit(self, *contracts: dict[str, object], detach: bool = False) -> str:
        fields = {"setup": self.install, "setup_inputs": ["install.py"], "verify": "git --version"}
        job = self.daemon.job_file(*contracts, **fields, budget={"max_dollars": 10_000})
        return str(self.daemon.json("submit", "-f", job, "--source", self.source, *["--detach"] * detach)["id"])

    async def run_chain(self) -> None:
        """Each job is on a new commit."""
        (self.source / EDITED).write_text(secrets.token_hex())
        git(self.source, "-c", "gc.auto=0", "commit", "--quiet", "--message=Next", EDITED)
        point, roles = {"name": "done", "verify": "true"}, ["chain0", "chain1", "chain2"]
        chain = [contract(role, point, depends_on=roles[:number][-1:]) for number, role in enumerate(roles)]
        before, began = len(self._model.requests), time.monotonic()
        job = self._submit(*chain)
        self.seconds[JOB].append(time.monotonic() - began)
        requests = self._model.requests[before:]
        self.seconds[NEXT].append(requests[0].arrived - began)
        events, clock = list(self.daemon.client.events(job)), time.time() - time.monotonic()
        starts = [datetime.fromisoformat(event.time).timestamp() for event in events if event.type == "tenant_started"]
        self.seconds[FIRST] += [
            answer.arrived + clock - start for start, answer in zip(starts, requests[1::2], strict=True)
        ]
        checks = [event for event in events if event.type == "check_finished"]
        self.seconds[CHECK] += [check.seconds for check in checks if check.command == "true"]

    def added_by_live_tenants(self) -> float:
        hold, before = Hold(), disk_use(self.daemon.state_dir)
        self._model.script("<live", [bash("git status; date > edit"), claim("done").held(hold)])
        job = self._submit(*(contract(f"live{number}") for number in range(TENANTS)), detach=True)
        hold.wait(TENANTS, timeout=1800)
        added = disk_use(self.daemon.state_dir) - before
        self.daemon.ctl("cancel", job)
        hold.release()
        return added

    def peak_memory(self) -> float:
        status = Path(f"/proc/{self.daemon.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) / 1024


def run(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@contextmanager
def image_with(source: Path, base: str) -> Iterator[str]:
    container = run("docker", "create", "--entrypoint=true", base)
    try:
        run("docker", "cp", source, f"{container}:/project")
        image = run("docker", "commit", "--change=LABEL landlord.image=", container)
    finally:
        run("docker", "rm", container)
    try:
        yield image
    finally:
        run("docker", "rmi", image)


async def measure(
    folder: Path, empty: Project, large: Project, image: str, rounds: int
) -> dict[str, dict[str, Timing]]:
    others: dict[str, list[float]] = defaultdict(list)

    async def worktree() -> None:
        began, tree = time.monotonic(), folder / "worktree"
        git(large.source, "worktree", "add", "--quiet", "--force", "--detach", tree)
        others[WORKTREE].append(time.monotonic() - began)
        run("cp", "-a", large.source / "node_modules", tree)
        others[f"{WORKTREE}, and a copy of the setup"].append(time.monotonic() - began)
        shutil.rmtree(tree)

    async def docker_run() -> None:
        began = time.monotonic()
        run("docker", "run", "--rm", "--network=none", image)
        others["docker run, with all built in"].append(time.monotonic() - began)

    async def settle() -> None:
        """What one contender wrote must not be flushed on the next one's time."""
        os.sync()

    contenders = {EMPTY: empty.run_chain, LARGE: large.run_chain, WORKTREE: worktree, "docker": docker_run}
    await interleave(contenders, rounds, warm_up=0, between=settle)
    peers = {name: Timing(seconds) for name, seconds in others.items()}
    timings = {
        title: {EMPTY: Timing(empty.seconds[title]), LARGE: Timing(large.seconds[title])}
        for title in (FIRST, CHECK, JOB, NEXT)
    }
    timings[FIRST] |= peers
    timings[NEXT][WORKTREE] = peers[WORKTREE]
    return timings


async def one_size(files: int) -> bool:
    megabytes = SETUP_MEGABYTES.get(files, files // 20)
    print(f"\n== {files:,} files, and a setup of {megabytes:,} MB")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        empty, large = Project(stack, folder / "empty", 0, 0), Project(stack, folder / "large", files, megabytes)
        for project in (empty, large):
            await project.run_chain()
        print(f"The first job, with its whole upload, its setup and its layer: {large.seconds[JOB][0]:.1f} s")
        empty.seconds.clear()
        large.seconds.clear()
        subprocess.run(large.install.split(), cwd=large.source, check=True)  # noqa: ASYNC221
        size = disk_use(large.source) - disk_use(large.source / ".git")
        image = stack.enter_context(image_with(large.source, large.daemon.client.build_image("slim")))
        timings = await measure(folder, empty, large, image, ROUNDS.get(files, 3))
        peaks = empty.peak_memory(), large.peak_memory()
        added = large.added_by_live_tenants()
    met = []
    for title, other, at_most in ((FIRST, EMPTY, 2), (CHECK, EMPTY, 2), (JOB, EMPTY, 3), (NEXT, WORKTREE, 1)):
        print_timings(title, row := timings[title])
        met.append(meets(f"{LARGE} / {other}", row[LARGE].median / row[other].median, at_most=at_most))
    print(f"\n{TENANTS} live tenants add {added:.1f} MiB to the disk, and one copy is {size:,.0f} MiB")
    met.append(meets("copies", added / size, at_most=0.2))
    print(f"\nThe daemon's peak is {peaks[1]:.0f} MiB, against {peaks[0]:.0f} MiB for {EMPTY}")
    return all([*met, meets("MiB more", peaks[1] - peaks[0], at_most=64)])


if __name__ == "__main__":
    sizes = list(map(int, sys.argv[1:])) or SETUP_MEGABYTES
    sys.exit(not all([asyncio.run(one_size(files)) for files in sizes]))  # noqa: C419
