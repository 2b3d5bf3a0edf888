"""How the CPU time of a plan's merges grows with its size. Give the numbers of contracts as arguments."""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from landlordd.store.snapshots.repository import Repository
from tests.support.plans import fan_in, ladder, random_plan, run_plan

SIZES = (200, 1_000, 5_000)
SHAPES = {"ladder": ladder, "fan-in": fan_in, "random": random_plan}


def cpu_seconds(plan: list[list[int]]) -> float:
    with tempfile.TemporaryDirectory() as folder, closing(Repository(Path(folder))) as snapshots:
        began = time.process_time()
        files = run_plan(snapshots, plan)
        taken = time.process_time() - began
    assert len(files) == len(plan) + 1, "the result lacks a contract's file"
    return taken


if __name__ == "__main__":
    for name, shape in SHAPES.items():
        for size in map(int, sys.argv[1:] or SIZES):
            seconds = cpu_seconds(shape(size))
            print(f"{name}, {size:,} contracts: {seconds:.1f} s of CPU, {seconds / size * 1000:.1f} ms each")
