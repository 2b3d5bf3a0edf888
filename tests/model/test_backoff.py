import asyncio
import selectors

import pytest

from landlordd.model.backoff import MAX_FIRST_IN_LINE, OUTAGE_AFTER, Backoff, Waiter
from landlordd.model.errors import Outage, Transient

pytestmark = pytest.mark.fast

BUSY = Transient("overloaded")
LIMITED = Transient("rate limit", is_rate_limit=True)


class Clock(selectors.DefaultSelector):
    """An event loop on this selector jumps to its next timer, and never sleeps."""

    now = 0.0

    def __call__(self):
        return self.now

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for ever"
        self.now += timeout
        return []

    def run(self, *coroutines):
        async def together():
            return await asyncio.gather(*coroutines, return_exceptions=True)

        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(self)) as runner:
            runner.get_loop().time = self
            return runner.run(together())


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def backoff(clock):
    return Backoff(clock)


def fail_in_a_row(backoff, clock, times):
    waits = []
    for _ in range(times):
        waits.append(backoff.failed(BUSY, Waiter()))
        clock.now += waits[-1]
    return waits


async def calls(backoff, fault, *, times=1, start=0, seconds=0.3):
    """Make calls as the engine does, and return when the last ended. `fault` gives the error of a try, if any."""
    await asyncio.sleep(start)
    for _ in range(times):
        waiter = Waiter()
        while True:
            await backoff.wait(waiter)
            error = fault()
            await asyncio.sleep(0.1 if error else seconds)
            if not error:
                break
            backoff.failed(error, waiter)
        backoff.succeeded(waiter)
    return asyncio.get_running_loop().time()


def test_waits_grow_from_half_a_second_to_a_cap(backoff, clock):
    waits = fail_in_a_row(backoff, clock, 15)
    assert waits[:3] == pytest.approx([0.5, 0.75, 1.125])
    assert waits[-2:] == pytest.approx([30, 30])


def test_eight_callers_that_fail_at_once_are_one_failure(backoff, clock):
    assert [backoff.failed(BUSY, Waiter()) for _ in range(8)] == [0.5] * 8
    clock.now += 0.5
    assert backoff.failed(BUSY, Waiter()) == 0.75


@pytest.mark.parametrize(("asked", "waited"), [(0, 0.5), (45, 45), (86_400, 300)])
def test_retry_after_is_kept_within_reason(backoff, asked, waited):
    assert backoff.failed(Transient("busy", retry_after=asked), Waiter()) == waited


def test_a_success_starts_the_waits_anew_but_ends_none(backoff, clock):
    fail_in_a_row(backoff, clock, 5)
    backoff.failed(Transient("busy", retry_after=20), Waiter())
    backoff.succeeded(Waiter())
    assert backoff.remaining == pytest.approx(20)
    clock.now += 20
    assert backoff.failed(BUSY, Waiter()) == pytest.approx(0.5)


def test_old_failures_are_forgotten(backoff, clock):
    fail_in_a_row(backoff, clock, 15)
    clock.now += 3600
    assert backoff.is_clear
    assert backoff.failed(BUSY, Waiter()) == pytest.approx(0.5)


def test_an_overloaded_api_gets_one_try_in_each_round_and_then_all_go_on_together(backoff, clock):
    tries = []

    def fault():
        tries.append(clock.now)
        return BUSY if clock.now < 4 else None

    ended = clock.run(*(calls(backoff, fault, seconds=60) for _ in range(16)))

    assert sum(0 < time < 4 for time in tries) == 3
    assert max(ended) < 70


def test_a_large_prompt_is_not_starved_by_small_ones_that_keep_a_rate_limit_empty(backoff, clock):
    bucket = {"tokens": 0, "at": 0}

    def taking(tokens):
        def fault():
            held = min(60_000, bucket["tokens"] + 1000 * (clock.now - bucket["at"]))
            bucket.update(tokens=held - tokens * (held >= tokens), at=clock.now)
            return None if held >= tokens else LIMITED

        return fault

    small = [calls(backoff, taking(1000), times=100) for _ in range(8)]
    large, *others = clock.run(calls(backoff, taking(50_000), start=5), *small)

    assert large < 100
    assert min(others) > 300


@pytest.mark.parametrize(("error", "at_most"), [(BUSY, 10), (LIMITED, MAX_FIRST_IN_LINE + 100)])
def test_a_call_that_always_fails_does_not_hold_up_the_line(backoff, clock, error, at_most):
    hopeless, other = clock.run(calls(backoff, lambda: error), calls(backoff, lambda: None, times=5, start=0.2))

    assert isinstance(hopeless, Outage)
    assert other < at_most


def test_half_an_hour_of_failures_is_an_outage_for_all_however_long_the_line(backoff, clock):
    ended = clock.run(*(calls(backoff, lambda: BUSY, start=0.2 * bool(number)) for number in range(200)))

    assert {str(error) for error in ended} == {"no model call has worked for 30 minutes; the last: overloaded"}
    assert OUTAGE_AFTER <= clock.now < OUTAGE_AFTER + 31


def test_a_cancelled_waiter_leaves_the_line(backoff, clock):
    backoff.failed(Transient("busy", retry_after=10), Waiter())

    first, second = clock.run(asyncio.wait_for(calls(backoff, lambda: None), 5), calls(backoff, lambda: None, start=1))

    assert isinstance(first, TimeoutError)
    assert second == pytest.approx(10.3)
