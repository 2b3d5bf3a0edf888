"""Detects what the user's terminal can do, and shows spinners on it. rich is loaded only to draw."""

import os
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

from landlordd.spec.paths import show_size

if TYPE_CHECKING:
    from rich.console import Console


def can_redraw(stream: TextIO | None) -> bool:
    """Some CI systems give a job a terminal, and then keep every frame in the log."""
    if not (stream and stream.isatty() and stream.encoding.lower().startswith("utf")):
        return False
    return os.environ.get("TERM") not in ("dumb", "unknown") and not os.environ.get("CI") and is_foreground(stream)


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(2) and is_foreground(sys.stdin)


def is_foreground(terminal: TextIO) -> bool:
    """In the background, a read would stop the process, and a redraw would wipe out another program's lines."""
    with suppress(OSError):
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return True


@contextmanager
def keyboard_mode(switch: Callable[[int, int], object]) -> Iterator[None]:
    """`switch` is `tty.setraw` or `tty.setcbreak`."""
    before = termios.tcgetattr(0)
    try:
        switch(0, termios.TCSADRAIN)
        yield
    finally:
        with suppress(termios.error):  # The terminal has hung up.
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def console_on(stream: TextIO) -> "Console":
    """Return a console that reads neither markup nor emoji codes in what it is given."""
    from rich.console import Console

    return Console(file=stream, force_terminal=True, markup=False, emoji=False, highlight=False)


@contextmanager
def spinner(title: str) -> Iterator[Callable[[int, int], None]]:
    """Show a spinner if stderr is a terminal. Call what it yields with the bytes done and the total, for a bar."""
    if not can_redraw(sys.stderr):
        yield lambda done, total: None
        return
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), title, BarColumn(20), "{task.fields[amount]}", TimeElapsedColumn())
    with Progress(*columns, console=console_on(sys.stderr), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(title, total=None, amount="")

        def meter(done: int, total: int) -> None:
            progress.update(task, completed=done, total=total, amount=f"{show_size(done)} of {show_size(total)}")

        yield meter
