import asyncio
import socket
import ssl

import pytest

from landlordd.sandbox.egress import proxy
from landlordd.sandbox.egress.proxy import Decision
from tests.support.egress import CompanyProxy, Page, Rig


def get(url, host="site.test"):
    return f"GET {url} HTTP/1.1\r\nHost: {host}\r\n\r\n"


def connect(address):
    return f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n"


def open_to(site):
    return Rig([site.address], [site.address])


async def test_a_refusal_names_the_host_and_the_cure_with_no_lookup():
    rig = Rig(["site.test"])
    text = (
        "Landlord refused secret.other.test:443: it is not among this job's hosts. "
        "The user can allow it with: landlordctl allow k3x9qa secret.other.test"
    )
    answer = await rig.send(connect("secret.other.test:443"))
    assert answer.startswith(f"HTTP/1.1 403 {text}\r\n")
    assert answer.endswith(f"\r\n\r\n{text}\n")
    assert rig.lookups == []
    reason = "it is not among this job's hosts"
    assert rig.decisions == [Decision("secret.other.test", 443, False, reason, "secret.other.test")]


async def test_allowing_works_on_the_next_connection_with_one_lookup(site):
    rig = Rig("none", [site.address])
    assert (await rig.send(get(site.url))).startswith("HTTP/1.1 403")
    rig.policy = [rig.decisions[0].allow]
    assert (await rig.send(get(site.url))).endswith("\r\n\r\nhello")
    assert [decision.allowed for decision in rig.decisions] == [False, True]
    assert rig.lookups == ["site.test"]


@pytest.mark.parametrize("host", ["site.test", "127.0.0.1", "2130706433"])
async def test_an_allowed_host_on_loopback_needs_private_hosts(site, host):
    rig = Rig("public")
    answer = await rig.send(get(f"http://{host}:{site.port}/"))
    assert answer.startswith("HTTP/1.1 403")
    assert "private_hosts" in answer
    assert "landlordctl allow" not in answer
    assert site.seen == []


async def test_neither_a_host_header_nor_a_second_request_reaches_another_host(site):
    answer = await open_to(site).send(get(site.url, "other.test") + get(f"http://other.test:{site.port}/"))
    assert answer.count("HTTP/1.1 ") == 1
    assert "Connection: close" in answer
    assert [(seen.target, seen.headers.get_all("Host")) for seen in site.seen] == [("/", [site.address])]


async def test_a_chunked_upload_that_waits_for_leave_arrives_whole(site):
    async with open_to(site).connection() as (reader, writer):
        head = f"POST {site.url} HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
        writer.write(head.encode())
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 100")
        writer.write((b"186a0\r\n" + b"x" * 100_000 + b"\r\n") * 10 + b"0\r\n\r\n")
        assert (await reader.read()).endswith(b"hello")
    assert site.seen[0].body == b"x" * 1_000_000


async def test_head_gets_the_length_and_no_body(site):
    answer = await open_to(site).send(f"HEAD {site.url} HTTP/1.0\r\n\r\n")
    assert "Content-Length: 5\r\n" in answer
    assert answer.endswith("\r\n\r\n")


async def test_a_tunnel_carries_early_bytes_and_outlives_a_half_close(site):
    site.pages["/big"] = Page(b"x" * 3_000_000)
    async with open_to(site).connection() as (reader, writer):
        writer.write((connect(site.address) + get("/big")).encode())
        writer.write_eof()
        answer = await reader.read()
    assert answer.startswith(b"HTTP/1.1 200 Connection established\r\n\r\nHTTP/1.1 200 OK")
    assert answer.endswith(b"\r\n\r\n" + b"x" * 3_000_000)


async def test_failures_beyond_the_gate_are_502s(tls_site):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"site.test:{deaf.getsockname()[1]}"
        rig = Rig("public", [closed, tls_site.address])
        assert "502 Landlord's proxy: cannot connect to site.test" in await rig.send(connect(closed))
    assert "502 Landlord's proxy: the name no.test does not resolve" in await rig.send(connect("no.test:443"))
    assert "502 Landlord's proxy: no valid HTTP response" in await rig.send(get(f"http://{tls_site.address}"))


async def test_limits_on_the_head(monkeypatch):
    rig = Rig("none")
    assert (await rig.send("GET http://site.test/" + "x" * 100_000)).startswith("HTTP/1.1 431")
    monkeypatch.setattr(proxy, "HEAD_SECONDS", 0.05)
    assert (await rig.send("GET http://si")).startswith("HTTP/1.1 408")
    assert rig.decisions == []


async def test_an_idle_tunnel_is_closed(site, monkeypatch):
    monkeypatch.setattr(proxy, "IDLE_SECONDS", 0.05)
    assert await open_to(site).send(connect(site.address)) == "HTTP/1.1 200 Connection established\r\n\r\n"


@pytest.fixture
def company(site, authority, monkeypatch):
    with CompanyProxy(site, authority) as company:
        monkeypatch.setenv("HTTP_PROXY", company.url)
        monkeypatch.setenv("HTTPS_PROXY", company.url)
        yield company


async def test_the_daemons_proxy_carries_names_that_only_it_can_resolve(site, company, ca_bundle):
    rig = Rig(["site.test"], names=())
    assert (await rig.send(get("http://site.test/", "other.test") + get("http://other.test/"))).endswith("hello")
    async with rig.connection() as (reader, writer):
        writer.write(connect("site.test:443").encode())
        await reader.readuntil(b"\r\n\r\n")
        await writer.start_tls(ssl.create_default_context(cafile=ca_bundle), server_hostname="site.test")
        writer.write(get("/").encode())
        await asyncio.wait_for(reader.readuntil(b"hello"), 30)
    assert [seen.target for seen in company.seen] == ["http://site.test/", "site.test:443"]
    assert company.seen[0].headers["Host"] == "site.test"


async def test_the_daemons_proxy_widens_nothing(site, company):
    assert (await Rig("none").send(get(site.url))).startswith("HTTP/1.1 403")
    assert (await Rig("public").send(get(site.url))).startswith("HTTP/1.1 403")
    assert company.seen == []


async def test_no_proxy_goes_direct(site, company, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "site.test")
    assert (await open_to(site).send(get(site.url))).endswith("hello")
    assert company.seen == []
    assert "Proxy-Authorization" not in site.seen[0].headers


async def test_a_wrong_proxy_password_is_named_but_not_shown(site, company, monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://ann:hunter2@127.0.0.1:{company.port}")
    for request in (get(site.url), connect(site.address)):
        answer = await open_to(site).send(request)
        assert answer.startswith("HTTP/1.1 502 Landlord's proxy: the daemon's own proxy answered 407")
        assert "hunter2" not in answer
