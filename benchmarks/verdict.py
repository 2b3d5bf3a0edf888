"""What the baseline and the comparison add to a job whose model calls take longer than its check."""

import asyncio
import os
import secrets
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import AsyncMock, patch

import structlog

from benchmarks.measure import Timing, interleave, meets, print_timings
from landlordd.engine.evidence.baseline import Baseline
from landlordd.engine.evidence.comparison import Comparisons
from landlordd.testing import ScriptedModel, bash, finish, write
from tests.support.engines import Rig

ROUNDS = 5
MODEL_SECONDS = 3
VERIFY = 'sleep 2 && for each in tests/*; do sh "$each" || exit 1; done'
REPLIES = [bash("cat answer"), write("answer", "42\n") + write("tests/new", "grep 42 answer\n"), finish()]
PARTS = ("until the first call", "from there to the last reply", "the final check, to the end")


async def run_job(rig: Rig, model: ScriptedModel, *, has_extra_runs: bool) -> list[float]:
    """Return the seconds of each part. The files are new each time, so that no baseline is reused."""
    source = {"answer": "41\n", "tests/old": f"test -e answer # {secrets.token_hex()}\n"}
    with ExitStack() as patches:
        if not has_extra_runs:
            patches.enter_context(patch.object(Baseline, "start", AsyncMock()))
            patches.enter_context(patch.object(Comparisons, "_run_without", AsyncMock(return_value=None)))
        began = time.monotonic()
        result = await rig.run(goal="<goal>", how={"mode": "single"}, source=source, verify=VERIFY)
        ended = time.monotonic()
    assert (result.evidence, bool(result.baseline)) == ("proven" if has_extra_runs else "checked", has_extra_runs)
    first, *_, last = model.requests[-len(REPLIES) :]
    return [first.arrived - began, last.answered - first.arrived, ended - last.answered]


async def main() -> bool:
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    runs: dict[bool, list[list[float]]] = {True: [], False: []}
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        os.environ.update(model.env)
        model.script("<goal>", [reply.after(MODEL_SECONDS) for reply in REPLIES])
        rig = Rig(Path(folder))
        await rig.open(max_tenants=1)

        async def run(has_extra_runs: bool) -> None:
            runs[has_extra_runs].append(await run_job(rig, model, has_extra_runs=has_extra_runs))

        try:
            whole = await interleave({"with": lambda: run(True), "without": lambda: run(False)}, ROUNDS, warm_up=1)
        finally:
            await rig.close()
    print_timings("A whole job, with the extra runs and without them", whole)
    added = []
    for index, part in enumerate(PARTS):
        ours, bare = (Timing([each[index] for each in runs[key][1:]]) for key in (True, False))
        print_timings(part.capitalize(), {"with": ours, "without": bare})
        added.append(ours.median - bare.median)
    return meets("seconds added while the agent works", added[1], at_most=0.1) & meets(
        "the whole job, with / without", whole["with"].median / whole["without"].median, at_most=1.05
    )


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
