"""`landlordctl workflows`."""

import click

from landlordd.cli.console import json_option, print_json, say
from landlordd.cli.follow import open_client
from landlordd.spec.errors import NotFound
from landlordd.spec.format import table
from landlordd.spec.text import one_line, unknown


@click.command("workflows")
@click.argument("name", required=False)
@json_option
def command(name: str | None, as_json: bool) -> None:
    """List the named workflows, or print one's script.

    Run one with: landlordctl submit --workflow NAME
    """
    known = {each.name: each for each in open_client().workflows()}
    if name is not None and name not in known:
        raise NotFound(unknown("workflow", name, known))
    if as_json:
        print_json(known[name].model_dump() if name else [each.model_dump() for each in known.values()])
    elif name:
        say(known[name].fault or known[name].script.rstrip("\n"))
    else:
        rows = [
            [each.name, f"cannot run: {one_line(each.fault)}" if each.fault else each.description]
            for each in known.values()
        ]
        say("\n".join(table([["NAME", "DESCRIPTION"], *rows])))
