"""Follows a job until it ends: shows its events, asks its questions, exports its files and prints its summary."""

import queue
import shlex
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click

from landlordd.cli.console import note, print_json, say
from landlordd.cli.launch import connect
from landlordd.cli.summary import summary
from landlordd.cli.terminal import can_ask
from landlordd.cli.views import PlainView, Show, is_live, open_view
from landlordd.client import Client
from landlordd.client.discovery import find_daemon
from landlordd.spec.errors import LandlordError
from landlordd.spec.events import Event
from landlordd.spec.result import JobResult
from landlordd.spec.states import JobStatus

_TICK = 0.05
_MAX_QUEUED = 2000
_SILENCE_SECONDS = 0.5
_MIN_POLL_SECONDS = 0.5
_MAX_POLL_SECONDS = 5.0
_PAUSE_PER_SECOND_TAKEN = 10
"""A large result is asked for less often, so that watching costs the daemon little."""

UpdateQueue = queue.Queue[Event | JobResult | Exception | None]
"""The reader of events puts None after the last one."""


def _folder(context: click.Context, option: click.Parameter, name: str | None) -> Path | None:
    if name == "":
        raise click.BadParameter("the folder's name is empty")
    return None if name is None else Path(name)


out_option = click.option("--out", metavar="DIR", callback=_folder, help="A new or empty folder for the files.")
detach_option = click.option("-d", "--detach", "detached", is_flag=True, help="Print the id and return at once.")
cancel_on_exit_option = click.option(
    "--cancel-on-exit", is_flag=True, help="Cancel the job if this command ends first, however it ends."
)


def open_client(*, renew: bool = False) -> Client:
    """Return a client of the daemon that `launch.connect` finds or starts."""
    return Client(connect(renew=renew).socket_path, on_lost=_warn_disconnected)


def _warn_disconnected() -> None:
    """The daemon is not restarted from here, since it may have been stopped on purpose."""
    cure = " (to start it: landlordctl ls, in another terminal)" if find_daemon().state_dir else ""
    note(f"landlordctl: the daemon went away; waiting for it to come back{cure}")


def follow_to_end(
    client: Client,
    job: str,
    *,
    after: int = 0,
    opening: Sequence[str] = (),
    out: Path | None = None,
    as_json: bool = False,
    cancel_on_exit: bool = False,
    has_source: bool = False,
) -> int:
    """Follow the job with this id, write its files to `out` and sum it up. Returns the exit status."""
    show = note if as_json else say
    try:
        result = follow(client, job, show, after=after, opening=opening, hold=cancel_on_exit)
    except KeyboardInterrupt:
        result = detach_or_cancel(client, job, cancel=cancel_on_exit, out=out)
        exit_status = 128 + signal.SIGINT
    else:
        exit_status = _export_and_summarize(client, result, show, out, has_source)
    if as_json:
        print_json(result.model_dump(mode="json"))
    return exit_status


def follow(
    client: Client, job: str, show: Show, *, after: int = 0, opening: Sequence[str] = (), hold: bool = False
) -> JobResult:
    """Show the events after the seq `after`. `hold` keeps alive a job that is cancelled when its client exits."""
    for line in opening:
        show(line)
    if is_live(show) or can_ask():
        _follow_interactively(client, client.status(job), show, after, hold)
    else:
        _follow_plainly(client, job, PlainView(show), after, hold)
    return client.wait(job)


def _follow_plainly(client: Client, job: str, view: PlainView, after: int, hold: bool) -> None:
    """The job is asked whether it is queued once in each silence, so that following a busy one costs no more."""
    is_over, has_news = threading.Event(), threading.Event()

    def ask_in_silences() -> None:
        has_asked = False
        while not is_over.wait(_SILENCE_SECONDS):
            if has_news.is_set():
                has_news.clear()
                has_asked = False
            elif not has_asked:
                has_asked = True
                with suppress(LandlordError, BrokenPipeError):  # The reader of events meets the same error.
                    view.update(client.status(job))

    threading.Thread(target=ask_in_silences, daemon=True).start()
    try:
        for event in client.events(job, after=after, follow=True, hold=hold):
            has_news.set()
            view.show_events([event])
    finally:
        is_over.set()


