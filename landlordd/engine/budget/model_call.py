"""Buys one reply: within the budget, through trouble with the API, and stored before anything acts on it."""

import time
from collections.abc import Callable

from landlordd.engine.budget.ledger import BudgetSpent, CallEstimate, Ledger, Reservation
from landlordd.engine.stopping import StopSignal
from landlordd.model.backoff import Backoff
from landlordd.model.errors import Denied, ModelError, Outage, Transient
from landlordd.model.messages import Reply, Request
from landlordd.model.prices import Prices
from landlordd.model.protocol import Model
from landlordd.spec.errors import Unavailable
from landlordd.spec.event_types import Waiting
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.store.journal.journal import Journal

MakeRequest = Callable[[int], Request]
"""Builds the request for the `max_tokens` that the budget allows."""
KeepReply = Callable[[Reply, int], None]
"""Stores a reply and its `max_tokens`, in the transaction that books its cost."""


class ModelCaller:
    """The caller makes all the paid model calls of one run."""

    def __init__(
        self, model: Model, prices: Prices, backoff: Backoff, ledger: Ledger, journal: Journal, stop: StopSignal
    ) -> None:
        self.prices = prices
        self._model = model
        self._backoff = backoff
        self._ledger = ledger
        self._journal = journal
        self._stop = stop
        self._wait_shown_until = 0.0

    def can_afford(self, estimate: CallEstimate) -> bool:
        return self._ledger.can_afford(estimate)

    async def call(self, estimate: CallEstimate, request: MakeRequest, keep: KeepReply) -> None:
        """Raises TooLong, Rejected or AllowanceSpent. What no tenant can fix stops the job."""
        try:
            await self._call_until_answered(estimate, request, keep)
        except BudgetSpent as error:
            await self._stop.for_budget(error.cap, str(error))
        except (Denied, Outage, Unavailable) as error:
            await self._stop.now(JobStatus.FAILED, ReasonCode.MODEL, str(error))

    async def _call_until_answered(self, estimate: CallEstimate, request: MakeRequest, keep: KeepReply) -> None:
        backoff = self._backoff
        failing_since: float | None = None
        while True:
            if backoff.remaining >= 1 and failing_since is None:
                self._show_wait("the model API asked all jobs to wait", backoff.remaining)
            await backoff.wait()
            await self._stop.hold_if_ending()
            await self._stop.if_disk_is_low()
            reservation = await self._ledger.reserve(estimate)
            try:
                if await self._try_once(reservation, request(reservation.max_tokens), keep):
                    backoff.succeeded()
                    return
            except Transient as error:
                failing_since = failing_since or time.monotonic()
                self._show_wait(str(error), backoff.failed(error, failing_since))

    def _show_wait(self, reason: str, seconds: float) -> None:
        """Give one event for each wait, however many tenants share it."""
        until = time.monotonic() + seconds
        if until > self._wait_shown_until + 0.1:
            self._wait_shown_until = until
            self._journal.emit(Waiting(reason=reason, seconds=round(seconds, 1)))

    async def _try_once(self, reservation: Reservation, request: Request, keep: KeepReply) -> bool:
        """Return False if a stop or a back-off began while the reservation was waited for."""
        ledger = self._ledger
        sent = False
        try:
            with self._stop.shutdown.model_calls.during():
                await self._journal.database.flush()
                if self._stop.is_ending or self._backoff.remaining:
                    return False
                sent = True
                reply = await self._model.send(request)
                with self._journal.transaction():
                    ledger.confirm(reservation, reply.usage)
                    keep(reply, reservation.max_tokens)
                return True
        except ModelError as error:
            sent = error.maybe_billed
            if error.usage:
                ledger.confirm(reservation, error.usage)
            raise
        finally:
            if sent:
                ledger.abandon(reservation)
            else:
                ledger.release(reservation)
