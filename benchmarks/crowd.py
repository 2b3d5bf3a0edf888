"""256 tenants alive at once, each in its container."""

import sys
import time

import psutil

from benchmarks.measure import Timing, meets, print_timings
from benchmarks.rig import duration, finish, submit, warm_daemon
from landlordd.spec.job import MiB
from landlordd.testing import Answer, Hold, Received, bash, claim
from tests.support.engines import contract

TENANTS = 256


def main() -> bool:
    hold = Hold()

    def next_step(request: Received) -> Answer:
        """None may end until all have run a command."""
        return claim("done").held(hold) if request.turn else bash("mktemp -p .")

    with warm_daemon(max_tenants=TENANTS) as daemon:
        model, process = daemon.model, psutil.Process(daemon.process.pid)
        model.script("<crowd", next_step)
        cpu_before = sum(process.cpu_times()[:2])
        job = submit(daemon, [contract(f"crowd{number}") for number in range(TENANTS)])
        answers, peak, has_ended = [], 0, False
        while not has_ended:
            time.sleep(0.25)
            began = time.perf_counter()
            has_ended = daemon.client.status(job).status.has_ended
            answers.append(time.perf_counter() - began)
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
            if sum(request.turn == 1 for request in model.requests_for("<crowd")) == TENANTS:
                hold.release()
        result = finish(daemon, job)
        cpu = sum(process.cpu_times()[:2]) - cpu_before
        assert {tenant.attempts for tenant in result.tenants.values()} == {1}
        merged = daemon.client.export(job, daemon.folder / "out")
        print_timings(f"{TENANTS} tenants at once, in {duration(daemon, job):.0f} s", {"status": Timing(answers)})
    print(f"  the daemon's CPU: {cpu / TENANTS * 1000:.0f} ms a tenant; the slowest status: {max(answers):.2f} s")
    return meets("tenants merged", merged, at_least=TENANTS) & meets("daemon's peak MiB", peak / MiB, at_most=300)


if __name__ == "__main__":
    sys.exit(not main())
