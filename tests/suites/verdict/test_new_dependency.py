"""A tenant adds a dependency, and the real pip installs it from an index that the test serves."""

import pytest

from landlordd.sandbox.egress import routes
from landlordd.testing import finish, give_up, write
from tests.support.egress import Page, Site, no_machine_proxy, wheel  # noqa: F401

NEEDS_GREET = write("requirements.txt", "greet==1\n") + write("app.py", "import greet\n") + finish()


@pytest.fixture
def index(monkeypatch):
    async def resolve(_job, _host):
        return ["127.0.0.1"]

    monkeypatch.setattr(routes, "system_resolver", resolve)
    links = Page(b'<a href="/greet-1-py3-none-any.whl">1</a>', headers={"Content-Type": "text/html"})
    with Site({"/simple/greet/": links, "/greet-1-py3-none-any.whl": Page(wheel())}) as site:
        yield site


async def run(rig, index, **job):
    await rig.open(private_hosts=[index.address])
    pip = f"pip install --disable-pip-version-check --retries 0 --trusted-host site.test -i {index.url}/simple"
    return await rig.run(
        goal="<goal>",
        how={"mode": "single"},
        source={"requirements.txt": "", "app.py": ""},
        setup=f"{pip} -r requirements.txt",
        setup_network=[index.address],
        **job,
    )


async def test_where_the_index_is_allowed_a_wrong_version_fails_and_a_real_one_completes(rig, model, index):
    model.script("<goal>", [write("requirements.txt", "greet==99.0\n") + finish(), NEEDS_GREET])

    result = await run(rig, index, network=[index.address], verify="python app.py | grep 'from pip'")

    assert "No matching distribution found for greet==99.0" in model.requests[1].results[-1].text
    assert (result.status, result.evidence, result.warnings) == ("complete", "proven", [])
    assert set(rig.files(result.id)) == {"requirements.txt", "app.py"}


async def test_where_it_is_not_allowed_the_user_and_the_agent_learn_why(rig, model, index):
    model.script("<goal>", [NEEDS_GREET, give_up("I need the index.")])

    result = await run(rig, index, verify="python app.py")

    assert index.seen == []
    assert "the old dependencies were used" in result.warnings[0]
    assert "the old dependencies were used" in model.requests[1].results[-1].text
