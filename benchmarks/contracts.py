"""Whether the time for each contract grows with their number. Each writes a file in a container of its own."""

import sys

import psutil

from benchmarks.measure import meets
from benchmarks.rig import duration, finish, submit, warm_daemon
from landlordd.testing import bash, claim
from tests.support.daemons import Daemon
from tests.support.engines import contract


def seconds_each(daemon: Daemon, count: int) -> float:
    process = psutil.Process(daemon.process.pid)
    cpu_before = sum(process.cpu_times()[:2])
    result = finish(daemon, submit(daemon, [contract(f"many{number}") for number in range(count)]))
    assert daemon.client.export(result.id, daemon.folder / result.id) == count
    seconds, cpu = duration(daemon, result.id) / count, (sum(process.cpu_times()[:2]) - cpu_before) / count
    print(f"  {count:5,} contracts: {seconds * 1000:.0f} ms each, with {cpu * 1000:.0f} ms of the daemon's CPU")
    return seconds


def main() -> bool:
    print("\nContracts in one job")
    with warm_daemon() as daemon:
        daemon.model.script("<many", lambda _: bash("mktemp -p .") + claim("done"))
        few, many = seconds_each(daemon, 100), seconds_each(daemon, 1000)
    return meets("a contract of 1,000 / of 100", many / few, at_most=1.5)


if __name__ == "__main__":
    sys.exit(not main())
