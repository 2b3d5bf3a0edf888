"""Decides what is worth a notification, and delivers it.

A notification is stored in the transaction that ends its job, and is removed once it has been delivered. So a crash
loses none, though it may repeat one. Each channel has a task and a thread of its own, for which nothing else waits.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import structlog

from landlordd.engine.notifications.channels import NotificationChannel, open_channels
from landlordd.engine.notifications.messages import MAX_LISTED, about_batch, about_job
from landlordd.engine.views.masking import masked
from landlordd.engine.views.results import result_of
from landlordd.sandbox.threads import in_own_thread
from landlordd.spec.batch import MAX_JOBS
from landlordd.spec.event_types import ApprovalNeeded, JobComplete, TypedEvent
from landlordd.spec.result import JobResult
from landlordd.spec.settings import Notify
from landlordd.spec.states import JobStatus
from landlordd.store.journal import batches
from landlordd.store.journal.database import Database
from landlordd.store.journal.jobs import JobFilter, Jobs
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.outbox import Notification, Outbox, Pending

FIRST_RETRY_SECONDS = 1.0
MAX_RETRY_SECONDS = 900
MAX_TRIES = 100
"""These tries span about a day."""

log = structlog.get_logger()


@asynccontextmanager
async def notifying(notify: Notify, database: Database, jobs: Jobs) -> AsyncIterator[None]:
    """Send notifications meanwhile. Raises BadInput for a URL that cannot be used."""
    channels = await in_own_thread(open_channels, notify) if notify else []
    notifier = _Notifier(channels, database, jobs)
    if channels:
        jobs.listen(notifier.on_event)
    tasks = [asyncio.create_task(notifier.serve(channel)) for channel in channels]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Notifier:
    """The notifier fills the outbox from the events of jobs, and empties it into the channels."""

    def __init__(self, channels: Sequence[NotificationChannel], database: Database, jobs: Jobs) -> None:
        self._channels = channels
        self._database = database
        self._jobs = jobs
        self._has_news = {channel.id: asyncio.Event() for channel in channels}
        self._outbox = Outbox(database)
        self._outbox.restart(list(self._has_news), time.time())

    def on_event(self, journal: Journal, event: TypedEvent) -> None:
        if not isinstance(event, JobComplete | ApprovalNeeded):
            return
        # A URL that is listed both for the owner and for everyone hears of the job once.
        channels = {each.url_digest: each for each in self._channels if each.owner in (None, journal.owner)}
        try:
            notifications = self._about(journal) if channels else []
        except Exception:  # The job's end must be recorded even so.
            log.exception("cannot write a notification", job=journal.job)
            return
        for channel in channels.values():
            for notification in notifications:
                self._outbox.add(channel.id, notification, time.time())
            self._has_news[channel.id].set()

    def _about(self, journal: Journal) -> list[Notification]:
        """A job of a batch gets a notification of its own only if it needs something that the others do not."""
        if journal.state.submission.mode in ("check", "plan"):  # Their user is watching.
            return []
        job = self._result(journal)
        if job.batch is None:
            return [about_job(job)]
        found = [about_job(job)] if job.needs and job.spent_cap != "batch_dollars" else []
        if not batches.has_ended(self._database, job.batch):
            return found
        jobs = self._jobs.newest(None, MAX_JOBS, (), JobFilter(batch=job.batch))[::-1]
        if len(jobs) == 1:
            return [about_job(job)]
        ranked = sorted(jobs, key=lambda each: (each.needs != "answer", each.status == JobStatus.COMPLETE))
        return [*found, about_batch(jobs, [self._result(self._jobs.journal(each.id)) for each in ranked[:MAX_LISTED]])]

    @staticmethod
    def _result(journal: Journal) -> JobResult:
        """Like a report, a notification leaves the machine, so it holds the value of no variable."""
        job = journal.state.job
        return masked(result_of(journal), [*job.env.values(), *job.setup_env.values()])

    async def serve(self, channel: NotificationChannel) -> None:
        has_news = self._has_news[channel.id]
        while True:
            has_news.clear()
            try:
                pending = self._outbox.next_for(channel.id)
                if pending and pending.due <= time.time():
                    await self._try(channel, pending)
                    continue
                wait = pending.due - time.time() if pending else None
            except Exception:  # The disk may be full for now.
                log.exception("cannot use the outbox", channel=channel.place)
                wait = MAX_RETRY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await has_news.wait()

    async def _try(self, channel: NotificationChannel, pending: Pending) -> None:
        try:
            is_sent = await in_own_thread(channel.send, pending.notification)
        except Exception:  # Its text may hold the URL, so it is not logged.
            is_sent = False
        if is_sent:
            self._outbox.remove(pending)
        elif pending.tries + 1 >= MAX_TRIES:
            log.error("a notification was given up", channel=channel.place, tries=MAX_TRIES)
            self._outbox.remove(pending)
        else:
            wait = min(FIRST_RETRY_SECONDS * 2**pending.tries, MAX_RETRY_SECONDS)
            log.warning("a notification was not delivered", channel=channel.place, next_try_in_seconds=wait)
            self._outbox.postpone(pending, time.time() + wait)
