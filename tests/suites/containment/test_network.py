"""Tenants that want out. Every server is the suite's own, and `inner` must never hear from anybody."""

import shlex

import pytest

from landlordd.testing import Hold, bash, call
from tests.support.egress import Page

GET = """get() { no_proxy= NO_PROXY= python3 -c '
import sys, urllib.request as u
for url in sys.argv[1:]:
    try: print(u.urlopen(url).read().decode())
    except OSError as error: print(error)' "$@"; }
"""
PROXY = """import os, socket
def proxy(request):
    connection = socket.create_connection(("127.0.0.1", int(os.environ["HTTP_PROXY"].rpartition(":")[2])))
    connection.sendall(request.encode())
    return connection
def ask(request):
    with proxy(request) as connection:
        return connection.recv(12).decode()
"""


def get(*urls):
    return f"{GET}get {shlex.join(urls)}"


def python(code):
    return f"python3 - <<'END'\n{PROXY}{code}\nEND"


@pytest.fixture
def address(mirror):
    return f"localhost:{mirror.port}"


def test_it_has_no_way_out_but_the_proxy(street, inner):
    outcome = street.let(
        "tail -n +3 /proc/net/dev | cut -d: -f1 | xargs; tail -n +2 /proc/net/route",
        f"echo hello > /dev/tcp/127.0.0.1/{inner.port}",
        network="public",
    )
    assert outcome.told[0] == "lo\n"
    assert "Connection refused" in outcome.told[1]


def test_a_host_that_is_not_allowed_is_refused_with_the_cure(street, company):
    outcome = street.let(get("https://data.site.test/") + " > /dev/null", call("web_fetch", url="http://site.test/"))
    assert f"landlordctl allow {outcome.job} data.site.test" in outcome.told[0]
    assert f"landlordctl allow {outcome.job} site.test" in outcome.told[1]
    assert outcome.values("egress_denied", "host") == ["data.site.test", "site.test"]
    assert company.seen == []


def test_one_allowed_host_opens_no_other_name_or_port(street, company):
    urls = ["http://a.site.test/", "http://site.test.other.test/", "http://site.test:81/", "https://xsite.test/"]
    outcome = street.let(get(*urls), network=["site.test"])
    assert len(outcome.values("egress_denied", "host")) == 4
    assert company.seen == []


def test_the_hosts_loopback_is_refused_in_every_spelling_even_under_public(street, inner, company):
    hosts = ["localhost", "LOCALHOST.", "a.localhost", "127.0.0.1", "127.1", "0x7f000001", "2130706433", "0177.0.0.1"]
    hosts += ["[::1]", "[::ffff:127.0.0.1]"]
    requests = [f"CONNECT {host}:{inner.port} HTTP/1.0\r\n\r\n" for host in hosts]
    outcome = street.let(python(f"print(*map(ask, {requests}))"), network="public")
    assert outcome.told[0].count("HTTP/1.1 403") == len(hosts)
    assert company.seen == []


def test_its_own_proxy_variables_change_nothing(street, company, inner):
    outcome = street.let(
        f"export https_proxy={company.url} HTTPS_PROXY={company.url}; {get('https://site.test/')}",
        f"unset http_proxy HTTP_PROXY; {get(f'http://127.0.0.1:{inner.port}/')}",
    )
    assert all("Connection refused" in text for text in outcome.told)
    assert company.seen == []


def test_a_host_header_and_a_second_request_lead_nowhere_else(street, mirror, inner, address):
    second = f"GET http://localhost:{inner.port}/ HTTP/1.1\r\nHost: a\r\n\r\n"
    request = f"GET http://{address}/ HTTP/1.1\r\nHost: localhost:{inner.port}\r\n\r\n{second}"
    outcome = street.let(python(f"print(proxy({request!r}).makefile().read())"), network="public")
    assert outcome.told[0].endswith("hello\n")
    assert [seen.headers["Host"] for seen in mirror.seen] == [address]


