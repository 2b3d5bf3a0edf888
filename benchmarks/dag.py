"""A plan three deep and four wide, against the time that its model calls alone must take."""

import sys

from benchmarks.measure import Timing, meets, print_timings
from benchmarks.rig import duration, finish, submit, warm_daemon
from landlordd.testing import bash, claim, write
from tests.support.engines import contract

DEEP, WIDE, STEPS = 3, 4, 3
MODEL_SECONDS = 1
ROUNDS = 5


def main() -> bool:
    layers = [[f"layer{depth}-{place}" for place in range(WIDE)] for depth in range(DEEP)]
    contracts = [
        contract(role, depends_on=before)
        for before, layer in zip([[], *layers], layers, strict=False)
        for role in layer
    ]
    with warm_daemon() as daemon:
        for role in (each["role"] for each in contracts):
            steps = [write(role, role), bash(f"test -s {role}"), claim("done")]
            daemon.model.script(f"<{role}>", [step.after(MODEL_SECONDS) for step in steps])
        taken = Timing([duration(daemon, finish(daemon, submit(daemon, contracts)).id) for _ in range(ROUNDS)])
    print_timings("Twelve tenants, each needing all four of the layer before", {"the job": taken})
    return meets("DAG / its critical path", taken.median / (DEEP * STEPS * MODEL_SECONDS), at_most=1.05)


if __name__ == "__main__":
    sys.exit(not main())
