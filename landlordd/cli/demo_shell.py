"""Opens a shell in which `landlordctl` uses a temporary daemon, whose model is the tutorial's script."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from landlordd.cli.console import say
from landlordd.cli.demo import state_folder
from landlordd.cli.launch import LOG_NAME, start_daemon
from landlordd.client.connection import Connection
from landlordd.spec.errors import Unavailable
from landlordd.spec.places import default_socket
from landlordd.testing import ScriptedModel
from landlordd.testing.demo import bills

_SETTINGS = 'stop_grace = 0\n[defaults]\nimage = "slim"\n'
_WELCOME = """\
In this shell, the model's replies are scripted, and so are the costs shown. They fit only the tutorial.
The containers, checks and files are real. Type exit to leave."""


def run_shell() -> int:
    """Return the shell's exit status. Its daemon and jobs are removed when it ends."""
    if not (bash := shutil.which("bash")):
        raise Unavailable("demo --shell needs bash, which is not on your PATH")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with ScriptedModel() as model, state_folder() as folder:
        model.script("", lambda _: bills.NO_REPLY)
        bills.script(model)
        state_dir = Path(folder)
        _set_environment(model, state_dir)
        daemon = Connection(default_socket(state_dir))
        try:
            start_daemon(daemon, state_dir / LOG_NAME)
            say(_WELCOME)
            # The user's start-up files could point the shell back at a real model or daemon.
            status = subprocess.call([bash, "--noprofile", "--norc"])
        finally:
            daemon.stop_daemon()
    say("The scripted shell has ended, and its jobs are removed. Your files and branches are kept.")
    return status


def _set_environment(model: ScriptedModel, state_dir: Path) -> None:
    """Replace the user's keys, settings and daemon, for this process and those that it starts."""
    for name in list(os.environ):
        if name.startswith(("LANDLORD_", "ANTHROPIC_", "OPENAI_")):
            del os.environ[name]
    settings = state_dir / "config.toml"
    settings.write_text(_SETTINGS, encoding="utf-8")
    os.environ.update(
        model.env,
        LANDLORD_CONFIG=str(settings),
        LANDLORD_STATE_DIR=str(state_dir),
        LANDLORD_SOCKET=str(default_socket(state_dir)),
        PATH=os.pathsep.join([str(Path(sys.argv[0]).absolute().parent), *os.get_exec_path()]),
        PS1=r"(scripted) \W \$ ",
        # With no start-up files, bash would cut the user's own history to its default length.
        HISTFILE=str(state_dir / "history"),
    )
