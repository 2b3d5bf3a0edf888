"""`landlordctl gc`."""

import click

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.cli.help import examples
from landlordd.cli.launch import connect
from landlordd.spec.format import count, table
from landlordd.spec.paths import show_size


@click.command("gc", epilog=examples("gc --dry-run", "gc --older-than 7"))
@click.option("-n", "--dry-run", is_flag=True, help="Only list what would be removed.")
@click.option(
    "--older-than",
    type=click.FloatRange(0),
    metavar="DAYS",
    help="Remove your jobs that ended over DAYS ago, whatever retention_days says. 0 is all that have ended.",
)
@click.option("--all-users", is_flag=True, help="Apply --older-than to everybody's jobs. For admins.")
@json_option
def command(dry_run: bool, older_than: float | None, all_users: bool, as_json: bool) -> None:
    """Free disk space.

    Removes jobs that are past retention_days, and the work dirs, cached setups, uploads and old images of
    Landlord's own that no job needs. The daemon does the same every hour.
    """
    query = {"dry_run": dry_run, "older_than": None if older_than is None else str(older_than), "all_users": all_users}
    found = connect().json("POST", "/v1/gc", query=query)
    if as_json:
        print_json(found)
    elif found:
        rows = [[each["kind"], each["name"], show_size(each["bytes"]) if each["bytes"] else ""] for each in found]
        say("\n".join(table([["KIND", "NAME", "SIZE"], *rows])))
        total = show_size(sum(each["bytes"] or 0 for each in found))
        say(f"{'Would remove' if dry_run else 'Removed'} {count(len(found), 'item')}, {total}.")
    else:
        say("Nothing to remove.")
        if older_than is None:
            note("To remove jobs by age: landlordctl gc --older-than DAYS")
