import asyncio

import pytest

from landlordd.model.backoff import Backoff
from landlordd.model.errors import Outage, Transient

pytestmark = pytest.mark.fast

BUSY = Transient("overloaded")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    async def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def backoff(clock):
    return Backoff(clock)


def fail_in_a_row(backoff, clock, times):
    waits = []
    for _ in range(times):
        waits.append(backoff.failed(BUSY, since=0))
        clock.now += waits[-1] + 0.001
    return waits


def test_waits_grow_from_half_a_second_to_a_cap(backoff, clock):
    waits = fail_in_a_row(backoff, clock, 15)
    assert waits[:3] == pytest.approx([0.5, 0.75, 1.125])
    assert waits[-3:] == pytest.approx([30, 30, 30])


def test_eight_callers_that_fail_at_once_are_one_failure(backoff, clock):
    assert [backoff.failed(BUSY, since=0) for _ in range(8)] == [0.5] * 8
    clock.now = 0.5
    assert backoff.failed(BUSY, since=0) == 0.75


@pytest.mark.parametrize(("asked", "waited"), [(0, 0.5), (20, 20), (86400, 300), (float("inf"), 300)])
def test_retry_after_is_kept_within_reason(backoff, asked, waited):
    assert backoff.failed(Transient("busy", retry_after=asked), since=0) == waited


def test_a_success_starts_the_waits_anew_but_ends_none(backoff, clock):
    fail_in_a_row(backoff, clock, 5)
    backoff.failed(Transient("busy", retry_after=20), since=0)
    backoff.succeeded()
    assert backoff.remaining == pytest.approx(20)
    clock.now += 21
    assert backoff.failed(BUSY, since=clock.now) == pytest.approx(0.5)


def test_old_failures_are_forgotten(backoff, clock):
    fail_in_a_row(backoff, clock, 15)
    clock.now += 3600
    assert backoff.failed(BUSY, since=clock.now) == pytest.approx(0.5)


def test_half_an_hour_of_failures_is_an_outage(backoff, clock):
    clock.now = 1799
    backoff.failed(BUSY, since=0)
    clock.now = 1800
    with pytest.raises(Outage, match=r"30 minutes.*overloaded"):
        backoff.failed(BUSY, since=0)


async def test_callers_wait_only_after_a_failure_and_each_a_little_differently(backoff, clock, monkeypatch):
    monkeypatch.setattr(asyncio, "sleep", clock.sleep)
    await backoff.wait()
    assert clock.now == 0

    backoff.failed(Transient("busy", retry_after=10), since=0)
    left_at = set()
    for _ in range(8):
        clock.now = 0
        await backoff.wait()
        left_at.add(clock.now)
    assert len(left_at) == 8
    assert all(10 <= time < 11 for time in left_at)
