"""`bash true` through the shim, beside a bare subprocess and `docker exec`. It needs no peers."""

import asyncio
import sys
from functools import partial

from benchmarks.boxes import BARE, EXEC, OURS, own_trials
from benchmarks.measure import interleave, meets, print_timings, rest
from benchmarks.peers.trial import Trial


async def fifty(trial: Trial) -> None:
    for _ in range(50):
        await trial.true()


async def main() -> bool:
    async with own_trials() as (trials, _, _):
        for trial in trials.values():
            await trial.hold()
        # With no pause, the shim has no time to start the next shell ahead.
        in_a_row = await interleave({name: partial(fifty, trials[name]) for name in (OURS, BARE)}, 20)
        rested = await interleave({name: trial.true for name, trial in trials.items()}, 100, between=rest)
    print_timings("bash true, 50 times back to back", in_a_row)
    met = meets("Landlord / bare", in_a_row[OURS].median / in_a_row[BARE].median, at_most=1.5)
    print_timings("bash true after 20 ms of rest, as between two model calls", rested)
    met &= meets("Landlord / bare", rested[OURS].median / rested[BARE].median, at_most=1.25)
    return met & meets("docker exec / Landlord", rested[EXEC].median / rested[OURS].median, at_least=10)


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
