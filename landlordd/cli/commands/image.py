"""`landlordctl image`."""

import click

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.cli.follow import open_client


@click.group("image")
def command() -> None:
    """Manage the images that tenants run in."""


@command.command()
@click.argument("flavour", default="default")
@json_option
def build(flavour: str, as_json: bool) -> None:
    """Build an image ahead of its first use.

    It does nothing if the image is up to date.
    """
    image = open_client(renew=True).build_image(flavour, note)
    if as_json:
        print_json({"flavour": flavour, "image": image})
    else:
        say(f"The {flavour} image is current: {image}")
