"""Asks a user at a terminal, while a job runs, whether to allow a host and whether to approve the plan."""

import os
import select
import termios
from collections.abc import Sequence
from typing import Protocol

import click

from landlordd.cli.allowed_hosts import allow_always, allowed_hosts_file
from landlordd.cli.console import note
from landlordd.cli.jobflags import Document, Draft, approve_edited
from landlordd.cli.progress import typed_fields
from landlordd.cli.terminal import can_ask
from landlordd.cli.views import View
from landlordd.client import Client
from landlordd.spec import event_types as ev
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.events import Event
from landlordd.spec.jobfile import write_job
from landlordd.spec.network import is_within
from landlordd.spec.result import JobResult
from landlordd.spec.states import JobStatus
from landlordd.spec.text import defuse

_MAX_TYPED = 20
_RAISE_QUESTIONS = {ev.ApprovalNeeded.type, ev.EgressDenied.type}


class Question(Protocol):
    """A question is something that the user is asked while a job runs."""

    text: str

    def is_open(self, result: JobResult) -> bool:
        """A question may have been answered from another terminal, or closed by the job's end."""

    def answer(self, answer: str) -> bool:
        """Act on the answer. Returns False if the user should be asked again. Raises BadInput or Unavailable."""


class HostQuestion:
    """This question asks whether to allow a host that the proxy refused."""

    def __init__(self, client: Client, job: str, host: str) -> None:
        self._client = client
        self._job = job
        self._host = host
        self.text = f"Allow {host}? It could be sent the job's files. [j] this job, [a] always, [N] no:"

    def is_open(self, result: JobResult) -> bool:
        return not result.status.has_ended and not is_within([self._host], result.network)

    def answer(self, answer: str) -> bool:
        if answer in ("", "n", "no"):
            return True
        if answer not in ("a", "always", "j", "job", "this job", "y", "yes"):
            return False
        self._client.allow(self._job, self._host)
        if answer in ("a", "always"):
            allow_always(self._host)
            note(f"Later jobs may reach {self._host} too. To undo that, edit {allowed_hosts_file()}")
        return True


class PlanQuestion:
    """This question asks whether to run, edit or cancel a plan that waits for approval."""

    text = "Run this plan? [y] yes, [v] view all of it, [e] edit and run, [c] cancel the job:"

    def __init__(self, client: Client, job: str, view: View) -> None:
        self._client = client
        self._job = job
        self._view = view
        self._edited: str | None = None
        """The last edit is kept, so that an error in it costs the user none of their work."""

    def is_open(self, result: JobResult) -> bool:
        return result.status == JobStatus.WAITING

    def answer(self, answer: str) -> bool:
        if answer in ("y", "yes"):
            self._client.approve(self._job)
        elif answer in ("c", "cancel", "n", "no"):
            self._client.cancel(self._job)
        elif answer in ("e", "edit"):
            return self._edit()
        else:
            if answer in ("v", "view"):
                note(self._plan())
            return False
        return True

    def _plan(self) -> str:
        return defuse(write_job(self._client.plan(self._job)))

    def _edit(self) -> bool:
        text = self._edited or self._plan()
        try:
            with self._view.suspended():
                edited = click.edit(text, extension=".yaml")
        except (click.ClickException, UnicodeDecodeError) as error:
            raise BadInput(f"the plan was not edited: {error} (set EDITOR to an editor that saves UTF-8)") from None
        if edited is None:
            note("Nothing was saved, so the plan still waits.")
            return False
        self._edited = edited
        approve_edited(self._client, self._job, Draft.of_document(Document("the edited plan", edited.encode())))
        return True


class Prompter:
    """The prompter asks one question at a time, each once, and never blocks on the answer."""

    def __init__(self, client: Client, result: JobResult, view: View) -> None:
        self._client = client
        self._job = result.id
        self._view = view
        self._result = result
        self._hosts: set[str] = set()
        self._queue: list[tuple[int, Question]] = []
        """Each question is paired with the seq of the event that raised it."""
        self._asking: Question | None = None
        self._typed = ""

    def take_events(self, events: Sequence[Event], *, is_new: bool) -> None:
        """A plan is asked about for as long as it waits; a host, only when it has just been refused."""
        for event in events:
            match typed_fields(event) if event.type in _RAISE_QUESTIONS else None:
                case ev.ApprovalNeeded():
                    self._queue.insert(0, (event.seq, PlanQuestion(self._client, self._job, self._view)))
                case ev.EgressDenied(allow=str(host)) if is_new and host not in self._hosts:
                    self._hosts.add(host)
                    self._queue.append((event.seq, HostQuestion(self._client, self._job, host)))

    def update(self, result: JobResult) -> None:
        self._result = result
        self._queue = [(seq, each) for seq, each in self._queue if seq > result.last_seq or each.is_open(result)]

    def poll(self) -> None:
        """Call several times a second."""
        due = (each for seq, each in self._queue if seq <= self._result.last_seq and each.is_open(self._result))
        question = next(due, None) if can_ask() else None
        if question is not self._asking:
            self._asking, self._typed = question, ""
            if question:
                # Keys that were pressed before the question was shown are no answer to it.
                termios.tcflush(0, termios.TCIFLUSH)
        self._view.ask(question.text if question else None, self._typed)
        if question and (answer := self._read()) is not None:
            self._answer(question, answer)

    def _read(self) -> str | None:
        keys = os.read(0, 4096) if select.select([0], [], [], 0)[0] else b""
        for key in keys.decode(errors="ignore"):
            if key in "\r\n":
                return self._typed.strip().lower()
            if key in "\b\x7f":
                self._typed = self._typed[:-1]
            elif key.isprintable():
                self._typed = (self._typed + key)[:_MAX_TYPED]
        return None

    def _answer(self, question: Question, answer: str) -> None:
        self._typed = ""
        self._view.ask(None)
        try:
            if question.answer(answer):
                self._queue = [(seq, each) for seq, each in self._queue if each is not question]
        except (BadInput, Unavailable) as error:
            note(f"landlordctl: {error}")
