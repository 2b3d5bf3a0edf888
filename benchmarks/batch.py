"""How long `submit --each` takes for 100 jobs on a repository of 10,000 files, beside `submit` for one."""

import asyncio
import subprocess
import sys
from functools import partial

from benchmarks.files import write_tree
from benchmarks.measure import interleave, meets, print_timings
from benchmarks.rig import warm_daemon
from landlordd.testing import Hold, finish

FILES, JOBS, ROUNDS = 10_000, 100, 5


async def main() -> bool:
    with warm_daemon(max_tenants=2) as daemon:
        source = write_tree(daemon.folder / "source", FILES)
        git = "git init -q && git add -A && git -c user.name=b -c user.email=b@example.com commit -qm Start"
        subprocess.run(git, shell=True, cwd=source, check=True)  # noqa: ASYNC221
        backlog = daemon.folder / "backlog.txt"
        backlog.write_text("".join(f"Backlog item {number}\n" for number in range(JOBS)))
        daemon.model.script("Backlog item", [finish().held(Hold())])

        async def submit(*work: object) -> None:
            daemon.ctl("submit", *work, "--source", source, "--label", "timed", "--detach")

        async def cancel() -> None:
            daemon.client.cancel_all([job for job in daemon.client.jobs(JOBS)[::-1] if not job.ended])

        # The daemon has these files from the round that warms up, which is the quickest that one job can be.
        contenders = {"1 job": partial(submit, "Backlog item"), f"{JOBS} jobs": partial(submit, "--each", backlog)}
        timings = await interleave(contenders, ROUNDS, warm_up=1, between=cancel)
        await cancel()
    print_timings(f"submit --detach, on {FILES:,} files", timings)
    one, many = (timing.median for timing in timings.values())
    return meets(f"{JOBS} jobs / 1 job", many / one, at_most=3)


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
