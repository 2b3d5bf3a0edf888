"""What a job's container has, and what the job is told of what it lacks. Real installs are in suites/environments."""

import os
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from landlordd.engine.containers import installs
from landlordd.spec.errors import BadInput
from landlordd.testing import claim
from tests.support.egress import Page, Site
from tests.support.engines import contract

pytestmark = [pytest.mark.fast, pytest.mark.slow]

CHECK = {"mode": "check"}


class FolderInstaller:
    """This installer works on the fake backend, where a command of the test's takes the place of conda."""

    def __init__(self, rig):
        self.rig = rig
        self.specs = []

    @asynccontextmanager
    async def into_folder(self, spec, destination):
        self.specs.append(spec)
        async with self.rig.backend.open(replace(spec, scratch="/tmp")) as sandbox:
            yield sandbox
        (self.rig.state_dir / "work" / spec.job / spec.name / "tmp").rename(destination)


@pytest.fixture
def installer(rig, monkeypatch):
    rig.backend.installer = installer = FolderInstaller(rig)
    installer.command = "mkdir {name} && echo 1.2.3"
    monkeypatch.setattr(installs, "MOUNT", "/tmp")
    monkeypatch.setattr(installs, "script_command", lambda _, channel, name, *__: installer.command.format(name=name))
    return installer


async def collected(rig, days):
    found = await rig.engine.gc.collect(None, os.getuid(), days=days, shared=False)
    return [each.name for each in found if each.kind != "job"]


async def test_a_toolchain_is_installed_once_with_no_secret_and_is_kept_while_a_job_needs_it(rig, model, installer):
    model.script("<a>", [claim("done")])
    job = {"toolchains": {"pnpm": "9"}, "env": {"TOKEN": "a-secret"}}
    jobs = [await rig.submit(how=CHECK, **job), await rig.submit(contract("a"), **job)]

    assert [(await rig.engine.wait(each)).status for each in jobs] == ["complete", "complete"]
    assert [spec.env for spec in installer.specs] == [{}]
    assert "Installed beside the image's own programs: pnpm 9." in model.requests[0].first_message
    assert await collected(rig, None) == []
    assert sorted(await collected(rig, 0)) == ["toolchain node 1.2.3", "toolchain pnpm 1.2.3"]
    assert not list(rig.state_dir.glob("installs/*/*"))


async def test_a_toolchain_that_a_custom_image_installed_serves_no_other_image(rig, installer):
    for image in ("strangers", "slim", "default", "another", "strangers"):
        await rig.run(how=CHECK, toolchains=["uv"], image=image)

    assert [spec.image for spec in installer.specs] == ["strangers", "slim", "another"]


async def test_toolchains_that_were_installed_before_one_failed_are_kept(rig, installer):
    installer.command = "test {name} != go && mkdir {name} && echo 1"

    result = await rig.run(how=CHECK, toolchains=["uv", "go"])

    assert "go latest could not be installed" in result.reason
    assert await collected(rig, 0) == ["toolchain uv 1"]


async def test_a_link_in_the_place_of_a_toolchain_is_never_mounted(rig, installer, tmp_path):
    installer.command = "mkdir other && ln -s other {name} && echo 1"

    result = await rig.run(how=CHECK, toolchains=["uv"])

    assert (result.reason_code, "left no folder for uv" in result.reason) == ("setup", True)
    assert not list(rig.state_dir.glob("installs/*/*"))


@pytest.mark.parametrize(
    "field", [{"toolchains": ["go"]}, {"packages": ["jq"]}, {"services": {"redis": {"version": 7}}}]
)
async def test_a_backend_that_installs_nothing_says_so_before_any_model_call(rig, model, field):
    result = await rig.run(goal="Anything", **field)

    assert (result.reason_code, model.requests) == ("setup", [])
    assert "give an `image` that holds" in result.reason


async def test_the_operator_can_narrow_toolchains_and_packages(rig):
    await rig.open(ceilings={"toolchains": ["python", "pnpm"], "packages": ["lib*"]})

    with pytest.raises(BadInput, match=r'toolchains: "go" is outside .*\npackages: "gcc" is outside the operator'):
        await rig.submit(goal="Anything", toolchains=["python", "go"], packages=["libpq-dev=1", "gcc"])
    with pytest.raises(BadInput, match='toolchains: "node" is outside'):
        await rig.submit(goal="Anything", toolchains=["pnpm"])


@pytest.mark.parametrize("field", ["setup", "start", "verify"])
async def test_a_missing_program_points_to_toolchains_and_packages(rig, field):
    language = await rig.run(how=CHECK, **{field: "PATH=/none cargo test"})
    other = await rig.run(how=CHECK, **{field: "sh -c no-such-tool"})

    assert 'has no "cargo": add `toolchains: {rust: latest}`' in language.reason
    assert all(word in other.reason for word in ('"no-such-tool"', "`packages`", "`toolchains`"))


OWN_SERVER = """python3 -c '
import http.server as h, socket, threading, urllib.request as u
server = h.HTTPServer(("", 0), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for name in ("0.0.0.0", "localhost", socket.gethostname()):
    u.urlopen(f"http://{name}:{server.server_port}")
' 2>/dev/null"""


@pytest.mark.docker
async def test_a_container_has_what_test_suites_assume(rig):
    with Site({"/": Page(b"hello")}) as allowed, Site({"/": Page(b"hello")}) as other:
        addresses = [f"127.0.0.1:{site.port}" for site in (allowed, other)]
        await rig.open(private_hosts=addresses)
        get = "python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())'"
        steps = [
            OWN_SERVER,
            f"{get} http://{addresses[0]}",
            f"! {get} http://{addresses[1]} 2>/dev/null",
            "TZ=Asia/Tokyo date +%Z",
            "type jq less rg patch unzip sqlite3 >/dev/null",
            "head -c 40M /dev/zero > $(mktemp)",  # /tmp holds 32 MiB here.
            "GIT_TEST_ASSUME_DIFFERENT_OWNER=1 GIT_CONFIG_NOSYSTEM=1 git status --short",
        ]

        result = await rig.run(how=CHECK, verify=" && ".join(steps), network=addresses[:1], limits={"memory": "128MiB"})

    assert (result.status, result.checks[0].output) == ("complete", "hello\nJST\n")
