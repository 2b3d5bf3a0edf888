"""Which jobs and containers get a credential, and that nothing shows its value."""

import pytest

from landlordd.engine.containers.network import credentials_of
from landlordd.spec.base import Invalid
from landlordd.testing import bash, claim, give_up
from tests.support.egress import Page, no_machine_proxy  # noqa: F401
from tests.support.engines import contract
from tests.support.sites import authority, ca_bundle, tls_site  # noqa: F401
from tests.support.users import Office, ok

pytestmark = [pytest.mark.fast, pytest.mark.slow]

TOKEN = "tok-4f9a27c1"
NAMED = {"a.test": {"bearer": "INDEX_TOKEN"}}
VALUES = {"credential_values": {"INDEX_TOKEN": TOKEN}}


def held(rig, job):
    return {str(each.rule): each.value for each in credentials_of(rig.engine.journal(job))}


def warnings_of(result):
    return [text for text in result.warnings if text.startswith("credentials")]


@pytest.mark.docker
async def test_setup_a_tenant_and_a_check_use_it_over_tls(rig, model, tls_site, ca_bundle):  # noqa: F811
    address = f"localhost:{tls_site.port}"
    tls_site.wants, tls_site.pages["/"] = f"Bearer {TOKEN}", lambda seen: Page(seen.headers["Authorization"].encode())
    ask = (
        f'import sys, urllib.request as u; print(u.urlopen("https://{address}", *map(str.encode, sys.argv[1:])).read())'
    )
    get = f"no_proxy= NO_PROXY= python3 -c '{ask}'"
    model.script("<a>", [bash(f"cat ~/got; {get}"), bash(f"{get} data 2> /dev/null"), claim("done")])
    await rig.open(private_hosts=[address], ca_bundle=ca_bundle)

    credentials = {address: NAMED["a.test"]}
    job = {"setup": f"{get} > ~/got", "network": [address], "credentials": credentials, "how": VALUES}
    result = await rig.run(contract("a", {"name": "done", "verify": get}), **job)

    assert (result.status, warnings_of(result)) == ("complete", [])
    read, written = (request.results[0].text for request in model.requests[1:])
    assert read == f"b'{'*' * 19}'\n" * 2
    assert "does not have `write: true`" in written


async def test_no_route_shows_the_value_and_no_claim_may_hold_it(rig, model):
    model.script("<a>", [bash("echo tok-4f9a'27c1' > key") + claim("done"), bash("rm key") + claim("done")])
    office = await Office.open(rig)

    job = await office.run(office.ada, {"job": {"contracts": [contract("a")], "credentials": NAMED}, **VALUES})

    assert "key (credentials.INDEX_TOKEN)" in rig.events(job, "checkpoint_failed")[0]["reason"]
    assert (await ok(office.ada.get(f"/jobs/{job}/plan")))["credentials"] == NAMED
    routes = (await ok(office.ada.get("/openapi.json")))["paths"]
    paths = [path.removeprefix("/v1").replace("{job}", job) for path, methods in routes.items() if "get" in methods]
    answers = [await office.admin.get(path) for path in paths if "{" not in path and "daemon/checks" not in path]
    assert sum(answer.is_success for answer in answers) > 15
    assert [answer.url for answer in answers if TOKEN in answer.text] == []
    assert "does not allow a.test" in warnings_of(rig.engine.result(job))[0]


async def test_only_its_owners_follow_ups_and_landings_get_it(rig, model):
    for role in "abc":
        model.script(f"<{role}>", [bash(f"touch {role}") + claim("done")])
    office = await Office.open(rig)
    first = await office.run(office.ada, {"job": {"contracts": [contract("a")], "credentials": NAMED}, **VALUES})

    own = await office.run(office.ada, {"job": {"contracts": [contract("b")]}, "follows": first})
    admins = await office.run(office.admin, {"job": {"contracts": [contract("c")]}, "follows": first})
    named_again = {"job": {"contracts": [contract("c")], "credentials": NAMED}, "follows": first}
    refused = await office.admin.post("/jobs", json=named_again)
    strangers_landing = await rig.run(source={"x": ""}, how={"land": {"jobs": [first]}})

    assert (held(rig, own), held(rig, admins), held(rig, strangers_landing.id)) == ({"a.test": TOKEN}, {}, {})
    assert [rig.engine.journal(job).state.secrets() for job in (admins, strangers_landing.id)] == [{}, {}]
    assert (refused.status_code, "INDEX_TOKEN is not set" in refused.text) == (400, True)


async def test_a_landing_and_a_restart_keep_it(rig, model):
    model.script("<a>", [bash("touch a") + claim("done")])
    first = await rig.run(contract("a"), credentials=NAMED, source={"x": ""}, how=VALUES)
    await rig.open()

    landing = await rig.run(source={"x": ""}, how={"land": {"jobs": [first.id]}})

    assert (landing.status, held(rig, landing.id)) == ("complete", {"a.test": TOKEN})


async def test_an_edit_can_renew_a_value_and_cannot_redirect_it(rig, model):
    model.script("<a>", [give_up("The token has expired.")] * 3)
    job = (await rig.run(contract("a"), credentials=NAMED, how=VALUES)).id

    for edit in ({"b.test": NAMED["a.test"]}, {"a.test": NAMED["a.test"] | {"write": True}}):
        with pytest.raises(Invalid, match="INDEX_TOKEN is not set"):
            await rig.resume(job, job={"credentials": edit})
    await rig.resume(job, job={"credentials": {"b.test": NAMED["a.test"]}}, credential_values={"INDEX_TOKEN": "for-b"})
    assert held(rig, job) == {"a.test": TOKEN, "b.test": "for-b"}
    await rig.resume(job, job={"credentials": NAMED}, credential_values={"INDEX_TOKEN": "renewed"})
    assert held(rig, job) == {"a.test": "renewed", "b.test": "for-b"}


async def test_a_value_stays_secret_when_its_variable_gives_another_host_a_new_one(rig, model):
    model.script("<a>", [give_up("No."), give_up(f"{TOKEN} and the-one-for-b")])
    job = (await rig.run(contract("a"), credentials=NAMED, how=VALUES)).id

    values = {"INDEX_TOKEN": "the-one-for-b"}
    await rig.resume(job, job={"credentials": {"b.test": NAMED["a.test"]}}, credential_values=values, hint="Go on.")

    assert rig.engine.result(job).reason == "[hidden] and [hidden]"


async def test_an_admin_who_approves_gives_none_of_their_own(rig, model):
    model.script("<a>", [claim("done")])
    office = await Office.open(rig)
    waiting = {"job": {"contracts": [contract("a")], "credentials": NAMED}, "approve": True, **VALUES}
    await rig.event(job := await office.submit(office.ada, waiting), "approval_needed")

    edit = {"job": {"credentials": NAMED}, "credential_values": {"INDEX_TOKEN": "the-admins-own"}}
    await ok(office.admin.post(f"/jobs/{job}/approve", json=edit))

    assert held(rig, job) == {"a.test": TOKEN}


async def test_setup_is_reused_only_with_the_same_credential(rig):
    async def key(**job):
        result = await rig.run(setup="true", **job)
        return rig.engine.journal(result.id).state.setup_key()

    def how(value):
        return {"mode": "check", "credential_values": {"INDEX_TOKEN": value}}

    keys = [await key(credentials=NAMED, how=how(value)) for value in (TOKEN, TOKEN, "another")]
    assert keys[0] == keys[1]
    assert len({*keys, await key(how={"mode": "check"})}) == 3
