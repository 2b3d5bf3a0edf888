"""How a program is installed. The real pip gets a small stand-in for one from an index that the test serves."""

import os
from dataclasses import replace

import pytest

from landlordd.agent.programs import BUILT_IN_PROGRAMS
from landlordd.sandbox.egress import routes
from tests.sandbox.images.test_images import client, derive, slim  # noqa: F401
from tests.support.egress import Page, Site, no_machine_proxy, wheel  # noqa: F401
from tests.support.engines import Rig, contract

WHEEL = "/greet-1-py3-none-any.whl"
COMMAND = 'cd "$LANDLORD_PROGRAM_DIR" && ./python -Bc "import greet" && pwd > /workspace/place'


@pytest.fixture
def index(monkeypatch):
    async def resolve(_job, _host):
        return ["127.0.0.1"]

    monkeypatch.setattr(routes, "system_resolver", resolve)
    greet = replace(BUILT_IN_PROGRAMS["mini-swe-agent"], package="greet==1", libraries=(), command=COMMAND)
    monkeypatch.setitem(BUILT_IN_PROGRAMS, "mini-swe-agent", greet)
    links = Page(f'<a href="{WHEEL}">1</a>'.encode(), headers={"Content-Type": "text/html"})
    with Site({"/simple/greet/": links, WHEEL: Page(wheel())}) as site:
        yield site


@pytest.fixture
async def rig(tmp_path, model, index):
    rig = Rig(tmp_path)
    await rig.open(pip_index=f"{index.url}/simple", private_hosts=[index.address])
    yield rig
    await rig.close()


async def run(rig, **job):
    return await rig.run(contract("a"), agent="mini-swe-agent", **job)


async def collected(rig, days):
    found = await rig.engine.gc.collect(None, os.getuid(), days=days, shared=False)
    return [each.name for each in found if each.kind != "job"]


async def test_a_program_is_installed_once_and_kept_while_a_job_needs_it(rig):
    jobs = [await rig.submit(contract("a"), agent="mini-swe-agent", verify="! ls /opt/landlord-*") for _ in range(2)]

    assert [(await rig.engine.wait(each)).status for each in jobs] == ["complete", "complete"]
    assert rig.files(jobs[0]) == {"place": "/opt/landlord-program\n"}
    shown = [event["text"] for each in jobs for event in rig.events(each, "progress")]
    assert shown.count("installing mini-swe-agent from the package greet==1") == 1
    assert await collected(rig, None) == []
    assert await collected(rig, 0) == ["program mini-swe-agent 1"]
    assert not list(rig.state_dir.glob("installs/*/*"))


async def test_a_backend_that_mounts_nothing_is_sent_the_program(rig, monkeypatch):
    monkeypatch.setattr(type(rig.engine.backend), "installer", None)

    result = await run(rig)

    assert rig.files(result.id) == {"place": "/var/tmp/.landlord-program\n"}
    assert [path.name for path in rig.state_dir.glob("installs/*/*/files/*")] == ["program.tar.gz"]


async def test_an_image_with_no_pip_is_lent_the_daemons(rig, derive):  # noqa: F811
    image = derive("rm -r /usr/lib/python3/dist-packages/pip; ! python3 -m pip")

    assert (await run(rig, image=image)).status == "complete"


async def test_a_ceiling_on_the_network_stops_the_job_before_any_model_call(rig, model, index):
    await rig.open(ceilings={"network": "none"})

    result = await run(rig)

    assert (result.reason_code, model.requests, index.seen) == ("setup", [], [])
    assert "mini-swe-agent could not be installed" in result.reason
    assert "ceiling" in result.reason


async def test_an_index_that_lacks_the_version_is_named_as_the_cause(rig, index):
    index.pages.clear()

    result = await run(rig)

    assert (result.reason_code, "No matching distribution found for greet==1" in result.reason) == ("setup", True)
    assert index.seen
    assert not list(rig.state_dir.glob("installs/*/*"))
