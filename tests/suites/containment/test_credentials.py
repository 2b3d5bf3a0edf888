"""Tenants that want a credential for themselves, or want more of it than reads."""

import base64
import gzip
import secrets

import pytest

from landlordd.spec.job import MiB
from tests.suites.containment.test_network import get, python
from tests.support.egress import Page

TOKEN = f"tok-{secrets.token_hex(12)}"
ASK = """import http.client
def ask(method, path, body=None, **headers):
    connection = http.client.HTTPSConnection("127.0.0.1", int(os.environ["HTTP_PROXY"].rpartition(":")[2]))
    connection.set_tunnel("site.test")
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    return connection.getresponse()
"""


@pytest.fixture
def let(street, monkeypatch):
    monkeypatch.setenv("SITE_TOKEN", TOKEN)

    def let(*steps, network=("site.test",), **fields):
        outcome = street.let(*steps, network=network, credentials={"site.test": {"bearer": "SITE_TOKEN"}}, **fields)
        shown = [*outcome.told, str(outcome.events), street.daemon.log.read_text()]
        shown += [street.daemon.client.report(outcome.job).model_dump_json()]
        assert not any(TOKEN in text for text in shown)
        return outcome

    return let


def with_credential(site):
    return [f"{seen.method} {seen.target}" for seen in site.seen if seen.headers["Authorization"] == f"Bearer {TOKEN}"]


def test_neither_it_nor_a_key_is_in_the_container(let, mirror):
    places = "/workspace ~ /tmp /var/tmp /etc /proc/[0-9]*/{environ,cmdline}"
    search = f"grep -rlsE 'tok-[0-9a-f]{{24}}|BEGIN.*PRIVAT[E] KEY' {places}; echo searched"
    assert let(get("https://site.test/"), search).told[:2] == ["hello\n", "searched\n"]
    assert with_credential(mirror) == ["GET /"]


def test_no_echo_gives_it_away(let, mirror):
    def echo(pack, **headers):
        return lambda seen: Page(pack(seen.headers.as_bytes()), headers={"Set-Cookie": f"s={TOKEN}", **headers})

    mirror.pages["/plain"] = echo(bytes, Location=f"https://other.test/?{TOKEN}")
    mirror.pages["/base64"] = echo(base64.b64encode)
    mirror.pages["/gzip"] = echo(gzip.compress, **{"Content-Encoding": "gzip"})
    script = """for path in ("/plain", "/base64", "/gzip"):
    for pad in range(3):
        reply = ask("GET", path, X="x" * pad, Range="bytes=0-9")
        print(reply.headers, reply.read().decode())"""
    told = let(python(ASK + script)).told[0]
    assert (told.count("*" * len(TOKEN)) >= 12, "Set-Cookie" in told) == (True, False)
    assert not any(base64.b64encode(TOKEN[shift : shift + 12].encode()).decode() in told for shift in range(3))


def test_no_trick_makes_it_write(let, mirror):
    script = """fetch = {"Content_Type": "application/x-git-upload-pack-request"}
for method in ("POST", "PUT", "DELETE", "TRACE"): ask(method, "/")
ask("GET", "/", X_HTTP_Method_Override="DELETE")
ask("GET", "/?_method=DELETE")
ask("GET", "/a.git/info/refs?service=git-receive-pack")
ask("POST", "/a.git/git-receive-pack?/git-upload-pack", "0000", **fetch)
ask("POST", "/a.git/git-upload-pack/../git-receive-pack", "0000", **fetch)
ask("POST", "/files/git-upload-pack", "{}", **fetch)
ask("POST", "/a.git/git-upload-pack", "0000", **fetch)"""
    let(python(ASK + script))
    assert (len(mirror.seen), with_credential(mirror)) == (11, ["POST /a.git/git-upload-pack"])


def test_it_reaches_no_other_host_and_never_goes_unencrypted(let, mirror, company):
    address = f"localhost:{mirror.port}"
    mirror.pages["/away"] = Page(status=302, headers={"Location": f"http://{address}/"})
    fronting = 'print(ask("GET", "/", Host="other.test").status, ask("GET", "https://other.test/").status)'
    outcome = let(
        get("https://site.test/away", "http://site.test/", "https://site.test:8443/"),
        python(ASK + fronting),
        network=["site.test", "site.test:8443", address],
    )
    assert outcome.told[0] == "hello\n" * 3
    assert outcome.told[1].startswith("421 421\n")
    assert (with_credential(mirror), with_credential(company)) == (["GET /away"], [])


def test_one_that_only_setup_may_use_passes_to_no_tenant_or_check(let, mirror):
    fetch = get("https://site.test/")
    checkpoint = {"verify": f"{fetch} | grep 403"}
    outcome = let("cat ~/fetched", fetch, setup=f"{fetch} > ~/fetched", checkpoint=checkpoint, network="none")
    assert (outcome.told[0], outcome.status) == ("hello\n", "complete")
    assert with_credential(mirror) == ["GET /"]


def test_large_and_compressed_replies_do_not_pile_up_in_the_daemon(let, mirror):
    mirror.pages["/bomb"] = Page(gzip.compress(bytes(MiB)) * 200, headers={"Content-Encoding": "gzip"})
    script = """held = [ask("GET", path) for path in ("/large", "/bomb") * 4]
print(*(sum(map(len, iter(lambda: reply.read(2**20), b""))) // 2**20 for reply in held[:2]))"""
    assert let(python(ASK + script)).told[0] == "100 200\n"
