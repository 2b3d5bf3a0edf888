"""`bash true` through the shim, beside a bare subprocess and `docker exec`. It needs no peers."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiodocker import Docker

from benchmarks.boxes import BARE, EXEC, OURS, own_trials
from benchmarks.measure import Contender, interleave, meets, print_timings, rest
from benchmarks.peers.trial import Trial


async def fifty(trial: Trial) -> None:
    for _ in range(50):
        await trial.true()


@asynccontextmanager
async def echoing(docker: Docker, image: str) -> AsyncIterator[Contender]:
    """One byte through `cat` over an attached stream: no shim can answer sooner."""
    request = {"Image": image, "Entrypoint": ["cat"], "OpenStdin": True, "HostConfig": {"NetworkMode": "none"}}
    container = await docker.containers.run(request)
    try:
        async with container.attach(stdin=True, stdout=True) as stream:

            async def echo() -> None:
                await stream.write_in(b"x")
                assert (await stream.read_out()).data == b"x"

            yield echo
    finally:
        await container.delete(force=True)


async def main() -> bool:
    async with own_trials() as (trials, docker, image):
        for trial in trials.values():
            await trial.hold()
        # With no pause, the shim has no time to start the next shell ahead.
        in_a_row = await interleave({name: partial(fifty, trials[name]) for name in (OURS, BARE)}, 20)
        async with echoing(docker, image) as echo:
            contenders = {name: trial.true for name, trial in trials.items()} | {"the engine's relay alone": echo}
            rested = await interleave(contenders, 100, between=rest)
    print_timings("bash true, 50 times back to back", in_a_row)
    print_timings("bash true after 20 ms of rest, as between two model calls", rested)
    met = meets("Landlord / bare", rested[OURS].median / rested[BARE].median, at_most=1.25)
    return met & meets("docker exec / Landlord", rested[EXEC].median / rested[OURS].median, at_least=10)


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
