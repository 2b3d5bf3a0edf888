"""A job's network, from the refusal to the connection."""

import pytest

from landlordd.testing import Hold, bash, claim
from tests.support.egress import Page, Site
from tests.support.engines import contract


@pytest.fixture
async def address(rig):
    with Site({"/": Page(b"hello")}) as site:
        await rig.open(private_hosts=[address := f"localhost:{site.port}"])
        yield address


def fetch(address):
    """Says nothing of why it failed."""
    script = f'import urllib.request as u; print(u.urlopen("http://{address}").read().decode())'
    return f"no_proxy= NO_PROXY= python3 -c '{script}' 2> /dev/null"


async def test_setups_network_is_its_own_and_allowing_a_host_opens_it_for_tenant_and_check(rig, model, address):
    hold, get = Hold(), fetch(address)
    model.script("<a>", [bash(f"cat ~/got; {get}"), claim("done"), bash(get).held(hold), claim("done")])
    job = await rig.submit(contract("a", {"name": "done", "verify": get}), setup=f"{get} > ~/got")
    await hold.reached()

    rig.engine.allow(job, address)
    hold.release()

    assert (await rig.engine.wait(job)).status == "complete"
    refused, rejected, allowed = (request.results[0].text for request in model.requests[1:])
    assert refused.startswith("hello\n")
    assert all(f"landlordctl allow {job} {address}" in text for text in (refused, rejected))
    assert allowed == "hello\n"
    decisions = [event["type"].removeprefix("egress_") for event in rig.events(job, "egress_allowed", "egress_denied")]
    assert decisions == ["allowed", "denied", "denied", "allowed", "allowed"]


async def test_a_setup_that_was_refused_a_host_names_it(rig, address):
    result = await rig.run(goal="Anything", setup=fetch(address), setup_network="none")

    assert result.reason_code == "setup"
    assert f"Landlord refused {address}" in result.reason
