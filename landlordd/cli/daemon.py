"""`landlordd`: runs the daemon in the foreground."""

import asyncio
import sys

import click

from landlordd.cli.console import note
from landlordd.spec.errors import LandlordError
from landlordd.spec.version import __version__


@click.command("landlordd", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="landlordd", message="%(prog)s %(version)s")
@click.option("--spawned", is_flag=True, hidden=True, help="Started by a client, which may also replace it.")
def main(spawned: bool) -> None:
    """Run the Landlord daemon until SIGTERM or Ctrl-C. Unfinished jobs continue at its next start.

    Settings come from a TOML file (LANDLORD_CONFIG, or config.toml in the config folder) and from
    LANDLORD_<KEY> variables.

    Exit status: 0 stopped; 2 bad settings; 3 the state folder or the socket is taken or unusable.
    """
    try:
        _run(spawned)
    except LandlordError as error:
        note(f"landlordd: {error}")
        sys.exit(error.exit_status)


def _run(spawned: bool) -> None:
    # Imported in this order so that --help and bad settings need not wait for the server to load.
    from landlordd.spec.settings import load_settings

    settings = load_settings()

    from landlordd.server.daemon import return_freed_memory, serve
    from landlordd.server.logs import start_logging

    return_freed_memory()
    start_logging(settings.log_format)
    asyncio.run(serve(settings, spawned=spawned))


if __name__ == "__main__":
    main()
