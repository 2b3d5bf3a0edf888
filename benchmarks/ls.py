"""How long `landlordctl ls` takes, beside the least that a program built on click can."""

import asyncio
import subprocess
import sys
from functools import partial

from benchmarks.measure import interleave, meets, print_timings
from benchmarks.rig import warm_daemon
from tests.support.daemons import LANDLORDCTL


async def main() -> bool:
    with warm_daemon() as daemon:

        async def run(*command: str) -> None:
            subprocess.run(command, env=daemon.env, check=True, capture_output=True)  # noqa: ASYNC221

        contenders = {
            "landlordctl ls": partial(run, LANDLORDCTL, "ls"),
            'python -c "import click"': partial(run, sys.executable, "-c", "import click"),
        }
        timings = await interleave(contenders, 30)
    print_timings("A command of the client", timings)
    ours, least = (timing.median for timing in timings.values())
    return meets("ls / importing click", ours / least, at_most=4)


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
