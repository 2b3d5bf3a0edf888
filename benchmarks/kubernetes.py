"""What a pod costs: its start, a command, and the daemon's CPU and memory per tenant. Brings up the test cluster."""

import asyncio
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.boxes import fresh_spec, run_true
from benchmarks.measure import interleave, print_timings
from landlordd.spec.job import MiB
from landlordd.testing import Hold, ScriptedModel, bash, claim
from tests.suites.kubernetes.cluster import Cluster, running_cluster
from tests.suites.kubernetes.helpers import backend_on
from tests.support.daemons import Daemon
from tests.support.engines import contract

TENANTS = 16
STEPS = 25
IDLE_SECONDS = 20
SECONDS_PER_STEP = 10
"""Assumed, for the estimate: a model call and its command."""


async def sandboxes(cluster: Cluster) -> None:
    async with backend_on(cluster) as backend:
        image = await backend.prepare_image("slim", print)

        async def start() -> None:
            async with backend.open(fresh_spec(image)) as sandbox:
                await run_true(sandbox)

        starts = await interleave({"pod": start}, 10, warm_up=1, between=lambda: asyncio.sleep(2))
        print_timings("from nothing to the end of a first command, with the network check", starts)
        async with backend.open(fresh_spec(image)) as sandbox:
            trips = await interleave({"shim": lambda: run_true(sandbox)}, 200, between=lambda: asyncio.sleep(0.02))
        print_timings("bash -c true after 20 ms of rest", trips)


class Load:
    """Tenants whose every step changes a file and prints 4 KB, held before their steps and after them."""

    def __init__(self, daemon: Daemon, name: str, tenants: int) -> None:
        self.before, self.after = Hold(), Hold()
        self._daemon = daemon
        first, *rest = (bash(f"seq {step} {step + 1000} | tee $RANDOM") for step in range(STEPS))
        roles = [f"{name}-{number}" for number in range(tenants)]
        for role in roles:
            daemon.model.script(
                f"<{role}>", [bash("true"), first.held(self.before), *rest, claim("done").held(self.after)]
            )
        file = daemon.job_file(*map(contract, roles), budget={"max_dollars": 1000})
        self._job = daemon.json("submit", "--detach", "-f", file)["id"]

    def end(self) -> None:
        self._daemon.ctl("cancel", self._job)


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def daemon_costs(daemon: Daemon) -> None:
    process = psutil.Process(daemon.process.pid)
    warm_up = Load(daemon, "warm", 1)
    warm_up.before.release()
    warm_up.after.wait(timeout=600)
    warm_up.end()

    memory, marks = process.memory_info().rss, [cpu_seconds(process)]
    load = Load(daemon, "load", TENANTS)
    load.before.wait(TENANTS, timeout=600)
    marks.append(cpu_seconds(process))
    time.sleep(IDLE_SECONDS)
    marks.append(cpu_seconds(process))
    load.before.release()
    load.after.wait(TENANTS, timeout=600)
    marks.append(cpu_seconds(process))
    grown = process.memory_info().rss - memory
    load.end()

    start, idle, steps = ((end - begin) / TENANTS for begin, end in pairwise(marks))
    share = idle / IDLE_SECONDS + steps / STEPS / SECONDS_PER_STEP
    print(f"\nthe daemon, for each of {TENANTS} tenants")
    print(f"  CPU to start it, with its first step  {start * 1000:7.1f} ms")
    print(f"  CPU for a step, with its snapshot     {steps / STEPS * 1000:7.1f} ms")
    print(f"  CPU for a second of waiting           {idle / IDLE_SECONDS * 1000:7.2f} ms")
    print(
        f"  memory after {STEPS} steps                 {grown / TENANTS / MiB:7.2f} MiB, on top of {memory / MiB:.0f}"
    )
    print(f"  estimate: {0.5 / share:.0f} tenants use half a core, at a step every {SECONDS_PER_STEP} s")


def main() -> None:
    with running_cluster() as cluster, tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        asyncio.run(sandboxes(cluster))
        with Daemon(Path(folder), model, max_tenants=TENANTS, **cluster.settings()) as daemon:
            daemon_costs(daemon.start())
            daemon.log.unlink()


if __name__ == "__main__":
    main()
