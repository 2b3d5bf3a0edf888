"""Completes jobs and roles in the user's shell. It asks a running daemon, and never starts one."""

from typing import Any

import click
from click.shell_completion import CompletionItem

from landlordd.client.connection import Connection, job_path
from landlordd.client.discovery import find_daemon
from landlordd.spec.errors import LandlordError
from landlordd.spec.text import defuse, one_line

VARIABLE = "_LANDLORDCTL_COMPLETE"


class _Job(click.types.StringParamType):
    """This parameter type completes the ids of jobs."""

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        jobs = {job["id"]: f"{job['status']}: {one_line(job['goal'], 60)}" for job in _ask("/v1/jobs") or []}
        return _matching(jobs | {"last": "your newest job"}, incomplete)


class _Role(click.types.StringParamType):
    """This parameter type completes the roles of the job named before it."""

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        tenants = (_ask(job=ctx.params.get("job") or "") or {}).get("tenants", {})
        # A model may have chosen the role, and bash puts a match on the command line as it is.
        plain = {role: tenant["status"] for role, tenant in tenants.items() if _needs_no_quotes(role)}
        return _matching(plain, incomplete)


_TYPES = {"job": _Job(), "jobs": _Job(), "follows": _Job(), "resume_from": _Job(), "role": _Role()}


def add_completion(command: click.Command) -> None:
    """Add completion to a command's parameters. They are recognised by name, so a new command needs to do nothing."""
    for parameter in command.params:
        parameter.type = _TYPES.get(parameter.name or "", parameter.type)


def _ask(path: str = "", *, job: str = "") -> Any:
    try:
        return Connection(find_daemon().socket).json("GET", path or job_path(job))
    except LandlordError:
        return None


def _needs_no_quotes(word: str) -> bool:
    return word[0].isalnum() and all(letter.isalnum() or letter in "_-./#" for letter in word)


def _matching(meanings: dict[str, str], start: str) -> list[CompletionItem]:
    return [CompletionItem(word, help=defuse(meaning)) for word, meaning in meanings.items() if word.startswith(start)]
