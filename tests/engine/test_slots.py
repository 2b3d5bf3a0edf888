import asyncio

import pytest

from landlordd.engine.containers.slots import JobSlots, Slots

pytestmark = pytest.mark.fast


async def order_of_service(size, holders):
    slots, served = Slots(0), []

    async def tenant(holder):
        async with JobSlots(slots, *holder).hold():
            served.append(holder)
            await asyncio.sleep(0)

    tasks = [asyncio.create_task(tenant(holder)) for holder in holders]
    await asyncio.sleep(0)
    slots.resize(size)
    await asyncio.gather(*tasks)
    assert slots.taken == 0
    return served


async def test_users_take_turns_and_then_each_users_jobs():
    big, other, small = (1, "big"), (1, "other"), (2, "small")

    served = await order_of_service(1, [big] * 4 + [other] * 2 + [small] * 2)

    assert served == [big, small, other, small, big, other, big, big]


async def test_a_large_job_does_not_starve_a_small_one():
    served = await order_of_service(4, [(1, "large")] * 300 + [(2, "small")] * 2)

    assert served[:4].count((2, "small")) == 2


async def test_a_waiter_that_is_cancelled_loses_no_slot():
    slots = Slots(1)
    job = JobSlots(slots, 1, "a")
    await job.take()
    early, late = (asyncio.create_task(job.take()) for _ in range(2))
    await asyncio.sleep(0)

    early.cancel()
    job.give_up()
    late.cancel()  # granted, but not yet awake
    await asyncio.gather(early, late, return_exceptions=True)

    assert slots.taken == 0
