"""Keeps a job within its budget and the caps that it shares: the most that a call can cost is reserved first."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from math import floor, inf
from statistics import fmean

from landlordd.engine.budget.quotas import Account, BatchAccount, SharedCap
from landlordd.engine.stopping import Activity
from landlordd.model.messages import Usage
from landlordd.model.prices import Pricing
from landlordd.spec.job import Budget
from landlordd.spec.result import Cap
from landlordd.store.journal.calls import Amount, Calls

MIN_OUTPUT_TOKENS = 2000
"""A reply with fewer tokens to use is not worth paying for."""
SPARE_SHARE = 0.4
"""Calls in flight may hold this share of what is left as output room beyond their need. A crash forfeits that room."""


class BudgetSpent(Exception):
    """The job can afford no further call."""

    def __init__(self, cap: Cap, reason: str) -> None:
        super().__init__(reason)
        self.cap = cap


class AllowanceSpent(Exception):
    """This attempt can afford no further call, though the job may."""


@dataclass(frozen=True)
class CallEstimate:
    """An estimate gives the most that one model call can use, and who makes it."""

    tenant: int
    attempt: int
    model: str
    pricing: Pricing
    prompt_tokens: int
    """This is an upper bound."""
    max_tokens: int
    """The `max_tokens` that it needs, and waits for."""
    min_tokens: int = MIN_OUTPUT_TOKENS
    allowance: float | None = None
    """The most dollars that this attempt may spend in all."""
    ample_tokens: int = 0
    """A larger `max_tokens`, which it gets as far as no other call would have to wait for it."""
    likely_prompt_tokens: int | None = None
    """This is what the prompt is booked as if the API does not count it. The default is the upper bound."""
    is_step: bool = True

    def tokens_within(self, dollars: float) -> int:
        prompt_rate, output_rate = self.pricing.worst_rates(self.prompt_tokens)
        left = dollars - self.prompt_tokens * prompt_rate
        if left >= self.max_tokens * output_rate:
            return self.max_tokens
        return floor(left / output_rate) if left > 0 else 0

    def amount(self, max_tokens: int) -> Amount:
        prompt_rate, output_rate = self.pricing.worst_rates(self.prompt_tokens)
        dollars = self.prompt_tokens * prompt_rate + max_tokens * output_rate
        return Amount(dollars, int(self.is_step), self.prompt_tokens + max_tokens)


@dataclass(frozen=True)
class Reservation:
    """A reservation is the money that has been reserved for one call in flight."""

    number: int
    max_tokens: int
    model: str
    pricing: Pricing


def spare_for_one(left: float, need: float, tenants: int, lent: float, lost: float = 0) -> float:
    """Return how much of a cap one call may hold beyond its `need`, so that each of the `tenants` can have its own.

    `lent` is what calls in flight hold beyond theirs, and `lost` is what unconfirmed calls have forfeited so far.
    """
    spare = min(SPARE_SHARE * left - lost, left - tenants * need)
    return max(0, min(spare / tenants, spare - lent))


def tokens_left(estimate: CallEstimate, budget: Budget, taken: Amount) -> tuple[int, Cap, str]:
    """Return the largest `max_tokens` that the budget allows, and the cap that holds it there, also in words."""
    limits: list[tuple[int, Cap, str]] = [(estimate.max_tokens, "max_dollars", "")]
    if budget.max_steps is not None and taken.steps >= budget.max_steps:
        limits.append((0, "max_steps", f"max_steps of {budget.max_steps:,}"))
    if budget.max_dollars is not None:
        affordable = estimate.tokens_within(budget.max_dollars - taken.dollars)
        limits.append((affordable, "max_dollars", f"cap of ${budget.max_dollars:g}"))
    if budget.max_tokens is not None:
        left = budget.max_tokens - taken.tokens - estimate.prompt_tokens
        limits.append((left, "max_tokens", f"max_tokens of {budget.max_tokens:,}"))
    return min(limits)


class Ledger:
    """The ledger sets money aside before each of a job's model calls, and books the true cost after it."""

    def __init__(self, calls: Calls, budget: Budget, account: Account, batch: BatchAccount | None = None) -> None:
        self.budget = budget
        self.in_flight: dict[int, Amount] = {}
        self.tenants = Activity()
        """The tenants that are at work, any of which may make a call at any time."""
        self.deadline = inf
        """This is when `max_minutes` will be reached if the job runs on, by `time.monotonic`."""
        self._lent: dict[int, Amount] = {}
        """This is what each call in flight holds beyond its need."""
        self._lost = calls.unconfirmed_dollars()
        self._calls = calls
        self._account = account
        self._shared: list[SharedCap] = [account, batch] if batch else [account]
        self._closed = calls.taken()
        """By calls that are over, whether or not their usage was learned."""
        self._queue = asyncio.Lock()
        self._landed = asyncio.Event()

    @property
    def spent(self) -> float:
        return self._closed.dollars

    def dollars_left(self, tenant: int, attempt: int, allowance: float | None) -> float | None:
        """Return what an attempt could spend if it were alone, or None if nothing caps its dollars."""
        left = [each for each in (self._shared_dollars(), self._own_dollars(tenant, attempt, allowance)) if each != inf]
        return max(0, min(left)) if left else None

    def steps_made(self, tenant: int, attempt: int) -> int:
        return self._calls.steps_in(tenant, attempt)

    def shared_left(self) -> tuple[float, float]:
        """Return the dollars and the steps that the job has left. Either is infinite where there is no cap."""
        return self._shared_dollars(), (self.budget.max_steps or inf) - self._closed.steps

    def steps_left(self, estimate: CallEstimate, recent: Sequence[Usage], seconds: float) -> float:
        """Return about how many more calls a tenant can make, if all tenants' calls are like its `recent` ones.

        `seconds` is how long one of its steps takes, or 0 if that is not known.
        """
        budget, closed, tenants = self.budget, self._closed, max(1, self.tenants.count)
        dollars = fmean(map(estimate.pricing.cost, recent))
        tokens = fmean(usage.prompt_tokens + usage.output_tokens for usage in recent)
        # A call is made only if the most that it could cost is left, and that is more than it will cost.
        last = estimate.amount(estimate.min_tokens)
        limits = [
            (self._shared_dollars() - last.dollars, dollars * tenants),
            (self._own_dollars(estimate.tenant, estimate.attempt, estimate.allowance) - last.dollars, dollars),
            ((budget.max_tokens or inf) - closed.tokens - last.tokens, tokens * tenants),
            ((budget.max_steps or inf) - closed.steps - 1, tenants),
            (self.deadline - time.monotonic() - seconds, seconds),
        ]
        return max(0, min(1 + left / per_step if per_step else inf for left, per_step in limits))

    def _shared_dollars(self) -> float:
        """What this job's calls in flight hold counts as left, since they will give most of it back."""
        cap, in_shared_caps = self.budget.max_dollars, self._left_in_shared_caps()
        left = inf if cap is None else cap - self._closed.dollars
        if in_shared_caps == inf:
            return left
        return min(left, in_shared_caps + Amount.total(self.in_flight.values()).dollars)

    def _left_in_shared_caps(self) -> float:
        return min(shared.left() for shared in self._shared)

    def _own_dollars(self, tenant: int, attempt: int, allowance: float | None) -> float:
        return inf if allowance is None else allowance - self._calls.confirmed_in(tenant, attempt)

    def can_afford(self, estimate: CallEstimate) -> bool:
        """Say whether `reserve` would find room once the calls in flight have landed at no cost."""
        return self._affordable(estimate, self._closed) >= estimate.min_tokens

    async def reserve(self, estimate: CallEstimate) -> Reservation:
        """Waits for calls in flight where that can make room. Raises BudgetSpent or AllowanceSpent."""
        wished = self._in_allowance(estimate)
        if wished < estimate.min_tokens:
            raise AllowanceSpent
        async with self._queue:
            needed = await self._wait_for_tokens(estimate, wished)
            return self._set_aside(estimate, needed, self._with_spare(estimate, needed))

    def reserve_if_spare(self, estimate: CallEstimate) -> Reservation | None:
        """Reserve for a call that the job can do without, if that leaves room for a step on the same prompt."""
        with_step = replace(estimate, prompt_tokens=2 * estimate.prompt_tokens, max_tokens=MIN_OUTPUT_TOKENS)
        if self._queue.locked() or self._affordable(with_step, self._taken()) < MIN_OUTPUT_TOKENS:
            return None
        return self._set_aside(estimate, estimate.max_tokens, estimate.max_tokens)

    def _taken(self) -> Amount:
        return self._closed + Amount.total(self.in_flight.values())

    def _in_allowance(self, estimate: CallEstimate) -> int:
        if estimate.allowance is None:
            return estimate.max_tokens
        return estimate.tokens_within(self._own_dollars(estimate.tenant, estimate.attempt, estimate.allowance))

    def _affordable(self, estimate: CallEstimate, taken: Amount) -> int:
        """Return the largest `max_tokens` that the budget, the attempt's allowance and the shared caps all allow."""
        in_shared_caps = estimate.tokens_within(self._left_in_shared_caps())
        return min(tokens_left(estimate, self.budget, taken)[0], self._in_allowance(estimate), in_shared_caps)

    def _with_spare(self, estimate: CallEstimate, needed: int) -> int:
        """Return the `max_tokens` of a call that has what it needs, with its share of what each cap has to spare."""
        if needed < estimate.max_tokens or needed >= estimate.ample_tokens:
            return needed
        budget, closed = self.budget, self._closed
        ample = replace(estimate, max_tokens=estimate.ample_tokens)
        need, lent = estimate.amount(needed), Amount.total(self._lent.values())
        tenants = max(self.tenants.count, len(self.in_flight) + 1)
        limits = [self._affordable(ample, self._taken())]
        if budget.max_dollars is not None:
            spare = spare_for_one(budget.max_dollars - closed.dollars, need.dollars, tenants, lent.dollars, self._lost)
            limits.append(ample.tokens_within(need.dollars + spare))
        if budget.max_tokens is not None:
            spare = spare_for_one(budget.max_tokens - closed.tokens, need.tokens, tenants, lent.tokens)
            limits.append(needed + int(spare))
        if (left := self._left_in_shared_caps()) != inf:
            # The calls in flight, of all the jobs that share a cap, are already taken off what is left of it.
            idle = tenants - len(self.in_flight)
            limits.append(ample.tokens_within(need.dollars + spare_for_one(left, need.dollars, idle, 0)))
        return max(needed, min(limits))

    def _set_aside(self, estimate: CallEstimate, needed: int, max_tokens: int) -> Reservation:
        amount = estimate.amount(max_tokens)
        number = self._calls.reserve(
            estimate.tenant,
            estimate.attempt,
            estimate.model,
            amount.dollars,
            estimate.prompt_tokens,
            max_tokens,
            is_step=estimate.is_step,
        )
        self.in_flight[number] = amount
        self._lent[number] = Amount(amount.dollars - estimate.amount(needed).dollars, 0, max_tokens - needed)
        for shared in self._shared:
            shared.in_flight += 1
        return Reservation(number, max_tokens, estimate.model, estimate.pricing)

    async def _wait_for_tokens(self, estimate: CallEstimate, wished: int) -> int:
        """Nothing is awaited after the last look, so no other job can take the same dollars."""
        while True:
            in_budget, cap, words = tokens_left(estimate, self.budget, self._taken())
            tightest = min(self._shared, key=lambda shared: shared.left())
            in_shared = estimate.tokens_within(tightest.left())
            if in_budget < wished and self.in_flight:
                await _next(self._landed)
            elif in_shared < min(wished, in_budget) and tightest.in_flight:
                await _next(tightest.landed)
            elif min(wished, in_budget) < estimate.min_tokens:
                raise BudgetSpent(cap, f"the budget is spent: the job's {words} leaves no room for another model call")
            elif in_shared < estimate.min_tokens:
                raise BudgetSpent(tightest.name, tightest.refusal())
            else:
                return min(wished, in_budget, in_shared)

    def confirm(self, reservation: Reservation, usage: Usage, *, is_step: bool = True) -> None:
        dollars = reservation.pricing.cost(usage)
        self._calls.confirm(reservation.number, dollars, asdict(usage), is_step=is_step)
        self._account.totals.count(reservation.model, dollars, usage)
        self._land(reservation, Amount(dollars, int(is_step), usage.prompt_tokens + usage.output_tokens))

    def release(self, reservation: Reservation) -> None:
        """The API surely charged nothing."""
        self._calls.release(reservation.number)
        self._land(reservation, Amount())

    def abandon(self, reservation: Reservation) -> None:
        """Unless it was confirmed or released, its usage will never be learned, and it stays reserved."""
        if reservation.number in self.in_flight:
            self._lost += self.in_flight[reservation.number].dollars
            self._land(reservation, self.in_flight[reservation.number])

    def _land(self, reservation: Reservation, amount: Amount) -> None:
        del self.in_flight[reservation.number], self._lent[reservation.number]
        self._closed += amount
        self._landed.set()
        for shared in self._shared:
            shared.in_flight -= 1
            shared.landed.set()


async def _next(event: asyncio.Event) -> None:
    event.clear()
    await event.wait()
