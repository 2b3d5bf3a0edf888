"""Buys one reply: within the budget, through trouble with the API, and stored before anything acts on it."""

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

from landlordd.engine.budget.ledger import BudgetSpent, CallEstimate, Ledger, Reservation
from landlordd.engine.stopping import StopSignal
from landlordd.model.backoff import Backoff, Waiter
from landlordd.model.errors import Denied, ModelError, Outage, Transient
from landlordd.model.messages import Reply, Request, Usage
from landlordd.model.protocol import Model
from landlordd.model.registry import ModelRegistry
from landlordd.model.replies import estimate_output
from landlordd.spec.errors import Unavailable
from landlordd.spec.event_types import JobWarning, Waiting
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.store.journal.journal import Journal

MakeRequest = Callable[[int], Request]
"""Builds the request for the `max_tokens` that the budget allows."""
Send = Callable[[int], Awaitable[Reply]]
"""Makes one try at a call, with the `max_tokens` that the budget allows. Raises a ModelError."""
KeepReply = Callable[[Reply, int], None]
"""Stores a reply and its `max_tokens`, in the transaction that books its cost."""


class ModelCaller:
    """The caller makes all the paid model calls of one run."""

    def __init__(
        self,
        model: Model,
        registry: ModelRegistry,
        backoffs: Mapping[str, Backoff],
        ledger: Ledger,
        journal: Journal,
        stop: StopSignal,
    ) -> None:
        self.registry = registry
        self.model = model
        self._backoffs = backoffs
        self.ledger = ledger
        self._journal = journal
        self._stop = stop
        self._wait_shown_until: dict[str, float] = {}
        self._uncounted_models: set[str] = set()

    def tenant_at_work(self) -> AbstractContextManager[None]:
        """Count the block as a tenant for whose calls the others leave room in the budget."""
        return self.ledger.tenants.during()

    def can_afford(self, estimate: CallEstimate) -> bool:
        return self.ledger.can_afford(estimate)

    async def call(self, estimate: CallEstimate, request: MakeRequest, keep: KeepReply) -> None:
        """Raises TooLong, Rejected or AllowanceSpent. What no tenant can fix stops the job."""
        await self.call_through(estimate, lambda max_tokens: self.model.send(request(max_tokens)), keep)

    async def call_through(
        self, estimate: CallEstimate, send: Send, keep: KeepReply, is_wanted: Callable[[], bool] = lambda: True
    ) -> None:
        """This is `call` for a caller that sends by itself. It returns with no reply once none is wanted any more."""
        try:
            await self._call_until_answered(estimate, send, keep, is_wanted)
        except BudgetSpent as error:
            await self._stop.for_budget(error.cap, str(error))
        except (Denied, Outage, Unavailable) as error:
            await self._stop.now(JobStatus.FAILED, ReasonCode.MODEL, str(error))

    async def call_if_spare(self, estimate: CallEstimate, request: Request) -> Usage | None:
        """Make one try at a call that the job can do without, if it holds up no other. Return its usage if it works."""
        ledger = self.ledger
        if self._stop.is_ending or not self._backoffs[estimate.model].is_clear:
            return None
        # A cap on tokens counts cached ones in full, so there nothing is saved by reading them.
        if ledger.budget.max_tokens is not None or not (reservation := ledger.reserve_if_spare(estimate)):
            return None
        try:
            reply = await self._try_once(estimate, reservation, lambda _: self.model.send(request), lambda *_: None)
        except (ModelError, Unavailable):
            return None
        return reply.usage if reply else None

    async def _call_until_answered(
        self, estimate: CallEstimate, send: Send, keep: KeepReply, is_wanted: Callable[[], bool]
    ) -> None:
        model, waiter = estimate.model, Waiter()
        backoff = self._backoffs[model]
        if backoff.remaining >= 1:
            self._show_wait(model, f"the model API asked all jobs on {model} to wait", backoff.remaining)
        while is_wanted():
            await backoff.wait(waiter)
            await self._stop.hold_if_ending()
            await self._stop.if_disk_is_low()
            reservation = await self.ledger.reserve(estimate)
            if not is_wanted():
                self.ledger.release(reservation)
                return
            try:
                if await self._try_once(estimate, reservation, send, keep):
                    backoff.succeeded(waiter)
                    return
            except Transient as error:
                self._show_wait(model, str(error), backoff.failed(error, waiter))

    def _show_wait(self, model: str, reason: str, seconds: float) -> None:
        """Give one event for each wait, however many tenants share it."""
        until = time.monotonic() + seconds
        if until > self._wait_shown_until.get(model, 0) + 0.1:
            self._wait_shown_until[model] = until
            self._journal.emit(Waiting(reason=reason, seconds=round(seconds, 1)))

    async def _try_once(
        self, estimate: CallEstimate, reservation: Reservation, send: Send, keep: KeepReply
    ) -> Reply | None:
        """Return None if a stop or a back-off began while the reservation was waited for."""
        ledger = self.ledger
        sent = False
        try:
            with self._stop.shutdown.model_calls.during():
                await self._journal.database.flush()
                if self._stop.is_ending or self._backoffs[estimate.model].remaining:
                    return None
                sent = True
                reply = await send(reservation.max_tokens)
                with self._journal.transaction():
                    reply = self._counted(reply, estimate, reservation.max_tokens)
                    ledger.confirm(reservation, reply.usage, is_step=estimate.is_step)
                    keep(reply, reservation.max_tokens)
                return reply
        except ModelError as error:
            sent = error.maybe_billed
            if error.usage:
                # Its output is an estimate, which must not pass what was reserved.
                usage = replace(error.usage, output_tokens=min(error.usage.output_tokens, reservation.max_tokens))
                ledger.confirm(reservation, _with_prompt(usage, estimate), is_step=False)
            raise
        finally:
            if sent:
                ledger.abandon(reservation)
            else:
                ledger.release(reservation)

    def _counted(self, reply: Reply, estimate: CallEstimate, max_tokens: int) -> Reply:
        """Put estimates in the place of counts that the API left at zero, or the cap would never be reached."""
        usage = _with_prompt(reply.usage, estimate)
        if not usage.output_tokens:
            usage = replace(usage, output_tokens=estimate_output(reply, max_tokens))
        if usage == reply.usage:
            return reply
        if estimate.model not in self._uncounted_models:
            self._uncounted_models.add(estimate.model)
            text = (
                f"the model API reports no token counts for {estimate.model}, so its cost is estimated from the size "
                "of the text: the cap holds for that estimate, and the provider's bill may differ"
            )
            if text not in self._journal.warnings():
                self._journal.emit(JobWarning(text=text))
        return replace(reply, usage=usage)


def _with_prompt(usage: Usage, estimate: CallEstimate) -> Usage:
    """A prompt that the API did not count is taken to have missed the cache."""
    if usage.prompt_tokens:
        return usage
    return replace(usage, input_tokens=estimate.likely_prompt_tokens or estimate.prompt_tokens)
