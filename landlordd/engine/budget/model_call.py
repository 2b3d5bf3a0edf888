"""Buys one reply: within the budget, through trouble with the API, and stored before anything acts on it."""

import time
from collections.abc import Callable

from landlordd.engine.budget.ledger import BudgetSpent, CallEstimate, Reservation
from landlordd.engine.job.run import Run
from landlordd.model.errors import Denied, ModelError, Outage, Transient
from landlordd.model.messages import Reply, Request
from landlordd.spec.errors import Unavailable
from landlordd.spec.events import EventType
from landlordd.spec.states import JobStatus, ReasonCode


async def ask(
    run: Run, estimate: CallEstimate, request: Callable[[int], Request], keep: Callable[[Reply, int], None]
) -> None:
    """Raises TooLong, Rejected or AllowanceSpent. What no tenant can mend stops the job."""
    try:
        await _ask_until_answered(run, estimate, request, keep)
    except BudgetSpent as error:
        await run.stop(JobStatus.PARTIAL, ReasonCode.BUDGET, str(error))
    except (Denied, Outage, Unavailable) as error:
        await run.stop(JobStatus.FAILED, ReasonCode.MODEL, str(error))


async def _ask_until_answered(
    run: Run, estimate: CallEstimate, request: Callable[[int], Request], keep: Callable[[Reply, int], None]
) -> None:
    backoff = run.services.backoff
    failing_since: float | None = None
    while True:
        if backoff.remaining >= 1 and failing_since is None:
            _show_wait(run, "the model API asked all jobs to wait", backoff.remaining)
        await backoff.wait()
        await run.hold_if_ending()
        await run.stop_if_disk_is_low()
        reservation = await run.ledger.reserve(estimate)
        try:
            if await _try_once(run, reservation, request(reservation.max_tokens), keep):
                backoff.succeeded()
                return
        except Transient as error:
            failing_since = failing_since or time.monotonic()
            _show_wait(run, str(error), backoff.failed(error, failing_since))


def _show_wait(run: Run, reason: str, seconds: float) -> None:
    """Once for each wait, however many tenants share it."""
    until = time.monotonic() + seconds
    if until > run.wait_shown_until + 0.1:
        run.wait_shown_until = until
        run.journal.emit(EventType.WAITING, reason=reason, seconds=round(seconds, 1))


async def _try_once(run: Run, reservation: Reservation, request: Request, keep: Callable[[Reply, int], None]) -> bool:
    """False if a stop or a back-off began while the reservation was waited for."""
    services, ledger = run.services, run.ledger
    sent = False
    try:
        with services.calls.during():
            await services.database.flush()
            if run.halt or services.stopping or services.backoff.remaining:
                return False
            sent = True
            reply = await services.model.send(request)
            with run.journal.transaction():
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
