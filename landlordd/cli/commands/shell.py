"""`landlordctl shell`."""

import os
import signal
import sys
import threading
import tty
from contextlib import ExitStack, suppress

import click

from landlordd.cli.console import note
from landlordd.cli.follow import open_client
from landlordd.cli.help import examples
from landlordd.cli.terminal import keyboard_mode, spinner
from landlordd.client.shells import RemoteShell, open_shell
from landlordd.spec.base import parse
from landlordd.spec.errors import LandlordError
from landlordd.spec.network import describe
from landlordd.spec.shells import ShellWanted, Window

_CHUNK = 256 * 1024


@click.command("shell", epilog=examples("shell last", 'shell last main -c "pytest -q"'))
@click.argument("job")
@click.argument("role", required=False)
@click.option("-c", "--command", "script", metavar="CMD", help="Run this, and not an interactive shell.")
def command(job: str, role: str | None, script: str | None) -> None:
    """Open a shell on a tenant's files, or on a job's result.

    It runs in a fresh container with the job's image, setup, variables, limits and network, and whatever
    you change there is thrown away. A tenant that still runs is seen as of its last claim. The exit status
    is the shell's.
    """
    is_terminal = os.isatty(0) and os.isatty(1)
    terminal = {"term": os.environ.get("TERM") or "xterm", "window": _window()} if is_terminal else {}
    wanted = parse(ShellWanted, {"role": role, "command": script, **terminal})
    client = open_client()
    result = client.status(job)
    with ExitStack() as stack:
        with spinner("Starting a container"):
            shell = stack.enter_context(open_shell(client.connection, result.id, wanted))
        if is_terminal and script is None:
            files = f"the files of {role} in" if role else "the result of"
            note(f"A copy of {files} job {result.id}. Network: {describe(result.network)}. Nothing here is kept.")
        for text in shell.notes:
            note(f"Warning: {text}")
        if is_terminal:
            # Exit by an exception, so that the terminal's mode is restored.
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.enter_context(keyboard_mode(tty.setraw))
            _follow_window(shell, wanted.window)
        threading.Thread(target=_send_input, args=[shell], daemon=True).start()
        try:
            status = _show_output(shell)
        except LandlordError:
            if is_terminal:
                note(end="\r\n")
            raise
    sys.exit(status)


def _window() -> Window:
    columns, rows = os.get_terminal_size(1)
    return Window(rows=rows, columns=columns) if rows and columns else Window()


def _follow_window(shell: RemoteShell, told: Window) -> None:
    signal.signal(signal.SIGWINCH, lambda *_: shell.resize(_window()))
    if _window() != told:
        shell.resize(_window())


def _send_input(shell: RemoteShell) -> None:
    # With no stdin, descriptor 0 may have become one of our own.
    with suppress(OSError):
        while sys.stdin and (data := os.read(0, _CHUNK)):
            shell.type(data)
    shell.type(b"", end=True)


def _show_output(shell: RemoteShell) -> int:
    """This is the only place where a container's bytes reach the terminal unescaped."""
    for line in shell.lines():
        for stream, data in ((sys.stdout, line.stdout), (sys.stderr, line.stderr)):
            if stream and data:
                stream.buffer.write(data)
                stream.buffer.flush()
        if line.exit_status is not None:
            return line.exit_status
    raise LandlordError("the shell ended with no exit status: the daemon's log says more")
