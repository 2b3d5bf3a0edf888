"""Defines the two ways to show a running job: plain lines, and the live view in `live`."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol, TextIO

from landlordd.cli.console import note, say
from landlordd.cli.progress import PlainProgress
from landlordd.cli.terminal import can_redraw
from landlordd.spec.events import Event
from landlordd.spec.result import JobResult

Show = Callable[[str], None]
"""This is `say` or `note`."""


class View(Protocol):
    """A view shows a job's progress to the user."""

    def show_events(self, events: Sequence[Event]) -> None:
        """Show events that have just happened."""

    def replay_events(self, events: Sequence[Event]) -> None:
        """Take in events that happened before the user began to watch."""

    def update(self, result: JobResult) -> None: ...

    def ask(self, question: str | None, typed: str = "") -> None:
        """Show the open question, if any, and what has been typed so far."""

    def refresh(self) -> None:
        """Call several times a second."""

    def suspended(self) -> AbstractContextManager[None]:
        """Leave the terminal to another program meanwhile."""


class PlainView:
    """This view prints a line for each event, for logs, pipes and simple terminals."""

    def __init__(self, show: Show) -> None:
        self._show = show
        self._progress = PlainProgress()
        self._question: str | None = None
        self._is_queued = False

    def show_events(self, events: Sequence[Event]) -> None:
        if lines := [line for event in events for line in self._progress.lines(event)]:
            self._show("\n".join(lines))

    def replay_events(self, events: Sequence[Event]) -> None:
        """Past events are not printed."""

    def update(self, result: JobResult) -> None:
        """No event says that a job is queued. Costs are left to the summary."""
        if result.queued and not self._is_queued:
            self._show(f"{time.strftime('%T')} queued: waiting for a free slot")
        self._is_queued = result.queued

    def ask(self, question: str | None, typed: str = "") -> None:
        """The question gets a line of its own, since events go on beneath it. The terminal echoes what is typed."""
        if question and question != self._question:
            note(question)
        self._question = question

    def refresh(self) -> None:
        """Each line is written at once."""

    def suspended(self) -> AbstractContextManager[None]:
        return nullcontext()


def is_live(show: Show) -> bool:
    return can_redraw(_stream(show))


@contextmanager
def open_view(show: Show, result: JobResult, hint: str) -> Iterator[View]:
    """Open the best view for the stream that `show` writes to. `hint` says what Ctrl-C does."""
    if not is_live(show):
        yield PlainView(show)
        return
    from landlordd.cli.live.view import LiveView

    with LiveView(_stream(show), result, hint) as view:
        yield view


def _stream(show: Show) -> TextIO:
    return sys.stdout if show is say else sys.stderr
