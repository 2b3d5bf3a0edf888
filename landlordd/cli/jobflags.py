"""Builds one job from a file, a goal and flags, and traces each error back to where it was written."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import click

from landlordd.cli.console import note
from landlordd.client import Client
from landlordd.spec.base import Invalid, Place, parse
from landlordd.spec.documents import MAX_BYTES
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.job import Job, MiB, overlay
from landlordd.spec.jobfile import locate, read_job
from landlordd.spec.result import JobResult
from landlordd.spec.text import scrub

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Flag:
    """A flag is an option that sets one field of a job."""

    name: str
    metavar: str
    place: tuple[str, ...]
    help: str
    kind: Any = str
    """`bool` makes a switch, with a --no- form that overrides a job file's `true`."""
    repeats: bool = False

    @property
    def parameter(self) -> str:
        return self.name.removeprefix("--").replace("-", "_")


BUDGET_FLAGS = [
    Flag("--max-dollars", "N", ("budget", "max_dollars"), "The cap on spending.", float),
    Flag("--max-steps", "N", ("budget", "max_steps"), "The cap on model calls.", int),
    Flag("--max-tokens", "N", ("budget", "max_tokens"), "The cap on tokens.", int),
    Flag("--max-minutes", "N", ("budget", "max_minutes"), "The cap on running time.", float),
]
JOB_FLAGS = [
    Flag("--verify", "CMD", ("verify",), "Must exit 0 on the result, in a fresh container."),
    Flag("--protect", "GLOB", ("protect",), "Files that must not change. Repeatable.", repeats=True),
    Flag("--protect-existing", "GLOB", ("protect_existing",), "Like --protect, but allows new files.", repeats=True),
    Flag("--only", "GLOB", ("only",), "The only files that may change. Repeatable.", repeats=True),
    Flag(
        "--require",
        "checked|proven",
        ("require",),
        "The least evidence with which the job may complete.",
        click.Choice(["checked", "proven"]),
    ),
    Flag("--review", "", ("review",), "Have a second agent review the result before delivery.", bool),
    Flag("--history", "N", ("history",), "Give tenants the source's last N commits.", int),
    Flag("--setup", "CMD", ("setup",), "Runs once before any tenant, to install things."),
    Flag("--setup-network", "none|public|HOST", ("setup_network",), "What setup may reach. Repeatable.", repeats=True),
    Flag("--setup-env", "NAME[=VALUE]", ("setup_env",), "A variable for setup alone. Repeatable.", repeats=True),
    Flag("--image", "NAME", ("image",), "default, slim, postgresql or any Docker image."),
    Flag(
        "--network", "none|public", ("network",), "The network that tenants may use.", click.Choice(["none", "public"])
    ),
    Flag("--env", "NAME[=VALUE]", ("env",), "Set a variable, or pass on yours. Repeatable.", repeats=True),
    *BUDGET_FLAGS,
    Flag("--agent", "NAME", ("agent",), "Who does the work: landlord, claude-code, codex or mini-swe-agent."),
    Flag("--model", "ID", ("models", "default"), "The model of the tenants: opus, sonnet, haiku, ID or PROVIDER:ID."),
    Flag("--planner-model", "ID", ("models", "planner"), "The model of the first agent, if not --model."),
    Flag("--effort", "LEVEL,...", ("effort",), "low, medium, high, xhigh or max; or one for each attempt."),
]


