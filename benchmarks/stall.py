"""The event loop's worst stall while an engine takes large snapshots, merges them and sends their diff."""

import asyncio
import gc
import os
import sys
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar

from benchmarks.measure import meets
from landlordd.testing import ScriptedModel, bash, claim
from tests.support.engines import Rig, contract

T = TypeVar("T")

FILES = 5_000
DEPENDENTS = 8
TICK = 0.005
TARGET_MS = 250


async def watched(title: str, work: Awaitable[T], met: list[bool]) -> T:
    """Print the longest time by which a short sleep overran while `work` went on."""
    task, worst, began = asyncio.ensure_future(work), 0.0, time.perf_counter()
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(TICK)
        worst = max(worst, time.perf_counter() - before - TICK)
    print(f"\n{title}, in {time.perf_counter() - began:.1f} s")
    met.append(meets("the loop's worst stall in ms", worst * 1000, at_most=TARGET_MS))
    return task.result()


async def measure(rig: Rig, model: ScriptedModel) -> bool:
    met: list[bool] = []
    model.script("<top>", [bash("sed -i '1s/^/top /' src/*; seq 2000000 > large") + claim("done")])
    model.script("<bottom>", [bash("sed -i '$s/^/bottom /' src/*") + claim("done")])
    model.script("<after", [claim("done")])
    await rig.run(contract("after"))  # so that the image is built and the imports are done
    source = {f"src/f{n}": "".join(f"line {line} of {n}\n" for line in range(100)) for n in range(FILES)}
    after = (contract(f"after{n}", depends_on=["top", "bottom"]) for n in range(DEPENDENTS))
    job = await rig.submit(contract("top"), contract("bottom"), *after, source=source)
    title = f"two snapshots that edit the same {FILES:,} files, and their merge for {DEPENDENTS} dependents"
    result = await watched(title, rig.engine.wait(job), met)
    assert result.status == "complete", result.reason

    async def diff() -> int:
        async with rig.engine.files(job) as delivery:
            return sum([len(chunk) async for chunk in delivery.snapshots.patch(delivery.start, delivery.end)])

    assert await watched("the diff of those files, and of one with 2,000,000 lines", diff(), met) > 15_000_000
    return all(met)


async def main() -> bool:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        os.environ.update(model.env)
        gc.freeze()  # The daemon does the same before it opens its engine.
        rig = Rig(Path(folder))
        try:
            return await measure(rig, model)
        finally:
            await rig.close()


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
