"""`landlordctl schema`."""

import json

import click

from landlordd.cli.console import json_option, say
from landlordd.spec.jobschema import job_schema


@click.command("schema")
@json_option
def command(as_json: bool) -> None:
    """Print the JSON Schema of a job file, for editors.

    \b
    Save it:                  landlordctl schema > landlord.schema.json
    Begin a job file with:    # yaml-language-server: $schema=landlord.schema.json
    """
    say(json.dumps(job_schema(), indent=2))
