"""What a sandbox costs beside its peers: a command, a file, its start and its memory. Draws the chart."""

import asyncio
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from aiodocker import Docker

from benchmarks import peers
from benchmarks.boxes import BARE, EXEC, OURS, own_trials
from benchmarks.measure import Timing, interleave, meets, print_timings, rest
from landlordd.spec.job import MiB
from landlordd.spec.text import one_line

PEERS = ("swe-rex", "mini-swe-agent", "openai-agents")
CHART = peers.ROOT / "docs/pictures/sandboxes.svg"
TRUE, _, LARGE, ONE, MANY = ROUNDS = (
    ("bash true", "true", [], 200),
    ("Write and read 4 KiB", "files", [4096], 20),
    ("Write and read 5 MiB", "files", [5 * MiB], 20),
    ("One sandbox ready", "ready", [1], 20),
    ("16 sandboxes at once", "ready", [16], 5),
)


@contextmanager
def peers_process(image: str) -> Iterator[Any]:
    """Gives a function that runs one method of one peer's trial."""
    reading, writing = os.pipe()
    quiet = os.environ | {"MSWEA_SILENT_STARTUP": "1", "MSWEA_GLOBAL_CONFIG_DIR": str(peers.FOLDER)}
    command = peers.command("sandboxes", image, str(writing))
    with (
        os.fdopen(reading) as answers,
        subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[writing], env=quiet, text=True) as process,
    ):
        os.close(writing)

        async def ask(name: str, method: str, arguments: list[int]) -> Any:
            print(json.dumps([name, method, arguments]), file=process.stdin, flush=True)
            answer = json.loads(await asyncio.to_thread(answers.readline) or '{"error": "the peers have crashed"}')
            if "error" in answer:
                raise RuntimeError(answer["error"])
            return answer["result"]

        yield ask


async def idle_memory(docker: Docker, container: str) -> float:
    """In MiB, without the page cache, which the kernel takes back when it likes."""
    memory = (await docker.containers.container(container).stats(stream=False))[0]["memory_stats"]
    return (memory["usage"] - memory["stats"]["active_file"] - memory["stats"]["inactive_file"]) / MiB


async def measure() -> tuple[dict[str, dict[str, Timing]], dict[str, float]]:
    async with own_trials() as (trials, docker, image):
        with peers_process(image) as ask_peer:
            failures: dict[tuple[str, str], str] = {}

            async def ask(title: str, name: str, method: str, arguments: list[int]) -> Any:
                """A peer that fails at a question gives None, and is not asked it again."""
                if (title, name) in failures:
                    return None
                try:
                    if name in trials:
                        return await getattr(trials[name], method)(*arguments)
                    return await ask_peer(name, method, arguments)
                except Exception as error:
                    if name == OURS:
                        raise
                    failures[title, name] = one_line(str(error) or type(error).__name__)
                    return None

            names = [*trials, *PEERS]
            containers = {name: await ask("hold", name, "hold", []) for name in names}
            memory, timings = {}, {}
            for title, method, arguments, rounds in ROUNDS:
                contenders = {name: partial(ask, title, name, method, arguments) for name in names}
                row = await interleave(contenders, rounds, warm_up=1, between=rest, self_timed=True)
                timings[title] = {name: row[name] for name in names if (title, name) not in failures}
                failed = {name: failures[title, name] for name in names if (title, name) in failures}
                print_timings(title, timings[title], failed)
                memory = memory or {name: await idle_memory(docker, id_) for name, id_ in containers.items() if id_}
    return timings, memory


def judge(timings: Mapping[str, Mapping[str, Timing]], memory: Mapping[str, float]) -> bool:
    def over(question: tuple[Any, ...], *names: str) -> float:
        """The best of the named, over Landlord. If all of those have failed, Landlord has won."""
        row = timings[question[0]]
        return min((row[name].median for name in names if name in row), default=math.inf) / row[OURS].median

    print("\nIdle, in MiB: " + ", ".join(f"{name} {size:.1f}" for name, size in memory.items()) + "\n")
    return all(
        [
            meets("bash true, Landlord / bare", 1 / over(TRUE, BARE), at_most=1.25),
            meets("bash true, swe-rex / Landlord", over(TRUE, "swe-rex"), at_least=1.5),
            meets("5 MiB, best peer / Landlord", over(LARGE, EXEC, *PEERS), at_least=2),
            meets("one ready, Landlord / aiodocker", 1 / over(ONE, EXEC), at_most=1),
            meets("16 ready, Landlord / aiodocker", 1 / over(MANY, EXEC), at_most=1),
            meets("idle MiB", memory[OURS], at_most=12),
        ]
    )


def main() -> bool:
    timings, memory = asyncio.run(measure())
    names = (OURS, BARE, EXEC, *PEERS)
    medians = {
        title: {name: row[name].median * 1000 if name in row else None for name in names}
        for title, row in timings.items()
    }
    subprocess.run(peers.command("chart", str(CHART)), input=json.dumps(medians), text=True, check=True)
    return judge(timings, memory)


if __name__ == "__main__":
    sys.exit(not main())
