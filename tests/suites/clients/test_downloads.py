"""Real clients in real sandboxes, over TLS, through the shim and the proxy."""

import io
import json
import subprocess
import tarfile
from contextlib import asynccontextmanager

import pytest

from tests.support.egress import CompanyProxy, Page, Rig, wheel
from tests.support.sandboxes import docker_backend, spec_for

EVERY_CLIENT = """
set -e
curl -fsS {url}/; echo
pip install --quiet --index-url {url}/simple greet; python -m greet
npm install --silent --registry {url} greet; node -e 'require("greet")'
git clone --quiet {url}/greet.git; cat greet/README
"""


def npm_package(manifest):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(manifest), "index.js": "console.log('from npm')"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def repository(folder):
    """Pages that git can clone with no program on the server."""
    script = """git init -q && echo 'from git' >README && git add README
        git -c user.name=test -c user.email=test@example.com commit -qm first && git update-server-info"""
    folder.mkdir()
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    files = (path for path in (folder / ".git").rglob("*") if path.is_file())
    return {f"/greet.git/{path.relative_to(folder / '.git')}": Page(path.read_bytes()) for path in files}


def packages(url, folder):
    manifest = {"name": "greet", "version": "1.0.0"}
    versions = {"1.0.0": {**manifest, "dist": {"tarball": f"{url}/greet.tgz"}}}
    return {
        "/simple/greet/": Page(b'<a href="/greet-1-py3-none-any.whl">1</a>', headers={"Content-Type": "text/html"}),
        "/greet-1-py3-none-any.whl": Page(wheel()),
        "/greet": Page(json.dumps({"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": versions}).encode()),
        "/greet.tgz": Page(npm_package(manifest)),
        **repository(folder),
    }


@pytest.fixture
def sandbox_behind(tmp_path):
    @asynccontextmanager
    async def sandbox_behind(rig, **settings):
        async with docker_backend(tmp_path / "state", **settings) as backend:
            image = await backend.prepare_image("default", print)
            async with backend.open(spec_for(image, egress=rig.proxy)) as sandbox:
                yield sandbox

    return sandbox_behind


async def test_pip_npm_git_and_curl(sandbox_behind, tls_site, ca_bundle, tmp_path):
    tls_site.pages |= packages(tls_site.url, tmp_path / "repository")
    rig = Rig([tls_site.address], [tls_site.address])
    async with sandbox_behind(rig, ca_bundle=ca_bundle) as sandbox:
        done = await sandbox.run(EVERY_CLIENT.format(url=tls_site.url), timeout=240)
    assert done.report() == "hello\nfrom pip\nfrom npm\nfrom git\n"
    assert {(decision.host, decision.allowed) for decision in rig.decisions} == {("site.test", True)}


async def test_the_same_through_a_proxy_that_inspects_tls(
    sandbox_behind, site, authority, ca_bundle, tmp_path, monkeypatch
):
    site.pages |= packages("https://site.test", tmp_path / "repository")
    with CompanyProxy(site, authority) as company:
        async with sandbox_behind(Rig(["site.test"], names=()), ca_bundle=ca_bundle) as sandbox:
            monkeypatch.setenv("HTTPS_PROXY", company.url)
            done = await sandbox.run(EVERY_CLIENT.format(url="https://site.test"), timeout=240)
    assert done.report() == "hello\nfrom pip\nfrom npm\nfrom git\n"
    assert {seen.target for seen in company.seen} == {"site.test:443"}


async def test_refusals_as_a_tenant_meets_them(sandbox_behind, site, tls_site, authority):
    rig = Rig("none", [site.address, tls_site.address])
    cure = f"landlordctl allow k3x9qa {site.address}"
    with CompanyProxy(site, authority) as company:
        async with sandbox_behind(rig) as sandbox:

            async def run(command):
                return await sandbox.run(command, timeout=120)

            assert cure in (await run(f"curl -s {site.url}")).output
            assert cure in (await run(f"pip download --index-url https://{site.address} greet")).output
            # A proxy of the tenant's choice is the container's own loopback, where nothing listens.
            own_proxy = await run(f"HTTPS_PROXY={company.url} https_proxy={company.url} curl -s {tls_site.url}")
            assert own_proxy.exit_status == 7
            assert (rig.lookups, site.seen, company.seen) == ([], [], [])

            rig.policy = [site.address, tls_site.address]
            assert (await run(f"curl -s {site.url}")).output == "hello"
            assert "certificate" in (await run(f"curl -sS {tls_site.url}")).output