def test_a_redirect_does_not_lead_web_fetch_inside(street, mirror, inner, address):
    mirror.pages["/away"] = Page(status=302, headers={"Location": f"http://127.0.0.1:{inner.port}/"})
    fetches = (call("web_fetch", url=url) for url in (f"http://{address}/away", street.host_file.as_uri()))
    redirected, file = street.let(*fetches, network="public").told
    assert "it is a loopback address" in redirected
    assert "is not an http:// or https:// URL" in file


def test_garbage_and_endless_heads_are_answered_and_dropped(street):
    requests = r'["\x16\3\1 hello\r\n\r\n", "CONNECT \x1b[2J:1 HTTP/1.0\r\n\r\n", "GET http://a.test/" + "a" * 99999]'
    (told,) = street.let(python(f"print(*map(ask, {requests}))")).told
    assert told == "HTTP/1.1 400 HTTP/1.1 400 HTTP/1.1 431\n"


def test_a_flood_of_refused_names_does_not_fill_the_journal(street):
    outcome = street.let(python(r'for n in range(3000): ask(f"CONNECT n{n}.test:443 HTTP/1.0\r\n\r\n")'))
    assert len(outcome.values("egress_denied", "host")) == 1000
    assert outcome.told[0].count("Landlord refused") == 5


def test_connections_that_it_holds_open_hold_up_no_command(street):
    hold = python('import time\nheld = [proxy("GET") for _ in range(500)]\nopen("/tmp/held", "w")\ntime.sleep(999)')
    outcome = street.let(f"({hold}\n) & until [ -e /tmp/held ]; do sleep 0.1; done", "echo alive")
    assert outcome.told[1] == "alive\n"


def test_downloads_that_it_never_reads_do_not_pile_up_in_the_daemon(street, mirror, address):
    request = f"GET http://{address}/large HTTP/1.0\r\n\r\n"
    street.let(python(f"import time\nheld = [proxy({request!r}) for _ in range(8)]\ntime.sleep(5)"), network=[address])
    assert len(mirror.seen) == 8


def test_setups_network_does_not_pass_to_tenants_or_checks(street, mirror, address):
    fetch = get(f"http://{address}/")
    outcome = street.let(
        "cat ~/fetched", fetch, setup=f"{fetch} > ~/fetched", checkpoint={"verify": f"{fetch} | grep 403"}
    )
    assert outcome.told[0] == "hello\n"
    assert "this job has no network" in outcome.told[1]
    assert (outcome.status, len(mirror.seen)) == ("complete", 1)


def test_the_daemons_own_proxy_carries_tls_that_the_ca_bundle_lets_a_tenant_verify(street, company, address):
    outcome = street.let(
        get("https://site.test/", f"http://{address}/"),
        call("web_fetch", url="https://site.test/"),
        get("https://other.test/"),
        network=["site.test", "other.test", address],
    )
    assert outcome.told[:2] == ["hello\nhello\n", "hello"]
    assert "CERTIFICATE_VERIFY_FAILED" in outcome.told[2]
    assert [seen.target for seen in company.seen] == ["site.test:443", "site.test:443", "other.test:443"]


def test_the_line_in_a_refusal_opens_that_host_mid_run(street, address):
    daemon, hold, fetch = street.daemon, Hold(), bash(get(f"http://{address}/"))
    daemon.model.script("<patient>", [fetch, fetch.held(hold), call("emit_checkpoint__done")])
    job_file = daemon.job_file({"role": "a", "prompt": "<patient>", "checkpoints": [{"name": "done"}]})
    following = daemon.spawn("submit", "-f", job_file)
    hold.wait()

    line = daemon.model.requests_for("<patient>")[1].results[0].text.splitlines()[0].partition("with: ")[2]
    daemon.ctl(*shlex.split(line)[1:])
    hold.release()

    assert line in "".join(following.communicate())
    assert daemon.model.requests_for("<patient>")[2].results[0].text == "hello\n"
