"""A real Gitea on loopback. Needs micromamba, unless gitea is on the PATH."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx2
import pytest

from tests.support.daemons import eventually

CACHE = Path(__file__).parents[3] / ".cache" / "gitea"
NOBODY = 65534
SETTINGS = """\
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2
[api]
MAX_RESPONSE_ITEMS = 3
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


def program():
    found = Path(shutil.which("gitea") or CACHE / "bin/gitea")
    if not found.exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", CACHE, "-c", "conda-forge", "gitea=1.25"], check=True)
    return found


class Gitea:
    """Each of `tokens` is a user's. Lists come three items to a page."""

    def __init__(self, url, tokens):
        self.url, self.tokens = url, tokens

    def call(self, method, path, user="ada", **body):
        headers = {"Authorization": f"token {self.tokens[user]}"}
        response = httpx2.request(
            method, f"{self.url}/api/v1/{path}", headers=headers, json=body or None, trust_env=False, timeout=60
        )
        assert response.is_success, response.text
        return response.json() if response.content else None

    def is_ready(self):
        try:
            return httpx2.get(f"{self.url}/api/healthz", trust_env=False).is_success
        except httpx2.TransportError:
            return False


@pytest.fixture(scope="session")
def gitea():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Gitea will not run as root, and another user may not enter pytest's folders or the checkout.
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        shutil.copy(program(), home / "gitea")
        (home / "app.ini").write_text(SETTINGS.format(home=home, port=port))
        options = {"cwd": home, "env": {"HOME": folder, "PATH": os.defpath}, "text": True}
        if os.geteuid() == 0:
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            for path in (home, home / "app.ini"):
                os.chown(path, NOBODY, NOBODY)
        command = [home / "gitea", "--config", home / "app.ini"]

        def run(arguments):
            done = subprocess.run([*command, *arguments.split()], capture_output=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout.strip()

        run("migrate")
        tokens = {}
        for user in ("ada", "bob", "eve"):
            details = f"--email {user}@example.com --random-password --must-change-password=false"
            run(f"admin user create --username {user} {details}")
            tokens[user] = run(f"admin user generate-access-token --username {user} --scopes all --raw").split()[-1]
        forge = Gitea(f"http://127.0.0.1:{port}", tokens)
        with subprocess.Popen([*command, "web"], **options) as server:
            try:
                eventually(lambda: server.poll() is not None or forge.is_ready())
                assert server.poll() is None
                yield forge
            finally:
                server.kill()
