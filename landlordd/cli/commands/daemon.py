"""`landlordctl daemon`."""

import click

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.client.connection import Connection
from landlordd.client.discovery import find_daemon
from landlordd.spec.text import some_of


@click.group("daemon")
def command() -> None:
    """Manage the daemon."""


@command.command()
@json_option
def stop(as_json: bool) -> None:
    """Stop the daemon.

    It waits for the model calls in flight. Unfinished jobs continue at its next start.
    """
    connection = Connection(find_daemon().socket)
    was_running = connection.is_listening()
    unfinished = connection.stop_daemon() if was_running else []
    show = note if as_json else say
    show("The daemon has stopped." if was_running else "No daemon is running.")
    if unfinished:
        show(f"These jobs continue at its next start: {some_of(unfinished)}")
    if as_json:
        print_json({"was_running": was_running, "unfinished": unfinished})
