"""What an overloaded API costs a job, and what one model's rate limit costs the jobs on another."""

import itertools
import sys
import tempfile
import time
from typing import Any

from benchmarks.measure import Timing, meets, print_timings
from benchmarks.steps import gaps
from landlordd.spec.job import Job
from landlordd.spec.result import JobResult
from landlordd.testing import Answer, Received, ScriptedModel, call, claim, http_error, say, stream_error
from landlordd.testing.prefixes import CHARACTERS_PER_TOKEN
from tests.support.daemons import Daemon, eventually
from tests.support.engines import contract

TENANTS = 16
PROMPT_TOKENS = 100_000
STEPS = 10
OVERLOADED_ONE_IN = 5
MODEL_SECONDS = 0.2
HEALTHY, LIMITED = "claude-opus-5-5", "claude-haiku-5-5"


def submit(daemon: Daemon, contracts: list[dict[str, Any]], cap: float) -> str:
    """The tenants have no tools, so that only model calls are measured."""
    bare = [each | {"tools_allowed": [], "max_steps": 1000} for each in contracts]
    return daemon.client.submit(Job.model_validate({"contracts": bare, "budget": {"max_dollars": cap}})).id


def under_overload(daemon: Daemon, name: str, cap: float, steps: int) -> tuple[JobResult, float]:
    """Return the job's result, and what the API billed for it."""
    model, calls = daemon.model, itertools.count(1)

    def answer(request: Received) -> Answer:
        if next(calls) % OVERLOADED_ONE_IN == 0:
            return (say("Half of a reply. " * 50) + stream_error("overloaded_error")).after(MODEL_SECONDS)
        reply = claim("done") if request.turn == steps - 1 else call("ponder", turn=request.turn)
        return reply.usage(output_tokens=1000).after(MODEL_SECONDS)

    model.script(f"<{name}>", answer)
    filler = "x" * (PROMPT_TOKENS * CHARACTERS_PER_TOKEN)
    contracts = [contract(f"t{number}", prompt=f"<{name}> {number} {filler}") for number in range(TENANTS)]
    billed, began = -model.dollars(), time.monotonic()
    result = daemon.client.wait(submit(daemon, contracts, cap))
    billed += model.dollars()
    cost, made = result.cost, next(calls) - 1
    print(
        f"  {name}: {result.status} in {time.monotonic() - began:.0f} s, {cost.steps} steps in {made} calls, "
        f"${billed:.2f} billed, ${cost.dollars:.2f} booked, ${cost.unconfirmed_dollars:.2f} unconfirmed, cap ${cap:.2f}"
    )
    return result, billed


def overload(daemon: Daemon) -> bool:
    print(f"\n{TENANTS} tenants, prompts of {PROMPT_TOKENS:,} tokens, one call in {OVERLOADED_ONE_IN} overloaded")
    _, price = under_overload(daemon, "ample cap", 1000, STEPS)
    tight_cap = price / 0.93
    tight, tight_bill = under_overload(daemon, "tight cap", tight_cap, STEPS)
    _, endless_bill = under_overload(daemon, "endless", tight_cap, 1000)
    complete = sum(tenant.status == "complete" for tenant in tight.tenants.values())
    met = [
        meets("tenants complete under the tight cap", complete, at_least=TENANTS),
        meets("share of that cap which they used", tight_bill / tight_cap, at_least=0.9),
        meets("share of it which an endless job used", endless_bill / tight_cap, at_least=0.9),
        meets("the larger bill / the cap", max(tight_bill, endless_bill) / tight_cap, at_most=1),
    ]
    return all(met)


def healthy_steps(daemon: Daemon) -> list[float]:
    begun = len(daemon.model.requests)
    assert daemon.client.wait(submit(daemon, [contract("healthy", model=HEALTHY)], 1000)).status == "complete"
    return gaps([request for request in daemon.model.requests[begun:] if request.model == HEALTHY])


def rate_limit(daemon: Daemon) -> bool:
    model = daemon.model
    model.script("<healthy>", [*(call("ponder", turn=turn).after(0.02) for turn in range(30)), claim("done")])
    model.script("<limited", lambda _: http_error(429))
    alone, beside = [], []
    for _ in range(20):
        alone += healthy_steps(daemon)
        job = submit(daemon, [contract(f"limited{number}", model=LIMITED) for number in range(4)], 1000)
        eventually(lambda job=job: any(event.type == "waiting" for event in daemon.client.events(job)))
        beside += healthy_steps(daemon)
        daemon.client.cancel(job)
    timings = {"alone": Timing(alone), "while another model always answers 429": Timing(beside)}
    print_timings("A step with no tool", timings)
    # A shared wait would hit few steps and for long, which a median would hide.
    return meets("total time of the steps, beside / alone", sum(beside) / sum(alone), at_most=1.25)


def main() -> bool:
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        Daemon(folder, model, max_tenants=TENANTS) as daemon,
    ):
        daemon.start()
        met = overload(daemon) & rate_limit(daemon)
        daemon.log.unlink()  # Or it would be printed, as it is for a test that failed.
        return met


if __name__ == "__main__":
    sys.exit(not main())
