"""`landlordctl service`."""

from collections.abc import Iterable
from pathlib import Path

import click

from landlordd.cli.console import json_option, note, print_json, refuse_together, say
from landlordd.cli.service import installer
from landlordd.cli.service.layout import layout_of

_user_option = click.option("--user", is_flag=True, help="A service of your own, which needs no root.")


@click.group("service")
def command() -> None:
    """Run the daemon under systemd."""


@command.command()
@_user_option
@click.option(
    "--build", "flavours", metavar="FLAVOUR", multiple=True, help="Build this image first, as the user who installs."
)
@click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    help="Only write the files, beneath this folder: to read them, or for a package.",
)
@json_option
def install(user: bool, flavours: tuple[str, ...], root: Path | None, as_json: bool) -> None:
    """Install the service and start it.

    This sets up the units, the user, the settings and the key. If there is no key yet, it is taken from
    ANTHROPIC_API_KEY. Run it again after an upgrade: the settings and key are kept, and running jobs continue.
    """
    refuse_together("--root", ["--build"])
    layout = layout_of("user" if user else "system")
    _print_steps(installer.stage(layout, root) if root else installer.install(layout, flavours), as_json)
    if not root:
        note("\n".join(["", *installer.advice(layout)]))


@command.command()
@_user_option
@json_option
def uninstall(user: bool, as_json: bool) -> None:
    """Stop the service and remove its units. Jobs, settings and key are kept."""
    _print_steps(installer.uninstall(layout_of("user" if user else "system")), as_json)


def _print_steps(steps: Iterable[str], as_json: bool) -> None:
    done = []
    for step in steps:
        (note if as_json else say)(step)
        done.append(step)
    if as_json:
        print_json({"steps": done})
