"""`landlordctl export`."""

from pathlib import Path

import click

from landlordd.cli.console import json_option, print_json, say
from landlordd.cli.help import examples
from landlordd.cli.launch import connect
from landlordd.client.download import check_out_dir, export_files
from landlordd.spec.paths import show_path


@click.command("export", epilog=examples("export last result"))
@click.argument("job")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, readable=False))
@click.option("--role", metavar="ROLE", help="One tenant's files, even if it failed.")
@json_option
def command(job: str, folder: Path, role: str | None, as_json: bool) -> None:
    """Write a job's files to a new or empty folder."""
    check_out_dir(folder)
    count = export_files(connect(), job, folder, role)
    if as_json:
        print_json({"folder": str(folder.resolve()), "files": count})
    else:
        say(f"Wrote {count:,} file{'' if count == 1 else 's'} to {show_path(str(folder))}")
