"""Times contenders in turns, so that a busy machine slows them alike and their ratios hold."""

import asyncio
import random
import statistics
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

Contender = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class Timing:
    seconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def p95(self) -> float:
        return statistics.quantiles(self.seconds, n=20, method="inclusive")[-1]


async def interleave(
    contenders: Mapping[str, Contender],
    rounds: int,
    *,
    warm_up: int = 2,
    between: Contender | None = None,
    self_timed: bool = False,
) -> dict[str, Timing]:
    """Each round runs all once, in a new order, so none always inherits another's after-effects.

    `between` runs before each turn, and is not timed. With `self_timed`, each contender returns its own seconds.
    """
    taken: dict[str, list[float]] = {name: [] for name in contenders}
    order = random.Random(0)
    for _ in range(warm_up + rounds):
        for name in order.sample(list(contenders), len(contenders)):
            if between:
                await between()
            started = time.perf_counter()
            own = await contenders[name]()
            taken[name].append(own if self_timed else time.perf_counter() - started)
    return {name: Timing(seconds[warm_up:]) for name, seconds in taken.items()}


async def rest() -> None:
    """Far less than lies between two commands of an agent."""
    await asyncio.sleep(0.02)


def print_timings(title: str, timings: Mapping[str, Timing], failures: Mapping[str, str] | None = None) -> None:
    width = max(map(len, [*timings, *(failures or ())]))
    print(f"\n{title}")
    for name, timing in timings.items():
        print(
            f"  {name:{width}}  median {timing.median * 1000:9.2f} ms  p95 {timing.p95 * 1000:9.2f} ms"
            f"  n={len(timing.seconds)}"
        )
    for name, reason in (failures or {}).items():
        print(f"  {name:{width}}  failed: {reason}")


def meets(claim: str, value: float, *, at_most: float | None = None, at_least: float | None = None) -> bool:
    """Print a figure beside its target, and say whether it meets it."""
    met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    target = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
    print(f"  {claim}: {value:.3f} (target: {target}){'' if met else '  MISSED'}")
    return met
