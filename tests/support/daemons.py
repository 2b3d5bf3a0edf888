"""A real daemon process on a state folder of its own, and the real `landlordctl` to drive it."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from landlordd.client import Client
from landlordd.spec.places import SYSTEM_SOCKET
from landlordd.testing import ScriptedModel

LANDLORDD = str(Path(sys.executable).with_name("landlordd"))
LANDLORDCTL = str(Path(sys.executable).with_name("landlordctl"))
TEST_TIMEOUT = 120


def eventually(condition):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + TEST_TIMEOUT
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)
    return found


class Daemon:
    """Not started until `start`, or until a `ctl` that needs it. Keywords are settings."""

    def __init__(self, folder, model, **settings):
        self.folder = Path(folder)
        self.model = model
        self.log = self.folder / "daemon.log"
        self.process = None
        self._clients = []
        config = self.folder / "config/landlord/config.toml"
        config.parent.mkdir(parents=True)
        config.touch()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("LANDLORD_", "ANTHROPIC_", "OPENAI_"))}
        self.env = inherited | model.env | {"XDG_CONFIG_HOME": str(config.parents[1])}
        self.configure(state_dir=self.folder / "state", defaults={"image": "slim"}, stop_grace=0)
        self.configure(copy_on_write=os.environ.get("LANDLORD_COPY_ON_WRITE", "auto"))
        self.configure(**settings)
        if os.path.lexists(SYSTEM_SOCKET.parent):
            # Or landlordctl would send the test's jobs to this machine's own service.
            self.configure(socket=self.socket)

    def configure(self, **settings):
        """For the next start."""
        for key, value in settings.items():
            text = json.dumps(value) if isinstance(value, list | dict) else str(value)
            self.env[f"LANDLORD_{key.upper()}"] = text

    @property
    def state_dir(self):
        return Path(self.env["LANDLORD_STATE_DIR"])

    @property
    def socket(self):
        return Path(self.env.get("LANDLORD_SOCKET") or self.state_dir / "landlordd.sock")

    @property
    def instance(self):
        """The label of its containers and volumes."""
        with closing(sqlite3.connect(f"file:{self.state_dir}/journal.sqlite?mode=ro", uri=True)) as journal:
            return journal.execute("SELECT id FROM instance").fetchone()[0]

    @property
    def client(self):
        return Client(self.socket)

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([LANDLORDD], env=self.env, stdout=log, stderr=log)
        eventually(lambda: self.process.poll() is not None or self.client.connection.is_listening())
        assert self.process.poll() is None, self.log.read_text()
        self.client.info()
        return self

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(number)
        return self.process.wait(TEST_TIMEOUT)

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, number=signal.SIGKILL):
        self.stop(number)
        return self.start()

    def ctl(self, *arguments, status=0, stdin=None, env=None, text=True, **options):
        """Run a command, which must exit with `status` unless that is None. None in `env` unsets a name."""
        done = subprocess.run(
            [LANDLORDCTL, *map(os.fspath, arguments)],
            input=stdin or ("" if text else b""),
            capture_output=True,
            text=text,
            timeout=4 * TEST_TIMEOUT,
            **self._options(env, options),
        )
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, **options):
        """The one document that a command prints with --json."""
        return json.loads(self.ctl(*arguments, "--json", **options).stdout)

    def spawn(self, *arguments, env=None, **options):
        """Start a command and return its Popen. It is killed when the test ends."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [LANDLORDCTL, *map(os.fspath, arguments)]
        self._clients.append(subprocess.Popen(command, text=True, **self._options(env, pipes | options)))
        return self._clients[-1]

    def job_file(self, *contracts, **job):
        """Write a job as JSON, and return the file's path."""
        path = self.folder / f"job-{os.urandom(4).hex()}.json"
        path.write_text(json.dumps(job | ({"contracts": contracts} if contracts else {})))
        return path

    def _options(self, env, options):
        variables = {name: value for name, value in (self.env | (env or {})).items() if value is not None}
        return {"env": variables, "cwd": self.folder} | options

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            with client:
                client.kill()
        if self.process and self.process.poll() is None:
            self.stop()
        self.client.stop_daemon()
        # pytest shows this if the test failed.
        for log in (self.log, self.state_dir / "landlordd.log"):
            if log.is_file():
                print(log.read_text()[-10_000:])


@pytest.fixture
def idle_daemon(tmp_path, model):
    """One that has not been started."""
    with Daemon(tmp_path, model) as daemon:
        yield daemon


@pytest.fixture
def daemon(idle_daemon):
    return idle_daemon.start()


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    """For tests that neither stop it nor mind other jobs. Give its `.model` scripts with texts of your own."""
    with ScriptedModel() as model, Daemon(tmp_path_factory.mktemp("daemon"), model, max_tenants=16) as daemon:
        yield daemon.start()
