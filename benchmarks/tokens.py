"""What jobs cost in tokens, by the scripted server's count and at the default model's prices, with its cache."""

import asyncio
import json
import math
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.measure import meets
from landlordd.agent import compaction
from landlordd.testing import Answer, Received, ScriptedModel, bash, call, claim, say
from landlordd.testing.prefixes import CHARACTERS_PER_TOKEN
from tests.support.engines import Rig, contract

STEPS = 300
RESULT_TOKENS = 2000


class LongTask:
    """A long task reads a result at each step. After a summary it first reads again what it had lost."""

    def __init__(self) -> None:
        self.steps = self.summaries = self.rereads_due = 0

    def __call__(self, request: Received) -> Answer:
        if "Write a summary" in request.last_message:
            self.summaries += 1
            self.rereads_due = compaction.REREAD_TOKENS // RESULT_TOKENS
            return say("word" * compaction.SUMMARY_TOKENS)
        if self.rereads_due:
            self.rereads_due -= 1
        else:
            self.steps += 1
        if self.steps == STEPS:
            return claim("done")
        return bash(f"printf '%0{RESULT_TOKENS * CHARACTERS_PER_TOKEN}d' {self.steps}{self.rereads_due}")


async def long_task(rig: Rig, model: ScriptedModel, role: str) -> float:
    model.script(f"<{role}>", task := LongTask())
    result = await rig.run(contract(role, max_steps=1000), budget={"max_dollars": 100})
    assert result.status == "complete", result.reason
    largest = max(request.prompt.tokens for request in model.requests_for(f"<{role}>"))
    print(
        f"  {role}: ${result.cost.dollars:.2f} in {result.cost.steps} steps and {task.summaries} summaries; "
        f"the largest prompt had {largest:,} tokens"
    )
    return result.cost.dollars


async def long_tasks(rig: Rig, model: ScriptedModel) -> bool:
    print(f"\n{STEPS} steps with results of {RESULT_TOKENS:,} tokens")
    with patch.object(compaction, "MIN_REPLIES", math.inf):
        late = await long_task(rig, model, "summed up only near the limit")
    early = await long_task(rig, model, "summed up to save money")
    return meets("cost, the second / the first", early / late, at_most=0.5)


async def small_fix(rig: Rig, model: ScriptedModel) -> bool:
    print("\nA one-file fix, submitted as a goal")
    goal = "Make add() add"
    model.script(goal, [bash("cat sums.py"), bash("sed -i s/-/+/ sums.py"), call("finish", summary="It subtracted.")])
    verify = "python3 -c 'import sums; assert sums.add(1, 2) == 3'"
    result = await rig.run(goal=goal, source={"sums.py": "def add(a, b):\n    return a - b\n"}, verify=verify)
    assert result.status == "complete", result.reason
    first = model.requests[0]
    opening = json.dumps([list(first.tools.values()), first.system, first.messages], separators=(",", ":"))
    print(f"  ${result.cost.dollars:.3f} in {result.cost.steps} steps")
    small = meets("its opening request, in kB", len(opening) / 1000, at_most=12)
    return small & meets("its conversations", len({request.opening for request in model.requests}), at_most=1)


async def main() -> bool:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        os.environ.update(model.env)
        rig = Rig(Path(folder))
        try:
            return await small_fix(rig, model) & await long_tasks(rig, model)
        finally:
            await rig.close()


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
