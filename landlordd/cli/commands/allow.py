"""`landlordctl allow`."""

import click

from landlordd.cli.console import json_option
from landlordd.cli.follow import open_client, report
from landlordd.cli.help import examples
from landlordd.spec.network import describe


@click.command("allow", epilog=examples("allow last pkg.example.com"))
@click.argument("job")
@click.argument("host")
@json_option
def command(job: str, host: str, as_json: bool) -> None:
    """Let a job reach one more host, from now on.

    HOST is example.com (ports 80 and 443), example.com:8443 or '*.example.com'.
    """
    result = open_client().allow(job, host)
    report(result, f"Job {result.id} may now reach: {describe(result.network)}", as_json)
