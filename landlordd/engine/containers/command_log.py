"""Writes the output of `setup` and of checks to the job's transcript while they run.

The output comes from a container, so its size and the rate of writes are limited here and not there.
"""

import asyncio
import codecs
import re
import secrets
import sqlite3
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from landlordd.engine.containers.environment import OUTPUT_CHARS
from landlordd.sandbox.protocol import WATCHED_BYTES, Completed, Sandbox
from landlordd.spec.text import redact, without_colour
from landlordd.store.journal.journal import Journal, LogName

MAX_JOB_CHARS = 32_000_000
"""Once one run of a job has logged this much output, only commands and their endings are logged."""
_SECONDS_PER_WRITE = 0.5
_UNFINISHED_ESCAPE = re.compile(r"(?:\x1b(?:\[[0-9;:]{0,100}|\()?|\r)\Z")
_LINE_END = re.compile(r"\r+\n?")


class LogText:
    """This turns a command's bytes into text with no colour codes and no secrets, wherever they are cut. No I/O.

    `redact` hides each line of a secret, so text that is cut only at the end of a line cannot split one.
    """

    def __init__(self, hidden: Collection[str]) -> None:
        self._hidden = hidden
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held: list[str] = []

    def add(self, data: bytes) -> None:
        self._held.append(self._decoder.decode(data))

    def add_after_gap(self, dropped: int, data: bytes) -> None:
        """The lines on both sides of the gap are cut, and either may hold a part of a secret."""
        before = "".join(self._held)
        if self._hidden:
            before, data = before[: before.rfind("\n") + 1], data.partition(b"\n")[2]
        before = _UNFINISHED_ESCAPE.sub("", before).removesuffix("\n")
        self._held = [f"{before}\n[… {dropped:,} bytes dropped …]\n"]
        self._decoder.reset()
        self.add(data)

    def take_lines(self) -> str:
        text = "".join(self._held)
        return self._take(text, text.rfind("\n") + 1)

    def take_what_is_safe(self) -> str:
        """Also take an unfinished line, such as a row of dots, if it cannot end in the start of a secret."""
        if self._hidden:
            return self.take_lines()
        text = "".join(self._held)
        return self._take(text, len(_UNFINISHED_ESCAPE.sub("", text)))

    def take_rest(self) -> str:
        text = "".join(self._held) + self._decoder.decode(b"", final=True)
        return self._take(text, len(text))

    def _take(self, text: str, length: int) -> str:
        self._held = [text[length:]]
        return _LINE_END.sub("\n", redact(without_colour(text[:length]), self._hidden)).replace("\0", "\ufffd")


class CommandLog:
    """This runs the commands of one job that belong to no tenant, and logs them."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._room = MAX_JOB_CHARS

    async def run(self, sandbox: Sandbox, command: str, log: LogName, purpose: str) -> Completed:
        """Run `setup` or a check. `purpose` tells this run from others of the same command."""
        job, began = self._journal.state.job, time.monotonic()
        run = _LoggedRun(self, log, self._hidden(), command, purpose)
        try:
            done = await sandbox.run(command, timeout=job.limits.verify_timeout, max_output=OUTPUT_CHARS, watch=run.add)
        except BaseException:
            run.end(None, "[stopped]")
            raise
        run.end(None if done.timed_out else done.ok, done.ending or f"[passed in {time.monotonic() - began:.1f} s]")
        return done

    def add_failure(self, command: str, output: str, log: LogName, purpose: str) -> None:
        """Log a command that has failed already."""
        run = _LoggedRun(self, log, self._hidden(), command, purpose)
        run.add(output.encode(), 0)
        run.end(False, "")

    def _hidden(self) -> list[str]:
        state = self._journal.state
        return [*state.job.setup_env.values(), *state.secrets().values()]

    def within_limit(self, text: str) -> str:
        had_room, self._room = self._room >= 0, self._room - len(text)
        return text if self._room >= 0 else "[… this job has logged as much output as it may …]\n" * had_room

    def write(self, log: LogName, kind: str, data: dict[str, Any]) -> None:
        with suppress(sqlite3.OperationalError):  # A full disk stops the job elsewhere, with a reason.
            self._journal.append_to_log(log, kind, data)


class _LoggedRun:
    """This is one run of a command. Runs go on side by side, so each of its entries names it."""

    def __init__(self, owner: CommandLog, log: LogName, hidden: list[str], command: str, purpose: str) -> None:
        self._owner = owner
        self._log = log
        self._text = LogText(hidden)
        self._id = secrets.token_hex(4)
        self._timer: asyncio.TimerHandle | None = None
        self._has_news = False
        self._bytes = 0
        self._owner.write(log, "command", {"run": self._id, "command": redact(command, hidden), "purpose": purpose})

    def add(self, data: bytes, dropped: int) -> None:
        if dropped:
            self._text.add_after_gap(dropped, data)
        else:
            self._text.add(data)
        self._bytes += len(data)
        self._has_news = True
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SECONDS_PER_WRITE, self._on_timer)

    def _on_timer(self) -> None:
        """An unfinished line waits for one quiet interval, since its end usually follows."""
        had_news, self._has_news = self._has_news, False
        self._timer = asyncio.get_running_loop().call_later(_SECONDS_PER_WRITE, self._on_timer) if had_news else None
        text = self._text.take_lines() if had_news else self._text.take_what_is_safe()
        if not had_news and self._bytes == WATCHED_BYTES:
            text += "\n[… the end of the output follows when the command ends …]\n"
        if text and (text := self._owner.within_limit(text)):
            self._owner.write(self._log, "output", {"run": self._id, "text": text})

    def end(self, passed: bool | None, ending: str) -> None:
        """`passed` is None if it was stopped, perhaps in the middle of a secret."""
        if self._timer:
            self._timer.cancel()
        rest = self._text.take_what_is_safe() if passed is None else self._text.take_rest()
        text = "\n".join(filter(None, [self._owner.within_limit(rest).removesuffix("\n"), ending]))
        self._owner.write(self._log, "output", {"run": self._id, "text": text, "ended": True, "is_error": not passed})
