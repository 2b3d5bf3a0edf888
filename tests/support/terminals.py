"""`landlordctl` in a pseudo-terminal, seen through a terminal emulator."""

import fcntl
import os
import re
import select
import termios
import time

import pyte
import pytest

from tests.support.daemons import TEST_TIMEOUT


class Terminal:
    """`spawn` starts the program, given the options of a Popen that put it on this terminal."""

    def __init__(self, spawn, columns=80, rows=24):
        self._keys, self.device = os.openpty()
        self.screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self._emulator = pyte.ByteStream(self.screen)
        self.raw = b""
        self.resize(columns, rows)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        self.process = spawn(start_new_session=True, preexec_fn=self._take_control, **streams)

    @property
    def lines(self):
        """What is on the screen."""
        return [line.rstrip() for line in self.screen.display]

    @property
    def text(self):
        """With what has scrolled off the top."""
        columns = range(self.screen.columns)
        gone = ["".join(line[x].data for x in columns).rstrip() for line in self.screen.history.top]
        return "\n".join([*gone, *self.lines]).rstrip()

    def until(self, *patterns):
        """Wait until the screen matches every one of these regular expressions, and return it."""
        deadline = time.monotonic() + TEST_TIMEOUT
        while True:
            shown = "\n".join(self.lines)
            if all(re.search(pattern, shown, re.MULTILINE) for pattern in patterns):
                return shown
            has_exited = self.process.poll() is not None
            assert self.read() or not has_exited, f"it exited before it showed {patterns}:\n{self.text}"
            assert time.monotonic() < deadline, f"it never showed {patterns}:\n{self.text}"

    def finish(self):
        """Returns the exit status."""
        deadline = time.monotonic() + TEST_TIMEOUT
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"it never exited:\n{self.text}"
            self.read()
        self.read()
        return self.process.returncode

    def read(self):
        """Take in what has been written, up to a lull, so that no frame is seen half drawn."""
        data, patience = b"", 0.1
        while select.select([self._keys], [], [], patience)[0] and len(data) < 2**20:
            data, patience = data + os.read(self._keys, 65536), 0.02
        self.raw += data
        self._emulator.feed(data)
        return data

    def type(self, text):
        os.write(self._keys, text.encode())

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        termios.tcsetwinsize(self._keys, (rows, columns))

    @property
    def is_as_it_was(self):
        """Whether it echoes, takes lines and shows its cursor."""
        usual = termios.ECHO | termios.ICANON
        return termios.tcgetattr(self.device)[3] & usual == usual and not self.screen.cursor.hidden

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._keys)
        os.close(self.device)

    def _take_control(self):
        fcntl.ioctl(self.device, termios.TIOCSCTTY, 0)


PLAIN_ENV = {"TERM": "xterm-256color", "PYTHONUTF8": "1"} | dict.fromkeys(("CI", "NO_COLOR", "COLUMNS", "LINES"))


@pytest.fixture
def terminal(shared_daemon, tmp_path):
    """Runs `landlordctl` with these arguments. A stream that is given is kept off the terminal."""
    opened = []

    def run(*arguments, daemon=shared_daemon, columns=80, rows=24, env=None, **streams):
        variables = PLAIN_ENV | {"XDG_CONFIG_HOME": str(tmp_path / "config")} | (env or {})

        def spawn(**options):
            return daemon.spawn(*arguments, env=variables, **options | streams)

        opened.append(Terminal(spawn, columns, rows))
        return opened[-1]

    yield run
    for each in opened:
        each.close()