def flag_options(flags: list[Flag]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for flag in reversed(flags):
            # Always `multiple`, or click would silently drop the first of two --verify commands.
            names = f"{flag.name}/--no-{flag.name[2:]}" if flag.kind is bool else flag.name
            option = click.option(names, metavar=flag.metavar, help=flag.help, type=flag.kind, multiple=True)
            function = option(function)
        return function

    return decorate


@dataclass(frozen=True)
class Document:
    """A document is the content of a file or of stdin, with the name that messages call it by."""

    name: str
    data: bytes

    @classmethod
    def read(cls, path: str) -> "Document":
        """Read a file, or stdin for "-". Raises BadInput."""
        name = "stdin" if path == "-" else path
        if path == "-" and sys.stdin is None:
            raise BadInput("cannot read stdin: it is closed")
        try:
            with click.open_file(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise BadInput(f"cannot read {name}: {error.strerror}") from None
        if len(data) > MAX_BYTES:
            raise TooLarge(f"{name} is larger than the limit of {MAX_BYTES // MiB} MiB")
        return cls(name, data)

    def text(self) -> str:
        try:
            return self.data.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            raise BadInput(f"{self.name} is not UTF-8 text: save it as UTF-8") from None


@dataclass
class Draft:
    """A draft holds the fields of a job that is not yet validated, and where each came from."""

    file: Document | None = None
    written: dict[str, Any] = field(default_factory=dict)
    """These are the fields that came from the file."""
    fields: dict[str, Any] = field(default_factory=dict)
    origins: dict[Place, str] = field(default_factory=dict)

    @classmethod
    def of_file(cls, path: str | None) -> "Draft":
        return cls() if path is None else cls.of_document(Document.read(path))

    @classmethod
    def of_document(cls, file: Document) -> "Draft":
        written = read_job(file.data, file.name, os.environ).given()
        written.pop("project", None)  # It only says how the file is found.
        return cls(file, written, written)

    def set(self, place: tuple[str, ...], value: Any, origin: str) -> None:
        if not isinstance(value, float) and scrub(value) != value:
            raise BadInput(f"{origin}: holds bytes that are not UTF-8 text")
        for key in reversed(place):
            value = {key: value}
        self.fields = overlay(self.fields, value)
        self.origins[place] = origin

    def set_flags(self, flags: list[Flag], given: dict[str, Any]) -> None:
        for flag in flags:
            values = list(given[flag.parameter])
            if len(values) > 1 and not flag.repeats:
                raise BadInput(f"{flag.name} is given {len(values)} times, and takes one value")
            if flag.name in ("--env", "--setup-env") and values:
                self.set(flag.place, dict(_variable(flag.name, each) for each in values), flag.name)
            elif flag.name == "--setup-network" and values:
                self.set(flag.place, _policy(flag.name, values), flag.name)
            elif flag.name == "--effort" and values:
                self.set(flag.place, [level.strip() for level in values[0].split(",")], flag.name)
            elif values:
                self.set(flag.place, values if flag.repeats else values[0], flag.name)

    def job(self) -> Job:
        with self.locating_errors():
            return parse(Job, self.fields)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Name the flag, or the file's line, for each error that is found here or by the daemon."""
        try:
            yield
        except Invalid as error:
            raise BadInput("\n".join(self.traced(*problem) for problem in error.problems)) from None

    def has_origin(self, place: Place) -> bool:
        """Say whether the value in this place came from the file or from a flag."""
        return place[0] in self.written or any(place[0] == known[0] for known in self.origins)

    def traced(self, place: Place, cause: str) -> str:
        place = place[1:] if place[:1] == ("job",) else place
        for origin_place, origin in self.origins.items():
            if place[: len(origin_place)] == origin_place:
                return f"{origin}: {cause}"
        fault = Invalid([(place, cause)])
        if self.file and place and place[0] in self.written:
            return str(locate(self.file.data, self.file.name, fault))
        return str(fault)


def approve_edited(client: Client, job: str, draft: Draft) -> JobResult:
    """Approve an edited plan.

    A field that the edit leaves out is kept, since it may be a cap or a check, and the user is told so.
    """
    edited = draft.job()
    kept = [name for name, value in client.plan(job).given().items() if value and name not in edited.model_fields_set]
    with draft.locating_errors():
        result = client.approve(job, edited)
    if kept:
        note(f"Left out of the edit, and so kept as it was: {', '.join(kept)}. Only null or [] removes a value.")
    return result


def _policy(flag: str, values: list[str]) -> str | list[str]:
    hosts = [host.strip() for value in values for host in value.split(",")]
    if not {"none", "public"} & set(hosts):
        return hosts
    if len(hosts) > 1:
        raise BadInput(f"{flag}: give none, public or hosts, and not a mix of them")
    return hosts[0]


def _variable(flag: str, written: str) -> tuple[str, str]:
    name, has_value, value = written.partition("=")
    if not (name.isascii() and name.isidentifier()):
        raise BadInput(f"{flag}: write NAME or NAME=VALUE, with letters, digits and underscores in the name")
    if not has_value and name not in os.environ:
        raise BadInput(f"{flag} {name}: it is not set here; export it, or write {flag} {name}=VALUE")
    return name, value if has_value else os.environ[name]
