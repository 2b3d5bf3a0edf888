"""Shows a job live: a board that is redrawn in place, beneath the lines that are worth keeping."""

import os
import signal
import time
import tty
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Self, TextIO

from rich.live import Live
from rich.text import Text

from landlordd.cli.live.board import Board
from landlordd.cli.live.render import Frame, draw
from landlordd.cli.progress import PlainProgress
from landlordd.cli.terminal import console_on, is_foreground, keyboard_mode
from landlordd.spec import event_types as ev
from landlordd.spec.events import Event
from landlordd.spec.result import JobResult
from landlordd.spec.text import defuse

_SECONDS_PER_FRAME = 0.1
_ON_THE_BOARD = (
    ev.ToolCalled,
    ev.TenantStarted,
    ev.CheckpointPassed,
    ev.TenantComplete,
    ev.TenantCancelled,
    ev.Progress,
)
_STYLES: dict[type, str] = {
    ev.CheckFinished: "yellow",
    ev.CheckpointFailed: "yellow",
    ev.TenantEvicted: "yellow",
    ev.EgressDenied: "yellow",
    ev.JobWarning: "yellow",
    ev.Waiting: "yellow",
    ev.TenantEscalated: "red",
    ev.PhaseStarted: "bold",
}


class LiveView:
    """This view redraws a board at the bottom of the terminal."""

    def __init__(self, stream: TextIO, result: JobResult, hint: str) -> None:
        self._stream = stream
        self._hint = hint
        self._board = Board(result)
        self._progress = PlainProgress()
        self._console = console_on(stream)
        self._question: tuple[str, str] | None = None
        self._keyboard = ExitStack()
        self._unprinted: list[Text] = []
        self._drawn: list[Text] = []
        self._drawn_at = 0.0
        self._is_to_suspend = False

    def __enter__(self) -> Self:
        # With stderr redirected here, a `note` from any thread lands above the board.
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=os.isatty(2),
        )
        self._live.start()
        # A hidden cursor would stay hidden if this process were killed.
        self._console.show_cursor()
        self._drawn = []
        signal.signal(signal.SIGTSTP, self._on_ctrl_z)
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        self.ask(None)
        self._live.update(Text())
        self._print_kept_lines()
        self._live.stop()

    @contextmanager
    def suspended(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def show_events(self, events: Sequence[Event]) -> None:
        for event in events:
            fields = self._board.take_event(event)
            if _is_worth_keeping(fields) and (entry := self._progress.entry(event, fields)):
                headline = (defuse(entry.headline), _style_of(fields))
                self._unprinted.append(Text.assemble((entry.clock, "dim"), " ", headline))
                self._unprinted += map(self._quoted, entry.quoted)
                self._unprinted += (Text(defuse(line)) for line in entry.details)

    def replay_events(self, events: Sequence[Event]) -> None:
        for event in events:
            self._board.take_event(event)

    def update(self, result: JobResult) -> None:
        self._board.take_result(result)

    def ask(self, question: str | None, typed: str = "") -> None:
        """The terminal's own echo would be drawn over, so the view shows what is typed."""
        if question and not self._question:
            self._keyboard.enter_context(keyboard_mode(tty.setcbreak))
        elif not question:
            self._keyboard.close()
        self._question = (question, typed) if question else None

    def refresh(self) -> None:
        if self._is_to_suspend:
            self._is_to_suspend = False
            with self.suspended():
                signal.raise_signal(signal.SIGTSTP)
        if time.monotonic() - self._drawn_at < _SECONDS_PER_FRAME:
            return
        self._drawn_at = time.monotonic()
        lines = self._lines() if is_foreground(self._stream) else []
        has_changed, self._drawn = lines != self._drawn, lines
        self._live.update(Text("\n").join(lines), refresh=has_changed)
        self._print_kept_lines()

    def _on_ctrl_z(self, *_: object) -> None:
        """The board must go first, or its next frame would wipe out what the user's shell has written since."""
        self._is_to_suspend = True

    def _quoted(self, line: str) -> Text:
        """Quoted output is cut and not wrapped, so that it stays behind its bar."""
        quoted = Text(defuse(line).expandtabs(), "dim")
        quoted.truncate(self._console.width, overflow="ellipsis")
        return quoted

    def _lines(self) -> list[Text]:
        # The last column stays empty, since terminals differ on where the cursor is once it is filled.
        width, height = self._console.width - 1, self._console.height
        if self._question:
            question, typed = self._question
            foot = Text.assemble((defuse(question), "bold"), " ", defuse(typed))
        else:
            foot = Text(self._hint, "dim")
        below = list(foot.wrap(self._console, width))
        # On a tall terminal, a third is left for the lines above.
        available = max(height * 2 // 3, min(height - 2, 12)) - len(below)
        return [Text(), *draw(self._board, Frame(width, max(available, 1), time.time())), *below][-height:]

    def _print_kept_lines(self) -> None:
        if self._unprinted:
            self._console.print(Text("\n").join(self._unprinted), soft_wrap=True)
            self._unprinted.clear()


def _style_of(fields: ev.TypedEvent | None) -> str:
    if isinstance(fields, ev.BaselineFinished) and not fields.passed:
        return "yellow"
    return _STYLES.get(type(fields), "")


def _is_worth_keeping(fields: ev.TypedEvent | None) -> bool:
    if isinstance(fields, ev.CheckFinished):
        return not fields.passed
    return not isinstance(fields, _ON_THE_BOARD)