def _follow_interactively(client: Client, first: JobResult, show: Show, after: int, hold: bool) -> None:
    """Follow the job for a user at a terminal, who may be asked questions."""
    from landlordd.cli.questions import Prompter

    if first.status.has_ended and after >= first.last_seq:
        return
    hint = "Ctrl-C cancels the job." if hold else "Ctrl-C detaches, and the job continues."
    with open_view(show, first, hint) as view:
        prompter = Prompter(client, first, view)
        for events, result in _updates(client, first.id, hold=hold):
            past, news = [each for each in events if each.seq <= after], [each for each in events if each.seq > after]
            view.replay_events(past)
            view.show_events(news)
            prompter.take_events(past, is_new=False)
            prompter.take_events(news, is_new=True)
            if result:
                view.update(result)
                prompter.update(result)
            prompter.poll()
            view.refresh()


def detach_or_cancel(client: Client, job: str, *, cancel: bool, out: Path | None = None) -> JobResult:
    """Leave or cancel the job after Ctrl-C."""
    if cancel:
        note(f"\nCancelling job {job}. To resume it later: landlordctl resume {job}")
        return client.cancel(job)
    destination = f" --out {shlex.quote(str(out))}" if out else ""
    note(f"\nDetached: job {job} continues.")
    note(f"  to follow it: landlordctl wait {job}{destination}")
    note(f"  to cancel it: landlordctl cancel {job}")
    return client.status(job)


def _export_and_summarize(client: Client, result: JobResult, show: Show, out: Path | None, has_source: bool) -> int:
    written = failure = None
    if out and result.status in (JobStatus.COMPLETE, JobStatus.PARTIAL):
        try:
            written = (out, client.export(result.id, out))
        except LandlordError as error:
            failure = error
    show("\n".join(["", *summary(result, written=written, has_source=has_source)]))
    if failure:
        note(f"landlordctl: the files were not written: {failure} (try: landlordctl export {result.id} DIR)")
    return 0 if result.status == JobStatus.COMPLETE and not failure else 1


def detach(result: JobResult, opening: Sequence[str], as_json: bool) -> None:
    """Stdout gets the id alone, for `job=$(landlordctl submit --detach ...)`."""
    note("\n".join([*opening, f"To follow it: landlordctl wait {result.id}"]))
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        say(result.id)


def report(result: JobResult, sentence: str, as_json: bool) -> None:
    """Print the outcome of a command that changed a job and does not follow it."""
    (note if as_json else say)(sentence)
    if as_json:
        print_json(result.model_dump(mode="json"))


def _updates(client: Client, job: str, *, hold: bool) -> Iterator[tuple[list[Event], JobResult | None]]:
    """Yield, at every tick until the job ends, its next events and perhaps a newer result.

    Threads fetch them, so that the view can redraw and read keys while none arrive. The events start from the job's
    first.
    """
    updates, is_over = UpdateQueue(_MAX_QUEUED), threading.Event()
    events = client.events(job, follow=True, hold=hold)
    threading.Thread(target=_read_events, args=[events, updates], daemon=True).start()
    threading.Thread(target=_poll_results, args=[client, job, updates, is_over], daemon=True).start()
    try:
        while True:
            if not updates.full():
                time.sleep(_TICK)
            batch = [updates.get() for _ in range(updates.qsize())]
            results = [each for each in batch if isinstance(each, JobResult)]
            yield [each for each in batch if isinstance(each, Event)], results[-1] if results else None
            for each in batch:
                if isinstance(each, Exception):
                    raise each
                if each is None:
                    return
    finally:
        is_over.set()


def _read_events(events: Iterator[Event], updates: UpdateQueue) -> None:
    try:
        for event in events:
            updates.put(event)
    except Exception as error:
        updates.put(error)
    updates.put(None)


def _poll_results(client: Client, job: str, updates: UpdateQueue, is_over: threading.Event) -> None:
    pause = _MIN_POLL_SECONDS
    while not is_over.wait(pause):
        began = time.monotonic()
        # The reader of events gets the same error, and handles it.
        with suppress(LandlordError):
            updates.put(client.status(job))
        pause = min(max((time.monotonic() - began) * _PAUSE_PER_SECOND_TAKEN, _MIN_POLL_SECONDS), _MAX_POLL_SECONDS)
