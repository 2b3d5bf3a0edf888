"""Real clients use a private server with a credential that their container cannot find."""

import base64
import os
import subprocess
from dataclasses import replace

import pytest

from tests.suites.clients.test_downloads import packages
from tests.support.egress import CompanyProxy, Page, Rig, credential_for
from tests.support.sandboxes import docker_backend, spec_for

PASSWORD = "pw-7c41e9b2a6"
LOGIN = f"ann:{PASSWORD}"
BASIC = base64.b64encode(LOGIN.encode()).decode()
EVERY_CLIENT = """
set -e
curl -fsS {url}/; echo
python3 -c 'import urllib.request as u; print(u.urlopen("{url}/").read().decode())'
pip install --quiet --index-url {url}/simple greet; python -m greet
npm install --silent --registry {url} greet; node -e 'require("greet")'
git clone --quiet {url}/greet.git; cat greet/README
"""
PLACES = "/workspace ~ /tmp /var/tmp /dev/shm /etc /proc/[0-9]*/{environ,cmdline}"


@pytest.fixture
async def open_sandbox(tmp_path, ca_bundle):
    """Its containers trust only the proxy's authority, and not that of the test's servers."""
    async with docker_backend(tmp_path / "state") as backend:
        image = await backend.prepare_image("default", print)

        def open_sandbox(host, *credential, names=("site.test",), **fields):
            credentials = [credential_for(host, *credential, **fields)]
            proxy = Rig([host], [host], names=names, credentials=credentials, ca_bundle=ca_bundle).proxy
            return backend.open(replace(spec_for(image, egress=proxy), authority=proxy.authority))

        yield open_sandbox


@pytest.mark.parametrize(
    ("credential", "header"), [((PASSWORD, "bearer"), f"Bearer {PASSWORD}"), ((LOGIN, "basic"), f"Basic {BASIC}")]
)
async def test_pip_npm_git_curl_and_python(open_sandbox, tls_site, tmp_path, credential, header):
    tls_site.wants = header
    tls_site.pages |= packages(tls_site.url, tmp_path / "repository")
    tls_site.pages["/echo"] = lambda seen: Page(seen.headers.as_bytes())
    async with open_sandbox(tls_site.address, *credential) as sandbox:
        done = await sandbox.run(EVERY_CLIENT.format(url=tls_site.url), timeout=240)
        echo = await sandbox.run(f"curl -sSv {tls_site.url}/echo 2>&1 | tee echo", timeout=60)
        # The words are joined only in a pipe, so that the search does not find its own command line.
        words = "; ".join(f"echo {word[:4]}''{word[4:]}" for word in (PASSWORD, BASIC, "PRIVATE KEY", "Authorization"))
        found = await sandbox.run(f"({words}) | grep -rlsFf - {PLACES}", timeout=120)
    assert done.report() == "hello\nhello\nfrom pip\nfrom npm\nfrom git\n"
    assert f"Authorization: {'*' * len(header)}\n" in echo.output
    assert [path for path in found.output.split() if "/.npm/" not in path] == ["/workspace/echo"]


async def test_the_same_behind_a_companys_proxy(open_sandbox, site, authority, tmp_path, monkeypatch):
    site.wants = f"Basic {BASIC}"
    site.pages |= packages("https://site.test", tmp_path / "repository")
    with CompanyProxy(site, authority) as company:
        async with open_sandbox("site.test", LOGIN, "basic", names=()) as sandbox:
            monkeypatch.setenv("HTTPS_PROXY", company.url)
            done = await sandbox.run(EVERY_CLIENT.format(url="https://site.test"), timeout=240)
    assert done.report() == "hello\nhello\nfrom pip\nfrom npm\nfrom git\n"


@pytest.fixture
def git_server(tls_site, tmp_path):
    """This is git's own HTTP backend. Its repository has so many branches that git compresses its request."""
    script = """git init -q -b main work && cd work && echo 'from git' >README && git add README
        for n in $(seq 40); do git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m $n
        git branch b$n; done; git clone -q --bare . ../a.git"""
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)

    def backend(seen):
        path, _, query = seen.target.partition("?")
        env = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in seen.headers.items()}
        env |= {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(tmp_path), "GIT_HTTP_EXPORT_ALL": "1"}
        env |= {"REQUEST_METHOD": seen.method, "PATH_INFO": path, "QUERY_STRING": query, "REMOTE_USER": "ann"}
        env["CONTENT_TYPE"] = seen.headers.get("Content-Type", "")
        output = subprocess.run(["git", "http-backend"], input=seen.body, env=env, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        return Page(body, headers=dict(line.split(": ", 1) for line in head.decode().splitlines()))

    tls_site.wants = f"Basic {BASIC}"
    tls_site.pages |= {f"/a.git/{path}": backend for path in ("info/refs", "git-upload-pack", "git-receive-pack")}
    return tls_site


@pytest.mark.parametrize("write", [False, True])
async def test_git_fetches_and_pushes_only_with_write(open_sandbox, git_server, tmp_path, write):
    clones = f"for v in 0 2; do git -c protocol.version=$v clone -q {git_server.url}/a.git v$v; cat v$v/README; done"
    push = "cd v2; head -c 3000000 /dev/urandom > big; git add big; git commit -qm big; git push -q origin HEAD:new"
    async with open_sandbox(git_server.address, LOGIN, "basic", write=write) as sandbox:
        cloned, pushed = await sandbox.run(clones, timeout=120), await sandbox.run(push, timeout=120)
    assert cloned.report() == "from git\nfrom git\n"
    assert "gzip" in {seen.headers["Content-Encoding"] for seen in git_server.seen}
    assert (pushed.ok, (tmp_path / "a.git/refs/heads/new").exists()) == (write, write), pushed.report()
