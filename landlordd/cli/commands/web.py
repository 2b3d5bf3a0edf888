"""`landlordctl web`."""

import asyncio
import html
import os
import signal
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path

import click

from landlordd.cli.console import json_option, note, print_json, say
from landlordd.cli.help import examples
from landlordd.cli.launch import connect
from landlordd.client.connection import job_path


@click.command("web", epilog=examples("web last"))
@click.argument("job", required=False)
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default, a free one.")
@click.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
@json_option
def command(job: str | None, port: int, no_open: bool, as_json: bool) -> None:
    """Watch and steer your jobs in a browser.

    Prints the dashboard's address, which opens JOB if one is given, and serves it on 127.0.0.1 until
    Ctrl-C. Whoever has the token in that address can see and steer your jobs.
    """
    connection = connect()
    place = f"#/{connection.json('GET', job_path(job))['id']}" if job else ""
    opens = not (no_open or as_json) and _has_a_desktop()
    asyncio.run(_serve(connection.socket_path, port, place, as_json, opens))


async def _serve(daemon_socket: Path, port: int, place: str, as_json: bool, opens: bool) -> None:
    from landlordd.dashboard.server import serve_dashboard

    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with serve_dashboard(daemon_socket, port) as url:
        if as_json:
            print_json({"url": url + place})
        else:
            say(url + place)
        note("The dashboard is at that address until you press Ctrl-C. Jobs continue without it.")
        with tempfile.TemporaryDirectory(prefix="landlord-web-") as folder:
            if opens:
                _open(url + place, Path(folder, "open.html"))
            await stopped.wait()


def _has_a_desktop() -> bool:
    has_screen = sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    return has_screen and os.isatty(1)


def _open(url: str, redirect_page: Path) -> None:
    """Open the URL through a private file, since other users can read a browser's arguments."""
    redirect_page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">')
    threading.Thread(target=webbrowser.open, args=[redirect_page.as_uri()], daemon=True).start()
