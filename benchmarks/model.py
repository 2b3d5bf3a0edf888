"""What a model call costs on our side, beside the SDK's own helper, against the scripted model.

The server runs in this process and its time is in every figure, so the ratios understate the gain.
"""

import asyncio
import os
import sys
from functools import partial

import anthropic

from benchmarks.measure import interleave, meets, print_timings
from landlordd.model.anthropic.client import AnthropicModel
from landlordd.model.messages import Request
from landlordd.spec.settings import Settings
from landlordd.testing import ScriptedModel, bash, write

DELTA = 100


def conversation(opening: str, steps: int) -> Request:
    messages = [{"role": "user", "content": opening}]
    for step in range(steps):
        call = {"type": "tool_use", "id": f"call{step}", "name": "bash", "input": {"command": "make test"}}
        result = {"type": "tool_result", "tool_use_id": f"call{step}", "content": "a line of output\n" * 100}
        messages.append({"role": "assistant", "content": [{"type": "text", "text": "Again."}, call]})
        messages.append({"role": "user", "content": [result]})
    return Request("claude-opus-5-5", "Be brief.", [], messages, 16_000)


async def by_helper(sdk: anthropic.AsyncAnthropic, request: Request) -> None:
    async with sdk.messages.stream(
        **{name: value for name, value in vars(request).items() if name != "effort"}
    ) as stream:
        await stream.get_final_message()


async def long_history(model: ScriptedModel, client: AnthropicModel, sdk: anthropic.AsyncAnthropic) -> bool:
    model.script("history", lambda _: bash("ls"))
    contenders = {}
    for steps in (0, 300):
        request = conversation("history", steps)
        contenders[f"ours, {steps} steps"] = partial(client.send, request)
        contenders[f"SDK helper, {steps} steps"] = partial(by_helper, sdk, request)
    timings = await interleave(contenders, 30)
    print_timings("One call, by the length of its history (300 steps are 0.6 MB)", timings)
    ratio = timings["ours, 300 steps"].median / timings["SDK helper, 300 steps"].median
    return meets("ours over the helper at 300 steps", ratio, at_most=1)


async def large_input(model: ScriptedModel, client: AnthropicModel, sdk: anthropic.AsyncAnthropic) -> bool:
    contenders = {}
    for size, name in ((500_000, "0.5 MB"), (5_000_000, "5 MB")):
        model.script(name, [write("file", "x" * size).usage(output_tokens=1).in_deltas(DELTA)])
        contenders[f"ours, {name}"] = partial(client.send, conversation(name, 0))
    contenders["SDK helper, 0.5 MB"] = partial(by_helper, sdk, conversation("0.5 MB", 0))
    timings = await interleave(contenders, 3, warm_up=0)
    print_timings(f"One file_write, in deltas of {DELTA} characters", timings)
    ratio = timings["ours, 5 MB"].median / timings["ours, 0.5 MB"].median
    return meets("time for ten times the size", ratio, at_most=15)


async def main() -> bool:
    with ScriptedModel() as model:
        os.environ.update(model.env)
        client = AnthropicModel(Settings())
        async with anthropic.AsyncAnthropic() as sdk:
            met = [await long_history(model, client, sdk), await large_input(model, client, sdk)]
        await client.aclose()
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main()) else 1)
